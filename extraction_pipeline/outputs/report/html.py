"""Render the report as one self-contained HTML file. Only its browsable form has scripts."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlencode

from extraction_pipeline.outputs import formatting
from extraction_pipeline.outputs.report import charts, comparison, health
from extraction_pipeline.outputs.report.contents import ReportContents

TEMPLATES = Path(__file__).with_name("templates")
STATES = {
    "broken": "its file has a mistake",
    "failing": "failing",
    "stale": "not visited lately",
    "partial": "partly read",
    "not run": "not visited yet",
    "ok": "healthy",
    "removed": "no longer watched",
}
SCRIPTS = ("basics.js", "chart.js", "record.js", "records.js", "router.js")


def render_report(
    contents: ReportContents, blocks: Iterable[tuple[str, str]] | None
) -> Iterator[str]:
    """Render the report's template in pieces. With `blocks`, render its browsable form.

    Each block is the name and Base64 content of some data that the page's scripts unpack.
    """
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clip": formatting.clip,
        "counted": formatting.format_count,
        "show": formatting.format_value,
        "show_time": formatting.format_time,
        "web_link": formatting.web_link,
        "thousands": "{:,}".format,
        "digest": _digest,
    }
    browse = blocks is not None
    environment.globals |= {
        "charts": charts,
        "health": health,
        "shops": comparison,
        "report": contents,
        "browse": browse,
        "route": lambda view, **query: f"#{view}?{urlencode(query)}",
        "states": STATES,
        "since_option": "--since " + contents.since.replace(tzinfo=None).isoformat(),
    }
    style = _joined(["report.css", "browse.css"] if browse else ["report.css"])
    script = _joined(SCRIPTS) if browse else ""
    page = environment.get_template("report.html")
    return page.generate(style=style, script=script, blocks=blocks)


def _joined(names: Iterable[str]) -> str:
    return "\n".join((TEMPLATES / name).read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    """Return the hash by which the page's Content-Security-Policy allows a style or a script."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
