"""Read a job's fields from schema.org data and the visible posting.

This is `preset: job`. What a JobPosting item declares comes first, and the visible page fills its
gaps. A page without such an item is read if it looks like a posting, by sections such as "Your
tasks", a location and a way to apply. Any other page raises Unrecognized.
"""

import re
from collections import Counter

from extraction_pipeline.common.values import Locale
from extraction_pipeline.extraction.presets.findings import (
    Answer,
    Described,
    Finding,
    Findings,
    Unrecognized,
    finding_from_ranking,
    main_item,
    page_address,
    parse_finding,
    records_of_items,
    value_of,
)
from extraction_pipeline.extraction.presets.job_employer import read_employer
from extraction_pipeline.extraction.presets.job_pay import declared_salary
from extraction_pipeline.extraction.presets.job_posting import (
    MAX_FACT_LENGTH,
    Posting,
    facts_in,
)
from extraction_pipeline.extraction.presets.job_terms import read_terms
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Item, Page, Region
from extraction_pipeline.page.content.titles import SAME_NAME, title_similarity
from extraction_pipeline.page.structured_data import SchemaOrg, is_product, types_of
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.schema import PRESET_FIELDS

_SALARY_ENDS = ("salary_min", "salary_max")
_ADDRESS_PARTS = ("addressLocality", "addressRegion", "addressCountry")
# Such as "Leipzig, DE".
_TOWN_AND_CODE = re.compile(r"([^,;]+), [A-Z]{2}")


def read_jobs(schema: Schema, page: Page) -> list[Findings]:
    """Return the page's job or, for a listing, those that its schema.org data describes."""
    described = _described_jobs(page)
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
        **page.part(read_terms),
        "url": page_address(page),
    }
    if not declared:
        return [shown]
    job = _with_gaps_filled(declared, shown)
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
        declared = main_item(_described_jobs(page), page, "job")
    except Unrecognized:
        return False
    return declared is not None or _looks_like_a_job(page.part(Posting))


def _with_gaps_filled(declared: Findings, shown: Findings) -> Findings:
    """Fill the gaps in the declared job from the visible posting, if that is the same job."""
    if title_similarity(value_of(declared, "title"), [value_of(shown, "title")]) < SAME_NAME:
        return declared | {"url": declared["url"] or shown["url"]}
    job = {name: answer or shown[name] for name, answer in declared.items()}
    # The two ends of a salary come from one place, so that they belong together.
    stated = {value_of(declared, name) for name in _SALARY_ENDS} - {""}
    seen = [value_of(shown, name) for name in _SALARY_ENDS]
    # Prefer the page's open range, such as "$95,000+", if the markup has only that one figure.
    is_open_range = len(stated) == 1 and set(seen) == stated | {""}
    salary = shown if not stated or is_open_range else declared
    if not stated.issubset(seen):  # the page's period belongs to other figures
        job["salary_period"] = declared["salary_period"]
    return job | {name: salary[name] for name in _SALARY_ENDS}


def _looks_like_a_job(posting: Posting) -> bool:
    """Return True if the features of a page without schema.org data are those of one posting."""
    page, lexicon = posting.page, posting.page.lexicon
    captions = (
        line.text.lower() for line in posting.lines.all if len(line.text) <= MAX_FACT_LENGTH
    )
    buttons = (each.attribute("value").lower() for each in page.outline.by_kind["input"])
    can_apply = any(lexicon["apply"].match(text) for text in (*captions, *buttons))
    if not (can_apply or posting.sections) or not posting.titles.best:
        return False
    sections = Counter(line.text.lower() for line in posting.sections)
    terms = page.part(read_terms)
    stated = [terms[name] for name in ("location", "employment_type", "salary_min", "closes")]
    address = (page.final_url or page.url).lower()
    features = {
        "sections": min(len(sections), 3),
        "terms": min(sum(map(bool, stated)), 3),
        "prose": bool(posting.body.prose),
        "can_apply": can_apply,
        "job_address": bool(lexicon["job_markup"].search(address)),
        "one_of_many": posting.body.is_one_of_many or max(sections.values(), default=0) > 2,
        "for_sale": any(is_product(item) for _, item, _ in page.schema_org.items),
    }
    return rank([Candidate(True, features, None)], "job").best is not None


def _described_jobs(page: Page) -> list[Described]:
    """Return the fields of each JobPosting item, and whether it is an entry of a list."""
    markup = page.schema_org
    return [
        (_job(item, markup, page.locale, syntax), in_list)
        for syntax, item, in_list in markup.items
        if "jobposting" in types_of(item)
    ]


def _job(item: Item, markup: SchemaOrg, locale: Locale, syntax: str) -> Findings:
    # Lists are sorted, so that a site that shuffles them changes nothing.
    kinds = {re.sub(r"[_-]", " ", kind).lower() for kind in markup.texts(item, "employmentType")}
    texts = {
        "title": markup.text(item, "title", "name"),
        "company": markup.text(item, "hiringOrganization"),
        "location": "; ".join(sorted(_places(item, markup))),
        "employment_type": ", ".join(sorted(kinds)),
        "posted": markup.text(item, "datePosted"),
        "closes": markup.text(item, "validThrough"),
        "url": markup.text(item, "url"),
    }
    fields = PRESET_FIELDS["job"]
    remote = markup.text(item, "jobLocationType")
    return {
        **{name: parse_finding(fields[name], text, locale, syntax) for name, text in texts.items()},
        # The vocabulary has a word for remote work, and none for work on site.
        "remote": Finding(True, remote, syntax) if "telecommute" in remote.lower() else None,
        **declared_salary(item, markup, locale, syntax),
    }


def _places(item: Item, markup: SchemaOrg) -> set[str]:
    places = set(markup.texts(item, "jobLocation"))
    addresses = set()
    for place in markup.children(item, "jobLocation"):
        address = next(iter(markup.children(place, "address")), place)
        parts = dict.fromkeys(markup.text(address, part) for part in _ADDRESS_PARTS)
        addresses.add(", ".join(filter(None, parts)) or markup.text(place, "address", "name"))
    return addresses - {""} or places
