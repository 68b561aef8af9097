"""Define the `fetch`, `paginate` and `whole_site` blocks of a source file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    model_validator,
)
from pydantic import Field as Bounds

from extraction_pipeline.sources.options_options import Options, Pattern


def _check_token(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not a header or cookie name; write it without spaces or a colon")
    return name


def _boolean(value: Any) -> Any:
    """Convert text such as "true" to a bool, since a source file gives scalars as text."""
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        return value


Token = Annotated[str, AfterValidator(_check_token)]


class Step(Options):
    wait: Annotated[float, Bounds(ge=0, le=300)] | str | None = Bounds(
        default=None, union_mode="left_to_right"
    )
    """The seconds to wait, or the CSS selector of an element to wait for."""
    click: str | None = None
    """The CSS selector of an element to click."""
    fill: dict[str, str] | None = None
    """CSS selectors of form fields, each with the text to type."""
    select: dict[str, str] | None = None
    """CSS selectors of `<select>` menus, each with the label or value of the option to choose."""
    scroll: PositiveInt | None = None
    """How many screens to scroll down."""
    optional: bool = False
    """Go on when the element is not on the page, as with a banner that does not always show."""

    @model_validator(mode="after")
    def _check_one_action(self) -> Self:
        actions = (self.wait, self.click, self.fill, self.select, self.scroll)
        if sum(action is not None for action in actions) != 1:
            raise ValueError(
                "a step takes exactly one of `wait`, `click`, `fill`, `select` and `scroll`"
            )
        return self


class SignIn(Options):
    url: str
    """The address of the page with the sign-in form."""
    steps: list[Step] = Bounds(min_length=1)
    """How the browser fills the form in and sends it. Write a secret as `${NAME}`."""
    signed_in: str | None = None
    """The CSS selector of an element that every page has, but only while signed in."""


class FetchOptions(Options):
    render: Literal["auto", "never", "always"] = "auto"
    """Whether to use a browser. `auto` uses it only where the plain page lacks some values."""
    delay: float = Bounds(default=1, ge=0, le=3600)
    """The seconds between requests to one host. A longer crawl delay in robots.txt wins."""
    concurrency: int = Bounds(default=4, ge=1, le=128)
    """How many requests one host gets at once."""
    timeout: float = Bounds(default=30, gt=0, le=3600)
    """The seconds that one request or browser step may take."""
    retries: int = Bounds(default=2, ge=0, le=10)
    """How often a request is repeated, with growing waits, after a time-out, a lost connection,
    status 429, a temporary server error, or any error with `Retry-After`.
    """
    robots: bool = True
    """Obey robots.txt. While that file gives a server error, no page of its host is fetched."""
    headers: dict[Token, str] = {}
    """Request headers for the hosts that the source lists. Write a secret as `${NAME}`."""
    cookies: dict[Token, str] = {}
    """Cookies for the hosts that the source lists. Write a secret as `${NAME}`."""
    body: dict[str, JsonValue] | list[JsonValue] | str | None = None
    """A body to POST to the hosts that the source lists. A mapping is sent as JSON, and text as
    JSON or as a form, depending on its first character. It may hold `{page}`, `{cursor}` and
    `${NAME}`.
    """
    recheck_hours: float = Bounds(default=20, ge=0, le=8760)
    """For this many hours, a page is not fetched again if its `lastmod` in the sitemap is
    unchanged. 0 fetches every page.
    """
    resume_minutes: float = Bounds(default=60, ge=0, le=4320)
    """After a run is killed, the next one reuses its pages for this many minutes. 0 starts afresh.
    """
    proxy: str | None = None
    """An HTTP proxy, such as `http://user:${PASSWORD}@proxy.example:8080`."""
    login: str | None = None
    """A file that holds a browser login, as the `login` command saves it."""
    sign_in: SignIn | None = None
    """How to sign in, at first and whenever the session has expired."""
    steps: list[Step] = []
    """What the browser does on each page before it is read. On detail pages, all are optional."""

    @model_validator(mode="after")
    def _check_steps_have_a_browser(self) -> Self:
        if self.steps and self.render == "never":
            raise ValueError("`steps` need a browser; remove `render: never`")
        if self.body is not None and (self.steps or self.render == "always"):
            raise ValueError("a browser cannot send `body`; remove `steps` and `render: always`")
        return self


class Pagination(Options):
    auto: bool = False
    """Find the way to further pages with no selector. `paginate: auto` is short for this."""
    next: str | None = None
    """The next page's link: a CSS selector or, in JSON, a JMESPath expression."""
    cursor: str | None = None
    """In JSON, the JMESPath of the value that fills `{cursor}` in the URL or in `fetch.body`. On
    the first page it is null, or its parameter is left out.
    """
    more: str | None = None
    """In JSON, the JMESPath of a value that is false on the last page."""
    total: Annotated[bool | str, BeforeValidator(_boolean)] = True
    """In JSON, the JMESPath of the number of records on all pages. `false` ignores the count that a
    site states.
    """
    load_more: str | None = None
    """The CSS selector of a button that the browser clicks until it is gone or disabled."""
    scroll: bool = False
    """Scroll in the browser until nothing more appears."""
    max_loads: PositiveInt = 200
    """How often `load_more` or `scroll` may load more. A visit that stops there is incomplete."""
    first: NonNegativeInt = 1
    """The first number for `{page}` in a URL."""
    last: NonNegativeInt | None = None
    """The last number for `{page}`. By default, pages are read until they run out."""
    step: PositiveInt = 1
    """How much `{page}` grows, for sites that count items instead of pages."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.load_more and self.scroll:
            raise ValueError("has both `load_more` and `scroll`; keep one")
        if self.last is not None and self.last < self.first:
            raise ValueError("`last` is less than `first`; swap them")
        return self

    @property
    def in_browser(self) -> bool:
        """Return True if further items are loaded by clicking or scrolling in a browser."""
        return bool(self.load_more or self.scroll)


class WholeSite(Options):
    exclude: Pattern | None = None
    """A regular expression. Addresses that match it are not visited."""


def _auto(value: Any) -> Any:
    """Expand the shorthands of `paginate`: `auto`, true and false."""
    value = _boolean(value)
    if value is True or value == "auto":
        return {"auto": True}
    if isinstance(value, str):
        raise ValueError("takes `auto`, or keys such as `next: a.next`")
    # A block that only tunes the paging, and names no way on, leaves the way to be found.
    if isinstance(value, dict) and value and value.keys() <= {"total", "more", "max_loads"}:
        return {"auto": True} | value
    return None if value is False else value


def _switch(value: Any) -> Any:
    """Expand true to an empty block, and false to None."""
    value = _boolean(value)
    return {} if value is True else None if value is False else value


PaginationKey = Annotated[
    Pagination | None,
    BeforeValidator(_auto, json_schema_input_type=Pagination | Literal["auto"] | None),
]
WholeSiteKey = Annotated[
    WholeSite | None, BeforeValidator(_switch, json_schema_input_type=WholeSite | bool | None)
]
