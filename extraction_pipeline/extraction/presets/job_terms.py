"""Read a job's location, type of employment and dates from the visible posting.

"Location: York · Full-time · Apply by 1 March 2026" gives three fields. Only labelled values and
the short facts near the title are read, since a paragraph may speak of other places and other jobs.
"""

from extraction_pipeline.common.values import FIELD_TYPES
from extraction_pipeline.extraction.presets.findings import (
    Answer,
    Finding,
    Findings,
    finding_from_ranking,
)
from extraction_pipeline.extraction.presets.job_pay import shown_salary
from extraction_pipeline.extraction.presets.job_posting import (
    EMPLOYMENT_TYPES,
    MAX_FACT_LENGTH,
    Fact,
    Posting,
    is_place,
)
from extraction_pipeline.extraction.presets.text import is_body_line
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Page
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH


def read_terms(page: Page) -> Findings:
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
        is_named = any(each.is_named("location_markup") for each in fact.element.upwards(3, 4))
        if is_named or is_place(fact.text, locale):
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


def _labelled_dates(posting: Posting) -> dict[str, list[Candidate[Finding]]]:
    """Return the dates after a label such as "Posted" or "Apply by", by the name of their field."""
    page = posting.page
    dates: dict[str, list[Candidate[Finding]]] = {"posted": [], "closes": []}
    for line in posting.lines.all:
        if is_body_line(line) or not any(map(str.isdigit, line.text)):
            continue
        start = 0
        for day in FIELD_TYPES["date"].find(line.text, page.locale):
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
