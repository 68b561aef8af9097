"""Define the blocks of options in a source file, such as `fetch`, `paginate` and `llm`.

Each block is a Pydantic class, and the text under each key is its help in editors and in the
manual. `source.py` has the top-level keys that hold these blocks.
"""

import re
from dataclasses import replace
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, get_args

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    field_validator,
    model_validator,
)

from extraction_pipeline.common.lexicon import concepts
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.yaml_file import suggestion

T = TypeVar("T")

# Budgets, such as "$2.50" or "2.50 USD", and "500,000 tokens".
_DOLLARS = re.compile(r"\$?\s*(\d+(?:\.\d+)?)\s*(usd|dollars?)?", re.IGNORECASE)
_TOKENS = re.compile(r"(\d{1,3}(?:[,_ ]\d{3})+|\d+)\s*tokens?", re.IGNORECASE)
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]


class Options(BaseModel):
    """A block of a source file. Attribute docstrings become the editor's help."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, value: Any) -> Any:
        """Take a key with nothing after its colon as absent, unless null has a meaning there."""
        if not isinstance(value, dict) or None not in value.values():
            return value
        fields = cls.model_fields.items()
        never_null = {name for name, each in fields if NoneType not in get_args(each.annotation)}
        never_null -= {name for name, each in fields if each.annotation is Any}
        return {
            key: each for key, each in value.items() if each is not None or key not in never_null
        }


def listed(value: Any) -> Any:
    """Wrap a value in a list, unless it is one."""
    return value if isinstance(value, list) else [value]


# People write `key: url` for `key: [url]`.
OneOrMore = Annotated[list[T], BeforeValidator(listed)]


def _compilable(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compilable)]


def _parsable(path: str) -> str:
    """Validate a JMESPath expression, and quote a plain heading so that it is one key."""
    try:
        jmespath.compile(path)
    except (JMESPathError, RecursionError):
        if path.startswith(("$", ".", "/")):
            raise ValueError(f"`{path}` is not JMESPath; write it as `data.items`") from None
        # Text with signs of JMESPath is a mistake in it. Other text is taken for a column's
        # heading, such as `Unit price (EUR)`, and is quoted as one key.
        if re.search(r"[\[\]{}|@*`\"]", path) or not path.strip():
            raise ValueError(f"`{path}` is not JMESPath; check its brackets and quotes") from None
        return f'"{path}"'
    return path


JsonPath = Annotated[str, AfterValidator(_parsable)]


class CsvOptions(Options):
    encoding: str | None = None
    """The encoding of a file or URL list that is not UTF-8, such as windows-1252."""
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    """The character between the columns, if it is no comma, semicolon, tab or bar."""
    heading: bool | None = None
    """Whether the first row names the columns. It is needed only if that row could be a record."""
    table: PositiveInt | Literal["all"] | None = None
    """Which table to read in a file that has several, from 1. `all` reads them as one table."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f"`{name}` is no encoding; write one such as windows-1252") from None
        return name

    @property
    def stated(self) -> dict[str, object]:
        """Return the keys that have a value."""
        return self.model_dump(exclude_none=True)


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


# The name of a header or a cookie, which HTTP calls a token.
Token = Annotated[str, AfterValidator(_check_token)]


class Step(Options):
    wait: Annotated[float, Field(ge=0, le=300)] | str | None = Field(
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
    steps: list[Step] = Field(min_length=1)
    """How the browser fills the form in and sends it. Write a secret as `${NAME}`."""
    signed_in: str | None = None
    """The CSS selector of an element that every page has, but only while signed in."""


class FetchOptions(Options):
    render: Literal["auto", "never", "always"] = "auto"
    """Whether to use a browser. `auto` uses it only where the plain page lacks some values."""
    delay: float = Field(default=1, ge=0, le=3600)
    """The seconds between requests to one host. A longer crawl delay in robots.txt wins."""
    concurrency: int = Field(default=4, ge=1, le=128)
    """How many requests one host gets at once."""
    timeout: float = Field(default=30, gt=0, le=3600)
    """The seconds that one request or browser step may take."""
    retries: int = Field(default=2, ge=0, le=10)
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
    recheck_hours: float = Field(default=20, ge=0, le=8760)
    """For this many hours, a page is not fetched again if its `lastmod` in the sitemap is
    unchanged. 0 fetches every page.
    """
    resume_minutes: float = Field(default=60, ge=0, le=4320)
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
    # A block with no key that says how to reach the next page implies `auto`.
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


class Allowance(NamedTuple):
    """Hold a budget for the language model, in tokens or dollars."""

    amount: float
    unit: Literal["tokens", "USD"]


def _checked_allowance(text: str) -> str:
    parse_allowance(text)
    return text


def _checked_model(text: str) -> str:
    if not re.fullmatch(r"[^/\s]+/\S+", text):
        raise ValueError(f"write {text!r} as provider/name, such as openai/gpt-5-mini")
    return text


Budget = Annotated[str, AfterValidator(_checked_allowance)]


class MarkdownOptions(Options):
    main_content: bool = False
    """Keep only the main content, without sidebars, comments and related products."""
    images: bool | None = None
    """Keep images. By default, they are kept if a `url` field asks for one."""
    links: bool | None = None
    """Keep links. By default, they are kept if a `url` field asks for one."""
    clean_urls: bool = True
    """Remove tracking and session parameters from the links. A stored `url` is always cleaned."""
    header_footer: bool = False
    """Keep the site's header, menus and footer, and take values from them."""


class LlmOptions(Options):
    enabled: bool = True
    """Let a language model read this source. `llm: false` is short for `enabled: false`."""
    model: Annotated[str, AfterValidator(_checked_model)] | None = None
    """This source's own language model, as `provider/name`. The default is `EXTRACTION_MODEL`.
    `EXTRACTION_MODEL_PRICES` does not apply to it, and `EXTRACTION_MODEL_CONTEXT` applies only if
    the provider is the same.
    """
    url: str | None = None
    """The address of that language model's server. The default is `EXTRACTION_MODEL_URL`, if the
    provider is the same.
    """
    prompt: str = ""
    """Further instructions for the language model."""
    max_input_tokens: PositiveInt | None = None
    """The most tokens in one request, at four characters a token. The default is 75% of the
    language model's context window.
    """
    max_chunks: PositiveInt | None = None
    """Read only this many chunks of a long page. A visit that leaves some out is incomplete."""
    audit: float = Field(default=0.003, ge=0, le=1)
    """The share of the pages read by selectors that the language model checks. It also checks one
    page of each new template. 0 turns off both.
    """
    budget_per_run: Budget | None = None
    """The most that one run of this source spends, as `2.50 USD` or `500000 tokens`."""
    budget_per_day: Budget | None = None
    """The most that this source spends in a UTC day, as `2.50 USD` or `500000 tokens`."""
    concurrency: PositiveInt | None = None
    """How many requests the language model gets at once. The default is 4, or 1 for Ollama."""
    timeout: PositiveFloat | None = None
    """The seconds to wait for a reply. The default is 180, or 900 for a server of your own."""

    @model_validator(mode="before")
    @classmethod
    def _expand_switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value

    def applied_to(self, settings: Settings) -> Settings:
        """Return the settings with this source's model in them, or with none."""
        if not self.enabled:
            return replace(settings, model=None)
        if not (self.model or self.url):
            return settings
        model = self.model or settings.model
        providers = {name.partition("/")[0].lower() for name in (model, settings.model) if name}
        # If the source names another provider or its own server, drop the default server's URL and
        # key.
        if len(providers) > 1 or self.url:
            settings = replace(settings, model_url=self.url, model_key=None)
        return replace(settings, model=model)


class HoldOptions(Options):
    factor: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 10
    """Hold a price that rises or falls by this factor or more."""
    visits: PositiveInt = 1
    """How many later visits must show a held value before it is stored."""
    exempt: OneOrMore[str] = []
    """Fields whose changes are never held."""


def _checked_concept(concept: str) -> str:
    if concept not in concepts():
        raise ValueError(f"is not a concept of the lexicon. {suggestion(concept, concepts())}")
    return concept


Concept = Annotated[str, AfterValidator(_checked_concept)]


def parse_allowance(text: str) -> Allowance:
    """Parse a budget such as `2.50 USD` or `500000 tokens`, or raise ValueError.

    A bare number is refused, because taking tokens for dollars would be no budget at all.
    """
    text = text.strip()
    if tokens := _TOKENS.fullmatch(text):
        return Allowance(int(re.sub(r"\D", "", tokens[1])), "tokens")
    if (dollars := _DOLLARS.fullmatch(text)) and (dollars[2] or text.startswith("$")):
        return Allowance(float(dollars[1]), "USD")
    raise ValueError(f"{text!r} is not a budget; write it as `2.50 USD` or `500000 tokens`")
