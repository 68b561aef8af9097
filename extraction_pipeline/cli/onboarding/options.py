"""Hold the arguments of the `add` command, and turn them into keys of a source file.

`--fields name,price` becomes two fields with guessed types. `--body '{"page": 1}'` becomes the
`fetch.body` `{"page": "{page}"}`, whose placeholder a visit fills in for each further page.
"""

import copy
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import ValidationError

from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.errors import UsageError
from extraction_pipeline.fetching.crawling.json_pagination import (
    CURSORS,
    OFFSETS,
    PAGES,
    cursor_parameter,
    normalize_key,
)
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Field
from extraction_pipeline.sources.options import CsvOptions
from extraction_pipeline.sources.schema import PRESET_FIELDS, TypeName
from extraction_pipeline.sources.urls import with_scheme
from extraction_pipeline.sources.yaml_file import explain

TYPES_BY_NAME: dict[TypeName, re.Pattern[str]] = {
    "price": re.compile("(^|_)(price|cost|salary|fee|rent)($|_)"),
    "url": re.compile("(^|_)(url|link|image|photo)$"),
    "boolean": re.compile("^(in_stock|available|is_.+|has_.+)$"),
    "date": re.compile("(^|_)(date|posted|published)$"),
    "number": re.compile("(^|_)(rating|score)$"),
}

_PAGE_KEYS = (*PAGES, "paged")
# The start of "query Items { … }" or "{ items … }". In JSON, a quote follows the brace.
_GRAPHQL = re.compile(r"query\b[^=]*[({]|\{\s*[A-Za-z_]")
_CURSOR_VARIABLE = re.compile(r"\b(?:after|cursor)\s*:\s*\$(\w+)")  # "after: $next"
# CURSORS maps a reply's key to the parameter that sends it back, as "endcursor" to "after". An
# empty name means the same key. An offset is a number, so it is paged with {page} instead.
_CURSOR_PARAMETERS = {normalize_key(name or key) for key, name in CURSORS.items()}
_CURSOR_KEYS = (_CURSOR_PARAMETERS - {"offset"}) | {"startcursor"}


@dataclass(frozen=True)
class AddOptions:
    """Hold the arguments of `add`, and derive the source's keys from them."""

    url: str
    name: str | None = None
    preset: str | None = None
    fields: Sequence[str] = ()  # "name,price:price"
    examples: Sequence[str] = ()  # "price=24.90"
    sentence: str | None = None  # the text of --describe
    many: bool | None = None
    schedule: str = "daily"
    alerts: Sequence[str] = ()
    whole_site: bool = False
    key: Sequence[str] = ()
    path: str | None = None
    paginate: bool = True
    max_pages: int | None = None
    render: str | None = None
    delay: float | None = None
    body: str | None = None
    headers: Sequence[str] = ()  # "Accept: application/json"
    compare_by: str | None = None
    follow: bool = False
    csv: Sequence[str] = ()  # "heading=false"

    @property
    def fetch(self) -> dict[str, Any]:
        """Return the source's `fetch` block, with only the keys that were given."""
        headers = {}
        for header in self.headers:
            name, colon, value = header.partition(":")
            if not colon:
                raise UsageError("--header: write it as 'Name: value'.")
            headers[name.strip()] = value.strip()
        body = parse_body(self.body) if self.body else None
        keys = {
            "render": self.render,
            "delay": self.delay,
            "headers": headers or None,
            "body": body,
        }
        return {name: value for name, value in keys.items() if value is not None}

    @property
    def csv_options(self) -> CsvOptions:
        """Return the source's `csv` block."""
        pairs = (entry.removeprefix("csv.").partition("=") for entry in self.csv)
        if not all("=" in entry for entry in self.csv):
            raise UsageError("--csv: write it as KEY=VALUE, like encoding=windows-1250")
        try:
            return CsvOptions.model_validate({key: value for key, _, value in pairs})
        except ValidationError as error:
            raise UsageError(f"--csv: {explain(error, CsvOptions)}") from None

    @property
    def address(self) -> str:
        """Return the address as a full URL, or as the absolute path of an existing file."""
        if "://" in self.url:
            return self.url
        path = Path(self.url).expanduser()
        return str(path.resolve()) if path.exists() else with_scheme(self.url, Path.cwd())

    @property
    def source_name(self) -> str:
        """Return the given name, or else one made from the site's name and the path."""
        if self.name:
            return self.name
        parts = urlsplit(self.address)
        # Use the host's first label without www, unless the host is an IP address.
        labels = (parts.hostname or "").removeprefix("www.").split(".")
        site = [] if labels[0].isdigit() else labels[:1]
        words = re.findall("[a-z0-9]+", " ".join([*site, Path(parts.path).stem.lower()]))
        return "_".join(words)[:40].strip("_") or "site"

    @property
    def records(self) -> list[dict[str, str]]:
        """Group the examples into records. Naming a field again starts a new one."""
        records: list[dict[str, str]] = []
        for example in self.examples:
            name, _, value = (part.strip() for part in example.partition("="))
            if not (name and value):
                raise UsageError(f"--example {example}: write it as FIELD=VALUE, like price=24.90")
            if not records or name in records[-1]:
                records.append({})
            records[-1][name] = value
        return records

    @property
    def types(self) -> dict[str, str]:
        """Return the type of each field named in `--fields`, or an empty text if none was given."""
        listed = (entry.partition(":") for group in self.fields for entry in group.split(","))
        return {name.strip(): kind.strip() for name, _, kind in listed if name.strip()}

    @property
    def declares_fields(self) -> bool:
        """Return True if the user gave a preset, fields or examples."""
        return bool(self.preset or self.types or self.examples)

    def guessed_fields(self) -> dict[str, dict[str, Any]]:
        """Return the named fields, guessing a missing type from the name and the example."""
        shown = {name: value for record in self.records for name, value in record.items()}
        return {
            name: {"type": self.types.get(name) or _guess_type(name, shown.get(name))}
            for name in self.types | shown
        }

    def declaration(self) -> tuple[str | None, dict[str, dict[str, Any]]]:
        """Return the preset to use, if any, and the user's fields that the preset lacks."""
        # With no preset or examples, use a preset that has all of the named fields.
        preset = self.preset or (None if self.examples else _preset_with(set(self.types)))
        ready = PRESET_FIELDS[preset] if preset else {}
        return preset, {n: spec for n, spec in self.guessed_fields().items() if n not in ready}


def _preset_with(names: set[str]) -> str | None:
    """Return the first preset that has all of these fields."""
    return next((name for name, fields in PRESET_FIELDS.items() if names <= fields.keys()), None)


def _guess_type(name: str, example: str | None) -> TypeName:
    """Guess a field's type from its name. With an example, the type must also parse it."""
    guesses = [kind for kind, pattern in TYPES_BY_NAME.items() if pattern.search(name.lower())]
    if example is None:
        return guesses[0] if guesses else "text"
    has_currency_sign = any(unicodedata.category(sign) == "Sc" for sign in example)
    if has_currency_sign and len(example.split()) <= 2:
        guesses.append("price")
    for kind in guesses:
        with suppress(InvalidValue):
            Field(type=kind).datatype.parse(
                example, Locale("en-US", base_url="https://shop.example")
            )
            return kind
    return "text"


def parse_body(typed: str) -> Any:
    """Turn JSON, a GraphQL query or a form into a `fetch.body`. `@name` reads a file."""
    if typed.startswith("@"):
        try:
            typed = Path(typed[1:]).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"--body {typed}: cannot read that file. {error}") from None
    text = typed.strip()
    if _GRAPHQL.match(text):
        return {"query": text}
    if not text.startswith(("{", "[")):
        return text
    try:
        # A bare {page} or {cursor} is not valid JSON until it is quoted.
        return json.loads(re.sub(r"(?<=:)\s*(\{(?:page|cursor)\})(?=\s*[,}])", r'"\1"', text))
    except json.JSONDecodeError as error:
        raise UsageError(f"--body is not valid JSON: {error}.") from None


def paged_body(body: Any, reply: Page, rows: int) -> tuple[Any, dict[str, int]]:
    """Return the body with {page} or {cursor} in it, and the keys that `paginate` then needs.

    `reply` is the answer to this body, and `rows` its number of records. The placeholder goes into
    the first of these: a GraphQL query's cursor variable, a key for a cursor that is empty or for a
    page or offset that is 0 or 1, or a new key for a cursor that the reply offers. If there is
    none, the body is returned as it is.
    """
    if re.search(r"\{(?:page|cursor)\}", str(body)):
        return body, {}
    if isinstance(body, str):
        pairs = parse_qsl(body, keep_blank_values=True)
        form = dict(pairs)
        if len(form) < len(pairs):  # a dict would lose the values of a repeated name
            return body, {}
        paged, paginate = paged_body(form, reply, rows)
        return body if paged == form else urlencode(paged, safe="${}"), paginate
    if not isinstance(body, dict):
        return body, {}
    body = copy.deepcopy(body)
    if variable := _CURSOR_VARIABLE.search(str(body.get("query"))):
        body["variables"] = (body.get("variables") or {}) | {variable[1]: "{cursor}"}
        return body, {}
    for holder, key in _entries(body):
        name, value = normalize_key(key), holder[key]
        if name in _CURSOR_KEYS and not value:
            holder[key] = "{cursor}"
            return body, {}
        if name in (*_PAGE_KEYS, *OFFSETS, "from") and str(value) in ("0", "1"):
            holder[key] = "{page}"
            paginate = {"first": int(value)}
            if name not in _PAGE_KEYS:  # an offset counts rows, not pages
                paginate["step"] = max(rows, 1)
            return body, paginate
    if reply.format == "json" and "query" not in body and (parameter := cursor_parameter(reply)):
        body[parameter] = "{cursor}"
    return body, {}


def _entries(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each key of a nested mapping, with the mapping that holds it."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield value, key
        yield from _entries(inner)
