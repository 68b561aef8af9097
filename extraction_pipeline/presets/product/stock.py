"""Settles whether a product can be bought. Only words or markup say so, never their absence."""

from collections.abc import Iterator

from extraction_pipeline.presets.findings import Answer, Doubt, Finding
from extraction_pipeline.presets.product import naming
from extraction_pipeline.presets.product.claims import Claim
from extraction_pipeline.presets.product.layout import Box
from extraction_pipeline.presets.product.storefront import Storefront
from extraction_pipeline.values import read_stock

_MAX_NOTICE_LENGTH = 80
_BEFORE, _AFTER = 15, 250  # the texts around the title in which a notice may stand
_NEAR = 0.5  # how near the title a notice must be, unless its element is named for stock
_CHOICE_TAGS = frozenset({"label", "option"})


def declared_stock(claims: list[Claim]) -> Answer:
    """A product is in stock if any of its offers is, and sold out if all are."""
    said = []
    for claim in claims:
        states = [offer.stock or claim.stock for offer in claim.offers]
        available = [state for state in states if state and state.value]
        said += available[:1] or ([states[0]] if states[0] and all(states) else [])
    if len({state.value for state in said}) > 1:
        return Doubt(f"The page declares {' and '.join(f'{s.snippet} in {s.note}' for s in said)}")
    return said[0] if said else None


def page_stock(front: Storefront, claims: list[Claim]) -> Answer:
    declared = declared_stock(claims)
    title = front.title.start if front.title else 0
    span = range(max(title - _BEFORE, 0), min(title + _AFTER, len(front.layout.texts)))
    notices = [
        (notice, is_named)
        for notice, box, is_named in _notices(front, span)
        if front.is_own(box) and (is_named or front.nearness(box.start) >= _NEAR)
        if not _is_about_a_part(box)
    ]
    # Beside a button that buys, a stray "sold out" is a template's spare part or another size's.
    named = [notice for notice, is_named in notices if is_named]
    stray = [notice for notice, _ in notices if notice.value or not front.buy_buttons]
    if notices and not (named or stray or declared):
        return Doubt(f"The page says {notices[0][0].snippet!r} beside a button to buy")
    return _settle(named or stray, declared)


def card_stock(front: Storefront, card: Box, claims: list[Claim]) -> Answer:
    notices = [notice for notice, _, _ in _notices(front, range(card.start, card.end))]
    return _settle(notices, declared_stock(claims))


def _settle(notices: list[Finding], declared: Answer) -> Answer:
    if not notices:
        return declared
    shown = notices[0]
    if rival := next((notice for notice in notices if notice.value != shown.value), None):
        return declared or Doubt(f"The page says both {shown.snippet!r} and {rival.snippet!r}")
    if isinstance(declared, Finding) and declared.value != shown.value:
        note = f"the page overrules {declared.snippet} in {declared.note}"
        return Finding(shown.value, shown.snippet, note)
    return shown


def _notices(front: Storefront, span: range) -> Iterator[tuple[Finding, Box, bool]]:
    """Each text that tells of stock, its box, and whether that box is named for stock."""
    texts = front.layout.texts
    for position in span:
        text, box = texts[position].text, texts[position].box
        if len(text) > _MAX_NOTICE_LENGTH or (front.title and front.title.holds(box)):
            continue
        # A label's answer is in the next text: "In stock:" "No".
        is_label = text.endswith(":") or box.tag in ("th", "dt")
        if is_label and position + 1 < len(texts):
            text = f"{text.rstrip(':')}: {texts[position + 1].text}"
        if (in_stock := read_stock(text, front.locale)) is not None:
            is_named = any(naming.STOCK.search(outer.names) for outer in box.upwards(3, 8))
            yield Finding(in_stock, text, "shown on the page"), box, is_named


def _is_about_a_part(box: Box) -> bool:
    return any(
        outer.tag in _CHOICE_TAGS or naming.PART_OF_STOCK.search(outer.names)
        for outer in box.upwards(3, 8)
    )
