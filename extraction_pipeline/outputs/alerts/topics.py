"""Have the model judge a visit's changes against a rule such as `about: fees or liability`."""

import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.diffs import Part, changed_parts
from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction.llm import Judgement, LlmExtractor
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.sql import position_of
from extraction_pipeline.history.tables.queries import CHANGE_COLUMNS
from extraction_pipeline.outputs.alerts.digest import MAX_CHANGES, MAX_ITEMS, MessageWriter, Section
from extraction_pipeline.outputs.alerts.sections import Row
from extraction_pipeline.outputs.formatting import (
    clip,
    format_pair,
    labels_at,
    shown_parts,
    summarize_record,
)
from extraction_pipeline.sources import Field, Source
from extraction_pipeline.sources.alert_rules import AlertRule

# Each record costs a request, so those beyond this many go out unjudged.
MOST_JUDGED = 100
RECORDS_AT_ONCE = 4
SENTENCE_LENGTH = 300
UNJUDGED = "unjudged"

CHANGES = """
    SELECT {columns}, parts {own} AND cause = 'site' AND (kind <> 'added' OR ?)
    ORDER BY key, field LIMIT {most}
"""


def topic_sections(
    warehouse: Warehouse,
    source: Source,
    visit: Row,
    rule: AlertRule,
    wording: MessageWriter,
    own: str,
    *,
    is_trial: bool,
) -> list[Section]:
    """Return the changes that concern the rule's topic, and those that the model did not judge.

    `own` is the SQL that selects the visit's changes: `LIVE` or `STANDING`, from `sections`.
    """
    sql = CHANGES.format(columns=", ".join(CHANGE_COLUMNS), own=own, most=MAX_CHANGES)
    rows = warehouse.query(sql, [source.name, visit["visit"], not visit["baseline"]])
    by_key = {key: list(changes) for key, changes in groupby(rows, itemgetter("key"))}
    labels = labels_at(
        warehouse, source, [*by_key], position_of(visit["observed_at"], visit["visit"])
    )
    settings, options, fields = warehouse.settings, source.options, source.table.fields
    run = uuid.uuid4().hex
    model = LlmExtractor(
        settings, Archive(settings.archive), source.name, options.llm, options.markdown, run
    )

    def judge(key: str) -> Judgement | str:
        """Return the model's judgement, or else why there is none."""
        lines = [line for change in by_key[key] for line in _prompt_lines(change, fields)]
        try:
            return model.judge_change(labels[key].link, rule.value, labels[key].name, lines)
        except Exception as error:  # whatever went wrong, the alert goes out
            return describe_error(error)

    with ThreadPoolExecutor(RECORDS_AT_ONCE) as pool:
        verdicts = dict(zip(by_key, pool.map(judge, [*by_key][:MOST_JUDGED]), strict=False))
    if model.calls and not is_trial:
        warehouse.log_llm_calls(source.name, visit["visit"], model.calls)
    judged, unjudged = Section(rule.text, []), Section(f"{rule.text} ({UNJUDGED})", [])
    for key, changes in by_key.items():
        verdict = verdicts.get(key, f"only {MOST_JUDGED} records of a visit are judged")
        if isinstance(verdict, Judgement) and not verdict.concerns_topic:
            continue
        section = unjudged if isinstance(verdict, str) else judged
        label = labels[key]
        section.total += 1
        section.changes += [
            each
            | {"observed_at": each["observed_at"].isoformat(), "name": label.name}
            | {"url": label.link or None}
            for each in changes
        ]
        if len(section.items) < MAX_ITEMS:
            lead = f"{UNJUDGED}: {verdict}" if isinstance(verdict, str) else verdict.sentence
            details = [line for change in changes for line in _alert_lines(change, fields)]
            summary = "\n  ".join(filter(None, [clip(lead, SENTENCE_LENGTH), *details[:4]]))
            section.items.append(wording.item(label, summary, {"rule": rule.text, "key": key}))
    return [section for section in (judged, unjudged) if section.total]


def _prompt_lines(change: Row, fields: Mapping[str, Field]) -> Iterator[str]:
    """Yield each changed part in full. The model sees nothing else of the record."""
    name = change["field"] or "record"
    old = change["old"]
    new = change["new"]
    parts = changed_parts(name, old, new, fields.get(name))
    for part in parts or [Part(path=name, old=old, new=new)]:
        sides = (("Before", part["old"]), ("Now", part["new"]))
        yield "\n".join([f"In {part['path']}:", *(f"{n}: {_text(v)}" for n, v in sides)])


def _alert_lines(change: Row, fields: Mapping[str, Field]) -> list[str]:
    name, old, new = change["field"], change["old"], change["new"]
    if name is None:
        return [" ".join(filter(None, [change["kind"], summarize_record(new or old, fields)]))]
    parts = shown_parts(name, old, new, fields.get(name), most=3)
    return [*map(str, parts)] or [f"{name} {' → '.join(format_pair(old, new))}"]


def _text(value: Any) -> str:
    if value is None:
        return "(nothing)"
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
