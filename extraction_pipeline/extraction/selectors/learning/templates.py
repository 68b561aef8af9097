"""Learn a template from trusted records: the records' element, each field's rule, and landmarks.

Landmarks are elements near the values, such as "div.product > div.offer". A later page that has
them is recognized as having this layout, even if some of its fields are empty.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.selectors.learning import listings, paths
from extraction_pipeline.extraction.selectors.learning.rules import (
    AmbiguousExampleError,
    learn_rule,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.listing_checks import measure_content
from extraction_pipeline.extraction.selectors.reading.records import scopes_of, usual_places
from extraction_pipeline.extraction.selectors.reading.scopes import Scope, page_scope
from extraction_pipeline.extraction.selectors.reading.templates import apply_template
from extraction_pipeline.extraction.selectors.stored import ListContainer, Locator, Template
from extraction_pipeline.extraction.selectors.target import TargetField, has_value
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.dom.elements import letters_and_digits
from extraction_pipeline.sources import Schema

ROWS_TRIED = 200  # of a long listing, to see that a new template reads it
OTHER_FIELDS = 8  # how many other fields are located, to find the box around a record
MOST_LANDMARKS, MOST_CONTAINERS = 8, 3
LEVELS = 4  # how far above a value its landmarks may be
_CONTAINER_TAGS = frozenset({"main", "ol", "table", "tbody", "ul", "dl"})


class LocatedRecord(NamedTuple):
    """Hold a trusted record, with its page and its scope there."""

    training: TrainingPage
    record: Record
    scope: Scope


def learn_template(
    base: Template,
    pages: Sequence[TrainingPage],
    schema: Schema,
    targets: Mapping[str, TargetField],
    names: Sequence[str],
    given: Mapping[str, Locator],
) -> Template | None:
    """Return a copy of `base` with new rules for the fields in `names`, or None if none is found.

    `given` has the selectors that the user wrote or the model proposed, by field.
    """
    template = replace(base, rules=dict(base.rules))

    def locate_records() -> Iterator[LocatedRecord]:
        for training in pages:
            scopes = scopes_of(training.page, template, schema.many)
            if schema.many:
                pairs = listings.pair_up(training, scopes, targets)
            else:  # the page is about one record, which is in its first scope
                pairs = [(record, scope) for record in training.records for scope in scopes[:1]]
            yield from (LocatedRecord(training, record, scope) for record, scope in pairs)

    located = list(locate_records()) if template.records or not schema.many else []
    if not located:  # the records' element is not learned yet, or no longer fits
        template.records = None
        if schema.many:
            fullest = max(pages, key=lambda training: len(training.records))
            if not (found := listings.learn_records(fullest, targets)):
                return None
            template.records, template.span = found
            template.containers, template.places = [], None
        located = list(locate_records())
    # Record where the records stand, such as in a sidebar, so that reading accepts them there.
    if schema.many and template.places is None and located:
        rows = scopes_of(located[0].training.page, template, many=True)
        template.places = usual_places([each.scope for each in located], rows)
    learned = {}
    for name in names:
        valued = [each for each in located if has_value(each.record.values.get(name))]
        cases = [_case(each, name, targets, given.get(name)) for each in valued]
        try:
            if rule := learn_rule(cases, given.get(name)):
                learned[name] = rule
        except AmbiguousExampleError as error:
            valued[0].training.doubts[name] = str(error)
    template.rules |= learned
    # A template has no URL until its layout has been described.
    if learned and not template.url:
        _describe_layout(template, [training.page for training in pages], schema)
    return template if learned else None


def _case(
    located: LocatedRecord, name: str, targets: Mapping[str, TargetField], given: Locator | None
) -> TrainingCase:
    """Gather what is needed to learn one field from one record.

    The record's other texts and their places help to choose between places that show the value.
    `node` is set only if the `given` selector finds the trusted value.
    """
    training, record, scope = located
    target, evidence = targets[name], record.evidence.get(name)
    case = TrainingCase(scope, target, record.values[name], evidence.snippet if evidence else "")
    case.alike = training.alike
    others = [each for each in targets.values() if each is not target]
    texts = (record.values.get(each.name) for each in others if each.is_text)
    case.other_texts = [letters_and_digits(text) for text in texts if isinstance(text, str)]
    if scope.is_page and target.is_text and not target.field.many:
        case.other_places = listings.places_of(scope.page, record, others[:OTHER_FIELDS])
    hit = apply_locator(given, scope, target) if given else None
    if hit and target.key(hit.value) == target.key(case.value):
        case.node = hit.node
    return case


def _describe_layout(template: Template, pages: list[Page], schema: Schema) -> None:
    """Give a new template its URL, landmarks and containers, in place."""
    page = pages[0]
    scopes = scopes_of(page, template, schema.many)
    result = apply_template(page, template, schema, scopes=scopes[:ROWS_TRIED])
    if schema.many:
        nodes = [node for scope in (*result.scopes, *scopes[ROWS_TRIED:]) for node in scope.nodes]
    else:
        nodes = [each.node for row in result.rows for each in row.values() if each.node is not None]
    elements = list(filter(None, map(page.full_outline.element_of, nodes)))
    template.url = page.url
    template.prose = 0 if schema.many else measure_prose(page)
    template.landmarks = _landmarks(elements[:1] if schema.many else elements, pages)
    if schema.many:
        template.containers = list(islice(_containers(elements, page), MOST_CONTAINERS))


def measure_prose(page: Page) -> int:
    """Count the characters of the main content's text outside links."""
    texts = (text for text in page.full_outline.texts if letters_and_digits(text.text))
    unlinked = (text for text in texts if text.element.tag != "a")
    return sum(len(text.text) for text in unlinked if not page.regions.is_aside(text.element.node))


def _landmarks(values: list[Element], pages: list[Page]) -> list[str]:
    """Return CSS for the values' ancestors and the elements beside those, if all pages have it."""
    # A value's lineage is its ancestors, innermost first, above those that hold only its text.
    # `ancestors` then has the first of every lineage, the second of every lineage, and so on.
    lineages = [list(each.wrappers()[-1].upwards(LEVELS + 1))[1:] for each in values]
    ancestors = [each[level] for level in range(LEVELS) for each in lineages if level < len(each)]
    beside = [
        child
        for ancestor in dict.fromkeys(ancestors)
        for child in islice(pages[0].full_outline.children(ancestor), 20)
        if not any(map(child.holds, values))
    ]
    # Prefer elements with a lasting class. If there are none, use the ancestors that are not a
    # <div>. A depth of 1 is <body>, which every page has.
    named = [each for each in ancestors + beside if each.depth > 1 and paths.stable_classes(each)]
    plain = [each for each in ancestors if each.depth > 1 and each.tag != "div"]
    selectors = dict.fromkeys(map(paths.step_with_parent, named or plain))
    lasting = (css for css in selectors if all(page_scope(page).select(css) for page in pages))
    return list(islice(lasting, MOST_LANDMARKS))


def _containers(records: list[Element], page: Page) -> Iterator[ListContainer]:
    """Yield the identifiable elements that enclose all the records, innermost first."""
    inside = {record.node.mem_id for record in records}
    links = sum(len(record.node.css("a[href]")) for record in records)
    for ancestor in islice(records[0].upwards(), 1, None) if records else ():
        names = [name.css for name in paths.names_of(ancestor)]
        if ancestor.tag in _CONTAINER_TAGS:
            names.append(paths.step_with_parent(ancestor))
        css = next((css for css in names if len(page_scope(page).select(css)) == 1), None)
        if css and ancestor.holds(records[-1]) and ancestor.depth > 1:
            letters, all_links = measure_content(ancestor.node, without=inside)
            yield ListContainer(css, letters, all_links - links)
