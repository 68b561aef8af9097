"""The model checks a sample of what selectors read, for the selector that means something else."""

import random
from typing import Any

from extraction_pipeline.extraction.combining import columns_of, paired, without
from extraction_pipeline.extraction.model_pass import ModelPass, fields_with_values
from extraction_pipeline.records import Reading, Record, Rejection
from extraction_pipeline.values import FieldType, fold

# One answer can be the model's own slip, so it takes two in a row to replace a selector.
DOUBTS_TO_RELEARN = 2
FURTHER_AUDITS = 3  # beyond the sample, while a field is in doubt
VISITS_AFTER_FAILURE = 7  # with no audit, so that a model that is down slows few visits
DISPUTED = "an audit by the model read another value; it is checked again before it is trusted"


def audit(model: ModelPass, share: float, seed: str) -> None:
    usual = model.reader.usual
    fast = [u for u in model.pages.urls if u not in model.answers and model.readings[u].records]
    # Selectors that the model taught a moment ago need no audit.
    if model.reader.has_preset or not share or (model.taught and not usual.doubts):
        return
    if usual.audit_pause and not usual.doubts:
        usual.audit_pause -= bool(fast)
        return
    random.Random(seed).shuffle(fast)
    usual.audits_owed += share * len(fast)
    for url in fast[: int(usual.audits_owed) + FURTHER_AUDITS]:
        if model.stopped or (usual.audits_owed < 1 and not usual.doubts):
            break
        usual.audits_owed = max(0, usual.audits_owed - 1)
        if _audit_page(model, url):
            model.read_again(fast)
    usual.audits_owed = min(usual.audits_owed, 1)
    usual.audit_pause = VISITS_AFTER_FAILURE if model.stopped else 0


def _audit_page(model: ModelPass, url: str) -> bool:
    """True if selectors were learned anew."""
    reader, reading, answer = model.reader, model.readings[url], model.ask(url, audit=True)
    doubts = reader.usual.doubts
    if answer.records:
        disputes = _disputes(model, reading, answer)
        doubts = reader.usual.doubts = {name: doubts.get(name, 0) + 1 for name in disputes}
    else:  # no answer settles nothing
        disputes = {name: [r for r in reading.records if name in r.values] for name in doubts}
    confirmed = {name for name, count in doubts.items() if count >= DOUBTS_TO_RELEARN}
    appeared = fields_with_values(answer) & reading.unread.keys()
    if answer.records and (confirmed or appeared) and (page := model.pages.open(url)):
        lessons = [without(record, set(disputes) - confirmed) for record in answer.records]
        if reader.learn(page, lessons, model.pages):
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
    schema = model.reader.schema
    disputes: dict[str, list[Record]] = {}
    for record, audited in paired(schema, reading.records, answer.records):
        for name, theirs in audited.values.items() if audited else ():
            spec = schema.fields.get(name)
            if spec and _contradict(record.values.get(name), theirs, spec.datatype):
                disputes.setdefault(name, []).append(record)
    return disputes


def _contradict(ours: Any, theirs: Any, datatype: FieldType) -> bool:
    """Silence is no contradiction, nor is a longer or shorter cut of the same text or list."""
    if ours is None or theirs is None:
        return False
    if isinstance(ours, list) and isinstance(theirs, list):
        pairs = [(one, other) for one in ours for other in theirs]
        return bool(pairs) and all(_contradict(one, other, datatype) for one, other in pairs)
    if datatype.is_text:
        return fold(ours) not in fold(theirs) and fold(theirs) not in fold(ours)
    return bool(ours != theirs)
