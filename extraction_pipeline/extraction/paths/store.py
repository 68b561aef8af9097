"""Keep the paths that a `PathReader` has learned, from one visit to the next.

A path is a JMESPath into one row of JSON, a feed or a table, such as `offers[0].price`.

They are stored in the same form as learned CSS selectors, as one template whose locators are
paths. So the `selectors` commands show, pin and roll back both alike. The template's `landmarks`
hold all the paths that the data had on the first visit.

Each field has a *rule*, whose `locators` are its paths. The rule's `profile` has sample values and
flags, and is None until the path has had a value. A `Notation` is how a column writes its values:
its decimal mark, the order of day and month, and its unit.
"""

from typing import Any

from extraction_pipeline.common.records import Repair
from extraction_pipeline.common.values.columns import Notation
from extraction_pipeline.extraction.paths.cells import is_filled
from extraction_pipeline.extraction.paths.rows import PageRows
from extraction_pipeline.extraction.selectors.stored import (
    FieldProfile,
    FieldRule,
    Locator,
    Template,
    dump_selector_set,
    load_selector_set,
)
from extraction_pipeline.sanitizing.cleaning import MAX_SHOWN
from extraction_pipeline.sources import Field, Schema

MAX_SAMPLES = 20
MAX_LOCATORS = 5
VALUES_SHOWN = 3
SPARSE = "sparse"  # some records lack the key, so a page without it is nothing unusual
NOTATION = "notation:"  # as in the flag "notation:,|d|kg", with the three parts of a Notation


class PathStore:
    """Keep one schema's learned paths, and log their repairs."""

    def __init__(self, schema: Schema, stored: dict[str, Any] | None) -> None:
        self.repairs: list[Repair] = []
        # The reader compares these counts before and after a page, to see whether it must read
        # earlier pages again.
        self.edits = 0  # changes to paths during this visit
        self.notation_edits = 0  # changes to how a column writes its numbers and dates
        self._schema = schema
        self._state = load_selector_set(stored)
        # Start afresh if the source's `records` or `path` has changed, and drop the paths of fields
        # whose declaration has changed.
        listing = f"{'many' if schema.many else 'one'} {schema.path or ''}".strip()
        self.is_first_visit = self._state.listing != listing or not self._state.templates
        if self.is_first_visit:
            self._state.listing = listing
            self._state.templates = [Template(1)]
        self.template = self._state.templates[0]
        self.template.rules = {
            name: rule
            for name, rule in self.template.rules.items()
            if name in schema.fields and rule.declared == _declared(schema.fields[name])
        }

    def dump(self) -> dict[str, Any]:
        """Return the paths in the form in which they are stored."""
        return dump_selector_set(self._state)

    @property
    def records_path(self) -> str | None:
        """Return the path to the records, as learned or else as declared."""
        return self.template.records.path[0] if self.template.records else self._schema.path

    def paths(self, name: str) -> list[str]:
        """Return a field's paths, newest first.

        The older ones serve pages that have not changed.
        """
        if rule := self.template.rules.get(name):
            return [locator.path[0] for locator in rule.locators]
        return [path] if (path := self._schema.fields[name].path) else []

    def samples(self, name: str) -> list[Any]:
        """Return some values that a field had when its path was learned."""
        return profile.samples if (profile := self._profile(name)) else []

    def is_pinned(self, name: str) -> bool:
        """Return True if the user has forbidden repairs of a field's path."""
        return self._schema.fields[name].pinned or name in self._state.pinned

    def is_sparse(self, name: str) -> bool:
        """Return True if some records have been seen without a value for the field."""
        return bool((profile := self._profile(name)) and SPARSE in profile.flags)

    def notations(self) -> dict[str, Notation]:
        """Return how each path's values were written, for a page whose values do not show it."""
        return {
            self.paths(name)[0]: Notation(*flag.removeprefix(NOTATION).split("|"))
            for name, rule in self.template.rules.items()
            for flag in (rule.profile.flags if rule.profile else ())
            if flag.startswith(NOTATION)
        }

    def new_paths(self, rows: PageRows) -> list[str]:
        """Return the paths that may be renamed keys: not there at first, and read by no field."""
        taken = {path for name in self._schema.fields for path in self.paths(name)}
        taken.update(self.template.landmarks)
        # A field may read a path as `text(path)`, which strips its HTML.
        return [path for path in rows.paths if taken.isdisjoint((path, f"text({path})"))]

    def note_records(self, path: str) -> None:
        """Remember the path to the records, unless one is known."""
        self.template.records = self.template.records or _locator(path)

    def note_keys(self, rows: PageRows) -> None:
        """Remember the keys of the first visit, so that none is later taken for a renamed one."""
        template = self.template
        if self.is_first_visit or not template.landmarks:
            template.url = template.url or rows.page.url
            template.landmarks = sorted({*template.landmarks, *rows.paths})

    def add(self, name: str, path: str) -> None:
        """Put a path first among a field's paths."""
        rule = self.template.rules[name]
        rule.locators = [_locator(path), *rule.locators][:MAX_LOCATORS]

    def learn(self, rows: PageRows, name: str, path: str) -> None:
        """Remember a field's first path, with sample values and the notation of its column."""
        field = self._schema.fields[name]
        if name not in self.template.rules:
            self.template.rules[name] = FieldRule(_declared(field), [_locator(path)])
            self.edits += 1
        rule = self.template.rules[name]
        if not rule.profile and rows.shows(path):
            # `rows.sample` has only the first rows, which will do unless they lack the value.
            shown = rows.sample if rows.sample.shows(path) else rows
            values = [value for value in shown.values(field, path) if is_filled(value)]
            rule.profile = FieldProfile(samples=list(map(_brief, values[:MAX_SAMPLES])))
            self.edits += 1
        if not rule.profile:
            return
        if SPARSE not in rule.profile.flags and None in rows.raw(path):
            rule.profile.flags.append(SPARSE)
        # Only numbers and dates that are written as texts have a notation. Only its proven parts
        # are kept: "25/03/2026" proves that days come first, but "05/03/2026" proves nothing.
        if rows.is_textual(field, path):
            self._note_notation(rule.profile, rows.proven_notation(field, path))

    def _note_notation(self, profile: FieldProfile, notation: Notation) -> None:
        if (flag := NOTATION + "|".join(notation)) not in profile.flags:
            profile.flags = [*(each for each in profile.flags if NOTATION not in each), flag]
            self.notation_edits += any(notation)  # an empty notation settles nothing

    def repair(self, rows: PageRows, name: str, path: str, known: list[Any]) -> None:
        """Give a field a new path, and log the repair.

        `known` has the field's last values, which are only for the log.
        """
        old = self.paths(name)[0]
        self.add(name, path)
        values = rows.sample.values(self._schema.fields[name], path)
        before = known if any(map(is_filled, known)) else self.samples(name)
        why = f"`{old}` no longer has its values"
        self._note(name, rows.page.url, why, old, path, before, values)

    def move_records(self, url: str, path: str) -> None:
        """Give the records a new path, and log the repair."""
        old = self.records_path or ""
        self.template.records = _locator(path)
        self._note("records", url, f"`{old}` no longer has the records", old, path, [], [])

    def _note(
        self, name: str, url: str, why: str, old: str, new: str, before: list[Any], after: list[Any]
    ) -> None:
        self.edits += 1
        was, now = ([v for v in side if is_filled(v)][:VALUES_SHOWN] for side in (before, after))
        how = "from the values or the name that the key had"
        self.repairs.append(
            Repair(name, url, why, how, [f"data: {old}"], [f"data: {new}"], was, now)
        )

    def _profile(self, name: str) -> FieldProfile | None:
        return rule.profile if (rule := self.template.rules.get(name)) else None


def _locator(path: str) -> Locator:
    return Locator("data", path=(path,))


def _brief(value: Any) -> Any:
    return value[:MAX_SHOWN] if isinstance(value, str) else value


def _declared(field: Field) -> str:
    """Spell the parts of a field's declaration that its stored paths depend on."""
    parts = [field.type, "many" if field.many else "", "pinned" if field.pinned else "", field.path]
    return " ".join(filter(None, parts))
