"""Read a job's fields from schema.org data and the visible posting.

This is `preset: job`. What a JobPosting item declares comes first, and the visible page fills its
gaps. A page without such an item is read if it looks like a posting, by sections such as "Your
tasks", a location and a way to apply. Any other page raises Unrecognized.

Visible terms such as the location come only from labelled values and the short facts near the
title, since a paragraph may speak of other places and other jobs.
"""

import re
from collections import Counter

from extraction_pipeline.common.values import FIELD_TYPES, Locale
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
from extraction_pipeline.extraction.presets.job_pay import declared_salary, shown_salary
from extraction_pipeline.extraction.presets.job_posting import (
    EMPLOYMENT_TYPES,
    MAX_FACT_LENGTH,
    Fact,
    Posting,
    facts_in,
    is_place,
    read_employer,
)
from extraction_pipeline.extraction.presets.text import is_body_line
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Item, Page, Region
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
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
        **page.part(_read_terms),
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
        is_same_town = town == coded[1] and country.replace(" ", "").isalpha() and len(country) < 20
        if is_same_town and posting.page.regions.of(element.node) is Region.MAIN:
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
    # The two ends of a salary come from one place, so that they belong together. `stated` has the
    # declared figures, and `seen` has the page's minimum and maximum, with "" for a missing one.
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
    terms = page.part(_read_terms)
    stated = [terms[name] for name in ("location", "employment_type", "salary_min", "closes")]
    address = (page.final_url or page.url).lower()
    features = {
        "sections": min(len(sections), 3),
        "terms": min(sum(map(bool, stated)), 3),
        "prose": bool(posting.body.prose),
        "can_apply": can_apply,
        "job_address": bool(lexicon["job_markup"].search(address)),
        # A section heading that occurs three times means that the page has several postings.
        "one_of_many": posting.body.is_one_of_many or max(sections.values(), default=0) > 2,
        "for_sale": any(is_product(item) for _, item, _ in page.schema_org.items),
    }
    # With a single candidate, `rank` only tests the weighted sum against its minimum.
    return rank([Candidate(value=True, features=features, origin=None)], "job").best is not None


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
    """Return each job location as "town, region, country", or else as the plain text given."""
    places = set(markup.texts(item, "jobLocation"))
    addresses = set()
    for place in markup.children(item, "jobLocation"):
        address = next(iter(markup.children(place, "address")), place)
        parts = dict.fromkeys(markup.text(address, part) for part in _ADDRESS_PARTS)
        addresses.add(", ".join(filter(None, parts)) or markup.text(place, "address", "name"))
    return addresses - {""} or places


def _read_terms(page: Page) -> Findings:
    """Return the posting's location, remote flag, employment type, salary and dates."""
    posting, lexicon = page.part(Posting), page.lexicon
    pairs = (pair for pair in page.labels.pairs if posting.body.is_own(pair.element))
    facts = [fact.text for fact in posting.summary]
    facts += [
        f"{pair.label}: {pair.value}" for pair in pairs if len(pair.value) <= MAX_LABEL_LENGTH
    ]
    # Keep values of at most four words. A longer sentence may say what the job is not.
    facts = [fact for fact in facts if len(fact.rpartition(":")[2].split()) <= 4]

    def saying(concept: str) -> list[str]:
        return [fact for fact in facts if lexicon[concept].search(fact.lower())]

    kinds = {kind.replace("_", " "): said[0] for kind in EMPLOYMENT_TYPES if (said := saying(kind))}
    # Any fact such as "hybrid" or "not remote" overrules "remote".
    remote = [] if saying("on_site") else saying("remote")
    snippet = ", ".join(dict.fromkeys(kinds.values()))
    dates = _labelled_dates(posting)
    return {
        "location": _location(posting),
        "remote": Finding(True, remote[0], "the posting") if remote else None,
        "employment_type": Finding(", ".join(kinds), snippet, "the posting") if kinds else None,
        **shown_salary(posting),
        "posted": finding_from_ranking(rank(dates["posted"], "job_date")),
        "closes": finding_from_ranking(rank(dates["closes"], "job_date")),
    }


def _location(posting: Posting) -> Answer:
    locale = posting.page.locale
    lexicon = posting.page.lexicon
    candidates = []

    def propose(fact: Fact, **features: bool) -> None:
        origin = Finding(fact.text, fact.text, "the posting")
        features["known_place"] = is_place(fact.text, locale)
        features["only_remote"] = bool(lexicon["remote"].fullmatch(fact.text.lower()))
        placed = {**features, **posting.body.placement(fact.element)}
        candidates.append(Candidate(fact.text, placed, origin, fact.element.node))

    for fact in posting.labelled("location_label"):
        if len(fact.text) <= MAX_FACT_LENGTH:
            propose(fact, labelled=True)
    for fact in _with_places_joined(posting):
        lower = fact.text.lower()
        is_label = ":" in lower or lexicon["location_label", "on_site"].fullmatch(lower)
        if is_label or lexicon["legal_form"].search(lower):  # "York Ltd" is no place
            continue
        # A class such as "location" on the element or two small ancestors (of up to 4 text nodes).
        around = fact.element.upwards(levels=3, size=4)
        is_named = any(each.is_named("location_markup") for each in around)
        if is_named or is_place(fact.text, locale):
            propose(fact, named_location=is_named)
    return finding_from_ranking(rank(candidates, "job_location"))


def _with_places_joined(posting: Posting) -> list[Fact]:
    """Return the summary's facts, with consecutive places in the same markup joined into one."""
    facts: list[Fact] = []
    was_place = False
    for fact in posting.summary:
        is_one = is_place(fact.text, posting.page.locale)
        if is_one and was_place and fact.element.names == facts[-1].element.names:
            facts[-1] = Fact(f"{facts[-1].text}; {fact.text}", facts[-1].element)
        else:
            facts.append(fact)
        was_place = is_one
    return facts


def _labelled_dates(posting: Posting) -> dict[str, list[Candidate[Finding]]]:
    """Return the dates after a label such as "Posted" or "Apply by", by the name of their field."""
    page = posting.page
    dates: dict[str, list[Candidate[Finding]]] = {"posted": [], "closes": []}
    for line in posting.lines.all:
        if is_body_line(line) or not any(map(str.isdigit, line.text)):
            continue
        start = 0
        for day in FIELD_TYPES["date"].find(line.text, page.locale):
            # The label is the text since the previous date on this line, or else the line before.
            caption = line.text[start : day.start] or posting.lines.caption_of(line)
            caption, start = caption.lower().strip(" :：,.|·•-"), day.end
            if len(caption) > MAX_LABEL_LENGTH or not posting.body.is_own(line.element):
                continue
            origin = Finding(day.value, line.text, "the posting")
            if page.lexicon["closing_label"].search(caption):
                dates["closes"].append(Candidate(day.value, {"labelled": True}, origin))
            elif page.lexicon["published"].match(caption):
                dates["posted"].append(Candidate(day.value, {"labelled": True}, origin))
    return dates
