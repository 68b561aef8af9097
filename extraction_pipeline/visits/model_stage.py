"""llm_records: the model reads what selectors could not, teaches them, and audits them."""

import msgspec

from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction import Learned, ModelPass, Reader, audit
from extraction_pipeline.extraction.llm import Briefing
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.records import LlmCall
from extraction_pipeline.visits.job import Job
from extraction_pipeline.visits.manifests import Context, Manifest, Result
from extraction_pipeline.visits.markdown_stage import Converted, stored_markdown
from extraction_pipeline.visits.selector_stage import stamp


def read_by_model(job: Job, manifest: Manifest) -> Manifest:
    if not job.settings.model:
        return msgspec.structs.replace(manifest, facts={"model": "none set", "model calls": 0})
    learned, context = job.get(manifest.learned, Learned), job.get(manifest.context, Context)
    briefing = Briefing(context.observed_at, context.version, context.memory.some_keys)
    visits = [msgspec.structs.replace(visit) for visit in manifest.visits]
    for visit in (visit for visit in visits if not visit.failure):
        try:
            crawl, result = job.get(visit.crawl, Crawl), job.get(visit.result, Result)
            markdown = stored_markdown(job, manifest, visit)
            calls = ask_model(
                job,
                crawl,
                learned,
                result,
                briefing,
                visit.id,
                audits=visit.live,
                markdown=markdown,
            )
        except Exception as error:
            visit.failure = describe_error(error)
            continue
        visit.llm_calls = visit.llm_calls + calls
        visit.result = job.put(f"{visit.id}.modelled", result)
    facts = _facts(job.settings.model, [call for visit in visits for call in visit.llm_calls])
    path = job.put("learned.modelled", learned)
    return msgspec.structs.replace(manifest, visits=visits, learned=path, facts=facts)


def ask_model(
    job: Job,
    crawl: Crawl,
    learned: Learned,
    result: Result,
    briefing: Briefing,
    seed: str,
    *,
    audits: bool,
    markdown: Converted | None = None,
) -> list[LlmCall]:
    """Updates `learned` and `result` in place."""
    if not job.settings.model:
        return []
    extractor = job.extractor()
    for role, schema in job.source.schemas.items():
        results = result.pages[role]
        readings = {url: page.reading for url, page in results.items() if page.step == "fast"}
        reader = Reader(schema, role, learned)
        pages = job.pages(crawl, role, result.carried[role]).only(readings)
        model = ModelPass(
            extractor, briefing, reader, pages, readings, markdown=(markdown or {}).get(role)
        )
        model.run()
        if audits:
            audit(model, job.source.options.llm.audit, seed)
        reader.remember()
        result.repairs += reader.repairs
        for url, reading in readings.items():
            results[url].reading = reading
            results[url].step = "model" if url in model.answers else "fast"
    result.restamp(stamp(job, learned))
    return extractor.calls


def _facts(model: str, calls: list[LlmCall]) -> dict[str, object]:
    paid = [call for call in calls if not call.cached]
    facts: dict[str, object] = {
        "model": model,
        "model calls": len(paid),
        "cached replies": len(calls) - len(paid),
        "failed calls": sum(bool(call.error) for call in paid),
        "input tokens": sum(call.input_tokens for call in paid),
        "output tokens": sum(call.output_tokens for call in paid),
    }
    if costs := [call.cost for call in paid if call.cost is not None]:
        facts["cost in US dollars"] = round(sum(costs), 6)
    return facts
