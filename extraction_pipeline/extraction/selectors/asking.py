"""Ask the model for a selector as a last resort, and keep it only if the page confirms it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.healing.pruning import (
    last_good_markup,
    opening_tag,
    pruned_dom,
)
from extraction_pipeline.extraction.selectors.healing.repairs import search_field
from extraction_pipeline.extraction.selectors.healing.values import Hint
from extraction_pipeline.extraction.selectors.learner import Lesson, learn
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.shapes import PLAUSIBLE, resemblance
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.written import parse_css

TRIES_PER_FIELD = 3
HOW = "with a selector that the model proposed"


@dataclass(frozen=True)
class SelectorQuestion:
    """Hold what the model is shown when it is asked for one field's selector."""

    url: str
    field: str
    description: str
    pruned_dom: str
    golden_snippet: str  # the HTML around the value when it was last known to be right
    refused: list[str]  # earlier answers, each with the reason
    record_tag: str = ""  # on a listing, how the element of a record opens


Ask = Callable[[SelectorQuestion], str | None]


class RefusedError(Exception):
    """Say why a proposed selector is not accepted."""


@dataclass
class SelectorRequest:
    """Ask for selectors for the fields of one page, and verify them."""

    store: TemplateStore
    training: TrainingPage
    known: Sequence[Values]  # the page's records at its last good reading
    grounded: Sequence[Values]  # what the model has read on this page

    def run(self, ask: Ask, name: str) -> bool:
        """Ask a few times for a field's selector, and return True once one is verified and kept."""
        target = self.store.target(name)
        refused = list[str]()
        document, record_tag = self.training.document, ""
        if self.store.schema.many:
            nodes = [node for scope in self.store.apply(document).scopes for node in scope.nodes]
            if not (nodes and self._is_inside_records(name, nodes)):
                # A selector is applied inside each record, where it would find nothing.
                return False
            record = document.element_of(nodes[0])
            record_tag = opening_tag(record) if record else ""
        dom = pruned_dom(document, target)
        snippet = last_good_markup(target.profile.snippet) if target.profile else ""
        for _ in range(TRIES_PER_FIELD):
            url, description = self.training.url, target.field.description
            answer = ask(
                SelectorQuestion(url, name, description, dom, snippet, refused, record_tag)
            )
            if not answer:
                break
            try:
                locator = self._parse(answer)
                self.training.records = self._records(name, locator)
                if learn(self.store, Lesson([self.training], HOW, proposed={name: locator})):
                    return True
                raise RefusedError("it does not find the field on its own")
            except RefusedError as reason:
                refused = [*refused, f"{answer}: {reason}"]
        return False

    def _is_inside_records(self, name: str, records: Sequence[LexborNode]) -> bool:
        """Return False if the model's value is only outside the records, as a shared date is."""
        field, page = self.store.schema.fields[name], self.training.document.page
        values = [each[name] for each in self.grounded if each.get(name) not in (None, [])]
        if field.datatype.is_categorical or not values:
            return True
        inside = {node.mem_id for node in records}
        places = page.find(values[0][0] if field.many else values[0], field)
        around = (up for place in places for up in place.element.upwards())
        return not places or any(up.node.mem_id in inside for up in around)

    def _parse(self, answer: str) -> Locator:
        try:
            return replace(parse_css(answer), kind="structure", weight=weights("locator")["class"])
        except ValueError:
            raise RefusedError("it is not valid CSS") from None

    def _records(self, name: str, locator: Locator) -> list[Record]:
        """Return the records with the selector's values, or raise RefusedError if in doubt."""
        extracted = self.store.apply(self.training.document)
        target = self.store.target(name)
        rows: list[tuple[Scope, Values]] = [(self.training.document, {})]
        if extracted.is_recognized and extracted.rows:
            read = ({n: v.value for n, v in row.items() if n != name} for row in extracted.rows)
            rows = list(zip(extracted.scopes, read, strict=True))
        elif self.store.schema.many:
            raise RefusedError("the listing's records are not found")
        records = []
        for scope, values in rows:
            if (hit := apply_locator(locator, scope, target)) and hit.state == "value":
                if hit.value in values.values():
                    raise RefusedError("it finds another field")
                records.append(Record(self.training.url, {**values, name: hit.value}))
        if not records:
            raise RefusedError(f"it finds no {target.field.datatype.name}")
        if not self._is_confirmed(name, [record.values[name] for record in records]):
            raise RefusedError(f"nothing confirms that {records[0].values[name]!r} is the {name}")
        return records

    def _is_confirmed(self, name: str, values: list[Any]) -> bool:
        """Return True if the model's reading, known values or other clues support the values."""
        target = self.store.target(name)
        for trusted in (self.grounded, self.known if self.store.schema.many else ()):
            if keys := {target.key(each[name]) for each in trusted if each.get(name) is not None}:
                return 2 * sum(target.key(value) in keys for value in values) >= len(values)
        samples = target.profile.samples if target.profile else []
        item = values[0][0] if target.field.many else values[0]
        if self.store.schema.many or resemblance(item, target, samples) < PLAUSIBLE:
            return False
        further = [Hint(values[0], "proposed")]
        found = search_field(
            self.store, self.training, name, self.known, is_new_layout=True, further=further
        )
        return target.key(found.value) == target.key(values[0])
