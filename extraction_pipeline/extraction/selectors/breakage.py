"""Read a page by the templates, and report which of its fields need repair.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from extraction_pipeline.common.records import Evidence, Reading, Record, Rejection, Values
from extraction_pipeline.extraction.combining import withhold
from extraction_pipeline.extraction.selectors.reading import checks
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.reading.templates import (
    Row,
    TemplateResult,
)
from extraction_pipeline.extraction.selectors.reading.voting import FieldResult
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.sources import Schema, currency_column

# If less than this share of its locators find a value, keep the value but relearn the rule.
WEAK = 0.4
LONGEST_SNIPPET = 200

MEND = "add an example from this page or a `css` selector, or set EXTRACTION_MODEL"
MEND_PINNED = "it is pinned, so it is not repaired; correct its selector, or unpin it"
UNTAUGHT = "nothing is learned for it yet"
NEW_LAYOUT = "the page's layout is not recognized"
NO_RECORDS = "no record is found on the page"
OVERLOOKED = "some known records are still on the page, in markup that is not recognized"


class Breakage(NamedTuple):
    """Say how badly a field's rule failed on a page, and why.

    "lost" means that we could not read the field, so its stored value stays. "gone" means that the
    page seems to have no value where we expected one. A gone field becomes null, unless the
    repair's search finds the value or something that may be it.
    """

    level: Literal[
        "lost",  # could not be read: not extracted
        "wrong",  # differs from a trusted value, such as an example or a correction
        "gone",  # read as absent, though a value was expected
        "weak",  # found, by few of its locators
        "new",  # found by a written selector, from which nothing is learned yet
    ]
    why: str
    is_blank: bool = False  # its element is still there, but has no value

    @property
    def is_serious(self) -> bool:
        """Return True if the field gave no value that can be used."""
        return self.level in ("lost", "gone")


@dataclass
class PageReport:
    """Hold a page's reading and breakages, but not its tree, so that thousands can be kept."""

    reading: Reading
    template: int = 0  # learned templates count from 1; 0 is the user's own selectors, or none
    recognized: bool = False
    breakages: dict[str, Breakage] = field(default_factory=dict)

    @property
    def is_serious(self) -> bool:
        """Return True if some field is lost or gone."""
        return any(breakage.is_serious for breakage in self.breakages.values())

    def withhold(self, name: str, why: str, schema: Schema, mend: str = MEND) -> None:
        """Make a field not extracted."""
        withhold(schema, self.reading, name, why)
        self.flag(name, why, schema, mend)

    def flag(self, name: str, why: str, schema: Schema, mend: str = MEND) -> None:
        """Report a field as unread but keep its values.

        A required one makes the page incomplete.
        """
        self.reading.unread[name] = f"{why}; {mend}"
        if schema.fields[name].required:
            self.reading.whole = False
            self.reading.problem = self.reading.problem or f"{name} is required, and {why}; {mend}"


def check_page(
    store: TemplateStore, document: PageScope, known: Sequence[Values], rare: Collection[str] = ()
) -> PageReport:
    """Read a page by its best template, or else by the user's selectors, and report on it.

    `known` has the values of the page's records at its last good reading, and is empty for a new
    page. `rare` lists the fields that many records lack, so that a new page may lack them too.
    """
    extracted = store.apply(document, known)
    if _is_trusted(extracted, store.schema, known):
        return report_on(store, extracted, known, rare)
    report = _failure(store, extracted, known)
    if store.templates and store.written.rules:
        written = store.apply(document, known, store.written)
        if _finds_expected_fields(written, known) and (
            store.schema.many or not _is_another_page(written.rows[0], known)
        ):
            # The user's selectors work, so ask for no repair. Otherwise a source with many layouts
            # would learn a template for each, and try them on every page.
            return replace(report_on(store, written, known, rare), breakages={})
    return report


def _is_trusted(extracted: TemplateResult, schema: Schema, known: Sequence[Values]) -> bool:
    """Return True if the template suits the page, so that its result can be used."""
    if not any(result.state == "value" for row in extracted.rows for result in row.values()):
        # No value was found. Trust an empty record only if the template has a single field and all
        # its landmarks (elements that stood near the value) are present.
        is_framed = 0 < len(extracted.template.landmarks) == extracted.landmarks_found
        has_one_field = len(extracted.template.rules) == 1
        return is_framed and has_one_field and not schema.many and bool(extracted.rows)
    # Template 0 is the user's own selectors. It has no learned layout to recognize.
    if not extracted.template.number:
        return True
    return extracted.is_recognized and (
        schema.many or not _is_another_page(extracted.rows[0], known)
    )


def _is_another_page(row: Row, known: Sequence[Values]) -> bool:
    """Return True if no value is as it was, and the page looks like an error or a listing."""
    had = {name: known[0][name] for name in row if known and known[0].get(name) is not None}
    left = [result for result in row.values() if result.state == "value"]
    if len(had) < 2 or any(result.value in had.values() for result in left):
        return False
    is_lone_heading = len(left) == 1 and isinstance(left[0].value, str)
    # Either one text is all that is left, or at least half of the values have rival matches.
    return is_lone_heading or 2 * sum(result.is_one_of_several for result in left) >= len(left)


def _finds_expected_fields(written: TemplateResult, known: Sequence[Values]) -> bool:
    """Return True if the user's selectors find all the fields that are expected of them."""
    found = {name for row in written.rows for name in row if row[name].state == "value"}
    expected = set(written.template.rules)
    if known:
        expected = {name for name in expected if any(v.get(name) is not None for v in known)}
    return bool(found) and found >= expected


def _failure(
    store: TemplateStore, extracted: TemplateResult, known: Sequence[Values]
) -> PageReport:
    """Report on a page that no template reads, which may be a listing that is truly empty."""
    schema, url = store.schema, extracted.document.page.url
    if schema.many and not extracted.rows:
        extractions = (
            TemplateResult(extracted.document, template, [], []) for template in store.templates
        )
        if any(checks.is_plainly_empty(each, schema, known) for each in extractions):
            return PageReport(Reading(url, whole=True), extracted.template.number, recognized=True)
    why = NO_RECORDS if schema.many else NEW_LAYOUT
    if not store.templates:
        why = "no selector matches the page" if store.written.rules else "nothing is learned yet"
    report = PageReport(Reading(url, problem=f"{why}; {MEND}"), extracted.template.number)
    for name in schema.fields:
        report.reading.unread[name] = f"{why}; {_advice(store, name)}"
        if store.rules(name):
            report.breakages[name] = Breakage("lost", why)
    return report


def report_on(
    store: TemplateStore,
    extracted: TemplateResult,
    known: Sequence[Values],
    rare: Collection[str] = (),
) -> PageReport:
    """Turn a template's result into a reading, with the breakage of each field."""
    schema, url = store.schema, extracted.document.page.url
    if schema.many:
        checks.doubt_false_absences(extracted, schema, known)
    reading = Reading(url, [_record(url, row, schema) for row in extracted.rows], whole=True)
    report = PageReport(reading, extracted.template.number, recognized=True)
    for name in schema.fields:
        results = [row[name] for row in extracted.rows if name in row]
        reading.rejections += [
            Rejection(url, name, result.text[:LONGEST_SNIPPET], result.note)
            for result in results
            if result.state == "invalid"
        ]
        if not (breakage := detect_breakage(store, extracted, name, known, rare)):
            continue
        if results or store.rules(name):
            report.breakages[name] = breakage
        if breakage.level == "lost":
            is_partial = any(result.state == "value" for result in results)
            mark = report.flag if is_partial else report.withhold
            mark(name, breakage.why, schema, _advice(store, name))
    if schema.many and checks.is_overlooked(extracted, schema, known):
        reading.whole, reading.problem = False, f"{OVERLOOKED}; {MEND}"
        report.breakages = dict.fromkeys(schema.fields, Breakage("lost", OVERLOOKED))
    return report


def _advice(store: TemplateStore, name: str) -> str:
    return MEND_PINNED if store.is_pinned(name) else MEND


def detect_breakage(
    store: TemplateStore,
    extracted: TemplateResult,
    name: str,
    known: Sequence[Values],
    rare: Collection[str] = (),
) -> Breakage | None:
    """Return what is wrong with one field on a page, or None if nothing is."""
    if not (rule := extracted.template.rules.get(name)):
        return Breakage("lost", "it is not found in this layout" if store.rules(name) else UNTAUGHT)
    results = [row[name] for row in extracted.rows]
    if doubt := next((result for result in results if result.state == "doubt"), None):
        return Breakage("lost", doubt.note)
    if found := [result for result in results if result.state == "value"]:
        if rule.profile is None:
            return Breakage("new", "its selector matches for the first time")
        return _weakness(found, rule.locators[0].kind == "written")
    was_there = any(values.get(name) is not None for values in known)
    is_required = store.schema.fields[name].required
    if invalid := next((result for result in results if result.state == "invalid"), None):
        is_expected = was_there or is_required or len(results) > 1
        return Breakage("lost", f"{invalid.text[:60]!r} {invalid.note}") if is_expected else None
    # Every result is now "absent". Decide whether to believe that.
    # A written selector is unproven if the field was learned in another layout, but the selector
    # has never matched in this one. It may simply not suit this layout.
    is_unproven = rule.profile is None and store.target(name).profile is not None
    # Don't believe it for a required field, or for an unproven selector on a page that had the
    # value or is new. For an absent value, `share > 0` means that its element exists but is blank.
    if is_required or (is_unproven and (was_there or not known)):
        return Breakage("lost", results[0].note, is_blank=results[0].share > 0)
    # Believe it if the absence is explained, as when a sale has ended or the user said so.
    if all(result.is_certain for result in results):
        return None
    # Have it searched for if the page had the value, or the page is new and the field is not rare.
    if was_there or (not known and name not in rare):
        return Breakage("gone", results[0].note, is_blank=results[0].share > 0)
    return None


def _weakness(found: list[FieldResult], has_written: bool) -> Breakage | None:
    """Return a "weak" breakage if the written selector or most locators missed the values."""
    if not (found := [result for result in found if result.kinds]):
        return None
    if has_written and not any("written" in result.kinds for result in found):
        return Breakage("weak", "its written selector no longer finds it")
    if all(result.share < WEAK for result in found):
        return Breakage("weak", "most of its locators no longer find it")
    return None


def _record(url: str, row: Row, schema: Schema) -> Record:
    record = Record(url, {})
    for name, result in row.items():
        if result.state in ("value", "absent"):
            record.values[name] = result.value
            if schema.fields[name].datatype.is_money:
                record.values[currency_column(name)] = result.currency
        if result.state == "value":
            snippet = result.text[:LONGEST_SNIPPET]
            record.evidence[name] = Evidence("selectors", snippet, result.note)
    return record
