"""Find a posting's employer. No one sign names it on every site, so several signs vote."""

import re
from collections.abc import Iterator
from itertools import pairwise

from extraction_pipeline.common.values import fold
from extraction_pipeline.extraction.presets.findings import Answer, Finding
from extraction_pipeline.extraction.presets.findings_subjects import finding_from_ranking
from extraction_pipeline.extraction.presets.job_posting import (
    MAX_FACT_LENGTH,
    WORKING_TERMS,
    Posting,
)
from extraction_pipeline.extraction.presets.job_posting_places import is_place
from extraction_pipeline.extraction.presets.text_lines import link_around
from extraction_pipeline.extraction.presets.text_site_names import TITLE_SEPARATOR
from extraction_pipeline.extraction.ranking import Candidate, rank

_MAX_WORDS = 7
_ASIDE = re.compile(r" ?\([^)]*\)")
_LOGO = re.compile(r"(?i)^logo\b\W*|\W*\blogo$")

Mention = tuple[str, str]  # a feature, and the name


def read_employer(posting: Posting) -> Answer:
    """Return the name that the page's labels, links, titles and text support best."""
    mentions = [
        (feature, name)
        for feature, text in (*_shown(posting), *_in_titles(posting), *_introduced(posting))
        if _may_be_a_name(posting, name := text.strip(" ?!:,"))
    ]
    text = "\n".join(line.text for line in posting.body.prose)
    candidates: dict[str, Candidate[Finding]] = {}
    for feature, name in mentions:
        # "Acme" and "Acme Ltd" are one, under the form that the surest sign has.
        words = f"{fold(name)} ".replace(",", "")
        key = next((k for k in candidates if k.startswith(words) or words.startswith(k)), words)
        if key not in candidates:
            features = {
                "legal_form": bool(posting.page.lexicon["legal_form"].search(name.lower())),
                "recurs": text.count(name.split()[0]) > 1,
            }
            candidates[key] = Candidate(key, features, Finding(name, name, "the posting"))
        candidates[key].features = {**candidates[key].features, feature: True}
    return finding_from_ranking(rank(candidates.values(), "employer"))


def _shown(posting: Posting) -> Iterator[Mention]:
    """Yield the names in labelled facts, in the summary and in links to company pages."""
    lexicon, body = posting.page.lexicon, posting.body
    yield from (("labelled", fact.text) for fact in posting.labelled("company_label"))
    for fact in posting.summary:
        around = list(fact.element.upwards(4, 2))
        link = link_around(fact.element)
        at = lexicon["at_company"].match(fact.text)
        name = fact.text[at.end() :] if at else fact.text
        if any(each.is_named("location_markup") for each in around):
            continue
        if any(each.is_named("company_markup") for each in around):
            yield "named_company", name
        if link and lexicon["company_path"].search(link.attribute("href")):
            yield "company_link", name
        if at or lexicon["legal_form"].search(name.lower()):
            yield "in_summary", name
    # "Acme — York, England"
    for fact, following in pairwise(posting.summary):
        is_together = posting.lines.of(fact.element) is posting.lines.of(following.element)
        if is_together and is_place(following.text, posting.page.locale):
            yield "in_summary", fact.text
    for link in posting.page.outline.by_kind["link"]:
        is_above = link.size and posting.lines.of(link).number < body.top and body.is_own(link)
        if is_above and lexicon["company_path"].search(link.attribute("href")):
            yield "company_link", posting.page.outline.texts[link.start].text


def _in_titles(posting: Posting) -> Iterator[Mention]:
    """Yield the names in the page's titles, its site name and its logo."""
    page, best = posting.page, posting.titles.best
    for title in page.titles if best else ():
        before, found, after = title.partition(best.value if best else "")
        rest = TITLE_SEPARATOR.split(f" {after.strip()}")
        if at := re.match(r" ?@", rest[0]) or page.lexicon["at_company"].match(rest[0], 1):
            yield "after_title", rest[0][at.end() :]
        elif found:
            yield from (("in_title", each) for each in (*TITLE_SEPARATOR.split(before), *rest[1:]))
    yield "site_name", page.data.meta.get("og:site_name", "")
    for image in page.outline.by_kind["image"][:3]:
        if "logo" in f"{image.names} {image.attribute('alt').lower()}":
            yield "logo", _LOGO.sub("", image.attribute("alt"))


def _introduced(posting: Posting) -> Iterator[Mention]:
    """Yield the names in phrases such as "About Acme", "At Acme, we" and "Acme is a"."""
    lexicon = posting.page.lexicon
    for line in posting.lines.all[posting.body.top :]:
        start = _ASIDE.sub("", line.text[: 2 * MAX_FACT_LENGTH])
        lower, found = start.lower(), []
        if (at := lexicon["at_company"].match(lower)) and "," in start:
            found.append(("introduced", start[at.end() :].partition(",")[0]))
        elif verb := lexicon["company_is"].search(lower):
            found.append(("introduced", start[: verb.start()]))
        if (about := lexicon["about_company"].match(lower)) and len(line.text) <= MAX_FACT_LENGTH:
            found.append(("has_section", start[about.end() :]))
        if found and posting.body.is_own(line.element):
            yield from found


def _may_be_a_name(posting: Posting, name: str) -> bool:
    words, best = name.split(), posting.titles.best
    if not 0 < len(words) <= _MAX_WORDS or 2 * sum(map(str.islower, words)) > len(words):
        return False
    is_title = best is not None and fold(best.value) in fold(name)
    if any(posting.page.lexicon[each].search(name.lower()) for each in WORKING_TERMS):
        return False
    return not (is_title or posting.is_boilerplate(name) or is_place(name, posting.page.locale))
