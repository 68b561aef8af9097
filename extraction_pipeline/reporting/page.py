"""Write the report as one self-contained HTML file. Only its browsable form has scripts."""

import base64
import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

from extraction_pipeline.alerts import labels
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.reporting import charts, health, shops
from extraction_pipeline.reporting.browsing import packed_blocks
from extraction_pipeline.reporting.contents import Contents, read_contents
from extraction_pipeline.settings import Settings

DEFAULT_PERIOD = timedelta(days=7)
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


def write_report(
    settings: Settings,
    path: Path,
    names: Sequence[str] = (),
    since: datetime | None = None,
    *,
    browse: bool = False,
) -> None:
    """Write the health of the named sources, or of all, and what happened from `since` on.

    With `browse`, the file also has every record, to search, each with a page of its history.
    """
    now = datetime.now(UTC)
    # In whole minutes, so that the commands that the page quotes cover exactly its period.
    since = since or (now - DEFAULT_PERIOD).replace(second=0, microsecond=0)
    since = since.astimezone(UTC) if since.tzinfo else since.replace(tzinfo=UTC)
    contents = read_contents(settings, names, since, now)
    _write_whole(path, _render(contents, packed_blocks(settings, contents) if browse else None))


def _render(contents: Contents, blocks: Iterable[tuple[str, str]] | None) -> Iterator[str]:
    """Render the report's template in pieces. With `blocks`, render its browsable form."""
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
        "digest": _digest,
    }
    browse = blocks is not None
    environment.globals |= {
        "charts": charts,
        "health": health,
        "shops": shops,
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
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _write_whole(path: Path, parts: Iterable[str]) -> None:
    """Write the file atomically, so that the old report stays until the new one is complete."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        is_special = path.exists() and not path.is_file()  # such as a pipe, not to be replaced
        with (path if is_special else partial).open("w", encoding="utf-8", newline="") as file:
            file.writelines(parts)
        if not is_special:
            partial.replace(path)
    except OSError as error:
        raise PipelineError(
            f"Cannot write the report to {path}: {error.strerror}. Name a file that you can write."
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()
