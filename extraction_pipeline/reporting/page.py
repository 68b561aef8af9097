"""The report: one HTML file that loads nothing and runs nothing."""

import base64
import hashlib
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, get_args

from extraction_pipeline.alerts import labels
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.reporting import charts
from extraction_pipeline.reporting.health import RECENT_VISITS, Health, State, read_health
from extraction_pipeline.reporting.stories import read_stories
from extraction_pipeline.settings import Settings

DEFAULT_PERIOD = timedelta(days=7)
TEMPLATES = Path(__file__).with_name("templates")


def write_report(
    settings: Settings, path: Path, names: Sequence[str] = (), since: datetime | None = None
) -> None:
    """Write the health of the named sources, or of all, and what happened from `since` on."""
    now = datetime.now(UTC)
    since = since or now - DEFAULT_PERIOD
    since = since.astimezone(UTC) if since.tzinfo else since.replace(tzinfo=UTC)
    sources = read_health(settings, names, now)
    page = _render(
        now=now,
        since=since,
        headline=_headline(sources),
        sources=sorted(sources, key=lambda each: get_args(State).index(each.state)),
        stories=read_stories(Warehouse(settings), sources, since),
    )
    _write_whole(path, page)


def _headline(sources: list[Health]) -> str:
    troubled = [each.name for each in sources if each.state not in ("ok", "not run")]
    healthy = [each.name for each in sources if each.state == "ok"]
    if len(troubled) > 1:
        return f"{len(troubled)} of {len(sources)} sources need attention"
    if troubled:
        return f"{troubled[0]} needs attention"
    if len(healthy) > 1:
        return f"{'All ' if len(healthy) == len(sources) else ''}{len(healthy)} sources are healthy"
    return f"{healthy[0]} is healthy" if healthy else "Nothing has run yet"


def _render(**facts: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clip": labels.clip,
        "counted": labels.counted,
        "show": labels.show,
        "show_time": labels.show_time,
        "web_link": labels.web_link,
        "thousands": "{:,}".format,
    }
    environment.globals |= {"charts": charts, "recent_visits": RECENT_VISITS, "now": facts["now"]}
    style = (TEMPLATES / "report.css").read_text(encoding="utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return environment.get_template("report.html").render(facts, style=style, style_hash=style_hash)


def _write_whole(path: Path, page: str) -> None:
    """Yesterday's report stays until today's is complete."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # such as a pipe, which must not be replaced
            path.write_bytes(page.encode())
        else:
            partial.write_bytes(page.encode())
            partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise PipelineError(
            f"Cannot write the report to {path}: {error.strerror}. Name a file that you can write."
        ) from None
