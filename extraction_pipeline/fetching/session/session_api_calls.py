"""Renders a source's first page, and notes the JSON that its scripts ask for."""

import tempfile
from collections.abc import Sequence
from datetime import date

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.pages_responses import ApiCall, HttpResponse
from extraction_pipeline.fetching.session.session import open_session
from extraction_pipeline.fetching.targets import listed_targets
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source


def observe_calls(source: Source, settings: Settings) -> tuple[Page, Sequence[ApiCall]]:
    """Return the rendered page and its calls, and store nothing. Raises PipelineError."""
    listed = listed_targets(source, date.today())

    async def render(archive: Archive) -> HttpResponse:
        async with open_session(source, settings, archive, listed, lambda *_: None) as session:
            return await session.renderer.browser.render(listed[0], notes_calls=True)

    with tempfile.TemporaryDirectory() as scratch:
        reply = run_sync(render(Archive(scratch)))
    return Page(reply.body, reply.address, encoding="utf-8"), reply.calls
