"""Learn the locator of all a listing's records from a few trusted ones.

Given the names and prices of two products, it finds "ul.results > li". It tries selectors for the
ancestors of those values, and keeps the one that puts each record's values together and matches
the most elements of similar markup. If the HTML has no such elements, it looks in the page's JSON.

An element's "names" are its classes, its id and attributes such as `itemprop`. Its `index` is its
position in the page, and its `depth` is 1 for <body>. It is "aside" if it is outside the main
content, as in a menu.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.selectors.learning.paths import names_of, stable_classes, tag_of
from extraction_pipeline.extraction.selectors.learning.training import (
    TrainingPage,
    find_occurrences,
)
from extraction_pipeline.extraction.selectors.reading import json_paths
from extraction_pipeline.extraction.selectors.reading.records import record_scopes, with_siblings
from extraction_pipeline.extraction.selectors.reading.scopes import JsonScope, Scope, page_scope
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.target import TargetField, first_item, has_value
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.dom.elements import neighbour
from extraction_pipeline.page.search import DEEPEST, spans_in

RECORDS_SOUGHT = 12
STARTS_TRIED = 4  # places of a value from which the search for its record starts
ANCESTORS_TRIED = 10
# The most sibling elements that one record may take, as a heading and its paragraphs do.
LONGEST_SPAN = 6
SPAN_TO_SPARE = 2  # for the parts that the trusted records lack
# Two elements are of one kind when they share this much of their inner markup.
ALIKE = 0.4
ELEMENTS_COMPARED = 200
# Penalties for each match that is unlike the record, and for each outside the main content. The
# first kind mostly gives no values, while the second gives wrong ones.
UNLIKE, ASIDE = 0.01, 2

# For each value of one record, the elements that show it.
Places = list[list[Element]]
# For one record, how many of its values each scope has, by the scope's index.
Tally = Counter[int]


class Grouping(NamedTuple):
    """Describe one way to cut a page into records."""

    element: Element  # the record that it was derived from
    css: str
    span: int = 1  # how many sibling elements a record takes at most
    covered: int = 0  # trusted values that stand within their own record
    trusted: frozenset[int] = frozenset()  # the `mem_id` of those records


def learn_records(
    training: TrainingPage, targets: Mapping[str, TargetField]
) -> tuple[Locator, int] | None:
    """Return the locator of each record's first element, and how many siblings one may span."""
    page = training.page
    places = [places_of(page, each, targets.values()) for each in training.records[:RECORDS_SOUGHT]]
    best = _best_grouping(places, page)
    # With several fields, the records must contain more than one trusted value each, on average.
    too_few = sum(map(bool, places)) if len(targets) > 1 else 0
    # If they do not, prefer a list in the page's JSON, where a record is one object.
    if not (best and best.covered > too_few) and (in_json := _records_in_json(training, targets)):
        return in_json, 1
    if best is None or not best.covered:
        return None
    return Locator("structure", css=best.css), best.span + SPAN_TO_SPARE if best.span > 1 else 1


def pair_up(
    training: TrainingPage, scopes: Sequence[Scope], targets: Mapping[str, TargetField]
) -> list[tuple[Record, Scope]]:
    """Return each trusted record with the scope that has most of its values."""
    page, records = training.page, training.records[:RECORDS_SOUGHT]
    if scopes and isinstance(scopes[0], JsonScope):
        tallies = [_tally_json(record, scopes, targets) for record in records]
    else:
        places = [places_of(page, record, targets.values()) for record in records]
        tallies = _tallies(places, [scope.nodes for scope in scopes], page)
    return [(records[number], scopes[index]) for index, number in _assign(tallies).items()]


def varied_sample(records: list[Record]) -> list[Record]:
    """Return a few records, chosen so that fields which few records have are included too."""
    chosen: list[int] = []
    for name in dict.fromkeys(name for record in records for name in record.values):
        chosen += [i for i, each in enumerate(records) if each.values.get(name) is not None][:2]
    chosen += range(0, len(records), max(1, len(records) // RECORDS_SOUGHT))
    return [records[index] for index in sorted(list(dict.fromkeys(chosen))[:RECORDS_SOUGHT])]


def places_of(page: Page, record: Record, targets: Iterable[TargetField]) -> Places:
    """Return the elements that show each of a record's values, the rarest text first.

    Numbers come last: an amount may have changed, and stand in another record by chance.
    """
    places = []
    for target in targets:
        if has_value(value := record.values.get(target.name)):
            occurrences = find_occurrences(page_scope(page), target, first_item(value))
            places.append((target.is_numeric, [each.element for each in occurrences]))
    return [each for _, each in sorted(places, key=lambda pair: (pair[0], len(pair[1]))) if each]


def _best_grouping(places: list[Places], page: Page) -> Grouping | None:
    """Return the grouping that covers the most trusted values and, of those, is most list-like."""

    def is_aside(element: Element) -> bool:
        return page.regions.is_aside(element.node)

    @cache
    def markup(element: Element) -> set[str]:
        inside = page.text_index.inside([element])[1:ELEMENTS_COMPARED] or [element]
        # Describe it by the tags inside it, each with its relative depth, and their classes.
        tags = {f"{each.tag} {each.depth - element.depth}" for each in inside}
        return tags.union(*(each.classes[:2] for each in inside))

    def is_alike(one: Element, other: Element) -> bool:
        if one.depth != other.depth or is_aside(one) != is_aside(other):
            return False
        return len(markup(one) & markup(other)) >= ALIKE * len(markup(one) | markup(other))

    def count_records(grouping: Grouping) -> float:
        """Estimate how many matches are like the record, less a penalty for the others."""
        record, nodes = grouping.element, page_scope(page).select(grouping.css)
        some = nodes[:: len(nodes) // ELEMENTS_COMPARED + 1]
        sample = list(filter(None, map(page.full_outline.element_of, some)))
        alike = sum(is_alike(record, other) for other in sample)
        unknown = (other for other in sample if other.node.mem_id not in grouping.trusted)
        aside = 0 if is_aside(record) else sum(map(is_aside, unknown))
        score = alike - UNLIKE * (len(sample) - alike) - ASIDE * aside
        return score * len(nodes) / len(sample) if sample else 0.0

    def merit(grouping: Grouping) -> tuple[object, ...]:
        element, count = grouping.element, count_records(grouping)
        is_list = count > 1.5  # about two records or more
        # In a list, prefer the outermost element. For a lone record, prefer the innermost one that
        # has a class or a record's tag. Adding DEEPEST puts those before all others.
        is_marked = element.tag in ("li", "tr", "article") or stable_classes(element)
        fit = -element.depth if is_list else element.depth + (DEEPEST if is_marked else 0)
        # A cell that holds one value of each record is a column of a row, not a record.
        is_column = element.tag in ("td", "th") and grouping.covered <= len(places)
        # In order of weight: in the main content, not a table's column, a list, the fewest siblings
        # per record, the most records, and then the depth.
        return not is_aside(element), not is_column, is_list, -grouping.span, count, fit

    origins: dict[str, Element] = {}
    for element in sorted(_likely_records(places, page), key=is_aside):
        for css in _record_selectors(element, page):
            origins.setdefault(css, element)
    starts = _possible_starts(places)
    groupings = [_grouping(each, css, places, page, starts) for css, each in origins.items()]
    most = max((grouping.covered for grouping in groupings), default=0)
    return max((each for each in groupings if each.covered == most), key=merit, default=None)


def _likely_records(places: list[Places], page: Page) -> list[Element]:
    """Return the elements around two records' rarest values, and the values just before those."""
    values: list[Element] = []
    for rarest, *others in islice(filter(None, places), 2):
        main_first = sorted(rarest, key=lambda each: page.regions.is_aside(each.node))
        for element in main_first[:STARTS_TRIED]:
            values.append(element)
            # A record that spans siblings may start with another value, so add the nearest
            # earlier place of each.
            for found in others:
                if earlier := [each for each in found if each.index < element.index]:
                    values.append(max(earlier, key=lambda each: each.index))
    around = (each for value in values for each in value.upwards(ANCESTORS_TRIED))
    return list(dict.fromkeys(each for each in around if each.depth > 1))


def _record_selectors(element: Element, page: Page) -> Iterator[str]:
    """Yield selectors for an element's names or tag, under its 3 nearest named ancestors."""
    children = page.full_outline.children
    steps = [*_repeatable_names(element)[:3], tag_of(element)]
    if len(steps) == 1 and element.last > element.index:  # it has no name, but it has children
        # Tell it by what it contains, as "div:has(> h2 > a)" does.
        inner = max(children(element), key=lambda child: len(list(children(child))))
        path = " > ".join(map(tag_of, [inner, *islice(children(inner), 1)]))
        steps.append(f"{tag_of(element)}:has(> {path})")
    # `between` has the steps from the ancestor down to the element's parent, such as " > ul".
    between, named = "", 0
    for ancestor in islice(element.upwards(), 1, element.depth):
        names = _repeatable_names(ancestor) or [name.css for name in names_of(ancestor)]
        if names or ancestor.depth == 1:
            yield from (f"{names[0] if names else 'body'}{between} > {step}" for step in steps)
            named += 1
        if named == 3:
            break
        between = f" > {tag_of(ancestor)}{between}"
    # A featured record may stand apart from the others.
    yield from (f"body {step}" for step in steps if step != "div")


def _repeatable_names(element: Element) -> list[str]:
    """Return the CSS for an element's names, except for its id, which no other record has."""
    return [name.css for name in names_of(element) if "#" not in name.css and "[id" not in name.css]


def _possible_starts(places: list[Places]) -> set[int]:
    """Return the `mem_id` of each element that may be the first of a trusted record."""
    starts = set()
    for holder in {up for record in places for each in chain(*record) for up in each.upwards()}:
        node: LexborNode | None = holder.node
        for _ in range(LONGEST_SPAN):
            if node is not None:
                starts.add(node.mem_id)
                node = neighbour(node, "prev")
    return starts


def _grouping(
    element: Element, css: str, places: list[Places], page: Page, starts: set[int]
) -> Grouping:
    """Split the page into records by a selector. Add siblings only if that covers more values."""
    best = Grouping(element, css)
    for span in (1, LONGEST_SPAN):
        records = with_siblings(page_scope(page).select(css), span, starts)
        tallies = _tallies(places, records, page)
        assigned = _assign(tallies)
        covered = sum(tallies[number][index] for index, number in assigned.items())
        if covered > best.covered:
            longest = max(len(records[index]) for index in assigned)
            trusted = frozenset(records[index][0].mem_id for index in assigned)
            best = Grouping(element, css, longest, covered, trusted)
        if covered == sum(map(len, places)):
            break
    return best


def _tallies(places: list[Places], scopes: list[list[LexborNode]], page: Page) -> list[Tally]:
    """Count each trusted record's values in every scope that has its rarest one."""
    element_of = page.full_outline.element_of
    owners = {element_of(node): index for index, nodes in enumerate(scopes) for node in nodes}

    def scopes_with(elements: list[Element]) -> dict[int, None]:
        nearest = (next((e for e in each.upwards() if e in owners), None) for each in elements)
        return {owners[each]: None for each in nearest if each}

    tallies = []
    for record in places:
        holders = [scopes_with(elements) for elements in record]
        counts = Counter(chain(*holders))
        with_rarest = holders[0] if holders else {}  # `places_of` puts the rarest value first
        tallies.append(Counter({index: counts[index] for index in with_rarest}))
    return tallies


def _assign(tallies: list[Tally]) -> dict[int, int]:
    """Give each record the best scope that is still free. Map the scope's index to the record's."""
    taken: dict[int, int] = {}
    for number, tally in enumerate(tallies):
        for index, values in tally.most_common():
            if values and index not in taken:
                taken[index] = number
                break
    return taken


def _records_in_json(training: TrainingPage, targets: Mapping[str, TargetField]) -> Locator | None:
    """Return the locator of the list in the page's JSON whose objects are the trusted records."""
    page = training.page
    wanted = {value for value in training.records[0].values.values() if isinstance(value, str)}
    leaves = chain(json_paths.json_ld_leaves(page.data), json_paths.app_state_leaves(page.data))
    found = dict.fromkeys(path for path, value in leaves if json_paths.json_text(value) in wanted)
    # Any start of such a path may lead to the records, longest first. A JSON-LD path keeps at least
    # its first two parts, the source and the type, and any other path its first.
    locators = [
        Locator("data", path=path[:length])
        for path in islice(found, STARTS_TRIED)
        for length in range(len(path) - 1, 1 if path[0] == json_paths.JSON_LD else 0, -1)
    ]

    def merit(locator: Locator) -> tuple[int, int]:
        scopes = record_scopes(page, locator)
        pairs = pair_up(training, scopes, targets)
        return sum(_tally_json(each, [scope], targets)[0] for each, scope in pairs), len(scopes)

    return max(locators, key=merit, default=None)


def _tally_json(
    record: Record, scopes: Sequence[Scope], targets: Mapping[str, TargetField]
) -> Tally:
    """Count how many of a record's single values each JSON object has."""
    values = [(record.values.get(name), target.field) for name, target in targets.items()]
    values = [(value, field) for value, field in values if value is not None and not field.many]
    tally = Tally()
    for index, scope in enumerate(scopes):
        texts = [json_paths.json_text(each) for _, each in json_paths.leaves(scope.data(()))]
        for value, field in values:
            # `spans_in` gives None where the value is the whole text.
            tally[index] += any(None in spans_in(t, value, field, scope.page.locale) for t in texts)
    return tally
