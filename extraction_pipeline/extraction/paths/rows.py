"""One page's rows, and the typed values that a path gives in them."""

import re
from typing import Any

from propcache import cached_property

from extraction_pipeline.extraction.paths.names import (
    is_called,
    name_of,
    paths_named,
    unit_of,
)
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import is_machine_written, key_paths, keys_of, search
from extraction_pipeline.records import Rejection, Values
from extraction_pipeline.sanitizing.cleaning import Cleaner, is_blank
from extraction_pipeline.sanitizing.drops import Drops
from extraction_pipeline.sources import Field, currency_column
from extraction_pipeline.values import InvalidValue, Parsed, read_currency

SAMPLE_ROWS = 200

_MARKUP = re.compile(r"</[a-z][a-z0-9]*>|<br\s*/?>|&(?:#\d+|amp|nbsp|quot);")
_GAP = re.compile(r"[-–—?]{1,3}|\.{2,3}|n/?a|nan|null|\\N", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|[A-Z]+[!?]|#{3,})")


class _Parser(Cleaner):
    def __init__(self, page: Page) -> None:
        super().__init__(Drops(page.url), page.locale)
        self._machine = is_machine_written(page)

    def read_scalar(self, field: Field, raw: object) -> Parsed:
        if isinstance(raw, str) and _SPREADSHEET_ERROR.fullmatch(raw):
            raise InvalidValue("is a spreadsheet's error")
        return field.datatype.parse(raw, self.locale, machine=self._machine)


class Rows:
    def __init__(self, page: Page, rows: list[Any]) -> None:
        self.page, self.rows = page, rows

    @cached_property
    def paths(self) -> list[str]:
        return key_paths(self.rows)

    @cached_property
    def sample(self) -> "Rows":
        return Rows(self.page, self.rows[:SAMPLE_ROWS]) if self.rows[SAMPLE_ROWS:] else self

    @cached_property
    def names_currency(self) -> bool:
        return any(is_called("currency", path) for path in self.paths)

    def raw(self, path: str) -> list[Any]:
        return [search(path, row) for row in self.rows]

    def shows(self, path: str) -> bool:
        """Whether some row has a value there."""
        return any(is_filled(search(path, row)) for row in self.rows)

    def has_keys(self, path: str) -> bool:
        """Whether the keys that a path names are there, if only with null."""
        if path in self.paths:
            return True
        wanted, keys = keys_of(path), [keys_of(each) for each in self.paths]
        # An empty list or a null hides the keys within it.
        hollow = (ours for each, ours in zip(self.paths, keys, strict=True) if not self.shows(each))
        if any(ours == wanted[: len(ours)] for ours in hollow):
            return True
        is_computed = bool(re.search(r"[(|?]|\[\d", path))
        return is_computed and set(wanted) <= {key for ours in keys for key in ours}

    def as_text(self, path: str) -> str:
        """The path that gives the text of a value, if that is HTML."""
        values = [value for value in self.sample.raw(path) if value is not None]
        if not all(isinstance(value, str) for value in values):
            return path
        is_html = path.endswith(".rendered") or any(map(_MARKUP.search, values))
        return f"text({path})" if is_html else path

    def column(self, name: str, field: Field, path: str) -> tuple[list[Values], list[Rejection]]:
        """For each row, the field's canonical columns; none where its value is not valid."""
        parser = _Parser(self.page)
        # A record that lacks a required field is set aside later, where its key is kept.
        fields = {name: field.model_copy(update={"required": False})}
        signs = self._currencies(path) if field.datatype.is_money else None
        found = []
        for index, value in enumerate(self.raw(path)):
            is_absent = is_gap(value) and not (field.datatype.is_text or field.choices)
            raw = {name: None if is_absent else _shaped(field, value)}
            if signs:
                raw[currency_column(name)] = signs[index]
            try:
                found.append(parser.clean_object(fields, raw))
            except InvalidValue:
                found.append({})
        return found, parser.drops.rejections

    def values(self, field: Field, path: str) -> list[Any]:
        """For each row, the canonical value or None."""
        return [values.get("value") for values in self.column("value", field, path)[0]]

    def fits(self, field: Field, path: str) -> bool:
        """Whether it has values, and most are of the field's type."""
        found, rejections = self.column("value", field, path)
        return sum(is_filled(values.get("value")) for values in found) > len(rejections)

    def _currencies(self, path: str) -> list[Any] | None:
        """From the heading, the nearest key that is called so, or the top of the document."""
        if (unit := unit_of(path)) and read_currency(unit, self.page.locale):
            return [unit] * len(self.rows)
        named = [each for each in self.paths if is_called("currency", each)]
        nearness = {each: _nearness(each, path) for each in named}
        nearest = [each for each in named if nearness[each] == max(nearness.values())]
        if nearest:
            columns = zip(*map(self.raw, nearest), strict=True)
            return [_only([_only(sign) for sign in signs]) for signs in columns]
        document = self.page.document
        top = [p for p in document if is_called("currency", p)] if type(document) is dict else []
        return [_only([document[key] for key in top])] * len(self.rows)


def is_filled(value: Any) -> bool:
    return not is_blank(value) and value not in ([], {})


def is_gap(value: Any) -> bool:
    """What a table has in place of a number or a date that it lacks."""
    return isinstance(value, str) and bool(_GAP.fullmatch(value.strip()))


def _nearness(path: str, other: str) -> tuple[int, int]:
    """Words in common, then the fewest others: `price_currency` before `shipping.currency`."""
    ours, theirs = (set(name_of(each).split()) for each in (path, other))
    return len(ours & theirs), -len(ours - theirs)


def _only(values: Any) -> Any:
    """The value on which a list agrees."""
    if not isinstance(values, list):
        return values
    return values[0] if values and all(value == values[0] for value in values) else None


def _shaped(field: Field, value: Any) -> Any:
    """As the cleaner takes it: an object has only its declared parts."""
    if isinstance(value, list):
        items = [_shaped(field, item) for item in value if item is not None]
        return items if field.many else items[0] if _only(items) is not None else items or None
    if not (field.fields and isinstance(value, dict)):
        return value
    parts = {}
    for name, part in field.fields.items():
        named = (path for group in paths_named(name, key_paths([value])) for path in group)
        path = part.path or (None if name in value else next(named, None))
        parts[name] = _shaped(part, search(path, value) if path else value.get(name))
    return parts
