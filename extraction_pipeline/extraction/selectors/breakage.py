"""Read a page by the templates, and report which of its fields need repair.

`check_page` turns a template's votes into a `Reading`. It decides whether the page is one that the
template fits, and whether a field without a value is really absent (null) or could not be read (its
stored value stays). The healer works from the `Breakage` of each field.

A "written" selector is one from the source file. A rule has a `profile` once it has been learned,
so a rule without one is a written selector that has yet to match.

A rule is one field's locators in one template, and they vote on its value. A result's `share` is
the part of their weight that agreed, from 0 to 1.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from extraction_pipeline.common.records import Evidence, Reading, Record, Rejection, Values
from extraction_pipeline.extraction.combining import withhold
from extraction_pipeline.extraction.selectors.reading import listing_checks
from extraction_pipeline.extraction.selectors.reading.templates import Row, TemplateResult
from extraction_pipeline.extraction.selectors.reading.voting import FieldResult
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.page import Page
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

    @property
    def symptom(self) -> object:
        """Return a key that is equal for pages that broke in the same way."""
        levels = tuple((name, breakage.level) for name, breakage in self.breakages.items())
        return self.template if self.recognized else None, levels

    def withhold(self, name: str, why: str, schema: Schema, mend: str = MEND) -> None:
        """Make a field not extracted."""
        withhold(schema, self.reading, name, why)
        self.flag(name, why, schema, mend)

    def flag(self, name: str, why: str, schema: Schema, mend: str = MEND) -> None:
        """Report a field as unread but keep its values. A required one makes the page partial."""
        self.reading.unread[name] = f"{why}; {mend}"
        if schema.fields[name].required:
            self.reading.whole = False
            self.reading.problem = self.reading.problem or f"{name} is required, and {why}; {mend}"


def check_page(
    store: TemplateStore, page: Page, known: Sequence[Values], rare: Collection[str] = ()
) -> PageReport:
    """Read a page by its best template, or else by the user's selectors, and report on it.

    `known` has the values of the page's records at its last good reading, and is empty for a new
    page. `rare` lists the fields that many records lack, so that a new page may lack them too.
    """
    read = store.apply(page, known)
    if _is_trusted(read, store.schema, known):
        return report_on(store, read, known, rare)
    report = _failure(store, read, known)
    if store.templates and store.written.rules:
        written = store.apply(page, known, store.written)
        is_complete = _finds_expected_fields(written, known)
        if is_complete and not _is_another_page(written, store.schema, known):
            # The user's selectors work, so ask for no repair. Otherwise a source with many layouts
            # would learn a template for each, and try them on every page.
            return replace(report_on(store, written, known, rare), breakages={})
    return report


def _is_trusted(read: TemplateResult, schema: Schema, known: Sequence[Values]) -> bool:
    """Return True if the template suits the page, so that its result can be used."""
    if not read.value_count:
        # No value was found. Trust an empty record only if the template has a single field and all
        # its landmarks (elements that stood near the value) are present.
        has_landmarks = 0 < len(read.template.landmarks) == read.landmarks_found
        has_one_field = len(read.template.rules) == 1
        return has_landmarks and has_one_field and not schema.many and bool(read.rows)
    # Template 0 is the user's own selectors. It has no learned layout to recognize.
    if not read.template.number:
        return True
    return read.is_recognized and not _is_another_page(read, schema, known)


def _is_another_page(read: TemplateResult, schema: Schema, known: Sequence[Values]) -> bool:
    """Return True if a record has none of its old values, and the page seems an error or a list."""
    if schema.many or not known:
        return False
    row = read.rows[0]
    had = {name: known[0][name] for name in row if known[0].get(name) is not None}
    left = [result for result in row.values() if result.state == "value"]
    if len(had) < 2 or any(result.value in had.values() for result in left):
        return False
    is_lone_heading = len(left) == 1 and isinstance(left[0].value, str)
    # Either one text is all that is left, or at least half of the values have rival matches.
    return is_lone_heading or 2 * sum(result.is_one_of_several for result in left) >= len(left)


def _finds_expected_fields(written: TemplateResult, known: Sequence[Values]) -> bool:
    """Return True if the user's selectors find all the fields that are expected of them."""
    found = set(filter(written.values, written.template.rules))
    expected = set(written.template.rules)
    if known:
        expected = {name for name in expected if any(v.get(name) is not None for v in known)}
    return bool(found) and found >= expected


def _failure(store: TemplateStore, read: TemplateResult, known: Sequence[Values]) -> PageReport:
    """Report on a page that no template reads, which may be a listing that is truly empty."""
    schema, url = store.schema, read.page.url
    if schema.many and not read.rows:
        is_really_empty = listing_checks.is_really_empty
        if any(is_really_empty(read.page, each, schema, known) for each in store.templates):
            return PageReport(Reading(url, whole=True), read.template.number, recognized=True)
    why = NO_RECORDS if schema.many else NEW_LAYOUT
    if not store.templates:
        why = "no selector matches the page" if store.written.rules else "nothing is learned yet"
    report = PageReport(Reading(url, problem=f"{why}; {MEND}"), read.template.number)
    for name in schema.fields:
        report.reading.unread[name] = f"{why}; {advice_for(store, name)}"
        if store.rules(name):
            report.breakages[name] = Breakage("lost", why)
    return report


def report_on(
    store: TemplateStore,
    read: TemplateResult,
    known: Sequence[Values],
    rare: Collection[str] = (),
) -> PageReport:
    """Turn a template's result into a reading, with the breakage of each field."""
    schema, url = store.schema, read.page.url
    if schema.many:
        listing_checks.doubt_false_absences(read, schema, known)
    reading = Reading(url, [_record(url, row, schema) for row in read.rows], whole=True)
    report = PageReport(reading, read.template.number, recognized=True)
    for name in schema.fields:
        results = [row[name] for row in read.rows if name in row]
        reading.rejections += [
            Rejection(url, name, result.text[:LONGEST_SNIPPET], result.note)
            for result in results
            if result.state == "invalid"
        ]
        if not (breakage := _breakage(store, read, name, known, rare)):
            continue
        # A field that no template has learned is reported as unread, but has no rule to repair.
        if results or store.rules(name):
            report.breakages[name] = breakage
        if breakage.level == "lost":
            is_partial = any(result.state == "value" for result in results)
            mark = report.flag if is_partial else report.withhold
            mark(name, breakage.why, schema, advice_for(store, name))
    if schema.many and listing_checks.overlooks_records(read, schema, known):
        reading.whole, reading.problem = False, f"{OVERLOOKED}; {MEND}"
        report.breakages = dict.fromkeys(schema.fields, Breakage("lost", OVERLOOKED))
    return report


def advice_for(store: TemplateStore, name: str) -> str:
    """Return what the user can do about a field that is not read."""
    return MEND_PINNED if store.is_pinned(name) else MEND


def _breakage(
    store: TemplateStore,
    read: TemplateResult,
    name: str,
    known: Sequence[Values],
    rare: Collection[str] = (),
) -> Breakage | None:
    """Return what is wrong with one field on a page, or None if nothing is."""
    if not (rule := read.template.rules.get(name)):
        return Breakage("lost", "it is not found in this layout" if store.rules(name) else UNTAUGHT)
    results = [row[name] for row in read.rows]
    if doubt := next((result for result in results if result.state == "doubt"), None):
        return Breakage("lost", doubt.note)
    if found := [result for result in results if result.state == "value"]:
        if rule.profile is None:
            return Breakage("new", "its selector matches for the first time")
        return _weakness(found, has_written=rule.locators[0].kind == "written")
    was_there = any(values.get(name) is not None for values in known)
    is_required = store.schema.fields[name].required
    if invalid := next((result for result in results if result.state == "invalid"), None):
        # A text that does not parse is a breakage if the page had the value, the field is required,
        # or the page has several rows. Otherwise it is only listed as a rejection.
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
    # `kinds` names the locators that agreed. It is empty for a price that was found by its role.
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
