"""Derive the element of every record of a listing from a few of its records."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.selectors.learning.paths import (
    name_selectors,
    stable_classes,
    tag_of,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading.hits import json_text
from extraction_pipeline.extraction.selectors.reading.scopes import (
    JSON_LD,
    JsonScope,
    PageScope,
    Scope,
    app_state_leaves,
    json_ld_leaves,
    leaves,
)
from extraction_pipeline.extraction.selectors.reading.templates import record_scopes, with_siblings
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element
from extraction_pipeline.page.dom.elements import neighbour
from extraction_pipeline.page.search import DEEPEST, spans_in

# Derive selectors that match one record's element and all others like it.
# --------------------------------------------------------------------------------------------------

# Two elements are of one kind when they share this much of their inner markup.
ALIKE = 0.4
ELEMENTS_COMPARED = 200
# Penalties for each match that is unlike the record, and for each outside the main content. The
# first kind mostly gives no values, while the second gives wrong ones.
UNLIKE, IN_SIDE_MATTER = 0.01, 2


def record_selectors(element: Element, document: PageScope) -> Iterator[str]:
    """Yield selectors of an element's names or tag under its ancestors', narrowest first."""
    steps = [*_shared_names(element)[:3], tag_of(element)]
    if len(steps) == 1 and (children := document.children(element)):
        inner = max(children, key=lambda child: len(document.children(child)))
        path = " > ".join(map(tag_of, [inner, *document.children(inner)[:1]]))
        steps.append(f"{tag_of(element)}:has(> {path})")
    yield from _paths_to(element, steps)
    # A featured record may stand apart from the others.
    yield from (f"body {step}" for step in steps if step != "div")


def _paths_to(element: Element, steps: list[str]) -> Iterator[str]:
    between, named = "", 0
    for ancestor in islice(element.upwards(), 1, None):
        names = _shared_names(ancestor)[:1] or [m.css for m in name_selectors(ancestor)][:1]
        for name in names or (["body"] if ancestor.depth == 1 else []):
            yield from (f"{name}{between} > {step}" for step in steps)
        named += bool(names)
        if named == 3 or ancestor.depth == 1:
            return
        between = f" > {tag_of(ancestor)}{between}"


def _shared_names(element: Element) -> list[str]:
    return [
        mark.css
        for mark in name_selectors(element)
        if "#" not in mark.css and "[id" not in mark.css
    ]


class MarkupSimilarity:
    """Compare the markup of the elements that a selector matches with a record's."""

    def __init__(self, document: PageScope) -> None:
        self._document = document
        self._markups: dict[Element, set[str]] = {}

    def count(self, record: Element, css: str, trusted: Collection[int]) -> float:
        """Count the elements like a record that a selector matches, less a penalty for others."""
        nodes = self._document.select(css)
        step = len(nodes) // ELEMENTS_COMPARED + 1
        sample = [element for node in nodes[::step] if (element := self._document.element_of(node))]
        alike = sum(self._is_alike(record, other) for other in sample)
        is_aside = self._document.is_aside
        unknown = (other for other in sample if other.node.mem_id not in trusted)
        strangers = sum(is_aside(other) and not is_aside(record) for other in unknown)
        score = alike - UNLIKE * (len(sample) - alike) - IN_SIDE_MATTER * strangers
        return score * len(nodes) / len(sample) if sample else 0.0

    def _is_alike(self, record: Element, other: Element) -> bool:
        if other.depth != record.depth or self._document.is_aside(other) != self._document.is_aside(
            record
        ):
            return False
        ours, theirs = self._markup(record), self._markup(other)
        return len(ours & theirs) >= ALIKE * len(ours | theirs)

    def _markup(self, element: Element) -> set[str]:
        if element not in self._markups:
            inside = self._document.index.inside([element])[1:ELEMENTS_COMPARED] or [element]
            self._markups[element] = {
                name
                for each in inside
                for name in (f"{each.tag} {each.depth - element.depth}", *each.classes[:2])
            }
        return self._markups[element]


# Derive the element of every record of a listing from a few of its records.
# --------------------------------------------------------------------------------------------------

RECORDS_SOUGHT = 12
STARTS_TRIED = 4
ANCESTORS_TRIED = 10
# The most sibling elements that one record may take, as a heading and its paragraphs do.
LONGEST_SPAN = 6
SPAN_TO_SPARE = 2  # for the parts that the trusted records lack
_RECORD_TAGS = frozenset({"li", "tr", "article"})

# For one record, the elements that have each of its values.
Places = list[list[Element]]


class Grouping(NamedTuple):
    """Describe one way to cut a page into records."""

    element: Element  # the record that it was derived from
    css: str
    span: int
    covered: int  # trusted values that stand within their own record
    trusted: frozenset[int] = frozenset()  # the `mem_id` of those records


def learn_records(
    training: TrainingPage, targets: Mapping[str, TargetField]
) -> tuple[Locator, int] | None:
    """Return the locator of each record's first element, and how many siblings one may span."""
    places = [places_of(training, record, targets) for record in training.records[:RECORDS_SOUGHT]]
    best = _best_grouping(places, training.document)
    # With several fields, the records must contain more than one trusted value each, on average.
    holds_together = best and best.covered > sum(map(bool, places)) * (len(targets) > 1)
    if not holds_together and (in_data := _records_in_data(training, targets)):
        return in_data, 1
    if best is None or not best.covered:
        return None
    return Locator("structure", css=best.css), best.span + SPAN_TO_SPARE * (best.span > 1)


def _best_grouping(places: list[Places], document: PageScope) -> Grouping | None:
    origins: dict[str, Element] = {}
    for element in sorted(_starts(places, document), key=document.is_aside):
        for css in record_selectors(element, document):
            origins.setdefault(css, element)
    near = _possible_starts(places)
    groupings = [_grouping(each, css, places, document, near) for css, each in origins.items()]
    most = max((grouping.covered for grouping in groupings), default=0)
    likeness = MarkupSimilarity(document)

    def merit(grouping: Grouping) -> tuple[object, ...]:
        element = grouping.element
        count = likeness.count(element, grouping.css, grouping.trusted)
        is_marked = element.tag in _RECORD_TAGS or bool(stable_classes(element))
        # If the selector matches several records, prefer the outermost element. For a lone record,
        # prefer the innermost one that has a class or a record's tag.
        fit = -element.depth if count > 1.5 else element.depth + (DEEPEST if is_marked else 0)
        # A cell that holds one value of each record is a column of a row, not a record.
        is_column = element.tag in ("td", "th") and most <= len(places)
        return (
            not document.is_aside(element),
            not is_column,
            count > 1.5,
            -grouping.span,
            count,
            fit,
        )

    return max((each for each in groupings if each.covered == most), key=merit, default=None)


def pair_up(
    training: TrainingPage, scopes: Sequence[Scope], targets: Mapping[str, TargetField]
) -> list[tuple[Record, Scope]]:
    """Return each trusted record with the scope that has most of its values."""
    records = training.records[:RECORDS_SOUGHT]
    if scopes and isinstance(scopes[0], JsonScope):
        held = [
            Counter({i: _count_values_in(scope, record, targets) for i, scope in enumerate(scopes)})
            for record in records
        ]
    else:
        owners = _owners(training.document, [scope.nodes for scope in scopes])
        held = [_tally(places_of(training, record, targets), owners) for record in records]
    return [(records[number], scopes[index]) for number, index, _ in _assign(held)]


def places_of(training: TrainingPage, record: Record, targets: Mapping[str, TargetField]) -> Places:
    """Return the elements that show each of a record's values, the rarest text first.

    Numbers come last: an amount may have changed, and stand in another record by chance.
    """
    places = []
    for name, target in targets.items():
        value = record.values.get(name)
        if value is not None and value != []:
            item = value[0] if target.field.many else value
            occurrences = TrainingCase(training.document, item).occurrences(target, item)
            places.append((target.is_numeric, [occurrence.element for occurrence in occurrences]))
    return [each for _, each in sorted(places, key=lambda pair: (pair[0], len(pair[1]))) if each]


def _starts(places: list[Places], document: PageScope) -> list[Element]:
    """Return the elements of the rarest values, and those of the other values nearest to them."""
    starts: list[Element] = []
    for rarest, *others in islice(filter(None, places), 2):
        for element in sorted(rarest, key=document.is_aside)[:STARTS_TRIED]:
            before = [
                max(earlier, key=lambda each: each.index)
                for found in others
                if (earlier := [each for each in found if each.index < element.index])
            ]
            starts += [element, *before]
    lineages = (islice(start.upwards(), ANCESTORS_TRIED) for start in starts)
    return list(dict.fromkeys(each for lineage in lineages for each in lineage if each.depth > 1))


def _possible_starts(places: list[Places]) -> set[int]:
    """Return the `mem_id` of each element that may open a record with some of these places."""
    found = set()
    for holder in {up for record in places for each in record for e in each for up in e.upwards()}:
        node: LexborNode | None = holder.node
        for _ in range(LONGEST_SPAN):
            if node is not None:
                found.add(node.mem_id)
                node = neighbour(node, "prev")
    return found


def _grouping(
    element: Element, css: str, places: list[Places], document: PageScope, near: set[int]
) -> Grouping:
    """Split the page into records by a selector. Add siblings only if that covers more values."""
    best = Grouping(element, css, 1, 0)
    for span in (1, LONGEST_SPAN):
        records = with_siblings(document.select(css), span, near)
        owners = _owners(document, records)
        assigned = _assign([_tally(each, owners) for each in places])
        if (covered := sum(values for _, _, values in assigned)) > best.covered:
            taken = max(len(records[index]) for _, index, _ in assigned)
            trusted = frozenset(records[index][0].mem_id for _, index, _ in assigned)
            best = Grouping(element, css, taken, covered, trusted)
        if covered == sum(map(len, places)):
            break
    return best


def _owners(document: PageScope, records: list[list[LexborNode]]) -> dict[Element | None, int]:
    return {
        document.element_of(node): number for number, nodes in enumerate(records) for node in nodes
    }


def _tally(places: Places, owners: dict[Element | None, int]) -> Counter[int]:
    """Count a record's values in each scope that has its rarest one."""

    def owner(element: Element) -> int | None:
        return next((owners[each] for each in element.upwards() if each in owners), None)

    holders = [dict.fromkeys(map(owner, each)) for each in places]
    tally = Counter(index for each in holders for index in each)
    return Counter({i: tally[i] for each in holders[:1] for i in each if i is not None})


def _assign(tallies: list[Counter[int]]) -> list[tuple[int, int, int]]:
    """Give each record a scope of its own. Return (record, scope, number of values) for each."""
    taken: dict[int, tuple[int, int, int]] = {}
    for number, tally in enumerate(tallies):
        for index, values in tally.most_common():
            if values and index not in taken:
                taken[index] = number, index, values
                break
    return list(taken.values())


def _count_values_in(scope: Scope, record: Record, targets: Mapping[str, TargetField]) -> int:
    assert isinstance(scope, JsonScope)
    texts = [json_text(value) for _, value in leaves(scope.item)]
    return sum(
        any(None in spans_in(text, value, target.field, scope.document.locale) for text in texts)
        for name, target in targets.items()
        if (value := record.values.get(name)) is not None and not target.field.many
    )


def _records_in_data(training: TrainingPage, targets: Mapping[str, TargetField]) -> Locator | None:
    """Return the list in the page's JSON whose objects are the records."""
    structured, record = training.document.page.data, training.records[0]
    wanted = {str(value) for value in record.values.values() if isinstance(value, str)}
    leaves = (
        *json_ld_leaves(structured),
        *app_state_leaves(structured),
    )
    paths = dict.fromkeys(path for path, value in leaves if json_text(value) in wanted)
    best, best_merit = None, (0, 0)
    for path in islice(paths, STARTS_TRIED):
        for length in range(len(path) - 1, path[0] == JSON_LD, -1):
            locator = Locator("data", path=path[:length])
            scopes = record_scopes(training.document, locator)
            pairs = pair_up(training, scopes, targets)
            merit = (
                sum(_count_values_in(scope, each, targets) for each, scope in pairs),
                len(scopes),
            )
            if merit > best_merit:
                best, best_merit = locator, merit
    return best
