"""From the model's answers about a page to the records that the page bears out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from extraction_pipeline.extraction.llm.asking import Answer
from extraction_pipeline.extraction.llm.earlier import Earlier
from extraction_pipeline.extraction.llm.grounding import Grounding, Proof, columns, leaves
from extraction_pipeline.extraction.llm.judgements import judge
from extraction_pipeline.extraction.llm.layout import RecordBounds, identity_field
from extraction_pipeline.extraction.llm.markup import Span
from extraction_pipeline.extraction.llm.merging import Findings, merge_page, merge_repeats
from extraction_pipeline.extraction.llm.replies import is_judgement, quote_name, with_nulls
from extraction_pipeline.extraction.llm.view import PromptPage
from extraction_pipeline.page import Page
from extraction_pipeline.records import Evidence, Reading, Record, Values
from extraction_pipeline.sanitizing import record_key, sanitize_records
from extraction_pipeline.sources import Schema, currency_column

ADVICE = "Add an example or a `description` for it, or use a stronger model."


@dataclass
class _Draft:
    """One record of one reply: canonical, but not yet grounded."""

    values: Values
    quotes: dict[str, str]
    chunk: Span
    overlap: Span  # the part of the chunk that the chunk before also held
    invalid: set[str]


class Assembly:
    def __init__(
        self, page: Page, schema: Schema, view: PromptPage, previous: Sequence[Record]
    ) -> None:
        self._page, self._schema, self._view = page, schema, view
        self._grounding = Grounding(page, [block.text for block in view.blocks])
        self._passage = self._grounding.page
        self._earlier = Earlier(self._grounding, schema, previous)
        # A required field may stand in another chunk, so it is looked for only after merging.
        optional = {n: f.model_copy(update={"required": False}) for n, f in schema.fields.items()}
        self._lenient = replace(schema, fields=optional, model=None)
        self._layout: RecordBounds | None = None
        self._dropped: list[Record] = []
        self._unread: dict[str, str] = {}

    def reading(self, answers: Sequence[Answer]) -> Reading:
        problems = [answer.problem for answer in answers if answer.problem]
        drafts = [draft for answer in answers for draft in self._drafts(answer)]
        found = self._listing(drafts) if self._schema.many else self._single(drafts)
        finished = (self._finish(findings, read_in_full=not problems) for findings in found)
        records = [record for record in finished if record]
        if not problems:
            problems = self._doubts(records)
        return Reading(
            self._page.url,
            records,
            whole=not problems,
            unread=self._unread,
            rejections=list(dict.fromkeys(self._grounding.rejections)),
            problem=problems[0] if problems else "",
        )

    def _drafts(self, answer: Answer) -> list[_Draft]:
        fields, pieces = self._schema.fields, answer.chunk.pieces
        chunk = self._passage.span(pieces[0].block, pieces[-1].block)
        overlap = (chunk[0], chunk[0])
        if answer.chunk.repeated:
            overlap = self._passage.span(pieces[0].block, pieces[answer.chunk.repeated - 1].block)
        drafts = []
        for raw in answer.records if self._schema.many else answer.records[:1]:
            said = self._view.restore(with_nulls(fields, raw))
            [values], rejections = sanitize_records(
                self._lenient, [said], self._page.locale, self._page.url
            )
            self._grounding.rejections += rejections
            quotes = {name: str(raw.get(quote_name(name)) or "").strip() for name in fields}
            drafts.append(_Draft(values, quotes, chunk, overlap, said.keys() - values.keys()))
        return drafts

    def _single(self, drafts: list[_Draft]) -> list[Findings]:
        parts = [self._ground(draft, None) for draft in drafts]
        return [merge_page(self._schema, parts)] if parts else []

    def _listing(self, drafts: list[_Draft]) -> list[Findings]:
        drafts = [draft for draft in drafts if not self._is_leftover(draft)]
        located = [(draft.values, draft.chunk) for draft in drafts]
        self._layout = RecordBounds(self._grounding, self._schema, located)
        parts = map(self._ground, drafts, self._layout.anchors)
        return merge_repeats(self._schema, self._page.url, list(parts))

    def _is_leftover(self, draft: _Draft) -> bool:
        """Whether it is only the end of a record that the chunk before held whole."""
        identity = identity_field(self._schema)
        if identity is None or draft.values.get(identity) is not None:
            return False
        return all(
            self._grounding.stands(*leaf, [draft.overlap])
            for name, spec in self._schema.fields.items()
            for leaf in leaves(name, spec, draft.values.get(name))
        )

    def _ground(self, draft: _Draft, anchor: Span | None) -> Findings:
        findings = Findings(anchor, rejected=set(draft.invalid))
        for name, spec in self._schema.fields.items():
            if name not in draft.values:
                continue
            value, scope = draft.values[name], self._scope(anchor, name)
            if value is None:
                findings.empty.add(name)
                continue
            if is_judgement(spec):
                proof = judge(self._grounding, name, spec, value, draft.quotes[name], scope)
                proof = proof and proof._replace(currency=draft.values.get(currency_column(name)))
            else:
                proof = self._grounding.prove(name, spec, draft.values, scope)
            if proof:
                findings.proofs[name] = proof
            else:
                findings.rejected.add(name)
        return findings

    def _scope(self, anchor: Span | None, name: str) -> list[Span]:
        if not (self._layout and anchor):
            return self._passage.everywhere
        if is_judgement(self._schema.fields[name]):
            return self._layout.surroundings(anchor)
        return self._layout.scope(anchor, name)

    def _finish(self, findings: Findings, *, read_in_full: bool) -> Record | None:
        if not self._is_borne_out(findings):
            return None
        self._fill_from_context(findings)
        record = findings.record(self._schema, self._page.url)
        if not self._is_usable(record):
            self._dropped.append(record)
            return None
        if before := self._earlier.match(record):
            for name, proof in findings.proofs.items():
                scope = self._scope(findings.anchor, name)
                findings.proofs[name] = self._earlier.steady(name, proof, before, scope)
            record = findings.record(self._schema, self._page.url)
        for name, spec in self._schema.fields.items():
            if name in record.values:
                continue
            if doubt := self._doubt_of_absence(name, findings, before, read_in_full):
                self._unread.setdefault(name, f"{doubt}. {ADVICE}")
            elif not is_judgement(spec) and name in findings.empty and read_in_full:
                record.values.update(columns(name, spec, None, None))
        return record

    def _is_usable(self, record: Record) -> bool:
        """A listed record with a key goes on to sanitizing, which drops it without removing it."""
        schema = self._schema
        if schema.many and schema.key and record_key(schema, record):
            return True
        for name, spec in schema.fields.items():
            if spec.required and name not in record.values:
                reason = f"the required field `{name}` was not found on the page"
                self._grounding.reject("", record.values, reason)
                return False
        return True

    def _is_borne_out(self, findings: Findings) -> bool:
        """Judgements and context cannot vouch for a record whose copied values all failed."""
        copied = {name for name, spec in self._schema.fields.items() if not is_judgement(spec)}
        proven = {name for name, p in findings.proofs.items() if p.evidence.method == "model"}
        return bool(proven & copied or (proven and not findings.rejected & copied))

    def _fill_from_context(self, findings: Findings) -> None:
        context, locale = self._schema.context, self._page.locale
        given = {
            n: context[n] for n in self._schema.fields.keys() - findings.proofs if n in context
        }
        if given:
            [values], _ = sanitize_records(self._lenient, [given], locale, self._page.url)
            for name in given.keys() & values:
                evidence = Evidence("context", str(given[name])[:200])
                currency = values.get(currency_column(name))
                findings.proofs[name] = Proof(values[name], evidence, currency)

    def _doubt_of_absence(
        self, name: str, findings: Findings, before: Record | None, read_in_full: bool
    ) -> str:
        if name in findings.rejected:
            return "The page does not bear out the model's value"
        old = before.values.get(name) if before and read_in_full else None
        spec, scope = self._schema.fields[name], self._scope(findings.anchor, name)
        if self._grounding.stands(name, spec, old, scope):
            return "The model gave no value, but the last one is still on the page"
        return ""

    def _doubts(self, records: list[Record]) -> list[str]:
        """Why the records may not be all, though the model read the whole page."""
        if not self._layout:
            return [] if records else ["the model found no record that the page bears out"]
        if skipped := self._earlier.count_skipped(self._layout, records, self._dropped):
            return [f"the model left out {skipped} known record(s) still on the page"]
        return []
