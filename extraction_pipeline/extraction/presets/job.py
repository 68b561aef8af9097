"""Read a job's location, type, pay and dates from the visible posting."""

from collections.abc import Iterator

from extraction_pipeline.common.values import FIELD_TYPES
from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
    Findings,
    parse_money,
)
from extraction_pipeline.extraction.presets.findings_subjects import finding_from_ranking
from extraction_pipeline.extraction.presets.job_pay import read_pay
from extraction_pipeline.extraction.presets.job_posting import (
    EMPLOYMENT_TYPES,
    MAX_FACT_LENGTH,
    Fact,
    Posting,
)
from extraction_pipeline.extraction.presets.job_posting_places import is_place
from extraction_pipeline.extraction.presets.text import is_body_line
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH

SALARY_FIELDS = ("salary_min", "salary_max", "salary_period")


def read_terms(posting: Posting) -> Findings:
    """Return the posting's location, remote flag, employment type, salary and dates."""
    lexicon = posting.page.lexicon
    pairs = (pair for pair in posting.page.labels.pairs if posting.body.is_own(pair.element))
    facts = [fact.text for fact in posting.summary]
    facts += [
        f"{pair.label}: {pair.value}" for pair in pairs if len(pair.value) <= MAX_LABEL_LENGTH
    ]
    # A sentence may mention what the job is not.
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
    """Return True if a text's sum is not the pay. That of "$90,000 plus bonus" still is."""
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
            words = page.lexicon[label].match(caption) if not is_closing else label != "published"
            if words and len(caption) <= MAX_LABEL_LENGTH and posting.body.is_own(line.element):
                origin = Finding(day.value, line.text, "the posting")
                yield Candidate(day.value, {"labelled": True}, origin)
