"""Find the values of a broken page that can be trusted, and so be learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from extraction_pipeline.common.records_records import Record, Values
from extraction_pipeline.extraction.selectors.breakage import Breakage, PageReport
from extraction_pipeline.extraction.selectors.healing import values_hints as clues
from extraction_pipeline.extraction.selectors.healing.lists import search_list
from extraction_pipeline.extraction.selectors.healing.records_records import (
    RecordSearch,
    varied_sample,
)
from extraction_pipeline.extraction.selectors.healing.values import FieldSearch, search_value
from extraction_pipeline.extraction.selectors.healing.values_hints import Hint, SearchResult
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.checks import longest_text
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page.dom.elements import letters_and_digits

# A page with a heading and nothing else to go by must have this much of the prose that the
# template's page had, and this many letters of it; an error page has neither.
SHARE_OF_PROSE, LEAST_PROSE = 0.15, 600


@dataclass
class RecoveredPage:
    """Hold the trusted records that were found on a broken page."""

    training: TrainingPage
    kinds: dict[str, None] = field(default_factory=dict)  # the clues that the values rest on
    suspicious: set[str] = field(default_factory=set)  # not found, and perhaps not absent either


def recover(
    store: TemplateStore, document: PageScope, report: PageReport, known: Sequence[Values]
) -> RecoveredPage:
    """Search a page for the fields that broke, and return what can be learned from."""
    recovered = RecoveredPage(store.training_page(document))
    read = [Record(each.url, _present(each.values)) for each in report.reading.records]
    sought = {name: breakage for name, breakage in report.breakages.items() if breakage.is_serious}
    if not sought:
        recovered.training.records, recovered.kinds = varied_sample(read), {"survivors": None}
    elif store.schema.many:
        _recover_listing(store, recovered, read, known)
    else:
        _recover_record(store, recovered, read, sought, known)
    return recovered


def _present(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def _recover_listing(
    store: TemplateStore, recovered: RecoveredPage, read: list[Record], known: Sequence[Values]
) -> None:
    schema = store.schema
    before = {longest_text(values, schema): values for values in known}
    now = {longest_text(record.values, schema): record.values for record in read}
    merged = {text: {**before.get(text, {}), **now.get(text, {})} for text in before | now}
    # The records that were not read, or not whole, are the ones to learn from.
    first = [text for text in before if len(now.get(text, ())) < len(_present(before[text]))]
    order = dict.fromkeys([*first[:6], *list(now)[:6], *merged])
    search = RecordSearch(store, recovered.training, [merged[text] for text in order])
    recovered.training.records = search.run()
    recovered.kinds, recovered.suspicious = search.kinds, search.suspicious


def _recover_record(
    store: TemplateStore,
    recovered: RecoveredPage,
    read: list[Record],
    sought: dict[str, Breakage],
    known: Sequence[Values],
) -> None:
    training = recovered.training
    values = dict(read[0].values) if read else {}
    results = {
        name: _with_caution(
            search_field(store, training, name, known, is_new_layout=not read),
            breakage,
            store.target(name),
        )
        for name, breakage in sought.items()
        if store.target(name).profile
    }
    for name, result in results.items():
        if result.value is not None and not _belongs_to_another(store, name, results, values):
            values[name] = result.value
            recovered.kinds.update(dict.fromkeys(result.kinds))
        elif result.is_suspicious or result.value is not None:
            recovered.suspicious.add(name)
    if values and (read or _has_substance(store, recovered, values, known)):
        training.records = [Record(training.url, values)]


def _with_caution(result: SearchResult, breakage: Breakage, target: TargetField) -> SearchResult:
    """Discard a result for a field whose element is there but empty, unless it is strong."""
    if not breakage.is_blank or not {"known", "successor"}.isdisjoint(result.kinds):
        return result
    if target.is_money and {"data", "place"} <= {*result.kinds}:
        return result  # both declared and shown
    # Some text on a page always resembles a text; an amount that is left over is a real sign.
    is_left_over = target.is_numeric and (result.is_suspicious or result.value is not None)
    return SearchResult(is_suspicious=is_left_over or "data" in result.kinds)


def search_field(
    store: TemplateStore,
    training: TrainingPage,
    name: str,
    known: Sequence[Values],
    *,
    is_new_layout: bool,
    further: Sequence[Hint] = (),
) -> SearchResult:
    """Search one page for one field, by all the hints that there are."""
    target, document = store.target(name), training.document
    rules = store.rules(name)
    if target.field.selector and not is_new_layout:
        # What only repeated the value, such as the price beside an equal one for members, stood
        # there all along. It is not what the user's selector meant.
        rules = [replace(r, locators=[e for e in r.locators if not e.confirming]) for r in rules]
    hints = [*further, *clues.surviving_hints(rules, document, target)]
    hints += clues.metadata_hints(document, target)
    samples = list(target.profile.samples) if target.profile else []
    if known and (old := known[0].get(name)) not in (None, []):
        is_same = _is_same_item(document, longest_text(known[0], store.schema))
        hints.insert(0, Hint(old, "known" if is_same else "earlier"))
        samples += old if isinstance(old, list) else [old]
    search = FieldSearch(training.document, target, hints, samples, is_new_layout, training.alike)
    return search_list(search) if target.field.many else search_value(search)


def _is_same_item(document: PageScope, text: str) -> bool:
    """Return True if the page is still about the known record, and does not just link to it.

    An address may come to hold another item.
    """
    return not text or any(
        place is document.heading
        or not (document.is_aside(place) or any(each.tag == "a" for each in place.wrappers()))
        for place in document.index.enclosing(letters_and_digits(text), document.elements[:1])
    )


def _belongs_to_another(
    store: TemplateStore, name: str, results: dict[str, SearchResult], values: Values
) -> bool:
    """Return True if another field has the same value, and did not share it before.

    The field with more kinds of clue keeps the value.
    """
    result, target = results[name], store.target(name)
    others = values | {other: each.value for other, each in results.items() if other != name}
    for other, value in others.items():
        if other == name or other not in store.schema.fields or value != result.value:
            continue
        ours = target.profile
        theirs = store.target(other).profile
        did_before = ours and theirs and ours.samples[:1] == theirs.samples[:1]
        is_surer = other in results and len(result.kinds) > len(results[other].kinds)
        if not (did_before or is_surer):
            return True
    return False


def _has_substance(
    store: TemplateStore, recovered: RecoveredPage, values: Values, known: Sequence[Values]
) -> bool:
    """Return False if the values may be only the heading of an error or a category page."""
    is_more = len(values) > 1 or not all(isinstance(value, str) for value in values.values())
    if is_more or recovered.kinds.keys() & {"known", "data"}:
        return True
    if any(store.target(name).is_money for name in values):
        return not recovered.training.document.page.groups.lists_offers
    had = [name for name in store.schema.fields if known and known[0].get(name) is not None]
    if any(store.target(name).is_numeric for name in had):
        return False
    usual = min(template.prose for template in store.templates)
    return recovered.training.document.prose >= max(LEAST_PROSE, SHARE_OF_PROSE * usual)
