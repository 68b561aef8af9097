"""Have the language model judge a visit's changes against a rule such as `about: fees`.

The model sees one record's changes at a time. A record that it cannot judge is still alerted on,
under a heading that says so.
"""

import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import itemgetter

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.diffs import Part, changed_parts
from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction.llm import Judgement, LlmExtractor
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.alerts.digest import MAX_CHANGES, MAX_ITEMS, MessageWriter, Section
from extraction_pipeline.outputs.alerts.matching import AlertedVisit, webhook_row
from extraction_pipeline.outputs.formatting import clip, exact_text
from extraction_pipeline.outputs.labels import summarize_record
from extraction_pipeline.outputs.wording import word_change
from extraction_pipeline.sources import Field
from extraction_pipeline.sources.alert_rules import AlertRule

# Each record costs a request, so those beyond this many go out unjudged.
MOST_JUDGED = 100
RECORDS_AT_ONCE = 4
SENTENCE_LENGTH = 300
UNJUDGED, NOTHING = "unjudged", "(nothing)"
MOST_DETAILS = 4  # lines that show a record's changes, under the model's sentence

CHANGES = """
    SELECT {columns}, parts FROM {changes} WHERE cause = 'site' AND (kind <> 'added' OR ?)
    ORDER BY key, field LIMIT {most}
"""


def topic_sections(visit: AlertedVisit, rule: AlertRule, writer: MessageWriter) -> list[Section]:
    """Return the changes that concern the rule's topic, and those that the model did not judge."""
    # At a baseline, which is the first visit or the first complete one, added records are not news.
    includes_added = not visit.row["baseline"]
    rows = visit.query(CHANGES, [includes_added], most=MAX_CHANGES)
    by_key = {key: list(changes) for key, changes in groupby(rows, itemgetter("key"))}
    labels = visit.labels(by_key)
    source, settings = visit.source, visit.warehouse.settings
    options, fields = source.options, source.table.fields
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
    if model.calls and not visit.is_trial:
        visit.warehouse.log_llm_calls(source.name, visit.row["visit"], model.calls)
    judged, unjudged = Section(rule.text, []), Section(f"{rule.text} ({UNJUDGED})", [])
    for key, changes in by_key.items():
        verdict = verdicts.get(key, f"only {MOST_JUDGED} records of a visit are judged")
        if isinstance(verdict, Judgement) and not verdict.concerns_topic:
            continue
        section = unjudged if isinstance(verdict, str) else judged
        label = labels[key]
        section.total += 1
        section.changes += [webhook_row(change, label) for change in changes]
        if len(section.items) < MAX_ITEMS:
            lead = f"{UNJUDGED}: {verdict}" if isinstance(verdict, str) else verdict.sentence
            details = [line for change in changes for line in _alert_lines(change, fields)]
            summary = "\n  ".join(
                filter(None, [clip(lead, SENTENCE_LENGTH), *details[:MOST_DETAILS]])
            )
            section.items.append(writer.item(label, summary, {"rule": rule.text, "key": key}))
    return [section for section in (judged, unjudged) if section.total]


def _prompt_lines(change: Row, fields: Mapping[str, Field]) -> Iterator[str]:
    """Yield each changed part in full. The model sees nothing else of the record."""
    name = change["field"] or "record"
    old = change["old"]
    new = change["new"]
    parts = changed_parts(name, old, new, fields.get(name))
    for part in parts or [Part(path=name, old=old, new=new)]:
        sides = (("Before", part["old"]), ("Now", part["new"]))
        yield "\n".join(
            [f"In {part['path']}:", *(f"{n}: {exact_text(v) or NOTHING}" for n, v in sides)]
        )


def _alert_lines(change: Row, fields: Mapping[str, Field]) -> list[str]:
    name, old, new = change["field"], change["old"], change["new"]
    if name is None:
        return [" ".join(filter(None, [change["kind"], summarize_record(new or old, fields)]))]
    return word_change(name, old, new, fields).lines()
