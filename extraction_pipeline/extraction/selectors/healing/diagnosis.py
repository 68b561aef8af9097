"""Which values of a troubled page can be trusted, and so be learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from extraction_pipeline.extraction.selectors.healing import clues
from extraction_pipeline.extraction.selectors.healing.clues import Finding, Witness
from extraction_pipeline.extraction.selectors.healing.lists import search_list
from extraction_pipeline.extraction.selectors.healing.records import RecordSearch, varied
from extraction_pipeline.extraction.selectors.healing.values import Search, search_value
from extraction_pipeline.extraction.selectors.learning.cases import Lesson
from extraction_pipeline.extraction.selectors.library import Library
from extraction_pipeline.extraction.selectors.outcomes import Outcome, Trouble
from extraction_pipeline.extraction.selectors.reading.listing_checks import telling
from extraction_pipeline.extraction.selectors.reading.view import View
from extraction_pipeline.extraction.selectors.reading.voting import BLANK
from extraction_pipeline.extraction.selectors.target import Target
from extraction_pipeline.extraction.selectors.text import squash
from extraction_pipeline.records import Record, Values

# A page with a heading and nothing else to go by must have this much of the prose that the
# template's page had, and this many letters of it; an error page has neither.
SHARE_OF_PROSE, LEAST_PROSE = 0.15, 600


@dataclass
class Diagnosis:
    lesson: Lesson
    kinds: dict[str, None] = field(default_factory=dict)  # the clues that the values rest on
    suspicious: set[str] = field(default_factory=set)  # not found, and perhaps not absent either


def diagnose(library: Library, view: View, outcome: Outcome, known: Sequence[Values]) -> Diagnosis:
    diagnosis = Diagnosis(Lesson(view))
    read = [Record(each.url, _present(each.values)) for each in outcome.reading.records]
    sought = {name: trouble for name, trouble in outcome.troubles.items() if trouble.is_grave}
    if not sought:
        diagnosis.lesson.records, diagnosis.kinds = varied(read), {"survivors": None}
    elif library.schema.many:
        _diagnose_listing(library, diagnosis, read, known)
    else:
        _diagnose_record(library, diagnosis, read, sought, known)
    return diagnosis


def _present(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def _diagnose_listing(
    library: Library, diagnosis: Diagnosis, read: list[Record], known: Sequence[Values]
) -> None:
    schema = library.schema
    before = {telling(values, schema): values for values in known}
    now = {telling(record.values, schema): record.values for record in read}
    merged = {text: {**before.get(text, {}), **now.get(text, {})} for text in before | now}
    # The records that were not read, or not whole, are the ones to learn from.
    first = [text for text in before if len(now.get(text, ())) < len(_present(before[text]))]
    order = dict.fromkeys([*first[:6], *list(now)[:6], *merged])
    search = RecordSearch(library, diagnosis.lesson, [merged[text] for text in order])
    diagnosis.lesson.records = search.run()
    diagnosis.kinds, diagnosis.suspicious = search.kinds, search.suspicious


def _diagnose_record(
    library: Library,
    diagnosis: Diagnosis,
    read: list[Record],
    sought: dict[str, Trouble],
    known: Sequence[Values],
) -> None:
    lesson = diagnosis.lesson
    values = dict(read[0].values) if read else {}
    findings = {
        name: _with_caution(
            find(library, lesson, name, known, is_new_layout=not read),
            trouble,
            library.target(name),
        )
        for name, trouble in sought.items()
        if library.target(name).golden
    }
    for name, finding in findings.items():
        if finding.value is not None and not _belongs_to_another(library, name, findings, values):
            values[name] = finding.value
            diagnosis.kinds.update(dict.fromkeys(finding.kinds))
        elif finding.is_suspicious or finding.value is not None:
            diagnosis.suspicious.add(name)
    if values and (read or _has_substance(library, diagnosis, values, known)):
        lesson.records = [Record(lesson.url, values)]


def _with_caution(finding: Finding, trouble: Trouble, target: Target) -> Finding:
    """An element that is still in its place, and empty, is outweighed only by what is known."""
    if trouble.why != BLANK or not {"known", "successor"}.isdisjoint(finding.kinds):
        return finding
    # Some text on a page always resembles a text; an amount that is left over is a real sign.
    is_left_over = target.is_numeric and (finding.is_suspicious or finding.value is not None)
    return Finding(is_suspicious=is_left_over or "data" in finding.kinds)


def find(
    library: Library,
    lesson: Lesson,
    name: str,
    known: Sequence[Values],
    *,
    is_new_layout: bool,
    further: Sequence[Witness] = (),
) -> Finding:
    target, view = library.target(name), lesson.view
    witnesses = [*further, *clues.survivors(library.rules(name), view, target)]
    witnesses += [*clues.namesakes(view, target), *clues.in_app_state(view, target)]
    samples = list(target.golden.samples) if target.golden else []
    if known and (old := known[0].get(name)) not in (None, []):
        is_same = _is_same_item(lesson, telling(known[0], library.schema))
        weight = clues.KNOWN_AMOUNT if target.is_numeric else clues.KNOWN
        witnesses.insert(0, Witness(old, "known", weight if is_same else clues.STALE))
        samples += old if isinstance(old, list) else [old]
    search = Search(lesson.outline, target, witnesses, samples, is_new_layout)
    return search_list(search) if target.field.many else search_value(search)


def _is_same_item(lesson: Lesson, text: str) -> bool:
    """An address may come to hold another item, whose page may well link to the old one."""
    places = lesson.outline.enclosing(squash(text))
    is_own = (
        not any(e.tag == "a" for e in place.wrappers()) for place in places if not place.is_aside
    )
    return not text or any(is_own) or any(place is lesson.outline.heading for place in places)


def _belongs_to_another(
    library: Library, name: str, findings: dict[str, Finding], values: Values
) -> bool:
    """Two fields share a value only if they did before, or if it is the one that was known."""
    finding, target = findings[name], library.target(name)
    others = values | {other: each.value for other, each in findings.items() if other != name}
    for other, value in others.items():
        if other == name or other not in library.schema.fields or value != finding.value:
            continue
        ours, theirs = target.golden, library.target(other).golden
        did_before = ours and theirs and ours.samples[:1] == theirs.samples[:1]
        is_surer = other in findings and len(finding.kinds) > len(findings[other].kinds)
        if not (did_before or is_surer):
            return True
    return False


def _has_substance(
    library: Library, diagnosis: Diagnosis, values: Values, known: Sequence[Values]
) -> bool:
    """An error page and a category page have a heading and a title too, and they agree."""
    is_more = len(values) > 1 or not all(isinstance(value, str) for value in values.values())
    if is_more or diagnosis.kinds.keys() & {"known", "data"}:
        return True
    had = [name for name in library.schema.fields if known and known[0].get(name) is not None]
    if any(library.target(name).is_numeric for name in had):
        return False
    usual = min(template.prose for template in library.templates)
    return diagnosis.lesson.outline.prose >= max(LEAST_PROSE, SHARE_OF_PROSE * usual)
