"""Find the fields whose selectors still match, though their column shows that they have failed."""

from collections.abc import Mapping

from extraction_pipeline.extraction.columns import ColumnProfile
from extraction_pipeline.extraction.pages import KnownValues
from extraction_pipeline.extraction.selectors.breakage import PageReport
from extraction_pipeline.extraction.selectors.shapes import shape_of
from extraction_pipeline.extraction.selectors.statistics import FieldStatistics
from extraction_pipeline.extraction.selectors.store import TemplateStore

NEARLY_ALL = 0.9


def suspect_fields(
    store: TemplateStore,
    statistics: FieldStatistics,
    reports: Mapping[str, PageReport],
    known: KnownValues,
) -> dict[str, str]:
    """Return the text fields whose selectors seem to mean something else now, and why."""
    suspects, readings = {}, {url: report.reading for url, report in reports.items()}
    for name, field in store.schema.fields.items():
        if not field.datatype.is_text or field.many or store.is_pinned(name):
            continue
        if not (column := ColumnProfile.of(name, readings, known)).is_large:
            continue
        profile, now = store.target(name).profile, column.now
        samples = profile.samples if profile else []
        usual = {*statistics.of(name).shapes, *map(shape_of, [*samples, *column.before])}
        if sum(shape_of(value) not in usual for value in now) >= NEARLY_ALL * len(now):
            suspects[name] = f"its values no longer look as they did ({now[0][:60]!r})"
        elif column.has_become_uniform and now[0] not in samples:
            suspects[name] = f"all records now read {now[0][:60]!r}"
    return suspects


def vanished_fields(
    store: TemplateStore,
    statistics: FieldStatistics,
    reports: Mapping[str, PageReport],
    known: KnownValues,
) -> set[str]:
    """Return the usual fields that are suddenly absent everywhere, as when a back end fails."""
    readings = {url: report.reading for url, report in reports.items()}
    return {
        name
        for name in store.schema.fields
        if statistics.is_usual(name) and not statistics.of(name).vanished
        if any(name in report.breakages for report in reports.values())
        if not any(name in reading.unread for reading in readings.values())
        if ColumnProfile.of(name, readings, known).has_vanished
    }
