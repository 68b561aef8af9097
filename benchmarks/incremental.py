"""Count the tokens that a visit costs after a small change, against those of the first visit.

    python benchmarks/incremental.py

The page has 50 advisories with two derived fields each. The model is a script on loopback that
answers for what it is shown and counts four characters to a token, so this measures what the
pipeline sends and asks for, and says nothing of a model's accuracy.
"""

import os
import tempfile
from pathlib import Path

from extraction_pipeline_tests.extraction.llm.advisories import FIXES, ITEM, Fix, analyst, content
from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer
from extraction_pipeline_tests.fetching.sites import Site
from extraction_pipeline_tests.projects import Project

SOURCES = {
    "50 records": {"records": "many", "key": ["id"], "fields": ITEM},
    "1 record with a list of 50": {"fields": {"release": "text", "fixes": FIXES}},
}
TOKENS = "SELECT coalesce(sum(input_tokens + output_tokens), 0) FROM llm_calls"


def visits(layout: str) -> dict[str, str]:
    """Return the page as each visit finds it."""
    fixes = [Fix(number) for number in range(50)]
    edited = [*fixes[:25], Fix(25, score=9.8), *fixes[26:]]
    notice = "Our offices are closed on Monday."
    return {
        "first visit": content(fixes, layout),
        "1 edited": content(edited, layout),
        "change outside": content(edited, layout, notice=notice),
        "1 added": content([Fix(50), *edited], layout, notice=notice),
        "1 removed": content([Fix(50), *edited[:-1]], layout, notice=notice),
    }


def measure(keys: dict[str, object], layout: str, site: Site) -> str:
    """Visit each version of the page, and describe the tokens that each visit used."""
    with tempfile.TemporaryDirectory() as folder:
        project, spent, cells = Project(Path(folder)), [0], []
        project.declare(urls=[site.url], **keys)
        for name, page in visits(layout).items():
            site.pages["/"] = page
            changes = project.visit()
            spent.append(project.sql(TOKENS)[0][0])
            tokens = spent[-1] - spent[-2]
            cells.append(f"{name} {tokens:,} ({tokens / spent[1]:.1%}, {len(changes)} changes)")
    return "; ".join(cells)


def main() -> None:
    site = Site()
    with ScriptedServer(analyst) as model:
        os.environ.update(model.environment, EXTRACTION_MODEL_CONTEXT="128000")
        for name, keys in SOURCES.items():
            for layout in ("cards", "paragraphs"):
                print(f"{name}, as {layout}: {measure(keys, layout, site)}")
    site.close()


if __name__ == "__main__":
    main()
