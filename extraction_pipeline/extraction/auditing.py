"""Have the model check a sample of what presets and selectors read, to catch misread values.

The `llm_records` step calls `audit` after the `ModelPass`. Suppose that a selector reads 30.00 and
the model reads 24.00. That value is withheld, and the field is in doubt. If the next audit
disagrees too, the field's selectors are learned anew from the model's answer.

Here `model` is the `ModelPass`. Its `readings` are the pages' records so far, and its `answers` are
the language model's own readings. Its `stopped` says why the model can be asked no more, and is
empty until then. `reader.usual` is the source's `SourceStatistics`, which lasts from visit to
visit. Its `doubts` count, by field, the audits in a row that disagreed.
"""

import random
import zlib
from typing import Any

from extraction_pipeline.common.records import Reading, Record, Rejection
from extraction_pipeline.common.values import FieldType, fold
from extraction_pipeline.extraction.combining import (
    columns_of,
    pair_records,
    without_values,
)
from extraction_pipeline.extraction.model_pass import ModelPass, fields_with_values

# One answer can be the model's own slip, so it takes two in a row to replace a selector.
DOUBTS_TO_RELEARN = 2
FURTHER_AUDITS = 3  # beyond the sample, while a field is in doubt
VISITS_AFTER_FAILURE = 7  # visits to skip auditing after the model was unavailable
PAGES_GROUPED = 20  # pages per visit that are checked for a template not yet audited
TEMPLATES_REMEMBERED = 5000
DISPUTED = "an audit by the model read another value; it is checked again before it is trusted"


def audit(model: ModelPass, share: float, seed: str) -> None:
    """Audit one page of each new template, and a share of the pages that selectors read.

    `seed` decides which pages are chosen.
    """
    usual = model.reader.usual
    with_records = (url for url in model.pages.urls if model.readings[url].records)
    unasked = [url for url in with_records if url not in model.answers]
    # There is nothing to check if audits are off, or if every field is read by the model alone.
    if not (share and model.reader.asked.fields.keys() - model.reader.model_only):
        return
    # A pause after a failure counts only visits with pages to audit, and a doubt overrides it.
    if usual.audit_pause and not usual.doubts:
        if unasked:
            usual.audit_pause -= 1
        return
    random.Random(seed).shuffle(unasked)
    for template, urls in _new_templates(model, [*model.answers, *unasked]).items():
        # Skip the audit if the model has just read a page of this template.
        if model.answers.keys().isdisjoint(urls):
            _audit_pages(model, urls, count=1, unasked=unasked)
        if not model.stopped:
            usual.audited = [*usual.audited, template][-TEMPLATES_REMEMBERED:]
    # The share does not apply with a preset, or if the model taught the selectors in this visit.
    # Audits made above count towards it, and a fraction of an audit is carried to the next visit.
    if not (model.reader.has_preset or model.taught):
        usual.audits_owed += share * len(unasked)
    still_owed = max(0, int(usual.audits_owed) - len(model.audited))
    _audit_pages(model, unasked, count=still_owed, unasked=unasked)
    usual.audits_owed %= 1
    usual.audit_pause = VISITS_AFTER_FAILURE if model.stopped else 0


def _new_templates(model: ModelPass, urls: list[str]) -> dict[int, list[str]]:
    """Group the first few pages by template, and return the templates that were never audited.

    Data such as JSON or CSV, which is read by paths, is left out.
    """
    found: dict[int, list[str]] = {}
    for url in urls[:PAGES_GROUPED]:
        page = model.pages.open(url)
        if page and not model.reader.reads_by_path(page):
            found.setdefault(zlib.crc32(repr(page.template).encode()), []).append(url)
    return {each: found[each] for each in found if each not in model.reader.usual.audited}


def _audit_pages(model: ModelPass, urls: list[str], count: int, unasked: list[str]) -> None:
    """Audit `count` of the `urls`, and a few more while a field is in doubt.

    If that changes the selectors, read the `unasked` pages again, which the model has not read.
    """
    waiting = [url for url in urls if url not in model.audited]
    for number, url in enumerate(waiting[: count + FURTHER_AUDITS]):
        if model.stopped or (number >= count and not model.reader.usual.doubts):
            return
        model.audited.add(url)
        if _audit_page(model, url):
            model.read_again(unasked)


def _audit_page(model: ModelPass, url: str) -> bool:
    """Compare a page's reading with the model's, and withhold the values that they dispute.

    Return True if selectors were learned anew instead.
    """
    reader = model.reader
    reading = model.readings[url]
    answer = model.ask(url, audit=True)
    reading.records = list(reading.records)  # an edit to a packed record would be lost
    doubts = reader.usual.doubts
    if answer.records:
        disputes = _disputes(model, reading, answer)
        doubts = reader.usual.doubts = {name: doubts.get(name, 0) + 1 for name in disputes}
    else:  # the model gave no answer, so the earlier doubts stand
        disputes = {name: [r for r in reading.records if name in r.values] for name in doubts}
    confirmed = {name for name, count in doubts.items() if count >= DOUBTS_TO_RELEARN}
    # The model found a value for these fields, which the selectors do not read.
    appeared = fields_with_values(answer) & reading.unread.keys()
    if answer.records and (confirmed or appeared) and (page := model.pages.open(url)):
        # Learn from the answer, except for values that are disputed for the first time.
        lessons = [without_values(record, set(disputes) - confirmed) for record in answer.records]
        if reader.learn(page, lessons, model.pages, confirmed):
            # `unseen` has the fields that the model never found, and is no longer asked for.
            reader.usual.unseen -= appeared
            reader.usual.doubts = {name: doubts[name] for name in doubts.keys() - confirmed}
            return True
    for name, records in disputes.items():
        reading.unread[name] = DISPUTED
        for record in records:
            reading.rejections.append(Rejection(url, name, str(record.values[name]), DISPUTED))
            for column in columns_of(reader.schema, name):
                record.values.pop(column, None)
    return False


def _disputes(model: ModelPass, reading: Reading, answer: Reading) -> dict[str, list[Record]]:
    """Return, by field, the records whose value the model contradicts."""
    schema = model.reader.schema
    disputes: dict[str, list[Record]] = {}
    for record, audited in pair_records(schema, reading.records, answer.records):
        for name, theirs in audited.values.items() if audited else ():
            spec = schema.fields.get(name)
            # A page has several images and URLs, so a different choice is not a preset's error.
            if spec and model.reader.has_preset and spec.datatype.is_address:
                continue
            if spec and _contradict(record.values.get(name), theirs, spec.datatype):
                disputes.setdefault(name, []).append(record)
    return disputes


def _contradict(ours: Any, theirs: Any, datatype: FieldType) -> bool:
    """Return True if two values conflict. A null does not, nor does a part of a text or list."""
    if ours is None or theirs is None:
        return False
    if isinstance(ours, list) and isinstance(theirs, list):
        pairs = [(one, other) for one in ours for other in theirs]
        return bool(pairs) and all(_contradict(one, other, datatype) for one, other in pairs)
    if datatype.is_text:
        return fold(ours) not in fold(theirs) and fold(theirs) not in fold(ours)
    return bool(ours != theirs)
