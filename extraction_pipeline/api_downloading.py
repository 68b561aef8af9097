"""`fetch`: get one page with the pipeline's own fetcher, plain or rendered."""

import asyncio
import tempfile
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec

from pydantic import ValidationError

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import FetchError, SourceError
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.secrets import without_userinfo
from extraction_pipeline.fetching.session.session import open_session
from extraction_pipeline.fetching.targets import PageRequest, web_address
from extraction_pipeline.fetching.targets_request_bodies import request_body
from extraction_pipeline.page import Kind, Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, SourceFile, schema_of
from extraction_pipeline.sources.options import FetchOptions
from extraction_pipeline.sources.yaml_file_validation_messages import explain

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class FetchResult:
    """Hold a fetched page, which can be passed to `extract`."""

    url: str  # after redirects
    status: int
    format: Kind  # as `extract` takes it
    rendered: bool
    content: bytes = field(repr=False)
    encoding: str | None = field(default=None, repr=False)  # as the server declared it

    @property
    def text(self) -> str:
        """Return the decoded page, or a PDF's text."""
        return Page(self.content, self.url, encoding=self.encoding, kind=self.format).text


async def fetch_async(
    url: str, *, render: Literal["auto", "never", "always"] | bool = "auto", **options: Any
) -> FetchResult:
    """Fetch one page, within robots.txt, and in a browser if `render` or the page asks for one.

    `options` are the keys of a source file's `fetch` block, such as `headers` and `timeout`.
    Raises FetchError for an error, a wall or a page that is cut off.
    """
    if not (address := web_address(url)):
        raise SourceError("`url` must start with https:// or http://.")
    mode = ("always" if render else "never") if isinstance(render, bool) else render
    source = _source(options | {"render": mode})
    body = source.options.fetch.body
    # The address may come from a page, so nothing in it is filled from the environment.
    target = PageRequest(without_userinfo(url), address, body=request_body(body, 0, None))
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings.from_env()
        archive = Archive(scratch)
        async with open_session(source, settings, archive, [target], lambda *_: None) as session:
            fetched = await session.fetch(target)
            if (page := fetched.page).outcome != "ok":
                raise FetchError(f"{target.url}: {page.reason}", page.status)
            document = await asyncio.to_thread(session.fetcher.document, fetched)
    final_url = page.final_url or target.url
    return FetchResult(
        final_url, page.status, page.kind, page.rendered, document.body, document.encoding
    )


def _blocking(
    function: Callable[Arguments, Coroutine[Any, Any, FetchResult]],
) -> Callable[Arguments, FetchResult]:
    @wraps(function, assigned=["__module__", "__doc__"])
    def fetch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> FetchResult:
        return run_sync(function(*args, **kwargs))

    return fetch


fetch = _blocking(fetch_async)


def _source(given: dict[str, Any]) -> Source:
    """Return a source that has nothing but these options, for the fetcher to read them from."""
    try:
        options = FetchOptions.model_validate(given)
    except ValidationError as error:
        raise SourceError(explain(error, FetchOptions)) from None
    file = SourceFile.model_construct(fetch=options)
    return Source("fetch", Path("fetch"), file, {"main": schema_of("document")})
