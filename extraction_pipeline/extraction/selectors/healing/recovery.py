"""Recover the records of one broken page, so that new locators can be learned from them.

A page with one record is searched for each broken field. In a listing, the last known records are
looked for first, and the fields that they do not settle are matched to the list's columns.

Throughout, `known` has the values of the page's records at its last good reading.

A search reports the `kinds` of clue that its value rests on, such as "known" (the last stored
value), "data" (JSON-LD) or "label". `search.CLUES` lists them. A hint is a value that such a clue
suggests. `target.usual` records how a field looked when it was learned.
"""

from collections.abc import Iterator, Sequence

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.breakage import Breakage, PageReport
from extraction_pipeline.extraction.selectors.describing import format_locator
from extraction_pipeline.extraction.selectors.healing.columns import (
    Cell,
    ColumnSearch,
    may_be_field,
)
from extraction_pipeline.extraction.selectors.healing.lists import ListSearch
from extraction_pipeline.extraction.selectors.healing.search import Hint, SearchResult
from extraction_pipeline.extraction.selectors.healing.values import NumberSearch, ValueSearch
from extraction_pipeline.extraction.selectors.learning import listings
from extraction_pipeline.extraction.selectors.learning.metadata import named_metadata
from extraction_pipeline.extraction.selectors.learning.templates import measure_prose
from extraction_pipeline.extraction.selectors.learning.training import (
    TrainingPage,
    find_occurrences,
)
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.listing_checks import longest_text
from extraction_pipeline.extraction.selectors.reading.records import record_scopes
from extraction_pipeline.extraction.selectors.reading.scopes import Scope, page_scope
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.target import (
    TargetField,
    first_item,
    has_value,
    items_of,
)
from extraction_pipeline.page import Page, PriceRole, Region
from extraction_pipeline.page.dom.elements import letters_and_digits
from extraction_pipeline.page.groups import RepeatedGroup, Row

RULES_TRIED = 4  # of a field's rules, the newest ones whose locators give hints
# Of a listing, the known records that are looked for, and the rows that columns are judged by.
KNOWN_SOUGHT, ROWS_SAMPLED = 60, 40
# If only a heading is found, the page may be an error page. To be trusted, it needs this share
# of the prose that the template's page had, and at least this many characters of prose.
SHARE_OF_PROSE, LEAST_PROSE = 0.15, 600


class Recovery:
    """Search one page, and put the records that can be trusted into `training.records`."""

    def __init__(
        self, store: TemplateStore, training: TrainingPage, known: Sequence[Values]
    ) -> None:
        self.training = training
        self.kinds: list[str] = []  # of the clues that the values rest on
        self.suspicious: set[str] = set()  # fields that were not found, and may not be absent
        self._store, self._page, self._known = store, training.page, known
        self._targets = {name: each for name, each in store.targets.items() if each.profile}

    def run(self, report: PageReport) -> None:
        """Search for the fields that a report calls broken."""
        read = [_without_nulls(each.values) for each in report.reading.records]
        broken = {name: each for name, each in report.breakages.items() if each.is_serious}
        if not broken:  # all values were read, though by few locators
            self.kinds.append("survivors")
            records = listings.varied_sample([Record(self._page.url, each) for each in read])
        elif self._store.schema.many:
            records = self._recover_listing(read)
        else:
            records = self._recover_record(read, broken)
        self.training.records = records

    def search(self, name: str, *further: Hint, is_new_layout: bool) -> SearchResult:
        """Search a page with one record for one field, by all the hints that there are."""
        page, target = self._page, self._store.target(name)
        hints = [*further, *self._surviving_hints(target, is_new_layout)]
        for locator, values in named_metadata(page, target).items():
            # `misleading` lists the metadata that had another value when the field was learned.
            if format_locator(locator) not in target.usual.misleading:
                hints.append(Hint(values if target.field.many else values[0], locator.kind))
        samples = list(target.usual.samples)
        if self._known and has_value(old := self._known[0].get(name)):
            is_same = _is_same_item(page, longest_text(self._known[0], self._store.schema))
            # If the URL may now show another item, the old value is only the weak clue "earlier".
            hints.insert(0, Hint(old, "known" if is_same else "earlier"))
            samples += items_of(old)
        search_class = (
            ListSearch if target.field.many else NumberSearch if target.is_numeric else ValueSearch
        )
        same_layout = self.training.alike  # further pages with this page's layout
        return search_class(page, target, samples, hints, is_new_layout, same_layout).run()

    def _surviving_hints(self, target: TargetField, is_new_layout: bool) -> Iterator[Hint]:
        """Yield what the locators of earlier layouts still find.

        A hint's strength comes from the table `clue` of weights.toml. A "proven" locator found the
        value in an earlier layout, and counts most. A "repetition" only confirmed the value. An
        "unsure" one goes by position or matches several places, and counts least.
        """
        strengths = weights("clue")
        rules = self._store.rules(target.name)[:RULES_TRIED]
        # A confirming locator points at a copy of the value, such as an equal price for members.
        # In a known layout, that is not what the user's selector meant.
        only_own = target.field.selector and not is_new_layout
        locators = (each for rule in rules for each in (rule.own if only_own else rule.locators))
        for locator in dict.fromkeys(locators):
            hit = apply_locator(locator, page_scope(self._page), target)
            if not hit or hit.state != "value":
                continue
            if locator.kind in ("data", "meta"):
                yield Hint(hit.value, locator.kind, strengths["proven"])
            elif hit.ambiguous or not locator.identifies:
                yield Hint(hit.value, "markup", strengths["unsure"])
            elif locator.kind in ("written", "label"):
                yield Hint(hit.value, locator.kind)
            else:
                strength = strengths["repetition" if locator.confirming else "proven"]
                yield Hint(hit.value, "markup", strength)

    def _recover_record(self, read: list[Values], broken: dict[str, Breakage]) -> list[Record]:
        """Complete the page's one record, of which `read` has what the locators still found."""
        values = dict(read[0]) if read else {}
        results = {}
        for name in filter(self._targets.__contains__, broken):
            result = self.search(name, is_new_layout=not read)
            is_blank = broken[name].is_blank
            results[name] = _despite_blank(result, self._targets[name]) if is_blank else result
        for name, result in results.items():
            if result.value is not None and not self._belongs_to_another(name, results, values):
                values[name] = result.value
                self.kinds += result.kinds
            elif result.is_suspicious or result.value is not None:
                self.suspicious.add(name)
        # If no locator found anything, the page may not be a record's page at all.
        is_record = values and (read or self._has_substance(values))
        return [Record(self._page.url, values)] if is_record else []

    def _belongs_to_another(
        self, name: str, results: dict[str, SearchResult], values: Values
    ) -> bool:
        """Return True if another field has the same value, and did not share it before.

        The field with more kinds of clue keeps the value.
        """
        result = results[name]
        found = values | {other: each.value for other, each in results.items()}
        for other, target in self._store.targets.items():
            if other != name and found.get(other) == result.value:
                is_surer = other in results and len(result.kinds) > len(results[other].kinds)
                if not (is_surer or target.was_equal_to(self._targets[name])):
                    return True
        return False

    def _has_substance(self, values: Values) -> bool:
        """Return False if the values may be only the heading of an error or a category page.

        Only a lone string that neither the last stored value nor JSON-LD supports is in doubt. If
        it is a price, the page must not be a list of offers. If it is a text, the record must have
        had no number, and the page must have enough prose.
        """
        targets = self._store.targets
        is_lone_text = len(values) == 1 and all(isinstance(each, str) for each in values.values())
        if not is_lone_text or {"known", "data"}.intersection(self.kinds):
            return True
        if any(targets[name].is_money for name in values):
            return not self._page.groups.lists_offers
        had = _without_nulls(self._known[0]) if self._known else {}
        if any(target.is_numeric and name in had for name, target in targets.items()):
            return False
        usual = min(template.prose for template in self._store.templates)
        return measure_prose(self._page) >= max(LEAST_PROSE, SHARE_OF_PROSE * usual)

    def _recover_listing(self, read: list[Values]) -> list[Record]:
        """Return some of a listing's records, found by their known values or else by columns."""
        page, training = self._page, self.training
        known = self._merge_known(read)
        shown = [Record(page.url, dict(values)) for values in known if self._is_on_page(values)]
        training.records = listings.varied_sample(shown)
        self.kinds += ["known"] if shown else []
        # `found` is the locator of each record's first element, and how many siblings one may span.
        if not shown or not (found := listings.learn_records(training, self._targets)):
            return self._records_of_main_list(known)
        # The records' element is found. Keep only the old values that each record still shows, and
        # then look in the columns for the fields that too few records have.
        rows: dict[Row, Record] = {}
        pairs = listings.pair_up(training, record_scopes(page, *found), self._targets)
        for record, scope in pairs:
            record.values = {
                name: value
                for name, value in record.values.items()
                if name in self._targets and _still_shows(scope, self._targets[name], value)
            }
            if elements := list(filter(None, map(page.outline.element_of, scope.nodes))):
                rows[Row.of(page.outline, *elements)] = record
        records = [record for record, _ in pairs]
        lacking = [name for name in self._targets if not _is_filled(name, records, known)]
        if rows and lacking:
            group = RepeatedGroup(page, list(rows), Region.MAIN)
            self._fill_from_columns(lacking, group, list(rows.values()), known)
        return records

    def _merge_known(self, read: list[Values]) -> list[Values]:
        """Return the known records updated by those `read`, the most instructive ones first."""
        before = {longest_text(values, self._store.schema): values for values in self._known}
        now = {longest_text(values, self._store.schema): values for values in read}
        # Start with a few that were not read in full, and a few that were, to learn both.
        missed = [
            text for text in before if len(now.get(text, ())) < len(_without_nulls(before[text]))
        ]
        order = list(dict.fromkeys([*missed[:6], *list(now)[:6], *before, *now]))
        return [before.get(text, {}) | now.get(text, {}) for text in order[:KNOWN_SOUGHT]]

    def _is_on_page(self, values: Values) -> bool:
        """Return True if the page's own content shows a record's longest text, or else its key."""
        schema, page = self._store.schema, self._page
        text = longest_text(values, schema)
        names = [name for name in self._targets if values.get(name) == text]
        names += [name for name in schema.key if values.get(name) and name in self._targets]
        if not names:
            return False
        target = self._targets[names[0]]
        found = find_occurrences(page_scope(page), target, values[target.name])
        return any(not target.is_foreign(page, each.node, is_subject=False) for each in found)

    def _records_of_main_list(self, known: list[Values]) -> list[Record]:
        """Read the main list's rows, unless they lack the usual columns, as subcategories do."""
        if not (main := self._page.groups.main):
            return []
        group = RepeatedGroup(self._page, main.rows[:ROWS_SAMPLED], main.region, main.headers)
        records = [Record(self._page.url, {}) for _ in group.rows]
        self._fill_from_columns(list(self._targets), group, records, known)
        found = {name for record in records for name in record.values}
        essential = {
            name
            for name, target in self._targets.items()
            if target.field.required or (target.is_money and target.role is PriceRole.CURRENT)
        }
        # Any list has a title, so one column alone needs a clue that is particular to the field.
        is_attested = len(found) > 1 or {"label", "markup", "wording"}.intersection(self.kinds)
        if not (is_attested and found >= essential):
            return []
        return listings.varied_sample([each for each in records if each.values])

    def _fill_from_columns(
        self, names: list[str], group: RepeatedGroup, records: list[Record], known: list[Values]
    ) -> None:
        """Give each field its best column. The field with the highest score chooses first."""
        searches = {}
        for name, target in self._targets.items():
            if name in names and not target.field.many:
                samples = [each[name] for each in known if each.get(name)] + target.usual.samples
                searches[name] = ColumnSearch(
                    self._page, target, samples, group=group, records=records
                )
        while searches:
            results = {name: search.run() for name, search in searches.items()}
            name = max(results, key=lambda name: results[name].score)
            if results[name].value is None:
                self.suspicious |= {name for name in results if results[name].is_suspicious}
                return
            self.kinds += results[name].kinds
            for row, value in results[name].value.items():
                records[row].values[name] = value
            del searches[name]


def _despite_blank(result: SearchResult, target: TargetField) -> SearchResult:
    """Discard the result for a field whose element is there but empty, unless it is strong."""
    # It is strong if it is the last stored value, the price beside that value struck out (a
    # "successor"), or a price that JSON-LD declares and the page shows ("data" and "place").
    is_declared_and_shown = target.is_money and {"data", "place"} <= set(result.kinds)
    if is_declared_and_shown or {"known", "successor"}.intersection(result.kinds):
        return result
    # Any page has some text that resembles a text field, so only a leftover number is suspicious.
    is_left_over = target.is_numeric and (result.is_suspicious or result.value is not None)
    return SearchResult(is_suspicious=is_left_over or "data" in result.kinds)


def _is_same_item(page: Page, text: str) -> bool:
    """Return True if the page is still about the record with this text, not just linking to it.

    A site may reuse a URL for another item.
    """
    index = page.text_index
    whole_page = index.elements[:1]  # the first element holds all the others
    for place in index.enclosing(letters_and_digits(text), roots=whole_page):
        is_link = any(each.tag == "a" for each in place.wrappers())
        if place is index.heading or not (is_link or page.regions.is_aside(place.node)):
            return True
    return not text  # a record with no text cannot be told from another


def _still_shows(scope: Scope, target: TargetField, value: object) -> bool:
    """Return True if a record's element shows a known value, in the role that the value had."""
    if not has_value(value) or not scope.nodes:
        return has_value(value)
    found = find_occurrences(scope, target, item := first_item(value))
    return any(may_be_field(scope, Cell(item, each.element), target) for each in found)


def _is_filled(name: str, records: Sequence[Record], known: Sequence[Values]) -> bool:
    """Return True if a field is found in at least half as many records as used to have it."""
    had = sum(values.get(name) is not None for values in known) / (len(known) or 1)
    has = sum(name in record.values for record in records)
    return has > 0 and 2 * has >= had * len(records)


def _without_nulls(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}
