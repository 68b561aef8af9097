"""Decide when a page's last copy may stand in for downloading it again.

There are two such shortcuts: a sitemap's unchanged `lastmod`, and a conditional request that is
answered with 304. Both are used only while the source's request settings are unchanged.

Servers get both wrong, so each visit also downloads a few sample pages in full. If one has changed
although a shortcut said that it had not, that shortcut is turned off for `DISTRUSTED_FOR`.
"""

import hashlib
import math
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

import msgspec

from extraction_pipeline.fetching.http.access import read_login
from extraction_pipeline.fetching.pages import Crawl, FetchedPage
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Source, expand_secrets

Shortcut = Literal["lastmod", "304"]

DISTRUSTED_FOR = timedelta(days=30)
# These keys of `fetch` affect only timing, and not what a site returns.
PACING = {"delay", "concurrency", "timeout", "retries", "recheck_hours", "resume_minutes"}


class RevalidationState(msgspec.Struct):
    """Record the last visit's request digest, and whose turn it is to be sampled."""

    request: str = ""  # as `request_digest` gives it
    turn: int = 0  # counts the visits, so that each samples other pages
    # When a page with a validator, which is an ETag or a Last-Modified header, was last downloaded
    # in full.
    validators_sampled_at: datetime | None = None


def request_digest(source: Source) -> str:
    """Return a short digest of how the source asks: its headers, login, variables and paging."""
    options, login = source.options, read_login(source)
    asked = [options.fetch.model_dump_json(exclude=PACING), repr(options.paginate)]
    asked += [entry for entry in (*options.urls, *options.sitemaps) if "${" in entry]
    asked += [f"{cookie.name}={cookie.value}" for cookie in login.cookies] if login else []
    # Keep only six digits, too few to confirm a guess at a secret.
    return hashlib.sha256(expand_secrets(" ".join(asked)).encode()).hexdigest()[:6]


class Revalidator:
    """Decide which pages may reuse their last copy, and which are fetched in full as samples."""

    def __init__(self, source: Source, previous: Crawl | None, *, allowed: bool = True) -> None:
        """Plan a visit from the `previous` one. Unless `allowed`, every page is fetched in full."""
        last, now = previous or Crawl(), datetime.now(UTC)
        before = msgspec.convert(last.memory.get("sampling", {}), RevalidationState)
        self._sampling = RevalidationState(request_digest(source), before.turn + 1, now)
        self.is_same_request = before.request == self._sampling.request
        self._allowed = allowed and self.is_same_request
        self.has_failed = False  # a sample on this visit showed a shortcut to be wrong
        oldest = (now - DISTRUSTED_FOR).date().isoformat()
        # Each shortcut that is turned off, with the ISO date on which it was found wrong.
        self._distrusted: dict[Shortcut, str] = {
            name: day
            for name in get_args(Shortcut)
            if (day := last.memory.get(f"distrusts {name}", "")) > oldest
        }
        healthy = [page for page in last.fetched if page.outcome == "ok"]
        with_lastmod = sorted(page.url for page in healthy if page.lastmod)
        with_validator = sorted(page.url for page in healthy if page.etag or page.last_modified)
        # A source of a few pages would never gain from a 304 if each visit sampled one. So a sample
        # of at least one such page is forced only once in `recheck_hours`.
        age = now - (before.validators_sampled_at or now)
        is_due = age >= timedelta(hours=source.options.fetch.recheck_hours)
        lastmod_samples = self._in_turn(with_lastmod, least=1)
        validator_samples = self._in_turn(with_validator, least=1 if is_due else 0)
        self._samples = lastmod_samples | validator_samples
        # If this visit downloads no such page in full, keep the time of the last one that did.
        if self._allowed and self._samples.isdisjoint(with_validator):
            self._sampling.validators_sampled_at = before.validators_sampled_at

    @property
    def memory(self) -> dict[str, Any]:
        """Return what the next visit needs. Each fact has its own key, so shards can be merged."""
        findings = {f"distrusts {name}": day for name, day in self._distrusted.items()}
        return {"sampling": msgspec.to_builtins(self._sampling), **findings}

    def allows(self, shortcut: Shortcut, url: str) -> bool:
        """Return True if this page need not be fetched in full."""
        return self._allowed and shortcut not in self._distrusted and url not in self._samples

    def tested_by(self, last: FetchedPage, page: FetchedPage) -> list[Shortcut]:
        """Return the shortcuts that would have skipped a sampled page whose bytes have changed."""
        if not self._allowed or page.url not in self._samples or page.digest == last.digest:
            return []
        validator = page.etag or page.last_modified
        claims: dict[Shortcut, bool] = {
            "lastmod": has_same_lastmod(last, page.lastmod),
            "304": bool(validator) and validator == (last.etag or last.last_modified),
        }
        return [name for name, holds in claims.items() if holds and name not in self._distrusted]

    def distrust(self, shortcut: Shortcut) -> None:
        """Stop using a shortcut, on this visit and the next ones."""
        self._distrusted[shortcut] = datetime.now(UTC).date().isoformat()
        self.has_failed = True

    def _in_turn(self, urls: list[str], least: int) -> set[str]:
        """Pick every nth URL as a sample, starting one further on each visit.

        The sample has about the square root of their number, at most a quarter, but at least
        `least`.
        """
        count = max(least, min(math.isqrt(len(urls)), len(urls) // 4))
        if not (count and urls):
            return set()
        step = math.ceil(len(urls) / count)
        return set(urls[self._sampling.turn % step :: step])


def has_same_lastmod(last: FetchedPage, lastmod: datetime | None) -> bool:
    """Return True if a sitemap says that a page has not changed since its last copy was made.

    Its `lastmod` must be the same as then, and earlier than the time at which the copy was fetched.
    """
    return bool(lastmod and last.fetched_at and last.lastmod == lastmod < last.fetched_at)


def has_same_content(one: Page, other: Page) -> bool:
    """Return True if two copies differ only outside their content, as in tokens or menus."""
    return _content(one) == _content(other)


def _content(page: Page) -> object:
    if page.format != "html":
        return page.body
    return [text.text for text in page.main_texts], page.data.json_ld
