"""From a few records of a listing to the element of every record."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from extraction_pipeline.records import Record
from extraction_pipeline.selectors.learning.cases import Case, Lesson
from extraction_pipeline.selectors.learning.marks import lasting_classes, marks_of, tag_of
from extraction_pipeline.selectors.learning.outline import Element, Outline
from extraction_pipeline.selectors.learning.spots import find_spots, spans_in
from extraction_pipeline.selectors.reading import json_paths
from extraction_pipeline.selectors.reading.locating import json_text
from extraction_pipeline.selectors.reading.sheets import record_scopes
from extraction_pipeline.selectors.reading.view import DataRow, Scope
from extraction_pipeline.selectors.state import Locator
from extraction_pipeline.selectors.target import Target

RECORDS_SOUGHT = 12
STARTS_TRIED = 4
ANCESTORS_TRIED = 10
# The most sibling elements that one record may take, as a heading and its paragraphs do.
LONGEST_SPAN = 6
# Two elements are of one kind when they share this much of their inner markup.
ALIKE = 0.4
ELEMENTS_COMPARED = 200
_RECORD_TAGS = frozenset({"li", "tr", "article"})

# For one record, the elements that have each of its values.
Places = list[list[Element]]


@dataclass
class Grouping:
    """One way to cut a page into records."""

    locator: Locator
    span: int
    covered: int  # trusted values that stand within their own record
    count: float  # records, less the elements that are matched and are unlike them
    is_marked: bool
    is_aside: bool
    depth: int

    @property
    def merit(self) -> tuple[object, ...]:
        is_repeated = self.count >= 2
        # With nothing to compare it with, a record is the smallest element that looks like one.
        fit = -self.depth if is_repeated else self.depth + 100 * self.is_marked
        return self.covered, not self.is_aside, is_repeated, -self.span, self.count, fit


def learn_records(lesson: Lesson, targets: Mapping[str, Target]) -> tuple[Locator, int] | None:
    records = lesson.records[:RECORDS_SOUGHT]
    places = [_places(lesson, record, targets) for record in records]
    groupings = [
        grouping
        for start in _starts(places)
        for grouping in _groupings(start, places, lesson.outline)
    ]
    best = max(groupings, key=lambda grouping: grouping.merit, default=None)
    if best and best.covered > len([each for each in places if each]) * (len(targets) > 1):
        return best.locator, best.span + (2 if best.span > 1 else 0)
    if in_data := _records_in_data(lesson, targets):
        return in_data, 1
    return (best.locator, best.span) if best and best.covered else None


def pair_up(
    lesson: Lesson, scopes: Sequence[Scope], targets: Mapping[str, Target]
) -> list[tuple[Record, Scope]]:
    """Each trusted record with the scope that has most of its values."""
    records = lesson.records[:RECORDS_SOUGHT]
    if scopes and isinstance(scopes[0], DataRow):
        held = [
            Counter({i: _held(scope, record, targets) for i, scope in enumerate(scopes)})
            for record in records
        ]
    else:
        owners = _owners(lesson.outline, scopes)
        held = [_tally(_places(lesson, record, targets), owners) for record in records]
    return [(records[number], scopes[index]) for number, index, _ in _assign(held)]


def _places(lesson: Lesson, record: Record, targets: Mapping[str, Target]) -> Places:
    places = []
    for name, target in targets.items():
        value = record.values.get(name)
        if value is not None and value != []:
            item = value[0] if target.field.many else value
            spots = find_spots(Case(lesson.outline, lesson.view, item), target, item)
            places.append([spot.element for spot in spots])
    return sorted(filter(None, places), key=len)


def _starts(places: list[Places]) -> list[Element]:
    """The elements of the rarest values, and those of the other values nearest to them."""
    starts: list[Element] = []
    for rarest, *others in islice(filter(None, places), 2):
        for element in sorted(rarest, key=lambda each: each.is_aside)[:STARTS_TRIED]:
            before = [
                max(earlier, key=lambda each: each.index)
                for found in others
                if (earlier := [each for each in found if each.index < element.index])
            ]
            starts += [element, *before]
    lineages = (islice(start.lineage(), ANCESTORS_TRIED) for start in starts)
    return list(dict.fromkeys(each for lineage in lineages for each in lineage if each.depth > 1))


def _groupings(element: Element, places: list[Places], outline: Outline) -> Iterator[Grouping]:
    is_marked = element.tag in _RECORD_TAGS or bool(lasting_classes(element))
    # One value to a cell is a column of a row, not a record.
    if element.tag in ("td", "th") and max(map(len, places)) == 1:
        return
    for css in dict.fromkeys(_record_selectors(element)):
        locator = Locator("structure", css=css)
        count = _count_alike(element, css, outline)
        for span in (1, LONGEST_SPAN):
            scopes = record_scopes(outline.view, locator, span)
            owners = _owners(outline, scopes)
            assigned = _assign([_tally(each, owners) for each in places])
            covered = sum(values for _, _, values in assigned)
            if span > 1:
                span = max((len(scopes[index].nodes) for _, index, _ in assigned), default=1)
            yield Grouping(
                locator, span, covered, count, is_marked, element.is_aside, element.depth
            )
            if covered == sum(map(len, places)):
                break


def _record_selectors(element: Element) -> Iterator[str]:
    """The element's names or its tag, under those of its ancestors; the narrowest first."""
    steps = [*_shared_names(element)[:3], tag_of(element)]
    if element.children and len(steps) == 1:
        inner = max(element.children, key=lambda child: len(child.children))
        path = " > ".join(map(tag_of, [inner, *inner.children[:1]]))
        steps.append(f"{tag_of(element)}:has(> {path})")
    between, named = "", 0
    for ancestor in islice(element.lineage(), 1, None):
        names = _shared_names(ancestor)[:1] or [m.css for m in marks_of(ancestor)][:1]
        for name in names or (["body"] if ancestor.depth == 1 else []):
            yield from (f"{name}{between} > {step}" for step in steps)
        named += bool(names)
        if named == 3 or ancestor.depth == 1:
            return
        between = f" > {tag_of(ancestor)}{between}"


def _shared_names(element: Element) -> list[str]:
    return [mark.css for mark in marks_of(element) if "#" not in mark.css and "[id" not in mark.css]


def _count_alike(element: Element, css: str, outline: Outline) -> float:
    nodes = outline.view.select(css)
    sample = [each for node in nodes[:ELEMENTS_COMPARED] if (each := outline.of(node))]
    own = _markup(element, outline)
    alike = 0
    for other in sample:
        theirs = _markup(other, outline)
        is_apart = other.is_aside != element.is_aside or other.depth != element.depth
        alike += not is_apart and len(own & theirs) >= ALIKE * len(own | theirs)
    strangers = sum(other.is_aside and not element.is_aside for other in sample)
    # An unlike element mostly gives no values, and then does no harm; one in a sidebar does.
    score = alike - 0.01 * (len(sample) - alike) - 2 * strangers
    return score * len(nodes) / len(sample) if sample else 0.0


def _markup(element: Element, outline: Outline) -> set[tuple[int, str]]:
    return {
        (each.depth - element.depth, name)
        for each in outline.inside(element)[:ELEMENTS_COMPARED]
        for name in (each.tag, *each.classes[: each is not element or not element.children])
    }


def _owners(outline: Outline, scopes: Sequence[Scope]) -> dict[int, int]:
    return {
        index: number
        for number, scope in enumerate(scopes)
        for node in scope.nodes
        if (root := outline.of(node))
        for index in range(root.index, root.last + 1)
    }


def _tally(places: Places, owners: dict[int, int]) -> Counter[int]:
    """How many of a record's values each scope has. It must have the rarest."""
    holders = [dict.fromkeys(owners[e.index] for e in each if e.index in owners) for each in places]
    tally = Counter(index for each in holders for index in each)
    return Counter({index: tally[index] for index in holders[0]} if holders else {})


def _assign(tallies: list[Counter[int]]) -> list[tuple[int, int, int]]:
    """Records, each with a scope of its own and the number of its values there."""
    taken: dict[int, tuple[int, int, int]] = {}
    for number, tally in enumerate(tallies):
        for index, values in tally.most_common():
            if values and index not in taken:
                taken[index] = number, index, values
                break
    return list(taken.values())


def _held(scope: Scope, record: Record, targets: Mapping[str, Target]) -> int:
    assert isinstance(scope, DataRow)
    texts = [json_text(value) for _, value in json_paths.leaves(scope.item)]
    return sum(
        any(None in spans_in(text, target, value, scope.view.locale) for text in texts)
        for name, target in targets.items()
        if (value := record.values.get(name)) is not None and not target.field.many
    )


def _records_in_data(lesson: Lesson, targets: Mapping[str, Target]) -> Locator | None:
    """The list in the page's JSON whose objects are the records."""
    structured, record = lesson.view.document.structured, lesson.records[0]
    wanted = {str(value) for value in record.values.values() if isinstance(value, str)}
    leaves = (*json_paths.json_ld_leaves(structured), *json_paths.app_state_leaves(structured))
    paths = dict.fromkeys(path for path, value in leaves if json_text(value) in wanted)
    best, best_merit = None, (0, 0)
    for path in islice(paths, STARTS_TRIED):
        for length in range(len(path) - 1, path[0] == json_paths.JSON_LD, -1):
            locator = Locator("data", path=path[:length])
            scopes = record_scopes(lesson.view, locator)
            pairs = pair_up(lesson, scopes, targets)
            merit = sum(_held(scope, each, targets) for each, scope in pairs), len(scopes)
            if merit > best_merit:
                best, best_merit = locator, merit
    return best
