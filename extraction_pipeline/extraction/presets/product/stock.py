"""Settles whether a product can be bought. Only words or markup say so, never their absence."""

from extraction_pipeline.extraction.presets.findings import Answer, Doubt, Finding
from extraction_pipeline.extraction.presets.product.claims import Claim
from extraction_pipeline.extraction.presets.product.storefront import Storefront
from extraction_pipeline.page.outline import Element
from extraction_pipeline.values import read_stock

_MAX_NOTICE_LENGTH = 60  # a longer text is a sentence, in which "in stock" may mean anything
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
    span = range(max(title - _BEFORE, 0), min(title + _AFTER, len(front.outline.texts)))
    named: list[Finding] = []
    loose: list[Finding] = []
    for position in span:
        box = front.outline.texts[position].element
        is_named = any(outer.is_named("stock_markup") for outer in box.upwards(3, 8))
        notice = _notice(front, position) if is_named or front.nearness(position) >= _NEAR else None
        if notice and front.is_own(box) and not _is_about_a_part(front, box):
            (named if is_named else loose).append(notice)
    can_buy = bool(front.buy_buttons)
    # Beside a button that buys, a loose "sold out" is a template's spare part or another size's.
    notices = named or [notice for notice in loose if notice.value or not can_buy]
    if loose and not (notices or declared):
        return Doubt(f"The page says {loose[0].snippet!r} beside a button to buy")
    if notices and notices[0].value == can_buy and not declared:
        return notices[0]
    return _settle(notices, declared)


def card_stock(front: Storefront, card: Element, claims: list[Claim]) -> Answer:
    notices = list(filter(None, (_notice(front, place) for place in range(card.start, card.end))))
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


def _notice(front: Storefront, position: int) -> Finding | None:
    texts = front.outline.texts
    text, box = texts[position].text, texts[position].element
    if len(text) > _MAX_NOTICE_LENGTH or (front.title and front.title.holds(box)):
        return None
    # A label's answer is in the next text: "In stock:" "No".
    if (text.endswith(":") or box.tag in ("th", "dt")) and position + 1 < len(texts):
        text = f"{text.rstrip(':')}: {texts[position + 1].text}"
    in_stock = read_stock(text, front.locale)
    return None if in_stock is None else Finding(in_stock, text, "shown on the page")


def _is_about_a_part(front: Storefront, box: Element) -> bool:
    """Whether it tells of one size or branch, or of one seller in a table of prices."""
    return any(
        outer.tag in _CHOICE_TAGS
        or outer.is_named("partial_stock_markup")
        or (outer.tag == "tr" and front.page.amounts.inside(outer))
        for outer in box.upwards(3, 8)
    )
