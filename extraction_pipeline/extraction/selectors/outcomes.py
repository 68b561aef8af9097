"""What a page gave, and which of its fields need repair."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from extraction_pipeline.extraction.selectors.habits import Habits
from extraction_pipeline.extraction.selectors.library import Library
from extraction_pipeline.extraction.selectors.reading import listing_checks
from extraction_pipeline.extraction.selectors.reading.sheets import Row, Sheet, read_sheet
from extraction_pipeline.extraction.selectors.reading.view import View
from extraction_pipeline.extraction.selectors.reading.voting import Verdict
from extraction_pipeline.records import Evidence, Reading, Record, Rejection, Values
from extraction_pipeline.sources import Schema, currency_column

# A value that less than this share of its locators found is trusted, and its rule is renewed.
WEAK = 0.4
LONGEST_SNIPPET = 200

MEND = "add an example from this page or a `css` selector, or set EXTRACTION_MODEL"
MEND_PINNED = "it is pinned, so it is not repaired; correct its selector, or unpin it"
UNTAUGHT = "nothing is learned for it yet"
NEW_LAYOUT = "the page's layout is not recognized"
NO_RECORDS = "no record is found on the page"
OVERLOOKED = "some known records are still on the page, in markup that is not recognized"


class Trouble(NamedTuple):
    level: Literal[
        "lost",  # not extracted
        "gone",  # absent, against expectation
        "weak",  # found, by few of its locators
        "new",  # found by a written selector, from which nothing is learned yet
    ]
    why: str

    @property
    def is_grave(self) -> bool:
        return self.level in ("lost", "gone")


@dataclass
class Outcome:
    """Holds nothing of the page's tree, so that thousands can be kept."""

    reading: Reading
    template: int = 0
    recognized: bool = False
    troubles: dict[str, Trouble] = field(default_factory=dict)

    @property
    def is_grave(self) -> bool:
        return any(trouble.is_grave for trouble in self.troubles.values())

    def withhold(self, name: str, why: str, schema: Schema, mend: str = MEND) -> None:
        """Make a field not extracted."""
        for record in self.reading.records:
            record.evidence.pop(name, None)
            record.values.pop(name, None)
            if schema.fields[name].datatype.is_money:
                record.values.pop(currency_column(name), None)
        self.flag(name, why, schema, mend)

    def flag(self, name: str, why: str, schema: Schema, mend: str = MEND) -> None:
        self.reading.unread[name] = f"{why}; {mend}"
        if schema.fields[name].required:
            self.reading.whole = False
            self.reading.problem = self.reading.problem or f"{name} is required, and {why}; {mend}"


def examine(library: Library, view: View, known: Sequence[Values], habits: Habits) -> Outcome:
    sheet = library.sheet(view, known)
    if _is_trusted(sheet, library.schema, known):
        return outcome_of(library, sheet, known, habits)
    outcome = _failure(library, sheet, known)
    if library.templates and library.written.rules:
        written = read_sheet(view, library.written, library.schema, known)
        if _still_holds(written, known) and (
            library.schema.many or not _is_another_page(written.rows[0], known)
        ):
            # A source of many layouts would pay for a template for each, at every page.
            return replace(outcome_of(library, written, known, habits), troubles={})
    return outcome


def _is_trusted(sheet: Sheet, schema: Schema, known: Sequence[Values]) -> bool:
    if not any(verdict.state == "value" for row in sheet.rows for verdict in row.values()):
        # A record of which nothing is left is believed only among its landmarks.
        is_framed = 0 < len(sheet.template.landmarks) == sheet.landmarks_found
        return is_framed and not schema.many and len(schema.fields) == 1 and bool(sheet.rows)
    if not sheet.template.number:
        return True
    return sheet.is_recognized and (schema.many or not _is_another_page(sheet.rows[0], known))


def _is_another_page(row: Row, known: Sequence[Values]) -> bool:
    """Nothing is as it was, and the page looks like an error or a listing in the site's layout."""
    had = {name: known[0][name] for name in row if known and known[0].get(name) is not None}
    left = [verdict for verdict in row.values() if verdict.state == "value"]
    if len(had) < 2 or any(verdict.value in had.values() for verdict in left):
        return False
    is_lone_heading = len(left) == 1 and isinstance(left[0].value, str)
    return is_lone_heading or 2 * sum(verdict.is_one_of_several for verdict in left) >= len(left)


def _still_holds(written: Sheet, known: Sequence[Values]) -> bool:
    """In a layout of its own, a page is read by the written selectors if none of them is missed."""
    found = {name for row in written.rows for name in row if row[name].state == "value"}
    expected = set(written.template.rules)
    if known:
        expected = {name for name in expected if any(v.get(name) is not None for v in known)}
    return bool(found) and found >= expected


def _failure(library: Library, sheet: Sheet, known: Sequence[Values]) -> Outcome:
    schema, url = library.schema, sheet.view.page.url
    if schema.many and not sheet.rows:
        sheets = (Sheet(sheet.view, template, [], []) for template in library.templates)
        if any(listing_checks.is_plainly_empty(each, schema, known) for each in sheets):
            return Outcome(Reading(url, whole=True), sheet.template.number, recognized=True)
    why = NO_RECORDS if schema.many else NEW_LAYOUT
    if not library.templates:
        why = "no selector matches the page" if library.written.rules else "nothing is learned yet"
    outcome = Outcome(Reading(url, problem=f"{why}; {MEND}"), sheet.template.number)
    for name in schema.fields:
        outcome.reading.unread[name] = f"{why}; {_mend(library, name)}"
        if library.rules(name):
            outcome.troubles[name] = Trouble("lost", why)
    return outcome


def outcome_of(library: Library, sheet: Sheet, known: Sequence[Values], habits: Habits) -> Outcome:
    schema, url = library.schema, sheet.view.page.url
    if schema.many:
        listing_checks.doubt_false_absences(sheet, schema, known)
    reading = Reading(url, [_record(url, row, schema) for row in sheet.rows], whole=True)
    outcome = Outcome(reading, sheet.template.number, recognized=True)
    for name in schema.fields:
        verdicts = [row[name] for row in sheet.rows if name in row]
        reading.rejections += [
            Rejection(url, name, verdict.text[:LONGEST_SNIPPET], verdict.note)
            for verdict in verdicts
            if verdict.state == "invalid"
        ]
        if not (trouble := _trouble(library, sheet, name, known, habits)):
            continue
        if verdicts or library.rules(name):
            outcome.troubles[name] = trouble
        if trouble.level == "lost":
            is_partial = any(verdict.state == "value" for verdict in verdicts)
            mark = outcome.flag if is_partial else outcome.withhold
            mark(name, trouble.why, schema, _mend(library, name))
    if schema.many and listing_checks.overlooked(sheet, schema, known):
        reading.whole, reading.problem = False, f"{OVERLOOKED}; {MEND}"
        outcome.troubles = dict.fromkeys(schema.fields, Trouble("lost", OVERLOOKED))
    return outcome


def _mend(library: Library, name: str) -> str:
    return MEND_PINNED if library.is_pinned(name) else MEND


def _trouble(
    library: Library, sheet: Sheet, name: str, known: Sequence[Values], habits: Habits
) -> Trouble | None:
    if not (rule := sheet.template.rules.get(name)):
        return Trouble(
            "lost", "it is not found in this layout" if library.rules(name) else UNTAUGHT
        )
    verdicts = [row[name] for row in sheet.rows]
    if doubt := next((verdict for verdict in verdicts if verdict.state == "doubt"), None):
        return Trouble("lost", doubt.note)
    if found := [verdict for verdict in verdicts if verdict.state == "value"]:
        if rule.golden is None:
            return Trouble("new", "its selector matches for the first time")
        return _weakness(found, rule.locators[0].kind == "written")
    was_there = any(values.get(name) is not None for values in known)
    is_required = library.schema.fields[name].required
    if invalid := next((verdict for verdict in verdicts if verdict.state == "invalid"), None):
        is_expected = was_there or is_required or len(verdicts) > 1
        return Trouble("lost", f"{invalid.text[:60]!r} {invalid.note}") if is_expected else None
    # A selector that has matched elsewhere, but never in this layout, shows no absence here.
    is_unproven = rule.golden is None and library.target(name).golden is not None
    if is_required or (is_unproven and (was_there or not known)):
        return Trouble("lost", verdicts[0].note)
    if was_there or (not known and habits.is_usual(name)):
        return Trouble("gone", verdicts[0].note)
    return None


def _weakness(found: list[Verdict], has_written: bool) -> Trouble | None:
    if has_written and not any("written" in verdict.kinds for verdict in found):
        return Trouble("weak", "its written selector no longer finds it")
    if all(verdict.share < WEAK for verdict in found):
        return Trouble("weak", "most of its locators no longer find it")
    return None


def _record(url: str, row: Row, schema: Schema) -> Record:
    record = Record(url, {})
    for name, verdict in row.items():
        if verdict.state in ("value", "absent"):
            record.values[name] = verdict.value
            if schema.fields[name].datatype.is_money:
                record.values[currency_column(name)] = verdict.currency
        if verdict.state == "value":
            snippet = verdict.text[:LONGEST_SNIPPET]
            record.evidence[name] = Evidence("selectors", snippet, verdict.note)
    return record
