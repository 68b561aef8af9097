"""Security advisories in several layouts, and a model that reads only what it is shown."""

import re
from dataclasses import dataclass

from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

URL = "https://vendor.example/advisories"
ITEM = {
    "id": {"required": True},
    "score": "number",
    "severity": {"type": "choice", "choices": ["low", "high"], "derived": True},
    "gist": {"derived": True},
}
FIXES = {"type": "object", "many": True, "key": ["id"], "fields": ITEM}
LISTING = schema_of(ITEM, many=True, key=["id"])
NESTED = schema_of({"release": {"required": True}, "fixes": FIXES})

LAYOUTS = {
    "cards": "<div class=fix><h3>{id}</h3><p>{text}</p><p>Score {score}</p></div>",
    "headings": "<h3>{id}</h3><p>{text}</p><p>Score {score}</p>",
    "items": "<li><b>{id}</b>: {text} Score {score}</li>",
    "paragraphs": "<p>{id}: {text} Score {score}</p>",
    "flat": "<p><b>{id}</b></p><p>{text}</p><p>Score {score}</p>",
    "rows": "<tr><td>{id}</td><td>{text}</td><td>Score {score}</td></tr>",
    "markdown": "### {id}\n\n{text}\n\nScore {score}\n\n",
    "text": "{id}\n{text}\nScore {score}\n\n",
}
_AROUND = {
    "items": "<ol>{}</ol>",
    "rows": "<table><tr><th>Id<th>What<th>Rating</tr>{}</table>",
}


@dataclass(frozen=True)
class Fix:
    number: int
    part: str = "parser"
    score: float = 3.1

    @property
    def id(self):
        return f"CVE-2026-{1000 + self.number}"

    @property
    def text(self):
        return f"A flaw in the {self.part} lets a crafted request read memory that is not its own."


def content(fixes, layout="cards", release="17.2", notice="Welcome to our advisories."):
    body = "".join(LAYOUTS[layout].format(id=f.id, text=f.text, score=f.score) for f in fixes)
    if layout in ("markdown", "text"):
        return f"# Advisories\n\nRelease {release}\n\n{notice}\n\n{body}"
    listed = _AROUND.get(layout, "<div>{}</div>").format(body)
    return (
        f"<html lang=en><body><main><h1>Advisories</h1><p>Release {release}</p><p>{notice}</p>"
        f"{listed}</main></body></html>"
    )


def document(fixes, layout="cards", **options):
    kind = layout if layout in ("markdown", "text") else "html"
    return Page(content(fixes, layout, **options).encode(), URL, kind=kind)


def analyst(request, mood=""):
    """Answer for each advisory that is shown whole. `mood` changes how the model words things."""
    found = re.findall(
        r"(CVE-\d+-\d+)\W+(A flaw in the (\w+))(?:(?!CVE).)*?Score (\d+\.\d)",
        request.page,
        re.DOTALL,
    )
    release = re.search(r"Release ([\d.]+)", request.page)
    release = release[1] if release else ""
    fixes = [
        {
            "id": name,
            "score": score,
            "severity evidence": words,
            "severity": "high" if float(score) > 7 else "low",
            "gist": f"{part} leaks{mood}",
            "release": release,
        }
        for name, words, part, score in found
    ]
    return (
        {"records": fixes}
        if '"records"' in request.prompt
        else {"release": release, "fixes": fixes}
    )
