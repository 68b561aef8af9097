"""Learn a template from trusted records: the record element, each rule, and the landmarks."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.selectors.learning.listings import (
    learn_records,
    pair_up,
    places_of,
)
from extraction_pipeline.extraction.selectors.learning.paths import (
    name_selectors,
    stable_classes,
    step_of,
)
from extraction_pipeline.extraction.selectors.learning.rules import learn_rule
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading.checks import measure_content
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope, Scope
from extraction_pipeline.extraction.selectors.reading.templates import (
    apply_template,
    scopes_of,
    usual_places,
)
from extraction_pipeline.extraction.selectors.stored import ListContainer, Locator, Template
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element, Page
from extraction_pipeline.sources import Schema

# Find the elements by which a layout is recognized, apart from its values.
# --------------------------------------------------------------------------------------------------

MOST_LANDMARKS = 8
LEVELS = 4
MOST_CONTAINERS = 3
# Pages that share this much of their markup are taken to have one layout.
SAME_LAYOUT = 0.35
_CONTAINER_TAGS = frozenset({"main", "ol", "table", "tbody", "ul", "dl"})


def landmarks_around(homes: Sequence[Element], documents: Sequence[PageScope]) -> list[str]:
    """Return CSS for landmarks: the ancestors of the values, and elements beside those.

    `homes` are the elements that show the values. A landmark must be on all the `documents`.
    """
    lineages = [list(islice(home.wrappers()[-1].upwards(), 1, LEVELS + 1)) for home in homes]
    ancestors = [each[level] for level in range(LEVELS) for each in lineages if level < len(each)]
    beside = [
        child
        for ancestor in dict.fromkeys(ancestors)
        for child in islice(documents[0].outline.children(ancestor), 20)
        if not any(child.holds(home) for home in homes)
    ]
    named = [each for each in ancestors + beside if each.depth > 1 and stable_classes(each)]
    plain = [each for each in ancestors if each.depth > 1 and each.tag != "div"]
    selectors = dict.fromkeys(_under_parent(each) for each in named or plain)
    lasting = (css for css in selectors if all(each.select(css) for each in documents))
    return list(islice(lasting, MOST_LANDMARKS))


def _under_parent(element: Element) -> str:
    return " > ".join(map(step_of, list(islice(element.upwards(), 2))[::-1]))


def containers_around(records: Sequence[Element], document: PageScope) -> list[ListContainer]:
    """Describe the identifiable elements that enclose all the records, innermost first."""
    return list(islice(_containers(records, document), MOST_CONTAINERS))


def _containers(records: Sequence[Element], document: PageScope) -> Iterator[ListContainer]:
    inside = {record.node.mem_id for record in records}
    links = sum(len(record.node.css("a[href]")) for record in records)
    for ancestor in islice(records[0].upwards(), 1, None):
        names = [mark.css for mark in name_selectors(ancestor)]
        if ancestor.tag in _CONTAINER_TAGS:
            names.append(_under_parent(ancestor))
        css = next((css for css in names if len(document.select(css)) == 1), None)
        if css and ancestor.holds(records[-1]) and ancestor.depth > 1:
            letters, all_links = measure_content(ancestor.node, without=inside)
            yield ListContainer(css, letters, all_links - links)


def is_same_layout(one: PageScope, other: PageScope) -> bool:
    """Return True if two pages share enough of the markup of their main content."""
    if one is other:
        return True
    ours, theirs = one.page.part(_markup), other.page.part(_markup)
    return len(ours & theirs) >= SAME_LAYOUT * len(ours | theirs)


def _markup(page: Page) -> set[str]:
    document = PageScope(page)
    return {_under_parent(each) for each in document.elements if not document.is_aside(each)}


# Learn a template from trusted records: the record element, each rule, and the landmarks.
# --------------------------------------------------------------------------------------------------

ROWS_TRIED = 200  # of a long listing, to see that a new template reads it
OTHER_FIELDS = 8  # how many other fields are located, to find the box around a record

Pair = tuple[TrainingPage, Record, Scope]


def learn_template(
    base: Template,
    training_pages: Sequence[TrainingPage],
    schema: Schema,
    targets: Mapping[str, TargetField],
    names: Sequence[str],
    given: Mapping[str, Locator],
) -> Template | None:
    """Return `base` with new rules for those of `names` that could be learned, or else None."""
    template = replace(base, rules=dict(base.rules))
    pairs = (
        _pairs(template, training_pages, schema, targets)
        if template.records or not schema.many
        else []
    )
    if schema.many and not pairs:
        fullest = max(training_pages, key=lambda training: len(training.records))
        if not (records := learn_records(fullest, targets)):
            return None
        template.records, template.span = records
        template.containers, template.places = [], None
        pairs = _pairs(template, training_pages, schema, targets)
    elif not pairs:
        template.records = None
        pairs = _pairs(template, training_pages, schema, targets)
    if schema.many and template.places is None:
        rows = scopes_of(pairs[0][0].document, template, many=True) if pairs else []
        template.places = usual_places([scope for _, _, scope in pairs], rows)
    learned = False
    for name in names:
        cases = _cases(pairs, targets, name, given.get(name))
        if cases and (rule := learn_rule(targets[name], cases, given.get(name))):
            template.rules[name], learned = rule, True
    return _with_surroundings(template, training_pages, schema) if learned else None


def _pairs(
    template: Template,
    training_pages: Sequence[TrainingPage],
    schema: Schema,
    targets: Mapping[str, TargetField],
) -> list[Pair]:
    pairs: list[Pair] = []
    for training in training_pages:
        scopes = scopes_of(training.document, template, schema.many)
        if schema.many:
            pairs += [(training, *pair) for pair in pair_up(training, scopes, targets)]
        else:
            pairs += [(training, record, scope) for record in training.records for scope in scopes]
    return pairs


def _cases(
    pairs: list[Pair], targets: Mapping[str, TargetField], name: str, given: Locator | None
) -> list[TrainingCase]:
    target, cases = targets[name], []
    for training, record, scope in pairs:
        value, evidence = record.values.get(target.name), record.evidence.get(target.name)
        if value is None or value == []:
            continue
        case = TrainingCase(scope, value, evidence.snippet if evidence else "")
        case.alike, case.doubts = training.alike, training.doubts
        case.texts = [
            text
            for other, text in record.values.items()
            if other != name and other in targets and targets[other].is_text
            if isinstance(text, str)
        ]
        if case.is_page and target.is_text and not target.field.many:
            others = dict(
                islice((pair for pair in targets.items() if pair[0] != name), OTHER_FIELDS)
            )
            case.other_fields = places_of(training, record, others)
        hit = apply_locator(given, scope, target) if given else None
        if hit and target.key(hit.value) == target.key(value):
            case.node = hit.node
        cases.append(case)
    return cases


def _with_surroundings(
    template: Template, training_pages: Sequence[TrainingPage], schema: Schema
) -> Template:
    """Give a new template its URL, landmarks and containers."""
    if template.url:
        return template
    document = training_pages[0].document
    scopes = scopes_of(document, template, schema.many)
    extracted = apply_template(document, template, schema, scopes=scopes[:ROWS_TRIED])
    if schema.many:
        nodes = [node for s in (*extracted.scopes, *scopes[ROWS_TRIED:]) for node in s.nodes]
    else:
        nodes = [v.node for row in extracted.rows for v in row.values() if v.node is not None]
    homes = [element for node in nodes if (element := document.element_of(node))]
    documents = [training.document for training in training_pages]
    return replace(
        template,
        url=training_pages[0].url,
        prose=0 if schema.many else document.prose,
        landmarks=landmarks_around(homes[:1] if schema.many else homes, documents),
        containers=containers_around(homes, document) if schema.many and homes else [],
    )
