"""Find a job posting's employer. No one sign names it on every site, so several signs vote.

The title "Tea Taster at Brew Co" and the heading "About Brew Co" are two mentions of one name. Each
kind of mention is a feature in the table `employer` of `ranking/weights.toml`.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from extraction_pipeline.common.values import fold
from extraction_pipeline.extraction.presets.findings import Answer, Finding, finding_from_ranking
from extraction_pipeline.extraction.presets.headings import TITLE_SEPARATOR, link_around
from extraction_pipeline.extraction.presets.job_posting import (
    EMPLOYMENT_TYPES,
    MAX_FACT_LENGTH,
    Posting,
    is_place,
)
from extraction_pipeline.extraction.ranking import Candidate, rank

_MAX_WORDS = 7  # in a name
_WORKING_TERMS = (*EMPLOYMENT_TYPES, "remote", "on_site")
_IN_BRACKETS = re.compile(r" ?\([^)]*\)")

Mention = tuple[str, str]  # a feature, and the name


def read_employer(posting: Posting) -> Answer:
    """Return the name that the page's labels, links, titles and text support best."""
    mentions = (*_names_on_page(posting), *_in_titles(posting), *_names_in_phrases(posting))
    text = "\n".join(line.text for line in posting.body.prose)
    candidates: dict[str, Candidate[Finding]] = {}
    for feature, mention in mentions:
        if not _may_be_a_name(posting, name := mention.strip(" ?!:,")):
            continue
        # Merge "Acme" and "Acme Ltd". Keep the first spelling, as the surest evidence comes first.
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


def _names_on_page(posting: Posting) -> Iterator[Mention]:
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
    """Yield the names in the page's titles and in its site name."""
    page, best = posting.page, posting.titles.best
    for title in page.titles if best else ():
        before, found, after = title.partition(best.value if best else "")
        rest = TITLE_SEPARATOR.split(f" {after.strip()}")
        if at := re.match(r" ?@", rest[0]) or page.lexicon["at_company"].match(rest[0], 1):
            yield "after_title", rest[0][at.end() :]
        elif found:
            yield from (("in_title", each) for each in (*TITLE_SEPARATOR.split(before), *rest[1:]))
    yield "site_name", page.data.meta.get("og:site_name", "")


def _names_in_phrases(posting: Posting) -> Iterator[Mention]:
    """Yield the names in phrases such as "About Acme", "At Acme, we" and "Acme is a"."""
    lexicon = posting.page.lexicon
    for line in posting.lines.all[posting.body.top :]:
        start = _IN_BRACKETS.sub("", line.text[: 2 * MAX_FACT_LENGTH])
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
    # Reject a text that is empty, too long, or mostly lower-case words.
    if not 0 < len(words) <= _MAX_WORDS or 2 * sum(map(str.islower, words)) > len(words):
        return False
    is_title = best is not None and fold(best.value) in fold(name)
    if posting.page.lexicon[_WORKING_TERMS].search(name.lower()):
        return False
    return not (is_title or posting.is_boilerplate(name) or is_place(name, posting.page.locale))
