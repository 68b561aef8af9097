"""One page, read with one template."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.view import (
    DataRow,
    Rows,
    Scope,
    View,
    next_element,
)
from extraction_pipeline.extraction.selectors.reading.voting import Verdict, decide
from extraction_pipeline.extraction.selectors.state import Locator, Template
from extraction_pipeline.extraction.selectors.target import Target
from extraction_pipeline.records import Values
from extraction_pipeline.sources import Field, Schema

# A layout is recognized when this share of its landmarks and its fields is in place.
RECOGNIZED = 0.5
# No other template is tried for a page on which this share of every field's locators agrees.
FLAWLESS = 0.75

FEW_TEMPLATES, SIGNS = 3, 3

Row = dict[str, Verdict]


@dataclass
class Sheet:
    view: View
    template: Template
    scopes: Sequence[Scope]
    rows: list[Row]  # one for each scope

    @cached_property
    def shares(self) -> dict[str, float]:
        """For each field, how much of its locators' weight agreed where it was found."""
        shares = {}
        for name, rule in self.template.rules.items():
            found = [row[name].share for row in self.rows if row[name].share]
            if found or rule.golden:
                shares[name] = sum(found) / len(found) if found else 0.0
        return shares

    @cached_property
    def landmarks_found(self) -> int:
        self.view.select_all(self.template.landmarks)
        return sum(bool(self.view.select(css)) for css in self.template.landmarks)

    @cached_property
    def is_flawless(self) -> bool:
        """So many locators agree that the landmarks need not be looked at."""
        shares = self.shares.values()
        return len(shares) > 1 and min(shares) >= FLAWLESS

    @cached_property
    def fit(self) -> float:
        if self.is_flawless:
            return 1.0
        in_place = self.landmarks_found + sum(self.shares.values())
        return in_place / (len(self.template.landmarks) + len(self.shares) or 1)

    @property
    def is_recognized(self) -> bool:
        # The element of a listing's records is itself a landmark, and the best one.
        has_records = self.template.records is not None and any(self.shares.values())
        return has_records or self.fit >= RECOGNIZED

    @property
    def merit(self) -> tuple[bool, int, float]:
        values = sum(verdict.state == "value" for row in self.rows for verdict in row.values())
        return self.is_recognized, values * self.is_recognized, self.fit


def best_sheet(
    view: View, templates: list[Template], schema: Schema, known: Sequence[Values]
) -> Sheet:
    """The reading by the template that suits the page best; of equals, the newest."""
    sheets = []
    for template in _worth_trying(view, templates):
        sheets.append(sheet := read_sheet(view, template, schema, known))
        is_complete = len(template.rules) == len(schema.fields)
        # Two kinds of card on one page each have a flawless template, so all must be compared.
        if sheet.is_flawless and is_complete and not schema.many:
            return sheet
    return max(sheets, key=lambda sheet: sheet.merit)


def _worth_trying(view: View, templates: list[Template]) -> list[Template]:
    """Newest first. Of many templates, only those with a landmark on the page are read with."""
    if len(templates) <= FEW_TEMPLATES:
        return templates[::-1]
    signs = {template.number: template.landmarks[:SIGNS] for template in templates}
    view.select_all({css for each in signs.values() for css in each})
    likely = [t for t in templates if not signs[t.number] or any(map(view.select, signs[t.number]))]
    return likely[::-1] or templates[-1:]


def read_sheet(
    view: View, template: Template, schema: Schema, known: Sequence[Values] = ()
) -> Sheet:
    if not schema.many:
        locators = (loc for rule in template.rules.values() for loc in rule.locators)
        view.select_all({loc.css for loc in locators if loc.css and not loc.column})
    scopes = scopes_of(view, template, schema.many)
    before = known[0] if known and not schema.many else {}
    targets = targets_of(template, schema.fields)
    rows = [
        {
            name: decide(template.rules[name], scope, target, before.get(name))
            for name, target in targets.items()
        }
        for scope in scopes
    ]
    kept = [i for i, row in enumerate(rows) if not schema.many or _is_record(row)]
    return Sheet(view, template, [scopes[i] for i in kept], [rows[i] for i in kept])


def targets_of(template: Template, fields: Mapping[str, Field]) -> dict[str, Target]:
    return {name: Target(name, fields[name], rule.golden) for name, rule in template.rules.items()}


def _is_record(row: Row) -> bool:
    return any(verdict.state in ("value", "doubt") for verdict in row.values())


def scopes_of(view: View, template: Template, many: bool) -> Sequence[Scope]:
    if template.records:
        scopes = record_scopes(view, template.records, template.span)
        return scopes if many else scopes[:1]
    return _scopes_around_fields(view, template) if many else [view]


def record_scopes(view: View, records: Locator, span: int = 1) -> Sequence[Scope]:
    if records.path:
        return [DataRow(view, item) for item in view.data(records.path)]
    return Rows(view, records.css, _with_siblings(view.select(records.css), span)).rows


def _with_siblings(starts: list[LexborNode], span: int) -> list[list[LexborNode]]:
    start_ids = {node.mem_id for node in starts}
    groups = [[start] for start in starts]
    for group in groups:
        while len(group) < span:
            sibling = next_element(group[-1])
            if sibling is None or sibling.mem_id in start_ids:
                break
            group.append(sibling)
    return groups


def _scopes_around_fields(view: View, template: Template) -> Sequence[Scope]:
    """With field selectors alone, a record is the widest element around one match of the first."""
    anchors: list[LexborNode] = []
    for rule in template.rules.values():
        locator = rule.locators[0]
        if locator.xpath:
            anchors = [match.node for match in view.xpath(locator.xpath) if match.node is not None]
        else:
            anchors = view.select(locator.css)
        if anchors:
            break
    lineages = [_lineage(anchor) for anchor in anchors]
    holds = Counter(node.mem_id for lineage in lineages for node in lineage)
    widest = [
        next((node for node in reversed(lineage) if holds[node.mem_id] == 1), lineage[0])
        for lineage in lineages
    ]
    # Where nothing wraps a record, it is the anchor and what follows it.
    is_flat = all(a.mem_id == b.mem_id for a, b in zip(anchors, widest, strict=True))
    return Rows(view, "*", _with_siblings(widest, 2 * len(template.rules) if is_flat else 1)).rows


def _lineage(node: LexborNode) -> list[LexborNode]:
    lineage = [node]
    while (parent := lineage[-1].parent) is not None and parent.is_element_node:
        lineage.append(parent)
    return lineage
