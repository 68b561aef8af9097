"""The `fetch` and `paginate` blocks of a source file."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, NonNegativeInt, PositiveInt, model_validator
from pydantic import Field as Bounds

from extraction_pipeline.sources.options import Options


def _check_token(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not a header or cookie name; write it without spaces or a colon")
    return name


Token = Annotated[str, AfterValidator(_check_token)]


class Step(Options):
    wait: Annotated[float, Bounds(ge=0, le=300)] | str | None = Bounds(
        default=None, union_mode="left_to_right"
    )
    """Seconds to wait, or the CSS selector of an element to wait for."""
    click: str | None = None
    """The CSS selector of an element to click."""
    fill: dict[str, str] | None = None
    """CSS selectors of form fields, each with the text to type."""
    scroll: PositiveInt | None = None
    """How many screens to scroll down."""
    optional: bool = False
    """Go on when the element is not on the page, as with a banner that does not always show."""

    @model_validator(mode="after")
    def _check_one_action(self) -> Self:
        if (
            sum(action is not None for action in (self.wait, self.click, self.fill, self.scroll))
            != 1
        ):
            raise ValueError("a step takes exactly one of `wait`, `click`, `fill` and `scroll`")
        return self


class FetchOptions(Options):
    render: Literal["auto", "never", "always"] = "auto"
    """Whether to use a browser. `auto` renders only when the plain page lacks the data."""
    delay: float = Bounds(default=1, ge=0, le=3600)
    """Seconds between requests to one host."""
    concurrency: int = Bounds(default=4, ge=1, le=128)
    """Requests at once to one host."""
    timeout: float = Bounds(default=30, gt=0, le=3600)
    """Seconds that one request or browser step may take."""
    retries: int = Bounds(default=2, ge=0, le=10)
    """Further tries after a time-out, a lost connection or a passing server error."""
    robots: bool = True
    """Obey robots.txt and its crawl delay."""
    headers: dict[Token, str] = {}
    """Request headers for the listed hosts. Write a secret as ${NAME}."""
    cookies: dict[Token, str] = {}
    """Cookies for the listed hosts. Write a secret as ${NAME}."""
    proxy: str | None = None
    """An HTTP proxy, such as http://user:${PASSWORD}@proxy.example:8080."""
    login: str | None = None
    """A file that holds a saved browser login."""
    steps: list[Step] = []
    """What the browser does on each page before it is read. On detail pages, all are optional."""

    @model_validator(mode="after")
    def _check_steps_have_a_browser(self) -> Self:
        if self.steps and self.render == "never":
            raise ValueError("`steps` need a browser; remove `render: never`")
        return self


class Pagination(Options):
    next: str | None = None
    """The CSS selector of the link to the next page."""
    load_more: str | None = None
    """The CSS selector of a button that the browser clicks until it is gone."""
    scroll: bool = False
    """The browser scrolls until nothing more appears."""
    max_loads: PositiveInt = 200
    """How often `load_more` or `scroll` may load more. A visit that stops there is incomplete."""
    first: NonNegativeInt = 1
    """The first number for {page} in a URL."""
    last: NonNegativeInt | None = None
    """The last number for {page}. By default, pages are read until they run out."""
    step: PositiveInt = 1
    """How much {page} grows, for sites that count items instead of pages."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.load_more and self.scroll:
            raise ValueError("has both `load_more` and `scroll`; keep one")
        if self.last is not None and self.last < self.first:
            raise ValueError("`last` is less than `first`; swap them")
        return self

    @property
    def in_browser(self) -> bool:
        return bool(self.load_more or self.scroll)
