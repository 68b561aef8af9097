"""Find the next page of a JSON reply or a feed, by link, cursor, page number or offset.

The "envelope" of a reply is everything around its records. For `/api?limit=2`, the reply
`{"items": [...], "next_page_token": "abc"}` leads to `/api?limit=2&page_token=abc`.
"""

import re
from collections import deque
from typing import Any

from yarl import URL

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.targets import web_address
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import feed_next, main_list, rows_at_path, search
from extraction_pipeline.page.listing import NoRows
from extraction_pipeline.page.pager.addresses import PageAddress, counted_on
from extraction_pipeline.sources.options import Pagination

# Keys that APIs use for paging, in lower case and without separators, most reliable first.
NEXT = (
    "nexturl nextpageurl nextlink nextpagelink odatanextlink nexthref hydranext next nextpage"
).split()
MORE = "hasnextpage hasmore hasnext morepages more".split()
TOTAL = (
    "totalcount totalitems totalresults totalelements totalrecords totalhits nbhits numfound "
    "odatacount total"
).split()
LAST_PAGE = "totalpages lastpage pagecount numpages nbpages pages".split()
# Maps a reply's cursor key to the query parameter that takes it. "" means the same name.
CURSORS = {
    "endcursor": "after",
    "nextcursor": "cursor",
    "nextpagetoken": "pageToken",
    "nextmarker": "marker",
    "nextoffset": "offset",
    "nexttoken": "",
    "continuationtoken": "",
    "continuation": "",
    "after": "",
    "cursor": "",
    "next": "cursor",
}
PAGES = ("page", "currentpage", "pagenumber", "pageno", "pagenum", "pageindex")
OFFSETS = ("offset", "skip", "start", "startat", "startindex")
# Maps a page-size parameter to the position parameter that usually goes with it.
SIZES = {"limit": "offset", "take": "skip", "perpage": "page", "pagesize": "page"}
MAX_OBJECTS = 200  # the most objects around the records that are searched for paging keys
# A URL such as "/items?page=2", as opposed to a cursor.
_LINK = re.compile(r"https?:|[/?]|\.\.?/|[^\s?]+\?[^\s=]+=")
NO_WAY_ON = "says that there is more, but not where; set `paginate.next` or `paginate.cursor`"


class Envelope(dict[str, Any]):
    """Map normalized keys to the values around a reply's records. The outermost value wins."""

    def __init__(self) -> None:
        self.spelling: dict[str, str] = {}  # each normalized key as the reply writes it


class JsonPaginator:
    """Track one JSON or feed listing from page to page, and work out the next request."""

    def __init__(self, options: Pagination, path: str | None) -> None:
        """Start a listing. `path` is the JMESPath of its records, or None to detect that."""
        self.total: int | None = None  # the stated number of records on all pages
        self.page_count: int | None = None  # from a response header
        self._options, self._path = options, path
        self.rows = 0  # on the pages so far
        self._last_rows = 0  # the number of new rows on the latest page
        self._pages: set[int] = set()  # a hash of the rows of each distinct page so far

    def why_no_rows(self, page: Page) -> NoRows | None:
        """Tell why a page adds no rows, or None if it does. Call this once for each page."""
        try:
            self._path = self._path or main_list(page.document)
            rows = rows_at_path(page, self._path)
        except PipelineError as error:
            raise PageError("failed", str(error)) from None
        if rows is None and self._pages:
            raise PageError("failed", "lacks the list that the pages before it have")
        content = hash(repr(rows))
        is_repeat = content in self._pages
        self._pages.add(content)
        self._last_rows = 0 if is_repeat else len(rows or ())
        self.rows += self._last_rows
        if self._last_rows:
            self.total = self._stated_total(page) or self.total
        if rows and is_repeat:
            return "repeat"
        # An API may filter out all of a page's rows and still say that more pages follow.
        return None if rows or self._says_more(page) else "empty"

    def has_ended(self, page: Page) -> bool:
        """Return True if the reply says that it is the last, or the stated numbers are reached."""
        if self.page_count is not None:
            number = PageAddress.parse(page.final_url or page.url, page.lexicon).number
            return (number or len(self._pages)) >= self.page_count
        return self._says_more(page) is False or self.rows == self.total

    def promises_more(self, page: Page) -> bool:
        """Return True if the reply, which has not ended the list, says that it goes on."""
        envelope = page.part(_envelope)  # `part` calls `_envelope` once for a page, and caches it
        names_next = _first_value(envelope, NEXT) or _cursor_key(envelope)
        return bool(self._says_more(page) or self.page_count or names_next)

    def cursor(self, page: Page) -> str | None:
        """Return the reply's cursor, or None at the end of the list. Raises PageError."""
        path = self._options.cursor
        found = (
            search(path, page.document)
            if path
            else _first_value(page.part(_envelope), list(CURSORS))
        )
        if isinstance(found, str | int) and found:
            return str(found)
        self._check_end(page)
        return None

    def next_url(self, page: Page, header_link: str) -> tuple[str | None, bool]:
        """Return the next page's address, and whether it is only a guess that there is one."""
        if page.format == "feed":
            return header_link or feed_next(page), False
        envelope = page.part(_envelope)
        own = page.final_url or page.url
        path = self._options.next
        found = search(path, page.document) if path else header_link or _first_value(envelope, NEXT)
        # A link may be an object, such as {"href": "/items?page=2"}.
        if isinstance(found, dict):
            found = found.get("href") or found.get("url")
        if isinstance(found, str) and found and (path or _LINK.match(found)):
            return web_address(found, own), False
        if not path and (parameters := self._next_parameters(envelope)):
            return _with_parameters(own, parameters), False
        # Do not guess if the source gives a path, or if the reply has a "next" key that is empty.
        must_not_guess = path or (not found and envelope.keys() & {*NEXT, *CURSORS})
        if not must_not_guess and (link := self._incremented_url(page, envelope)):
            return link, not self._says_more(page)
        self._check_end(page)
        return None, False

    def _next_parameters(self, envelope: Envelope) -> dict[str, Any]:
        """Return the query parameters that the reply gives for the next request."""
        if key := _cursor_key(envelope):
            return {_parameter_for(key, envelope): envelope[key]}
        if isinstance(token := envelope.get("offset"), str) and token and _as_count(token) is None:
            return {"offset": token}  # Airtable's offset is a cursor
        if isinstance(several := envelope.get("continue"), dict):  # MediaWiki
            return {name: str(value) for name, value in several.items()}
        return {}

    def _incremented_url(self, page: Page, envelope: Envelope) -> str | None:
        """Work out the next address by raising the page number or the offset.

        Use the first that applies: a number or offset in the address, an offset in the reply, the
        last record's id, a page size in the address, and lastly the reply's page number, or 1.
        """
        own = page.final_url or page.url
        address = PageAddress.parse(own, page.lexicon)
        query = URL(own).query
        page_parameter, stated = _page_number(envelope)
        number = stated if address.number is None else address.number
        last = _as_count(_first_value(envelope, LAST_PAGE))
        # Stop at the stated last page, but only if that many pages were read.
        if number is not None and number == last == len(self._pages):
            return None
        if address.number is not None or address.offset is not None:
            return counted_on(own, page.lexicon, rows=self._last_rows)
        next_number = _as_count(_first_value(envelope, NEXT))  # as in {"next_page": 2}
        # The address has neither, so add the parameter that the reply or the page size suggests.
        has_more = self._says_more(page) or self.rows < (self.total or 0) or next_number
        if has_more and number is None:
            for key in OFFSETS:
                if (offset := _as_count(envelope.get(key))) is not None:
                    return _with_parameters(own, {envelope.spelling[key]: offset + self._last_rows})
            if envelope.get("object") == "list" and (end := search("data[-1].id", page.document)):
                return _with_parameters(own, {"starting_after": str(end)})  # Stripe's convention
        # If the reply states no page number, a full page suggests another: after 20 rows for
        # `?limit=20`, try `?limit=20&offset=20`.
        for size, value in query.items() if number is None else ():
            if (partner := SIZES.get(normalize_key(size))) and _as_count(value) == self._last_rows:
                return _with_parameters(own, {partner: 2 if partner == "page" else self._last_rows})
        if has_more or (last or 0) > 1:
            return _with_parameters(own, {page_parameter: (1 if number is None else number) + 1})
        return None

    def _check_end(self, page: Page) -> None:
        """Raise PageError if the reply says that there is more, though no next page was found."""
        if self._says_more(page):
            raise PageError("failed", NO_WAY_ON)

    def _says_more(self, page: Page) -> bool | None:
        """Return the reply's flag for more pages, or None if it has none."""
        if path := self._options.more:
            found = search(path, page.document)
            return None if found is None else bool(found)
        found = _first_value(page.part(_envelope), MORE)
        return found if isinstance(found, bool) else None

    def _stated_total(self, page: Page) -> int | None:
        """Return the number of records on all pages, if the reply states it.

        `paginate.total` is a JMESPath, True to try the usual keys, or False to ignore any total. A
        total under a usual key counts only if it is more than this page's rows.
        """
        if isinstance(path := self._options.total, str):
            return _as_count(search(path, page.document))
        envelope = page.part(_envelope)
        # `count` is the total only beside "next" or "limit". Elsewhere it may count just this page.
        keys = [*TOTAL, "count"] if envelope.keys() & {"next", "limit"} else TOTAL
        total = _as_count(_first_value(envelope, keys)) if path else None
        return total if total and total > self._last_rows else None


def cursor_parameter(page: Page) -> str | None:
    """Return the query parameter that usually takes the reply's cursor, if it has one."""
    key = _cursor_key(envelope := page.part(_envelope))
    return key and _parameter_for(key, envelope)


def _parameter_for(key: str, envelope: Envelope) -> str:
    """Name the parameter in the reply's own style: `next_page_token` goes back as `page_token`."""
    parameter, spelling = CURSORS[key], envelope.spelling[key]
    if parameter and "_" in spelling:
        return re.sub("(?=[A-Z])", "_", parameter).lower()
    return parameter or spelling


def _cursor_key(envelope: Envelope) -> str | None:
    """Return the first key of CURSORS whose value is a cursor, and not a link.

    A number counts only under a key such as "nextoffset". Under "next", it is a page number.
    """
    for key in CURSORS:
        value = envelope.get(key)
        is_number = type(value) is int and key.startswith("next") and key != "next"
        if value and (is_number or (isinstance(value, str) and not _LINK.match(value))):
            return key
    return None


def _page_number(envelope: Envelope) -> tuple[str, int | None]:
    """Return the parameter for a page's number, and the number that the reply states."""
    is_spring = "totalelements" in envelope  # Spring Data replies with `number`, but takes `page`
    for key in ("number", *PAGES) if is_spring else PAGES:
        if (number := _as_count(envelope.get(key))) is not None:
            return "page" if is_spring or key == "currentpage" else envelope.spelling[key], number
    return "page", None


def normalize_key(key: str) -> str:
    """Return a key in lower case and without separators."""
    return re.sub(r"[\W_]", "", key).lower()


def _envelope(page: Page) -> Envelope:
    """Collect the values around a reply's records, breadth first."""
    found = Envelope()
    # Some APIs reply with a pair: first the envelope, and then the records.
    main_is_second = isinstance(page.document, list) and main_list(page.document[:3]) == "[1]"
    waiting = deque([page.document[0] if main_is_second else page.document])
    for _ in range(MAX_OBJECTS):
        if not waiting or not isinstance(inner := waiting.popleft(), dict):
            break
        for key, value in inner.items():
            found.setdefault(normalize_key(key), value)
            found.spelling.setdefault(normalize_key(key), key)
            if isinstance(value, dict):
                waiting.append(value)
            elif isinstance(value, list) and key.endswith("links"):
                # File {"links": [{"rel": "next", "href": "…"}]} under the key "next".
                found.update({str(to.get("rel")): to for to in value if isinstance(to, dict)})
    return found


def _first_value(envelope: dict[str, Any], keys: list[str]) -> Any:
    return next((envelope[key] for key in keys if envelope.get(key) is not None), None)


def _as_count(value: Any) -> int | None:
    return int(value) if re.fullmatch(r"[0-9]{1,12}", str(value)) else None


def _with_parameters(url: str, parameters: dict[str, Any]) -> str:
    """Return the URL with these query parameters set."""
    return str(URL(url, encoded=True).update_query(parameters))
