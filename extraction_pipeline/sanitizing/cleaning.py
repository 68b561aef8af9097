"""Parse and validate raw records, dropping only the smallest part that is invalid."""

from collections.abc import Mapping
from typing import Any

from extraction_pipeline.common.records_records import Rejection, Values
from extraction_pipeline.common.values import (
    InvalidValue,
    Locale,
    ParsedValue,
    read_currency,
    same_currency,
)
from extraction_pipeline.sanitizing.cleaning_drops import Drops, child_path, shown
from extraction_pipeline.sources import Field, Schema, check_constraints, currency_column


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
        return self._clean_item(field, items[0] if len(items) == 1 else raw, path)

    def _clean_list(self, field: Field, items: list[Any], path: str) -> ParsedValue:
        kept = []
        for index, item in enumerate(items):
            try:
                kept.append(self._clean_item(field, item, child_path(path, index)))
            except InvalidValue as error:
                self.drops.add(child_path(path, index), item, str(error))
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
    """Return the most exact of the currencies, or raise InvalidValue if they conflict."""
    exact = max(filter(None, currencies), key=str.isupper, default=None)
    if not all(same_currency(exact, currency) for currency in currencies):
        raise InvalidValue("names different currencies")
    return exact
