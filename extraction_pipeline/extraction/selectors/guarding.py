"""Checks on a visit as a whole, for faults that no single page shows."""

from collections.abc import Mapping, Sequence
from typing import Any

from extraction_pipeline.extraction.selectors.breakage import PageReport
from extraction_pipeline.extraction.selectors.shapes import shape_of
from extraction_pipeline.extraction.selectors.statistics import FieldStatistics
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.records import Values

# Fewer records than this may all change at once by chance.
MANY_RECORDS = 10
NEARLY_ALL = 0.9

VANISHED = "it vanished from all records at once"
CONFIRM = "if it is still gone at the next visit, it is taken as absent"

Known = Mapping[str, Sequence[Values]]


def suspect_fields(
    store: TemplateStore,
    statistics: FieldStatistics,
    reports: Mapping[str, PageReport],
    known: Known,
) -> dict[str, str]:
    """The text fields whose selectors still match, but seem to mean something else, and why."""
    suspects = {}
    for name, field in store.schema.fields.items():
        if not field.datatype.is_text or field.many or store.is_pinned(name):
            continue
        before, now = _values(name, reports, known)
        if min(len(before), len(now)) < MANY_RECORDS:
            continue
        profile = store.target(name).profile
        samples = profile.samples if profile else []
        usual = {*statistics.of(name).shapes, *map(shape_of, [*samples, *before])}
        if sum(shape_of(value) not in usual for value in now) >= NEARLY_ALL * len(now):
            suspects[name] = f"its values no longer look as they did ({now[0][:60]!r})"
        elif len(set(now)) == 1 and now[0] not in samples and len(set(before)) > len(before) / 2:
            suspects[name] = f"all records now read {now[0][:60]!r}"
    return suspects


def vanished_fields(
    store: TemplateStore,
    statistics: FieldStatistics,
    reports: Mapping[str, PageReport],
    known: Known,
) -> set[str]:
    """The usual fields that are suddenly absent everywhere, as when a site's back end fails."""
    vanished = set()
    for name in store.schema.fields:
        if statistics.is_usual(name) and not statistics.of(name).vanished:
            before, now = _values(name, reports, known)
            is_absent = any(name in report.breakages for report in reports.values())
            is_read = not any(name in report.reading.unread for report in reports.values())
            if len(before) >= MANY_RECORDS and not now and is_absent and is_read:
                vanished.add(name)
    return vanished


def _values(
    name: str, reports: Mapping[str, PageReport], known: Known
) -> tuple[list[Any], list[Any]]:
    """A field's values before and now, on the pages that were read both times."""
    urls = [url for url, report in reports.items() if report.reading.records and known[url]]
    before = [values.get(name) for url in urls for values in known[url]]
    now = [record.values.get(name) for url in urls for record in reports[url].reading.records]
    return [each for each in before if each is not None], [each for each in now if each is not None]
