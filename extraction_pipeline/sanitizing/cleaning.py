"""Parse and validate raw records by their fields, dropping only the smallest invalid part.

From `{"price": "1.299,00 €", "stock": "many"}` on a German page comes the price "1299.00" with the
currency EUR, and a rejection for `stock`. Such parsed values are called canonical. If a required
field is invalid, its whole object is dropped.
"""

import dataclasses
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from extraction_pipeline.common.records import Rejection, Values
from extraction_pipeline.common.values import (
    InvalidValue,
    Locale,
    ParsedValue,
    clean_text,
    read_currency,
    same_currency,
)
from extraction_pipeline.sources import Field, Schema, check_constraints, currency_column

MAX_SHOWN = 200  # characters of a value in a message

_brief = reprlib.Repr()
_brief.maxdict = _brief.maxlist = 12
_brief.maxlevel = 3
_brief.maxstring = _brief.maxother = 80


@dataclass
class Drops:
    """Collect rejections, each marked with the current `url`."""

    url: str = ""
    rejections: list[Rejection] = dataclasses.field(default_factory=list)

    def add(self, path: str, value: object, reason: str) -> None:
        """Record that the value at this path was dropped."""
        self.rejections.append(Rejection(self.url, path, shown(value), clean_text(reason)))


def shown(value: object) -> str:
    """Format any value as short, clean text for a message."""
    try:
        text = _brief.repr(value) if isinstance(value, dict | list) else str(value)
    except ValueError:  # an integer with more digits than Python will print
        text = "a huge number"
    return clean_text(text[:MAX_SHOWN])


def child_path(path: str, step: str | int) -> str:
    """Extend a path by a field name or a list index, as in `offers[0].price`."""
    if isinstance(step, int):
        return f"{path}[{step}]"
    return f"{path}.{step}" if path else step


def sanitize_records(
    schema: Schema, raw: list[Any], locale: Locale, url: str
) -> tuple[list[Values], list[Rejection]]:
    """Return the raw records in canonical form, and what was dropped from them.

    An invalid optional field is left out, and null stays null.
    """
    cleaner = Cleaner(Drops(url), locale)
    records = []
    for item in raw:
        try:
            records.append(cleaner.clean_object(schema.fields, item))
        except InvalidValue as error:
            cleaner.drops.add("", item, str(error))
    return records, cleaner.drops.rejections


def is_blank(value: object) -> bool:
    """Return True for None, and for text that is empty or only whitespace."""
    return value is None or (isinstance(value, str) and not value.strip())


class Cleaner:
    """Parse raw values and check their constraints, at any depth."""

    def __init__(self, drops: Drops, locale: Locale) -> None:
        self.drops = drops
        self.locale = locale

    def read_scalar(self, field: Field, raw: object) -> ParsedValue:
        """Parse one raw value as the field's type, or raise InvalidValue."""
        return field.datatype.parse(raw, self.locale)

    def clean_object(self, fields: Mapping[str, Field], raw: object, path: str = "") -> Values:
        """Return an object's valid fields.

        Raise InvalidValue if a required one is missing or invalid.
        """
        if not isinstance(raw, Mapping):
            raise InvalidValue("is not an object")
        values: Values = {}
        for name, field in fields.items():
            if field.required and is_blank(raw.get(name)):
                raise InvalidValue(f"the required field `{name}` is missing")
            if name not in raw:
                continue
            try:
                values |= self._clean_member(name, field, raw, child_path(path, name))
            except InvalidValue as error:
                if field.required:
                    fault = f"the required field `{name}` ({shown(raw[name])}): {error}"
                    raise InvalidValue(fault) from None
                self.drops.add(child_path(path, name), raw[name], str(error))
        self._reject_undeclared(fields, raw, path)
        return values

    def _clean_member(self, name: str, field: Field, raw: Mapping[str, Any], path: str) -> Values:
        """Return a field's value by column. A price also has a currency column.

        The currency may come from the price's own text, or from that column of `raw`.
        """
        value, currency = self._clean_value(field, raw[name], path)
        if not field.datatype.is_money:
            return {name: value}
        sign = raw.get(currency_column(name))
        if value is not None and isinstance(sign, str):
            currency = _joint_currency([currency, self.read_sign(sign)])
        return {name: value, currency_column(name): currency}

    def read_sign(self, sign: str) -> str | None:
        """Parse a currency symbol or code."""
        return read_currency(sign, self.locale)

    def _clean_value(self, field: Field, raw: Any, path: str) -> ParsedValue:
        if is_blank(raw):
            return ParsedValue(None)
        items = list(raw) if isinstance(raw, list | tuple) else [raw]
        if field.many:
            return self._clean_list(field, items, path)
        # A list of one is accepted for a single value.
        return self._clean_item(field, items[0] if len(items) == 1 else raw, path)

    def _clean_list(self, field: Field, items: list[Any], path: str) -> ParsedValue:
        kept = []
        for index, item in enumerate(items):
            try:
                kept.append(self._clean_item(field, item, child_path(path, index)))
            except InvalidValue as error:
                self.drops.add(child_path(path, index), item, str(error))
        # If every item is invalid, raising drops an optional field from its object. For a required
        # field it would reject the whole object, so that field becomes an empty list instead.
        if items and not kept and not field.required:
            raise InvalidValue("has no valid item")
        currency = _joint_currency([item.currency for item in kept])
        return ParsedValue([item.value for item in kept], currency)

    def _clean_item(self, field: Field, raw: object, path: str) -> ParsedValue:
        if field.fields:
            return ParsedValue(self.clean_object(field.fields, raw, path))
        parsed = self.read_scalar(field, raw)
        check_constraints(field, parsed.value)
        return parsed

    def _reject_undeclared(
        self, fields: Mapping[str, Field], raw: Mapping[Any, Any], path: str
    ) -> None:
        """Record a rejection for each value that belongs to no declared field."""
        for name, value in raw.items():
            if name in fields or is_blank(value):
                continue
            # A price's currency column, such as `price_currency`, counts as declared.
            price = fields.get(str(name).removesuffix(currency_column("")))
            if not price or not price.datatype.is_money:
                self.drops.add(child_path(path, shown(name)), value, "is not a declared field")


class Checker(Cleaner):
    """Check values that are already canonical, without parsing them again.

    Parsed again, 1.015 could become 1015.
    """

    def __init__(self, drops: Drops) -> None:
        super().__init__(drops, Locale())

    def read_scalar(self, field: Field, raw: object) -> ParsedValue:
        """Return the value as it is, or raise InvalidValue if it is None."""
        if raw is None:
            raise InvalidValue("is empty")
        return ParsedValue(raw)

    def read_sign(self, sign: str) -> str | None:
        """Return the currency as it is."""
        return sign


def _joint_currency(currencies: list[str | None]) -> str | None:
    """Return the most exact currency, such as "CAD" over "$". Raise InvalidValue on a conflict."""
    exact = max(filter(None, currencies), key=str.isupper, default=None)
    if not all(same_currency(exact, currency) for currency in currencies):
        raise InvalidValue("names different currencies")
    return exact
