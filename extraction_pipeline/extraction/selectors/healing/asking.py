"""Ask the model for a selector as a last resort, and keep it only if the page confirms it.

The model sees a pruned copy of the page's markup, and answers with CSS such as "b.amount". Its
answer is refused, with a reason for its next try, unless the value that it finds is one that the
model read from the page, a known one, or the one that the healing search then chooses.

The pruned markup keeps the texts that are likeliest to be the field or its label, inside their
ancestors, with only the attributes that a selector may use.

A `target` is the field that is sought, and `target.usual` is its profile from when it was right.
"""

import html
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.healing.recovery import Recovery
from extraction_pipeline.extraction.selectors.healing.search import Hint
from extraction_pipeline.extraction.selectors.healing.values import markup_match
from extraction_pipeline.extraction.selectors.learner import Lesson, learn
from extraction_pipeline.extraction.selectors.learning.paths import NAMING_ATTRIBUTES
from extraction_pipeline.extraction.selectors.learning.prominence import is_by_heading, label_score
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.hits import read_value
from extraction_pipeline.extraction.selectors.reading.scopes import Scope, page_scope
from extraction_pipeline.extraction.selectors.reading.templates import row_values
from extraction_pipeline.extraction.selectors.shapes import PLAUSIBLE, resemblance
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.target import TargetField, first_item, has_value
from extraction_pipeline.extraction.selectors.written import parse_css
from extraction_pipeline.page import Element, Page

TRIES_PER_FIELD = 3
HOW = "with a selector that the model proposed"
LONGEST_DOM = 6000
LONGEST_TEXT = 80
_KEPT_ATTRIBUTES = (*NAMING_ATTRIBUTES, "class", "role", "for", "alt", "href", "src", "datetime")

# An element's own texts, each with its position among the page's texts.
OwnTexts = dict[Element, dict[int, str]]


@dataclass(frozen=True)
class SelectorQuestion:
    """Hold what the model is shown when it is asked for one field's selector."""

    url: str
    field: str
    description: str
    pruned_dom: str
    golden_snippet: str  # the HTML around the value when it was last known to be right
    refused: list[str]  # earlier answers, each with the reason
    record_tag: str = ""  # on a listing, the opening tag of a record's element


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
        page, target, tag = self.training.page, self.store.target(name), ""
        if self.store.schema.many:
            nodes = [node for scope in self.store.apply(page).scopes for node in scope.nodes]
            # A selector is applied inside each record, so it cannot find a value outside them.
            if not nodes or self._is_outside(nodes, target):
                return False
            tag = opening_tag(nodes[0])
        markup = pruned_dom(page, target), last_good_markup(target.usual.snippet)
        refused: list[str] = []
        for _ in range(TRIES_PER_FIELD):
            question = SelectorQuestion(
                page.url, name, target.field.description, *markup, refused, tag
            )
            if not (answer := ask(question)):
                break
            try:
                self._learn_from(answer, target)
                return True
            except RefusedError as reason:
                refused = [*refused, f"{answer}: {reason}"]
        return False

    def _is_outside(self, records: Sequence[LexborNode], target: TargetField) -> bool:
        """Return True if the model's value is only outside the records, as a shared date is."""
        values = list(filter(has_value, (each.get(target.name) for each in self.grounded)))
        # A page may word a choice or a yes in any way, so it cannot be searched for.
        if target.datatype.is_categorical or not values:
            return False
        inside = {node.mem_id for node in records}
        places = self.training.page.find(first_item(values[0]), target.field)
        around = (up.node.mem_id for place in places for up in place.element.upwards())
        return bool(places) and inside.isdisjoint(around)

    def _learn_from(self, answer: str, target: TargetField) -> None:
        """Teach the values that a proposed selector finds, or raise RefusedError."""
        name = target.name
        try:
            # The answer is stored as a learned locator, and not as one that the user wrote.
            locator = replace(
                parse_css(answer), kind="structure", weight=weights("locator")["class"]
            )
        except ValueError:
            raise RefusedError("it is not valid CSS") from None
        if not (records := self._records(locator, target)):
            raise RefusedError(f"it finds no {target.datatype.name}")
        values = [record.values[name] for record in records]
        if not self._is_confirmed(values, target):
            raise RefusedError(f"nothing confirms that {values[0]!r} is the {name}")
        self.training.records = records
        if not learn(self.store, Lesson([self.training], HOW, proposed={name: locator})):
            raise RefusedError("it does not find the field on its own")

    def _records(self, locator: Locator, target: TargetField) -> list[Record]:
        """Return the page's records in which a locator finds a value, with that value."""
        page = self.training.page
        result = self.store.apply(page)
        rows: dict[Scope, Values] = {page_scope(page): {}}
        if result.is_recognized and result.rows:
            rows = dict(zip(result.scopes, map(row_values, result.rows), strict=True))
        elif self.store.schema.many:
            raise RefusedError("the listing's records are not found")
        records = []
        for scope, values in rows.items():
            values.pop(target.name, None)
            if (value := read_value(locator, scope, target)) is not None:
                if value in values.values():
                    raise RefusedError("it finds another field")
                records.append(Record(page.url, values | {target.name: value}))
        return records

    def _is_confirmed(self, values: list[Any], target: TargetField) -> bool:
        """Return True if the model's reading, known values or other clues support the values.

        If the model read this field here, or else a listing has known values, at least half of the
        values must be among those. Failing that, the value of a page with one record must resemble
        the field's samples, and be the one that the healing search chooses.
        """
        name, many = target.name, self.store.schema.many
        for trusted in (self.grounded, self.known if many else ()):
            if keys := {target.key(each[name]) for each in trusted if each.get(name) is not None}:
                return 2 * sum(target.key(value) in keys for value in values) >= len(values)
        if many or resemblance(first_item(values[0]), target, target.usual.samples) < PLAUSIBLE:
            return False
        recovery = Recovery(self.store, self.training, self.known)
        found = recovery.search(name, Hint(values[0], kind="proposed"), is_new_layout=True)
        return target.key(found.value) == target.key(values[0])


def pruned_dom(page: Page, target: TargetField) -> str:
    """Return at most LONGEST_DOM characters of the markup that is most relevant to a field."""
    own = _own_texts(page)
    texts = {
        each: "".join(own[each].values())
        for each in page.full_outline.elements
        if own[each] or (target.datatype.is_address and each.tag in ("a", "img"))
    }
    # A text that looks like the field's label counts for itself and for the text after it.
    relevance, label_before = {}, 0.0
    for element, text in texts.items():
        label = label_score(text, target)
        relevance[element] = _relevance(element, text, page, target) + 2 * max(label, label_before)
        label_before = label
    kept: set[Element] = set()
    size = 0
    for element in sorted(relevance, key=lambda each: -relevance[each]):
        new = [each for each in element.upwards() if each not in kept]
        cost = sum(len(_wrapped(each, html.escape(texts.get(each, "")))) for each in new)
        if size + cost <= LONGEST_DOM:
            kept.update(new)
            size += cost
    return _markup(kept, own)


def _own_texts(page: Page) -> OwnTexts:
    """Return the first LONGEST_TEXT characters that stand directly in each element."""
    own: OwnTexts = defaultdict(dict)
    for position, text in enumerate(page.full_outline.texts):
        if room := LONGEST_TEXT - sum(map(len, own[text.element].values())):
            # A text `touches` the one before it if no space stands between them.
            space = "" if text.touches or position == text.element.start else " "
            own[text.element][position] = (space + text.text)[:room]
    return own


def _relevance(element: Element, text: str, page: Page, target: TargetField) -> float:
    """Score how likely an element is to be the field, by its names, its text and its place."""
    needs_digits = target.is_numeric or target.datatype.is_temporal
    fits: float = not needs_digits or any(map(str.isdigit, text))
    if target.is_text:
        fits = resemblance(text, target, target.usual.samples)
    place = is_by_heading(element, page) - 2 * page.regions.is_aside(element.node)
    # This grows from 0 at the top of the page to 1 at its end, so earlier elements are preferred.
    how_far_down = element.index / len(page.full_outline.elements)
    return 2 * markup_match(element, target) + fits + place - how_far_down


def _markup(kept: set[Element], own: OwnTexts) -> str:
    """Write some elements, each with its own texts and its kept children in the page's order."""
    children: dict[Element | None, list[tuple[float, str]]] = defaultdict(list)
    for element in sorted(kept, key=lambda each: -each.index):  # children before their parents
        texts = [(position, html.escape(text, False)) for position, text in own[element].items()]
        content = sorted([*reversed(children[element]), *texts], key=lambda part: part[0])
        markup = _wrapped(element, "".join(part for _, part in content))
        children[element.parent].append((element.start, markup))
    return "".join(markup for _, markup in children[None])


def _wrapped(element: Element, content: str) -> str:
    closing = "" if element.tag == "img" else f"</{element.tag}>"
    return opening_tag(element.node) + content + closing


def opening_tag(node: LexborNode) -> str:
    """Write an element's opening tag, with only the attributes that a selector may use."""
    attributes = _kept_attributes(node.attributes).items()
    return f"<{node.tag}" + "".join(f' {n}="{html.escape(v)}"' for n, v in attributes) + ">"


def last_good_markup(markup: str) -> str:
    """Return the stored markup that last held a field, well formed and pruned for a prompt."""
    from bs4 import BeautifulSoup  # only a question to the model needs it

    soup = BeautifulSoup(markup, "html.parser")
    for tag in soup.find_all(["script", "style", "svg"]):
        tag.decompose()
    for tag in soup.find_all(True):
        values = {name: " ".join(map(str, tag.get_attribute_list(name))) for name in tag.attrs}
        tag.attrs = {**_kept_attributes(values)}
    return soup.decode()


def _kept_attributes(attributes: Mapping[str, str | None]) -> dict[str, str]:
    return {
        name: value[:LONGEST_TEXT]
        for name in _KEPT_ATTRIBUTES
        if (value := attributes.get(name)) and not value.startswith("data:")
    }
