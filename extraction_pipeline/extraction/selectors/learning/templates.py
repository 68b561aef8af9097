"""A template from lessons: the element of a record, each field's rule, and the landmarks."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.learning.cases import Case, Lesson
from extraction_pipeline.extraction.selectors.learning.landmarks import (
    frames_around,
    landmarks_around,
)
from extraction_pipeline.extraction.selectors.learning.listings import (
    learn_records,
    pair_up,
    places_of,
)
from extraction_pipeline.extraction.selectors.learning.rules import learn_rule
from extraction_pipeline.extraction.selectors.reading.ballots import cast
from extraction_pipeline.extraction.selectors.reading.sheets import read_sheet, scopes_of
from extraction_pipeline.extraction.selectors.reading.view import Scope
from extraction_pipeline.extraction.selectors.state import Locator, Template
from extraction_pipeline.extraction.selectors.target import Target
from extraction_pipeline.records import Record
from extraction_pipeline.sources import Schema

OTHERS_SAMPLED = 30

Pair = tuple[Lesson, Record, Scope]


def learn_template(
    base: Template,
    lessons: Sequence[Lesson],
    schema: Schema,
    targets: Mapping[str, Target],
    names: Sequence[str],
    given: Mapping[str, Locator],
) -> Template | None:
    """`base` with new rules for those of `names` that could be learned; None if for none."""
    template = replace(base, rules=dict(base.rules))
    pairs = (
        _pairs(template, lessons, schema, targets) if template.records or not schema.many else []
    )
    if schema.many and not pairs:
        fullest = max(lessons, key=lambda lesson: len(lesson.records))
        if not (records := learn_records(fullest, targets)):
            return None
        template.records, template.span = records
        template.frames = []
        pairs = _pairs(template, lessons, schema, targets)
    elif not pairs:
        template.records = None
        pairs = _pairs(template, lessons, schema, targets)
    learned = False
    for name in names:
        cases = _cases(pairs, targets, name, given.get(name))
        for case in cases[:1] if schema.many else ():
            case.others = scopes_of(case.scope.view, template, many=True)[:OTHERS_SAMPLED]
        if cases and (rule := learn_rule(targets[name], cases, given.get(name))):
            template.rules[name], learned = rule, True
    return _with_surroundings(template, lessons, schema) if learned else None


def _pairs(
    template: Template, lessons: Sequence[Lesson], schema: Schema, targets: Mapping[str, Target]
) -> list[Pair]:
    pairs: list[Pair] = []
    for lesson in lessons:
        scopes = scopes_of(lesson.view, template, schema.many)
        if schema.many:
            pairs += [(lesson, *pair) for pair in pair_up(lesson, scopes, targets)]
        else:
            pairs += [(lesson, record, scope) for record in lesson.records for scope in scopes]
    return pairs


def _cases(
    pairs: list[Pair], targets: Mapping[str, Target], name: str, given: Locator | None
) -> list[Case]:
    target, cases = targets[name], []
    for lesson, record, scope in pairs:
        value, evidence = record.values.get(target.name), record.evidence.get(target.name)
        if value is None or value == []:
            continue
        case = Case(lesson.outline, scope, value, evidence.snippet if evidence else "")
        if case.is_page and target.is_text and not target.field.many:
            others = {other: each for other, each in targets.items() if other != name}
            case.kin = places_of(lesson, record, others)
        ballot = cast(given, scope, target) if given else None
        if ballot and target.key(ballot.value) == target.key(value):
            case.node = ballot.node
        cases.append(case)
    return cases


def _with_surroundings(template: Template, lessons: Sequence[Lesson], schema: Schema) -> Template:
    if template.url:
        return template
    outline = lessons[0].outline
    sheet = read_sheet(lessons[0].view, template, schema)
    if schema.many:
        nodes = [node for scope in sheet.scopes for node in scope.nodes]
    else:
        nodes = [v.node for row in sheet.rows for v in row.values() if v.node is not None]
    homes = [element for node in nodes if (element := outline.of(node))]
    outlines = [lesson.outline for lesson in lessons]
    return replace(
        template,
        url=lessons[0].url,
        prose=outline.prose,
        landmarks=landmarks_around(homes[:1] if schema.many else homes, outlines),
        frames=frames_around(homes, outline) if schema.many and homes else [],
    )
