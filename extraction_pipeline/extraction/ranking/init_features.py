"""Describe what counts against a node on its page, whichever reader proposed the node."""

from selectolax.lexbor import LexborNode

from extraction_pipeline.page import Page, PriceRole, Region

_ROLE_NAMES = {
    PriceRole.CURRENT: "today's price",
    PriceRole.FORMER: "a former price",
    PriceRole.LOWEST: "the lowest price of 30 days",
    PriceRole.WITHOUT_TAX: "the price without tax",
    PriceRole.PER_UNIT: "a price per unit",
    PriceRole.INSTALMENT: "an instalment",
    PriceRole.SUBSCRIPTION: "a subscription's price",
    PriceRole.USED: "a used item's price",
    PriceRole.MEMBER: "a price for members",
    PriceRole.SHIPPING: "a shipping cost",
    PriceRole.SAVING: "a saving",
    PriceRole.ADD_ON: "an extra charge",
    PriceRole.OTHER: "a threshold or a total",
}


def page_features(
    page: Page,
    node: LexborNode,
    *,
    region: Region = Region.MAIN,
    role: PriceRole | None = None,
    shown_role: PriceRole | None = None,
    is_subject: bool = False,
) -> dict[str, float]:
    """Return the features that count against a node: a wrong region or price role, or a teaser.

    `region` and `role` are those that the field is meant to have, and `shown_role` is the node's.
    `is_subject` says that the value belongs to the page's one record, so it cannot come from a card
    that links to another page.
    """
    found = page.regions.of(node)
    features = {} if found in (region, Region.MAIN) else {f"in_{found}": 1.0}
    if role and shown_role and role is not shown_role:
        features["other_role"] = 1.0
    if is_subject and not features and found is Region.MAIN and page.regions.is_in_teaser(node):
        features["in_teaser"] = 1.0
    return features


def describe_objection(features: dict[str, float], shown_role: PriceRole | None = None) -> str:
    """Put the features of `page_features` in words that complete "The page shows it only ..."."""
    if "other_role" in features and shown_role:
        return f"as {_ROLE_NAMES[shown_role]}"
    places = {
        "in_teaser": "in the card of another page",
        "in_shelf": "among other items",
        "in_furniture": "in a menu, header or footer",
        "in_sidebar": "in a sidebar",
        "in_comments": "in comments or reviews",
        "in_dialog": "in a dialog",
        "in_hidden": "in hidden markup",
    }
    return next((words for name, words in places.items() if name in features), "")
