"""Put a server's reply into the archive, and record whether it is a usable page.

`Fetcher` calls `archive_response` for every reply. It fills in a `FetchedPage`, such as
`outcome="blocked", reason="shows a robot check"`. When all pages are in, the crawler uses
`makes_incomplete` and `describe_failures` to judge the visit as a whole.
"""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.retry_after import http_time
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.health import judge_content, judge_redirect, judge_status
from extraction_pipeline.fetching.pages import (
    FetchedPage,
    HttpResponse,
    PageError,
    Verdict,
    as_page,
    small_delta,
)
from extraction_pipeline.fetching.secrets import Secrets, without_userinfo
from extraction_pipeline.fetching.tokens import find_tokens, match_tokens
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Source

MIN_PAGE_BYTES = 2048  # a smaller page is always stored whole, never as a delta
PROBLEMS_SHOWN = 5
SEEMS_GONE = ("gone", "soft_404")


def archive_response(
    page: FetchedPage,
    asked: str,
    reply: HttpResponse,
    source: Source,
    archive: Archive,
    secrets: Secrets,
    last: FetchedPage | None = None,
) -> Page:
    """Archive a reply's body, record its outcome in `page`, and return the document.

    `asked` is the address before any redirect, and `last` is this page in the previous visit. This
    blocks, on CPU and disk.
    """
    body = secrets.hide_in_page(reply.body)
    final_url = secrets.hide(without_userinfo(reply.address))
    page.final_url = "" if final_url == page.url else final_url
    page.status, page.encoding, page.rendered = reply.status, reply.encoding, reply.rendered
    page.etag, page.last_modified = reply.etag, reply.last_modified
    if seconds := http_time(reply.last_modified):
        page.modified = datetime.fromtimestamp(seconds, UTC)
    verdict = judge_status(reply.status) or (
        judge_redirect(asked, reply.address) if asked else None
    )
    try:
        page.kind = reply.kind
    except PageError as error:
        page.outcome, page.reason = verdict or (error.outcome, str(error))
        return as_page(page, b"", source)
    document = as_page(page, body, source)
    if body:
        put_body(archive, page, body, last)
    # Skip the check if only tokens, such as a CSRF token, changed since a healthy copy.
    if not (verdict or (page.tokens and last and last.outcome == "ok")):
        verdict = _judge(document)
    page.outcome, page.reason = verdict or ("ok", "")
    page.feed = document.format == "feed"
    return document


def put_body(archive: Archive, page: FetchedPage, body: bytes, last: FetchedPage | None) -> None:
    """Keep a body in the cheapest exact form, and note in `page` how to rebuild it.

    That is the last copy with new tokens, or else a small delta from it, or else the whole body.

    Tokens are the nonces and timestamps that differ in every reply (see `tokens.py`). `last.stored`
    is the digest of the whole body in the archive from which the last copy is rebuilt. That body
    becomes this page's `base`, so a delta never rests on another delta.
    """
    if not (last and last.digest and page.kind == last.kind) or len(body) < MIN_PAGE_BYTES:
        page.digest = archive.put_page(body)
        return
    page.digest = hashlib.sha256(body).hexdigest()
    tokens = last.tokens and match_tokens(last.tokens, body, last.digest)
    if tokens and archive.has_page(last.stored):
        page.base, page.delta, page.tokens = last.stored, last.delta, tokens
        return
    if archive.has_page(page.digest):
        return
    with suppress(PipelineError):  # the last copy was pruned or damaged
        base = archive.get_page(last.stored)
        page.delta = small_delta(base, body)
        page.tokens = find_tokens(last.body_from(base), body, last.digest)
    if page.delta:  # empty if it would be too large
        page.base = last.stored
    else:
        archive.put_page(body)


def _judge(document: Page) -> Verdict | None:
    try:
        return judge_content(document)
    except PipelineError as error:
        return "refused", str(error)


def has_own_pages(source: Source) -> bool:
    """Return True if each page of the source stands for one item, and not for part of a list."""
    options = source.options
    return bool(options.whole_site) or (options.records == "one" and not options.paginate)


def makes_incomplete(page: FetchedPage, source: Source) -> bool:
    """Return True if records may be missing because of this page.

    An item's own page that answers "not found" does not count, since it is checked again later. Nor
    does a page that yields no record of its own: a detail page, which adds fields to a record, or
    one that was fetched only as an example.
    """
    if page.outcome == "ok" or page.role == "detail" or page.example:
        return False
    return not (page.outcome in SEEMS_GONE and has_own_pages(source))


def describe_failures(pages: list[FetchedPage]) -> list[str]:
    """Describe failed pages in one line for each reason, however many pages share it."""
    by_reason: dict[str, list[str]] = {}
    for page in pages:
        by_reason.setdefault(page.reason, []).append(page.url)
    lines = [
        f"{urls[0]}{f' and {len(urls) - 1:,} more' if urls[1:] else ''}: {reason}"
        for reason, urls in by_reason.items()
    ]
    left_out = len(lines) - PROBLEMS_SHOWN
    return lines[:PROBLEMS_SHOWN] + ([f"and {left_out:,} other reasons"] if left_out > 0 else [])
