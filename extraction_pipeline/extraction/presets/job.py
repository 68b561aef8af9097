"""Read a job's fields from schema.org data and the visible posting."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from extraction_pipeline.common.values import FIELD_TYPES, PRICE, FoundValue, Locale
from extraction_pipeline.common.values.text import to_ascii_forms
from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Described,
    Finding,
    Findings,
    Unrecognized,
    finding_from_ranking,
    main_item,
    page_address,
    parse_finding,
    parse_money,
    records_of_items,
)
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

# Read pay as postings write it: "$60k – $70k a year", "ab 4.200 € brutto", "$95,000+".
# --------------------------------------------------------------------------------------------------

_PERIODS = ("hour", "day", "week", "month", "year")
_REACH = 30  # characters on each side of the figures that may qualify them
_SCALES = {"k": 1000, "万": 10000}


class Pay(NamedTuple):
    """Hold a range of pay. An open end is None, and a single sum is both ends."""

    low: str | None
    high: str | None
    currency: str | None
    period: str | None


def read_pay(text: str, locale: Locale) -> Pay | None:
    """Return the first sum or range of sums in a text, preferring one with a currency."""
    text = to_ascii_forms(text)
    sums = list(PRICE.find(text, locale))
    lexicon = locale.lexicon
    lower = text.lower()
    sums = [each for each in sums if Decimal(each.value) != 0]
    if not sums:
        return None
    number = next((number for number, each in enumerate(sums) if each.currency), 0)
    first = last = sums[number]
    if number and _are_joined(lower, sums[number - 1], first, locale):
        first = sums[number - 1]
    elif sums[number + 1 :] and _are_joined(lower, last, sums[number + 1], locale):
        last = sums[number + 1]
    before, after = lower[: first.start][-_REACH:].strip(), lower[last.end :][:_REACH].strip()
    low, high = abs(Decimal(first.value)), abs(Decimal(last.value))
    # In "60-70k", the "k" applies to both numbers.
    scale = next((n for sign, n in _SCALES.items() if sign in lower[last.start : last.end]), 1)
    low = low * scale if low * scale <= high else low
    if low > high:
        return None
    ends: list[str | None] = [f"{low:f}", f"{high:f}"]
    if first is last:
        # In "$90,000 + bonus", the sign adds something else.
        is_open = text[last.end :].startswith(("+", "~", "〜")) or after == "+"
        if (is_open and not lexicon["not_pay"].match(after.lstrip("+ "))) or _qualifies(
            "at_least", before, after, locale
        ):
            ends[1] = None
        elif _qualifies("at_most", before, after, locale):
            ends[0] = None
    periods = (
        (match.start(), period)
        for period in _PERIODS
        if (match := lexicon[f"per_{period}"].search(f"{after} {before}"))
    )
    period = min(periods, default=(0, None))[1]
    return Pay(ends[0], ends[1], first.currency or last.currency, period)


def _are_joined(text: str, first: FoundValue, second: FoundValue, locale: Locale) -> bool:
    between = text[first.end : second.start]
    for period in _PERIODS:  # "$20/hr - $25/hr"
        between = locale.lexicon[f"per_{period}"].sub("", between)
    # Drop the ",-" that stands for zero cents, as in "4.200,- bis 4.800,-".
    between = re.sub(r"^[,.]-+ ", "", between).strip()
    joiners = (locale.lexicon["range"], locale.lexicon["and"])
    return not between or any(joiner.fullmatch(between) for joiner in joiners)


def _qualifies(concept: str, before: str, after: str, locale: Locale) -> bool:
    """Return True if a phrase such as "up to" comes right before or after the amount."""
    words = locale.lexicon[concept]
    ends = (match.end() for match in words.finditer(before))
    return len(before.rstrip(" .:")) in ends or bool(words.match(after))


# Read the jobs that a page declares in schema.org data.
# --------------------------------------------------------------------------------------------------

_ADDRESS_PARTS = ("addressLocality", "addressRegion", "addressCountry")
_NUMBER = re.compile(r"[\d.,]+")
_UNIT_PERIODS = {
    **{period: period for period in ("hour", "day", "week", "month", "year")},
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    **dict.fromkeys(("yearly", "annual", "annually"), "year"),
}


def described_jobs(page: Page) -> list[Described]:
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
        **_declared_salary(item, markup, locale, syntax),
    }


def _places(item: Item, markup: SchemaOrg) -> set[str]:
    places = set(markup.texts(item, "jobLocation"))
    addresses = set()
    for place in markup.children(item, "jobLocation"):
        address = next(iter(markup.children(place, "address")), place)
        parts = dict.fromkeys(markup.text(address, part) for part in _ADDRESS_PARTS)
        addresses.add(", ".join(filter(None, parts)) or markup.text(place, "address", "name"))
    return addresses - {""} or places


def _declared_salary(item: Item, markup: SchemaOrg, locale: Locale, syntax: str) -> Findings:
    salary = next(iter(markup.children(item, "baseSalary")), {"value": item.get("baseSalary")})
    amount = {**salary, **next(iter(markup.children(salary, "value")), {})}
    currency = markup.text(amount, "currency") or markup.text(item, "salaryCurrency")
    low, high, only = (
        parse_money(amount.get(name), currency, locale, syntax)
        for name in ("minValue", "maxValue", "value")
    )
    unit = markup.text(amount, "unitText")
    period = _UNIT_PERIODS.get(unit.lower())
    # Sites put whole phrases where one number belongs.
    text = markup.text(amount, "value")
    if not (low or high or _NUMBER.fullmatch(text)) and (pay := read_pay(text, locale)):
        low, high = (parse_money(end, currency or pay.currency, locale, syntax) for end in pay[:2])
        only, period = None, period or pay.period
    return {
        "salary_min": low or only,
        "salary_max": high or only,
        "salary_period": Finding(period, unit, syntax) if period else None,
    }


# Read a job's location, type, pay and dates from the visible posting.
# --------------------------------------------------------------------------------------------------

SALARY_FIELDS = ("salary_min", "salary_max", "salary_period")


def read_terms(posting: Posting) -> Findings:
    """Return the posting's location, remote flag, employment type, salary and dates."""
    lexicon = posting.page.lexicon
    pairs = (pair for pair in posting.page.labels.pairs if posting.body.is_own(pair.element))
    facts = [fact.text for fact in posting.summary]
    facts += [
        f"{pair.label}: {pair.value}" for pair in pairs if len(pair.value) <= MAX_LABEL_LENGTH
    ]
    # Keep values of at most four words. A longer sentence may say what the job is not.
    facts = [fact for fact in facts if len(fact.rpartition(":")[2].split()) <= 4]

    def saying(concept: str) -> list[str]:
        return [fact for fact in facts if lexicon[concept].search(fact.lower())]

    kinds = {kind.replace("_", " "): said[0] for kind in EMPLOYMENT_TYPES if (said := saying(kind))}
    remote = [] if saying("on_site") else saying("remote")
    snippet = ", ".join(dict.fromkeys(kinds.values()))
    return {
        "location": _location(posting),
        "remote": Finding(True, remote[0], "the posting") if remote else None,
        "employment_type": Finding(", ".join(kinds), snippet, "the posting") if kinds else None,
        **_salary(posting),
        "posted": _date(posting, "published"),
        "closes": _date(posting, "closing_label"),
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
        is_other = any(lexicon[each].fullmatch(lower) for each in ("location_label", "on_site"))
        is_other = is_other or ":" in lower or bool(lexicon["legal_form"].search(lower))
        is_named = any(each.is_named("location_markup") for each in fact.element.upwards(3, 4))
        if not is_other and (is_named or is_place(fact.text, locale)):
            propose(fact, named_location=is_named)
    return finding_from_ranking(rank(candidates, "job_location"))


def _with_places_joined(posting: Posting) -> list[Fact]:
    """Return the summary's facts, with consecutive places joined into one."""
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


def _salary(posting: Posting) -> Findings:
    page, candidates = posting.page, []
    lexicon = page.lexicon
    summary = {posting.lines.of(fact.element) for fact in posting.summary}
    for line in dict.fromkeys(posting.lines.of(amount.element) for amount in page.amounts):
        caption = posting.lines.caption_of(line)
        for text in line.text.split(". ") if is_body_line(line) else [line.text]:
            if not (pay := read_pay(text, page.locale)) or not pay.currency:
                continue
            is_captioned = bool(lexicon["salary_label"].search(caption.lower()))
            if is_captioned and not pay.period:
                pay = read_pay(f"{caption} {text}", page.locale) or pay
            features = {
                "labelled": is_captioned or bool(lexicon["salary_label"].search(text.lower())),
                "named_salary": any(
                    e.is_named("salary_markup") for e in line.element.upwards(3, 4)
                ),
                "in_summary": line in summary,
                "has_period": pay.period is not None,
                "is_range": pay.low != pay.high,
                "not_pay": _is_other_money(posting, text),
                "in_teaser": not posting.body.is_own(line.element),
            }
            candidates.append(Candidate(pay[:3], features, pay, line.element.node, text))
    decision = rank(candidates, "salary")
    if not (best := decision.best):
        doubt = Abstention("The posting names several salaries") if decision.rival else None
        return dict.fromkeys(SALARY_FIELDS, doubt)
    same = (each.origin for each in decision.ranked if each.value == best.value)
    period = next((pay.period for pay in same if pay.period), None)
    low, high = (
        parse_money(end, best.origin.currency, page.locale, "the posting") for end in best.value[:2]
    )
    return {
        "salary_min": low and Finding(low.value, best.snippet, low.note, low.currency),
        "salary_max": high and Finding(high.value, best.snippet, high.note, high.currency),
        "salary_period": Finding(period, best.snippet, "the posting") if period else None,
    }


def _is_other_money(posting: Posting, text: str) -> bool:
    """Return True if a text's amount is not the pay, such as a bonus.

    In "$90,000 plus bonus", the amount is still the pay.
    """
    lexicon, lower = posting.page.lexicon, text.lower()
    other = lexicon["not_pay"].search(lower)
    if other is None:
        return False
    before = lower[: other.start()]
    return not any(map(str.isdigit, before)) or not any(
        sign in before for sign in ("+", "plus", "•")
    )


def _date(posting: Posting, label: str) -> Answer:
    return finding_from_ranking(rank(_labelled_dates(posting, label), "job_date"))


def _labelled_dates(posting: Posting, label: str) -> Iterator[Candidate[Finding]]:
    page = posting.page
    for line in posting.lines.all:
        if is_body_line(line) or not any(map(str.isdigit, line.text)):
            continue
        start = 0
        for day in FIELD_TYPES["date"].find(line.text, page.locale):
            caption = line.text[start : day.start] or posting.lines.caption_of(line)
            caption, start = caption.lower().strip(" :：,.|·•-"), day.end
            is_closing = bool(page.lexicon["closing_label"].search(caption))
            # A closing label such as "Apply by" fits only the closing date, never the posting date.
            words = page.lexicon[label].match(caption) if not is_closing else label != "published"
            if words and len(caption) <= MAX_LABEL_LENGTH and posting.body.is_own(line.element):
                origin = Finding(day.value, line.text, "the posting")
                yield Candidate(day.value, {"labelled": True}, origin)


# Read a job's fields from schema.org data and the visible posting.
# --------------------------------------------------------------------------------------------------

# Such as "Leipzig, DE".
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
        declared = main_item(described_jobs(page), page, "job")
    except Unrecognized:
        return False
    return declared is not None or _looks_like_a_job(page.part(Posting))


def _with_gaps_filled(declared: Findings, shown: Findings) -> Findings:
    """Fill the gaps in the declared job from the visible posting, if that is the same job."""
    ours, theirs = declared["title"], shown["title"]
    is_same = isinstance(ours, Finding) and isinstance(theirs, Finding)
    if not is_same or title_similarity(ours.value, [theirs.value]) < SAME_NAME:  # type: ignore[union-attr]
        return declared | {"url": declared["url"] or shown["url"]}
    job = {name: answer or shown[name] for name, answer in declared.items()}
    stated, seen = (
        {_figure(each[name]) for name in SALARY_FIELDS[:2]} for each in (declared, shown)
    )
    # Prefer the page's open range, such as "$95,000+", if the markup has only that one figure.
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
