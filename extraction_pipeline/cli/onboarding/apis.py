"""Plan a source for a JSON API that a page's scripts call, for `add --api`.

A call is used only if the rendered page shows its values. The plan has the call's address and
body, but none of its headers or cookies, and no parameter that looks like a token. So an API that
needs a token fails its trial request, and is not used.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from extraction_pipeline.cli.onboarding.options import AddOptions, paged_body
from extraction_pipeline.cli.onboarding.plans import plan_page
from extraction_pipeline.cli.onboarding.source_file import SourcePlan
from extraction_pipeline.common.records import Record
from extraction_pipeline.common.values import fold
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.pages import ApiCall
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import rows_at_path
from extraction_pipeline.sources.secrets import is_plain_words

MAX_APIS_TRIED = 3
MAX_ROWS_COMPARED = 200
MIN_VALUES_SHOWN = 2
# Matches "access_token", "apiKey" and "sessionId", but not "pageToken" or "author".
_TOKEN_NAME = re.compile(
    r"(?<!page)(?<!page_)token|key$|secret|passw|auth(?!or)|sess|sid$|nonce|[cx]srf|jwt"
    r"|sig(?:nature)?$",
    re.IGNORECASE,
)
# These parameters say what is requested, so they are kept even if their value looks generated.
_SUBJECT_NAME = re.compile(r"ids?$|slug|handle|sku|code$|categ|collection|query|filter|hash$", re.I)
# Twelve or more characters of an id or base64, with a digit: "a8f3k2m9x7q1".
_GENERATED = re.compile(r"(?=.*\d)[\w+/=.-]{12,}")


def script_api_plans(page: Page, calls: Sequence[ApiCall], options: AddOptions) -> list[SourcePlan]:
    """Return plans for the calls whose values the rendered page shows, the most shown first."""
    shown = _shown_on(page)
    scored = []
    for call in calls:
        with suppress(PipelineError):  # a reply that is not JSON after all
            reply = Page(call.reply, call.address, encoding="utf-8", kind="text")
            if not (plan := plan_page(reply, options)):
                continue
            rows = rows_at_path(reply, plan.path or "@") or []
            values = {fold(value) for value in _texts_in(rows[:MAX_ROWS_COMPARED])}
            is_shown = len(values & shown) >= MIN_VALUES_SHOWN
            if is_shown and _set_request(plan, call, reply, len(rows)):
                scored.append((len(values & shown), plan))
    scored.sort(key=lambda pair: -pair[0])
    return [plan for _, plan in scored[:MAX_APIS_TRIED]]


def shows(page: Page, records: Sequence[Record]) -> bool:
    """Return True if a rendered page shows some values of the records that its API gave."""
    values = _texts_in([record.values for record in islice(records, MAX_ROWS_COMPARED)])
    return len(set(map(fold, values)) & _shown_on(page)) >= MIN_VALUES_SHOWN


def _shown_on(page: Page) -> set[str]:
    """Return the normalized lines and words of the page's main content."""
    lines = {fold(text.text) for text in page.main_texts}
    return lines | {word.strip("$€£¥.,") for line in lines for word in line.split()}


def _set_request(plan: SourcePlan, call: ApiCall, reply: Page, rows: int) -> bool:
    """Copy the call's address and body into the plan, without tokens.

    Return False if they contain `${`, with which a page could make the source send a secret.
    """
    if "${" in call.address + (call.body or ""):
        return False
    parts = urlsplit(call.address)
    address = parts._replace(
        # Drop any "user:password@" before the host.
        netloc=parts.netloc.rpartition("@")[2],
        query=_query_without_tokens(parts.query),
    )
    plan.url, plan.found = address.geturl(), f"the API that the page calls, {parts.path}"
    if call.body:
        try:
            body = _without_tokens(json.loads(call.body))
        except ValueError:
            body = _query_without_tokens(call.body)
        # For a list, put {page} or {cursor} into the body, so that a visit reads every page.
        plan.body, plan.paginate = paged_body(body, reply, rows) if plan.many else (body, {})
    return True


def _query_without_tokens(query: str) -> str:
    pairs = parse_qsl(query, keep_blank_values=True)
    # Scripts add `_` to get past caches.
    return urlencode([pair for pair in pairs if pair[0] != "_" and not _is_token(*pair)])


def _without_tokens(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_tokens(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {name: _without_tokens(v) for name, v in value.items() if not _is_token(name, v)}


def _is_token(name: str, value: object) -> bool:
    """Return True if a parameter looks like a credential, by its name or by its value."""
    if not isinstance(value, str) or not value:
        return False
    if _TOKEN_NAME.search(name):
        # A "key" whose value is a plain word, as in sortKey=price, is no credential.
        return not (name.lower().endswith("key") and value.isalpha() and is_plain_words(value))
    return bool(_GENERATED.fullmatch(value)) and not (
        is_plain_words(value) or _SUBJECT_NAME.search(name)
    )


def _texts_in(value: Any) -> Iterator[str]:
    """Yield the strings and floats in some JSON, which are unlikely to be on a page by chance."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)
    elif isinstance(value, float):
        yield from (str(value), f"{value:.2f}")
    elif isinstance(value, str) and len(value) > 2:
        yield value
