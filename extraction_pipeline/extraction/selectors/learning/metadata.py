"""Derive locators into what a reader does not see: embedded JSON, meta tags and the URL."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.learning.paths import css_string
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading import scopes
from extraction_pipeline.extraction.selectors.reading.hits import json_text, parse_hit
from extraction_pipeline.extraction.selectors.reading.scopes import JsonScope, PageScope
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import substrings_around
from extraction_pipeline.extraction.selectors.target import (
    TargetField,
    meanings_of,
    name_match,
    words_of,
)
from extraction_pipeline.page.search import spans_in

MOST_PLACES = 12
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

Place = tuple[Locator, str, frozenset[str]]  # with its text, and the words that name it


def page_metadata(document: PageScope) -> Iterator[Place]:
    """Yield each value of the page's JSON-LD, meta tags and title, with its locator."""
    yield from _json_places(scopes.json_ld_leaves(document.page.data))
    for node in document.select("meta[content]"):
        attributes = node.attributes
        key = next((key for key in ("property", "name", "itemprop") if attributes.get(key)), "")
        if name := attributes.get(key):
            locator = Locator(
                "meta", css=f"meta[{key}={css_string(name)}]", weight=weights("locator")["meta"]
            )
            yield locator, " ".join((attributes["content"] or "").split()), words_of(name)
    for node in document.select("head > title")[:1]:
        locator = Locator(
            "meta",
            css="head > title",
            weight=weights("locator")["meta"] * weights("locator")["further"],
        )
        yield locator, " ".join(node.text().split()), words_of("title")


def named_metadata(document: PageScope, target: TargetField) -> dict[Locator, list[Any]]:
    """Return what JSON-LD and meta tags say under the field's name."""
    found: dict[Locator, list[Any]] = defaultdict(list)
    for locator, text, _ in page_metadata(document):
        if _is_named(locator, target):
            hit = parse_hit(text, target, document.locale, machine=True)
            if hit.state == "value":
                found[locator].append(hit.value)
    return found


def _is_named(locator: Locator, target: TargetField) -> bool:
    if locator.path:
        keys = [key for key in locator.path[2:] if key not in _TRANSPARENT_KEYS]
        keys = keys[:-1] if len(keys) == 2 and keys[1] in _HOLDER_KEYS else keys
        is_own = len(keys) == 1 and locator.path[1] not in _SIDE_TYPES
        words = words_of(keys[0]) if is_own else frozenset()
        # A key may repeat its item's type, as in a Recipe's recipeIngredient.
        words = words - words_of(locator.path[1]) or words
    else:
        name = locator.css.partition("=")[2] or "title"
        words = words_of(name.replace(".", ":").rpartition(":")[2])
    synonyms = frozenset().union(*meanings_of(target.name))
    is_about_it = name_match(target.name, words) >= 0.5 and words <= synonyms
    return bool(words) and is_about_it


def metadata_locators(case: TrainingCase, target: TargetField, *, is_shown: bool) -> list[Locator]:
    """Return the locators that find a value in the page's metadata.

    `is_shown` says that the value is also visible. The URL and the scripts' state, which is slow to
    read, are searched only for a value that is found nowhere else.
    """
    document = case.scope.document
    if isinstance(case.scope, JsonScope):
        return _locators_with_value(
            _json_places(scopes.leaves(case.scope.item)), case, target, False
        )
    if not case.is_page:
        return []
    found = _locators_with_value(page_metadata(document), case, target, is_shown)
    if found or is_shown:
        return found
    state = _json_places(scopes.app_state_leaves(document.page.data))
    address = (
        Locator("address", weight=weights("locator")["address"]),
        document.page.url,
        frozenset[str](),
    )
    return _locators_with_value([address, *state], case, target, False)


def _json_places(leaves: Iterable[tuple[scopes.Path, Any]]) -> Iterator[Place]:
    for path, value in leaves:
        keys = path[2:] if path[:1] == (scopes.JSON_LD,) else path
        weight = round(
            weights("locator")["data"] * weights("locator")["further"] ** min(len(keys) - 1, 4), 2
        )
        words = words_of(" ".join(keys[-2:]))
        yield Locator("data", path=path, weight=weight), json_text(value), words


def _locators_with_value(
    places: Iterable[Place], case: TrainingCase, target: TargetField, is_confirming: bool
) -> list[Locator]:
    items = case.value if target.field.many else [case.value]
    found: dict[Locator, None] = {}
    for locator, text, words in places:
        named = target.named_by(words)
        is_chance = not target.is_text or len(str(items[0])) < SHORTEST_UNNAMED
        if is_confirming and is_chance and not named:
            continue
        locator = replace(locator, weight=round(locator.weight * (1 + named) / 2, 2))
        for item in items[:3]:
            for span in spans_in(text, item, target.field, case.scope.document.locale):
                found.update(dict.fromkeys(_variants(locator, text, span, target)))
    return sorted(found, key=lambda locator: -locator.weight)[:MOST_PLACES]


def _variants(
    locator: Locator, text: str, span: tuple[int, int] | None, target: TargetField
) -> list[Locator]:
    if span is None:
        return [locator]
    locator = replace(locator, weight=round(locator.weight * weights("locator")["shared"], 2))
    if target.field.many:
        return [replace(locator, split=mark) for mark in _LIST_SEPARATORS if mark in text]
    # In "Title - Site", prefer to cut at " - Site", since the title itself may have a dash.
    substrings = sorted(
        substrings_around(text, *span),
        key=lambda substring: -len(substring.until) * (not substring.after),
    )
    is_near_start = span[0] <= len(text) / 2 or locator.kind == "address"
    return (
        [replace(locator, substring=substring) for substring in substrings[:2]]
        if is_near_start
        else []
    )
