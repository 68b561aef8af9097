"""The last resort: a selector from the model, which is kept only if the page bears it out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.healing import clues
from extraction_pipeline.extraction.selectors.healing.diagnosis import find
from extraction_pipeline.extraction.selectors.healing.pruning import pruned_dom
from extraction_pipeline.extraction.selectors.learning.cases import Lesson
from extraction_pipeline.extraction.selectors.learning.marks import WEIGHTS
from extraction_pipeline.extraction.selectors.library import Library
from extraction_pipeline.extraction.selectors.reading.ballots import cast
from extraction_pipeline.extraction.selectors.reading.view import Scope
from extraction_pipeline.extraction.selectors.shapes import PLAUSIBLE, resemblance
from extraction_pipeline.extraction.selectors.state import Locator
from extraction_pipeline.extraction.selectors.teaching import teach
from extraction_pipeline.extraction.selectors.written import parse_css
from extraction_pipeline.records import Record, Values

TRIES_PER_FIELD = 3
HOW = "with a selector that the model proposed"


@dataclass(frozen=True)
class SelectorQuestion:
    url: str
    field: str
    description: str
    pruned_dom: str
    golden_snippet: str
    refused: list[str]  # earlier answers, each with the reason


Ask = Callable[[SelectorQuestion], str | None]


class RefusedError(Exception):
    """Why a proposed selector is not taken."""


@dataclass
class Inquiry:
    """The questions about one page."""

    library: Library
    lesson: Lesson
    known: Sequence[Values]
    grounded: Sequence[Values]  # what the model has read on this page

    def run(self, ask: Ask, name: str) -> bool:
        target, refused = self.library.target(name), list[str]()
        dom = pruned_dom(self.lesson.outline, target)
        snippet = target.golden.snippet if target.golden else ""
        for _ in range(TRIES_PER_FIELD):
            description = target.field.description
            answer = ask(
                SelectorQuestion(self.lesson.url, name, description, dom, snippet, refused)
            )
            if not answer:
                break
            try:
                locator = self._parse(answer)
                self.lesson.records = self._records(name, locator)
                if teach(self.library, [self.lesson], HOW, {name: locator}):
                    return True
                raise RefusedError("it does not find the field on its own")
            except RefusedError as reason:
                refused = [*refused, f"{answer}: {reason}"]
        return False

    def _parse(self, answer: str) -> Locator:
        try:
            return replace(parse_css(answer), kind="structure", weight=WEIGHTS["class"])
        except ValueError:
            raise RefusedError("it is not valid CSS") from None

    def _records(self, name: str, locator: Locator) -> list[Record]:
        """The page's records with the values that the selector gives, if those can be trusted."""
        sheet, target = self.library.sheet(self.lesson.view), self.library.target(name)
        rows: list[tuple[Scope, Values]] = [(self.lesson.view, {})]
        if sheet.is_recognized and sheet.rows:
            read = ({n: v.value for n, v in row.items() if n != name} for row in sheet.rows)
            rows = list(zip(sheet.scopes, read, strict=True))
        elif self.library.schema.many:
            raise RefusedError("the listing's records are not found")
        records = []
        for scope, values in rows:
            if (ballot := cast(locator, scope, target)) and ballot.state == "value":
                if ballot.value in values.values():
                    raise RefusedError("it finds another field")
                records.append(Record(self.lesson.url, {**values, name: ballot.value}))
        if not records:
            raise RefusedError(f"it finds no {target.field.type}")
        if not self._is_confirmed(name, [record.values[name] for record in records]):
            raise RefusedError(f"nothing confirms that {records[0].values[name]!r} is the {name}")
        return records

    def _is_confirmed(self, name: str, values: list[Any]) -> bool:
        target = self.library.target(name)
        for trusted in (self.grounded, self.known if self.library.schema.many else ()):
            if keys := {target.key(each[name]) for each in trusted if each.get(name) is not None}:
                return 2 * sum(target.key(value) in keys for value in values) >= len(values)
        samples = target.golden.samples if target.golden else []
        item = values[0][0] if target.field.many else values[0]
        if self.library.schema.many or resemblance(item, target, samples) < PLAUSIBLE:
            return False
        further = [clues.Witness(values[0], "proposed", clues.PROPOSED)]
        found = find(
            self.library, self.lesson, name, self.known, is_new_layout=True, further=further
        )
        return target.key(found.value) == target.key(values[0])
