"""Watch one edition of an HTML manual turn into the next, and check the changes that are logged.

    apt-get download postgresql-doc-15=VERSION   # for two versions; unpack each with `dpkg -x`
    python benchmarks/editions.py OLD/html NEW/html [CSS_OF_THE_MENUS]

The reference does not use the pipeline: it is each file's text by BeautifulSoup, without the menus.
A page has changed if its words have. A change's parts are right if each one differs, each is found
in its edition, and the rest of the text is the same in both editions.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

from bs4 import BeautifulSoup

from extraction_pipeline_tests.fetching.sites import Answer, Site
from extraction_pipeline_tests.projects import Project


def reference(folder: Path, menus: str) -> dict[str, str]:
    """Return each page's text by its file name, without the elements that `menus` selects."""
    texts = {}
    for path in folder.glob("*.html"):
        body = BeautifulSoup(path.read_text().partition("?>")[2] or path.read_text(), "lxml").body
        for menu in body.select(menus):
            menu.decompose()
        texts[path.name] = " ".join(body.get_text().split())
    return texts


def is_explained(change: dict) -> bool:
    """Return True if the old and the new text are the same apart from the parts."""
    rests = []
    for side in ("old", "new"):
        words = change[side].split()
        for passage in filter(None, (part[side] for part in change["parts"])):
            if passage not in change[side]:
                return False
            for word in passage.split():
                words.remove(word)
        rests.append(sorted(words))
    return rests[0] == rests[1] and all(part["old"] != part["new"] for part in change["parts"])


def main(old: Path, new: Path, menus: str = ".navheader, .navfooter") -> None:
    site = Site()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.declare(urls=[f"{site.url}/index.html"], preset="document", whole_site=True)
        for edition in (old, new):
            site.pages = {f"/{p.name}": Answer(p.read_bytes()) for p in edition.glob("*.html")}
            known, start = len(project.rows("changes")), time.process_time()
            project.cli("run")
            print(f"{len(site.pages):,} pages in {time.process_time() - start:.0f} CPU seconds")
        changes, records = project.rows("changes")[known:], len(project.records())
    site.close()

    before, after = reference(old, menus), reference(new, menus)
    expected = {
        "added": after.keys() - before.keys(),
        "removed": before.keys() - after.keys(),
        "changed": {name for name in before.keys() & after.keys() if before[name] != after[name]},
    }
    print(f"{records:,} records")
    for kind, names in expected.items():
        logged = {re.sub(".*/", "", each["key"]) for each in changes if each["kind"] == kind}
        print(f"{kind}: {len(names)}; missed {names - logged or 0}; false {logged - names or 0}")
    texts = [each for each in changes if each["field"] == "text"]
    parts = [part for each in texts for part in each["parts"]]
    size = sum(len(part["old"] or "") + len(part["new"] or "") for part in parts)
    whole = sum(len(each["old"]) + len(each["new"]) for each in texts)
    print(f"{len(parts)} passages of {size:,} characters, in texts of {whole:,}")
    print(f"texts that their passages explain: {sum(map(is_explained, texts))} of {len(texts)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
