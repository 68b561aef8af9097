"""Parse values as people write them, such as prices and dates, into one canonical form."""

from extraction_pipeline.common.values.locales import Locale, read_currency, same_currency
from extraction_pipeline.common.values.results import FoundValue, InvalidValue, ParsedValue
from extraction_pipeline.common.values.stock import read_stock
from extraction_pipeline.common.values.text import clean_text, fold
from extraction_pipeline.common.values.types import (
    FIELD_TYPES,
    PRICE,
    TEXT,
    URL,
    ChoiceType,
    FieldType,
)
from extraction_pipeline.common.values.urls import clean_url, resolve_url, unescape_url

__all__ = [
    "FIELD_TYPES",
    "PRICE",
    "TEXT",
    "URL",
    "ChoiceType",
    "FieldType",
    "FoundValue",
    "InvalidValue",
    "Locale",
    "ParsedValue",
    "clean_text",
    "clean_url",
    "fold",
    "read_currency",
    "read_stock",
    "resolve_url",
    "same_currency",
    "unescape_url",
]
