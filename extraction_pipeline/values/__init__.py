"""Values as people write them, read into one canonical form."""

from extraction_pipeline.values.constraints import check_constraints, has_constraints
from extraction_pipeline.values.currencies import read_currency, same_currency
from extraction_pipeline.values.locales import Locale
from extraction_pipeline.values.parsing import find_values, parse_value
from extraction_pipeline.values.results import Found, InvalidValue, Parsed
from extraction_pipeline.values.stock import read_stock
from extraction_pipeline.values.text import clean_text, fold
from extraction_pipeline.values.urls import clean_url, resolve_url, unescape_url

__all__ = [
    "Found",
    "InvalidValue",
    "Locale",
    "Parsed",
    "check_constraints",
    "clean_text",
    "clean_url",
    "find_values",
    "fold",
    "has_constraints",
    "parse_value",
    "read_currency",
    "read_stock",
    "resolve_url",
    "same_currency",
    "unescape_url",
]
