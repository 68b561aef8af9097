"""Cents that stand in an element of their own, as in `12<sup>99</sup>`."""

from collections.abc import Iterable

from selectolax.lexbor import LexborNode

from extraction_pipeline.page.dom.elements_markup import is_named, names_in
from extraction_pipeline.page.dom.visibility_visibility import raises_content

WHOLE_UNITS = r"(?<![0-9.,])([0-9]++(?:[., \xa0][0-9]{3})*)"


def is_styled_as_cents(around: Iterable[LexborNode], *, follows_amount: bool) -> bool:
    """Return True if the elements around two digits set them as cents.

    Small print and a price's class say so only after what is known to be an amount of money.
    """
    for each in around:
        names = names_in(each.attributes)
        if raises_content(each) or is_named(names, "cents_markup"):
            return True
        if follows_amount and (each.tag == "small" or is_named(names, "price_markup")):
            return True
    return False
