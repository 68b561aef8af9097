"""Read a job's fields from schema.org data and the visible posting."""

import re
from collections import Counter

from extraction_pipeline.extraction.presets.findings import (
    Answer,
    Finding,
    Findings,
    Unrecognized,
    page_address,
)
from extraction_pipeline.extraction.presets.findings_subjects import (
    finding_from_ranking,
    main_item,
    records_of_items,
)
from extraction_pipeline.extraction.presets.job import SALARY_FIELDS, read_terms
from extraction_pipeline.extraction.presets.job_declared import described_jobs
from extraction_pipeline.extraction.presets.job_posting import MAX_FACT_LENGTH, Posting, facts_in
from extraction_pipeline.extraction.presets.job_posting_employer import read_employer
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.content.titles import SAME_NAME, title_similarity
from extraction_pipeline.page.structured_data import is_product
from extraction_pipeline.sources import Schema

_TOWN_AND_CODE = re.compile(r"([^,;]+), [A-Z]{2}")


def read_jobs(schema: Schema, page: Page) -> list[Findings]:
    """Return the page's job or, for a listing, those that its schema.org data describes."""
    described = described_jobs(page)
    if schema.many:
        return records_of_items(described, "job")
    declared = main_item(described, page, "job")
    posting = page.part(Posting)
    if not declared and not _looks_like_a_job(posting):
        hint = " For a list, set `records: many`." if described else ""
        raise Unrecognized(f"The page shows no job of its own.{hint}")
    shown: Findings = {
        "title": finding_from_ranking(posting.titles),
        "company": read_employer(posting),
        **read_terms(posting),
        "url": page_address(page),
    }
    if not declared:
        return [shown]
    job = _completed(declared, shown)
    return [job | {"location": _as_shown(job["location"], posting)}]


def _as_shown(location: Answer, posting: Posting) -> Answer:
    """Spell a declared place as the page does, such as "Leipzig, Germany" for "Leipzig, DE"."""
    if not isinstance(location, Finding) or not (coded := _TOWN_AND_CODE.fullmatch(location.value)):
        return location
    facts = (fact for line in posting.lines.all for fact in facts_in(line))
    for text, element in facts:
        town, _, country = text.partition(", ")
        is_place = town == coded[1] and country.replace(" ", "").isalpha() and len(country) < 20
        if is_place and posting.page.regions.of(element.node) is Region.MAIN:
            return Finding(text, text, f"the posting, and {location.note}")
    return location


def is_job(page: Page) -> bool:
    """Return True if the page is one job posting."""
    try:
        declared = main_item(described_jobs(page), page, "job")
    except Unrecognized:
        return False
    return declared is not None or _looks_like_a_job(page.part(Posting))


def _completed(declared: Findings, shown: Findings) -> Findings:
    """Fill the gaps in the declared job from the visible posting, if that is the same job."""
    ours, theirs = declared["title"], shown["title"]
    is_same = isinstance(ours, Finding) and isinstance(theirs, Finding)
    if not is_same or title_similarity(ours.value, [theirs.value]) < SAME_NAME:  # type: ignore[union-attr]
        return declared | {"url": declared["url"] or shown["url"]}
    job = {name: answer or shown[name] for name, answer in declared.items()}
    stated, seen = (
        {_figure(each[name]) for name in SALARY_FIELDS[:2]} for each in (declared, shown)
    )
    # Markup has one figure where the page says "$95,000+".
    is_bound = len(stated) == 1 and seen == stated | {None}
    salary = shown if stated == {None} or is_bound else declared
    period = declared["salary_period"] or (
        shown["salary_period"] if seen >= stated - {None} else None
    )
    return job | {name: salary[name] for name in SALARY_FIELDS[:2]} | {"salary_period": period}


def _figure(answer: object) -> str | None:
    return answer.value if isinstance(answer, Finding) else None


def _looks_like_a_job(posting: Posting) -> bool:
    page, lexicon = posting.page, posting.page.lexicon
    captions = (
        line.text.lower() for line in posting.lines.all if len(line.text) <= MAX_FACT_LENGTH
    )
    buttons = (each.attribute("value").lower() for each in page.outline.by_kind["input"])
    can_apply = any(lexicon["apply"].match(text) for text in (*captions, *buttons))
    if not (can_apply or posting.sections) or not posting.titles.best:
        return False
    sections = Counter(line.text.lower() for line in posting.sections)
    terms = read_terms(posting)
    told = [terms[name] for name in ("location", "employment_type", "salary_min", "closes")]
    address = (page.final_url or page.url).lower()
    features = {
        "sections": min(len(sections), 3),
        "terms": min(sum(map(bool, told)), 3),
        "prose": bool(posting.body.prose),
        "can_apply": can_apply,
        "job_address": bool(lexicon["job_markup"].search(address)),
        "one_of_many": posting.body.is_one_of_many or max(sections.values(), default=0) > 2,
        "for_sale": any(is_product(item) for _, item, _ in page.schema_org.items),
    }
    return rank([Candidate(True, features, None)], "job").best is not None
