"""Learn a template from trusted records: the record element, each rule, and the landmarks."""

from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.extraction.selectors.learning.listings import (
    learn_records,
    pair_up,
    places_of,
)
from extraction_pipeline.extraction.selectors.learning.rules import learn_rule
from extraction_pipeline.extraction.selectors.learning.templates_landmarks import (
    containers_around,
    landmarks_around,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.reading.templates import (
    apply_template,
    scopes_of,
)
from extraction_pipeline.extraction.selectors.reading.templates_places import usual_places
from extraction_pipeline.extraction.selectors.stored import Locator, Template
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.sources import Schema

ROWS_TRIED = 200  # of a long listing, to see that a new template reads it
OTHER_FIELDS = 8  # other fields by whose places the box of a record is told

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
