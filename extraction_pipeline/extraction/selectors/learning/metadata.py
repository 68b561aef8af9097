"""Derive locators into what a reader does not see: embedded JSON, meta tags and the URL.

For the price "24.90", that may be the JSON-LD path Product.offers.price. If the value is also
visible, such a locator only confirms it. Healing asks what the metadata says under a field's name.

A `case` is one field's trusted value in one record. A JSON-LD path starts with its source and the
item's type, as in ("json-ld", "Product", "offers", "price"), so its keys are `path[2:]`. An
"address" locator reads the page's URL.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.learning.paths import WEIGHT, css_string
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading import json_paths
from extraction_pipeline.extraction.selectors.reading.hits import parse_hit
from extraction_pipeline.extraction.selectors.reading.scopes import JsonScope, page_scope
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import substrings_around
from extraction_pipeline.extraction.selectors.target import (
    TargetField,
    name_match,
    synonyms_of,
    words_of,
)
from extraction_pipeline.page import Page
from extraction_pipeline.page.search import spans_in

MOST_LOCATORS = 12
# A shorter text may match by chance, so it confirms a value only under a key named like the field.
SHORTEST_UNNAMED = 8
_LIST_SEPARATORS = (", ", ",", "; ", " and ", " & ")
# JSON-LD types that describe the site or a part of the page, and not the page's subject.
_SIDE_TYPES = frozenset(
    {"WebSite", "Organization", "NewsMediaOrganization", "Person", "BreadcrumbList", "ItemList"}
    | {"ImageObject", "VideoObject", "SiteNavigationElement", "FAQPage", "Review", "Comment"}
)
# Keys that only wrap a value: `brand.name` counts as `brand`.
_HOLDER_KEYS = frozenset({"name", "url", "value", "text", "contentUrl"})
# Keys that are skipped in a path: `offers.price` counts as `price`.
_TRANSPARENT_KEYS = frozenset({"mainEntity", "offers", "priceSpecification", "aggregateRating"})

Entry = tuple[Locator, str, str]  # a value's locator, its text, and its key or name


def metadata_locators(case: TrainingCase, *, is_shown: bool) -> list[Locator]:
    """Return the locators that find a value in the page's metadata, or in its JSON record.

    `is_shown` says that the value is also visible. The URL and the scripts' state, which is slow to
    read, are searched only for a value that is found nowhere else.
    """
    if isinstance(case.scope, JsonScope):
        return _with_value(_json_entries(json_paths.leaves(case.scope.item)), case)
    if not case.scope.is_page:
        return []
    found = _with_value(case.page.part(_page_entries), case, only_confirms=is_shown)
    if found or is_shown:
        return found
    address = Locator("address", weight=WEIGHT["address"]), case.page.url, ""
    return _with_value([address, *_json_entries(json_paths.app_state_leaves(case.page.data))], case)


def named_metadata(page: Page, target: TargetField) -> dict[Locator, list[Any]]:
    """Return what JSON-LD and meta tags say under the field's name."""
    found: dict[Locator, list[Any]] = defaultdict(list)
    synonyms = frozenset().union(*synonyms_of(target.name))
    for locator, text, name in page.part(_page_entries):
        words = _property_words(locator.path, name)
        # Every word of the property must suit the field, and cover at least half of the field's
        # name.
        if words <= synonyms and name_match(target.name, words) >= 0.5:
            hit = parse_hit(text, target, page.locale, machine=True)
            if hit.state == "value":
                found[locator].append(hit.value)
    return found


def _property_words(path: json_paths.Path, name: str) -> frozenset[str]:
    """Return the words for the property of the page's subject that an entry gives, if any."""
    if not path:  # a meta tag, such as "og:title" or "DC.title"
        return words_of(name.replace(".", ":").rpartition(":")[2])
    keys = [key for key in path[2:] if key not in _TRANSPARENT_KEYS]
    is_direct = len(keys) == 1 or (len(keys) == 2 and keys[1] in _HOLDER_KEYS)
    words = words_of(keys[0]) if is_direct and path[1] not in _SIDE_TYPES else frozenset()
    # A key may repeat its item's type, as in a Recipe's recipeIngredient. Drop the type's
    # words, unless the key has no others.
    return (words - words_of(path[1])) or words


def _page_entries(page: Page) -> list[Entry]:
    """Return each value of the page's JSON-LD, meta tags and title."""
    entries = list(_json_entries(json_paths.json_ld_leaves(page.data)))
    for node in page_scope(page).select("meta[content]"):
        attributes = node.attributes
        key = next((key for key in ("property", "name", "itemprop") if attributes.get(key)), "")
        if name := attributes.get(key):
            locator = Locator("meta", f"meta[{key}={css_string(name)}]", weight=WEIGHT["meta"])
            entries.append((locator, " ".join((attributes["content"] or "").split()), name))
    for node in page_scope(page).select("head > title")[:1]:
        locator = Locator("meta", "head > title", weight=WEIGHT["meta"] * WEIGHT["further"])
        entries.append((locator, " ".join(node.text().split()), "title"))
    return entries


def _json_entries(leaves: json_paths.Leaves) -> Iterator[Entry]:
    for path, value in leaves:
        keys = path[2:] if path[:1] == (json_paths.JSON_LD,) else path
        # The weight falls with each further level of JSON, for up to four levels.
        weight = round(WEIGHT["data"] * WEIGHT["further"] ** min(len(keys) - 1, 4), 2)
        locator = Locator("data", path=path, weight=weight)
        yield locator, json_paths.json_text(value), " ".join(keys[-2:])


def _with_value(
    entries: Iterable[Entry], case: TrainingCase, only_confirms: bool = False
) -> list[Locator]:
    """Return the locators of the entries that have the case's value, the heaviest first."""
    target = case.target
    items = case.value[:3] if target.field.many else [case.value]
    may_be_chance = not target.is_text or len(str(items[0])) < SHORTEST_UNNAMED
    found: list[Locator] = []
    for locator, text, name in entries:
        named = target.named_by(words_of(name))
        if only_confirms and may_be_chance and not named:
            continue
        # `named` is from 0 to 1, so a key that is unlike the field's name halves the weight.
        locator = replace(locator, weight=round(locator.weight * (1 + named) / 2, 2))
        for item in items:
            for span in spans_in(text, item, target.field, case.page.locale):
                found += _for_part(locator, text, span, target) if span else [locator]
    return sorted(dict.fromkeys(found), key=lambda locator: -locator.weight)[:MOST_LOCATORS]


def _for_part(
    locator: Locator, text: str, span: tuple[int, int], target: TargetField
) -> list[Locator]:
    """Return the versions of a locator that cut or split its text, to give the part at `span`."""
    locator = replace(locator, weight=round(locator.weight * WEIGHT["shared"], 2))
    if target.field.many:
        return [replace(locator, split=mark) for mark in _LIST_SEPARATORS if mark in text]
    # A value is cut out only if it starts in the first half of the text, except in a URL.
    if span[0] > len(text) / 2 and locator.kind != "address":
        return []
    # In "Title - Site", prefer to cut at " - Site", since the title itself may have a dash.
    # `after` and `until` are the texts that start and end a cut. So cuts from the text's very start
    # go first, the one with the longest `until` first, and the others keep their order.
    substrings = substrings_around(text, *span)
    substrings.sort(key=lambda substring: 0 if substring.after else -len(substring.until))
    return [replace(locator, substring=substring) for substring in substrings[:2]]
