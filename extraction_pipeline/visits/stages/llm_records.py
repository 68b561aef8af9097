"""Have the language model read the fields that presets and selectors could not.

Selectors are learned from its answers, so that further pages need no model. It also reads a sample
of the other pages, to audit their selectors. `extraction/model_pass.py` does that work. This stage
runs it for each visit, and saves the amended readings.

A page's "role" is "main" if it is listed, and "detail" if a record links to it. `Learned` has the
selectors, and in `usual` what earlier visits found for each role, including the model's last answer
for each URL. `result.carried` has the earlier records of pages that were not read in full.
"""

from contextlib import suppress

import msgspec

from extraction_pipeline.common.records import LlmCall
from extraction_pipeline.errors import PipelineError, describe_error
from extraction_pipeline.extraction import Learned, ModelPass, Reader, audit
from extraction_pipeline.extraction.llm import Answers, Briefing
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.visits.code_version import code_digest
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import (
    CarriedState,
    ExtractionContext,
    Manifest,
    VisitReadings,
)
from extraction_pipeline.visits.stages.page_markdown import Converted, stored_markdown
from extraction_pipeline.visits.stages.selector_records import reading_digest


def read_by_model(job: SourceJob, manifest: Manifest) -> Manifest:
    """Run the model stage for each visit of a manifest, and return the updated manifest."""
    learned = job.get(manifest.learned, Learned)
    context = job.get(manifest.context, ExtractionContext)
    _adopt_earlier_readings(job, context.memory, learned)
    if not (job.model or _has_answers(learned)):
        idle = {"status": "Nothing to do: no model is set", "model": "none set", "model calls": 0}
        return msgspec.structs.replace(manifest, facts=idle)
    briefing = Briefing(context.observed_at, context.version, context.memory.some_keys)
    visits = [msgspec.structs.replace(visit) for visit in manifest.visits]
    for visit in (visit for visit in visits if not visit.failure):
        try:
            crawl, result = job.get(visit.crawl, Crawl), job.get(visit.result, VisitReadings)
            markdown = stored_markdown(job, manifest, visit)
            calls = ask_model(
                job,
                crawl,
                learned,
                result,
                briefing,
                seed=visit.id,
                audits=visit.live,  # a replay or an import is not audited
                markdown=markdown,
            )
        except Exception as error:
            visit.failure = describe_error(error)
            continue
        visit.llm_calls = visit.llm_calls + calls
        visit.result = job.put(f"{visit.id}.modelled", result)
    facts = _facts(job.model, [call for visit in visits for call in visit.llm_calls])
    path = job.put("learned.modelled", learned)
    return msgspec.structs.replace(manifest, visits=visits, learned=path, facts=facts)


def ask_model(
    job: SourceJob,
    crawl: Crawl,
    learned: Learned,
    result: VisitReadings,
    briefing: Briefing,
    seed: str,
    *,
    audits: bool,
    markdown: Converted | None = None,
) -> list[LlmCall]:
    """Let the model read what selectors could not, and return the calls that it made.

    This updates `learned` and `result` in place. With no model, only its earlier answers are used.
    With `audits`, a sample of pages that is chosen by `seed` is audited. `markdown` has the pages
    that were converted already.
    """
    if not (job.model or _has_answers(learned)):
        return []
    extractor = job.extractor()
    for role, schema in job.source.schemas.items():
        results = result.pages[role]
        # "fast" pages were just read without the model. The others are unchanged or unhealthy.
        readings = {url: page.reading for url, page in results.items() if page.step == "fast"}
        reader = Reader(schema, role, learned)
        pages = job.pages(crawl, role, result.carried[role]).only(readings)
        model = ModelPass(
            extractor,
            briefing,
            reader,
            pages,
            readings,
            markdown=(markdown or {}).get(role),
            earlier=Answers(job.archive, reader.usual.answers),
        )
        if job.model:
            model.run()
        else:
            model.recall()
        if job.model and audits:
            audit(model, job.source.options.llm.audit, seed)
        for url in reader.usual.answers.keys() - results.keys() - result.carried[role].keys():
            del reader.usual.answers[url]  # the source no longer has this page
        reader.remember()
        result.repairs += reader.repairs
        for url, reading in readings.items():
            results[url].reading = reading
            results[url].step = "model" if url in model.answers else "fast"
    # The selectors may have changed, and the next visit reuses readings only under the same ones.
    result.restamp(reading_digest(job, learned))
    return extractor.calls


def _has_answers(learned: Learned) -> bool:
    return any(usual.answers for usual in learned.usual.values())


def _adopt_earlier_readings(job: SourceJob, memory: CarriedState, learned: Learned) -> None:
    """Rebuild the model's stored answers from the last readings, if an older release kept none.

    Without them an upgrade would derive every value anew, and log the model's rewordings.
    """
    is_upgrade = memory.code != code_digest() and memory.definition == job.source.definition
    if _has_answers(learned) or not is_upgrade:
        return
    crawl = job.get_if_kept(memory.crawl, Crawl)
    result = job.get_if_kept(memory.result, VisitReadings)
    if not (crawl and result):
        return
    extractor = job.extractor()
    for role, schema in job.source.schemas.items():
        reader = Reader(schema, role, learned)
        pages = job.pages(crawl, role, last_records={})
        answers = Answers(job.archive, reader.usual.answers)
        for url, read in result.pages.get(role, {}).items():
            evidence = (
                each for record in read.reading.records for each in record.evidence.values()
            )
            with suppress(PipelineError):  # then the model reads that page anew
                if any(each.method == "model" for each in evidence) and (page := pages.open(url)):
                    # `reader.asked` is the schema of the fields that the model is asked for.
                    extractor.remember(page, reader.asked, answers, read.reading)


def _facts(model: str | None, calls: list[LlmCall]) -> dict[str, object]:
    paid = [call for call in calls if not call.cached]
    facts: dict[str, object] = {
        **({} if calls else {"status": "Nothing to do: no page needs the model"}),
        "model": model or "none set",
        "model calls": len(paid),
        "cached replies": len(calls) - len(paid),
        "failed calls": sum(bool(call.error) for call in paid),
        "input tokens": sum(call.input_tokens for call in paid),
        "output tokens": sum(call.output_tokens for call in paid),
    }
    if costs := [call.cost for call in paid if call.cost is not None]:
        facts["cost in US dollars"] = round(sum(costs), 6)
    return facts
