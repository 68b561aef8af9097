"""Find the parts of a visible job posting: its title, employer, sections and short facts.

The job preset reads each field from these parts. Under the title "Tea Taster", the line "Brew Co ·
York · Full-time" gives three facts, which make up the posting's "summary". Lines such as "Your
tasks" and "Requirements" head its sections.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import available_timezones

from propcache import cached_property

from extraction_pipeline.common.values import Locale, fold
from extraction_pipeline.common.values.locales import cldr_locale
from extraction_pipeline.extraction.presets.findings import Answer, Finding, finding_from_ranking
from extraction_pipeline.extraction.presets.headings import (
    TITLE_SEPARATOR,
    heading_features,
    link_around,
    text_in,
)
from extraction_pipeline.extraction.presets.text import (
    TextBody,
    VisibleLine,
    VisibleLines,
    is_body_line,
)
from extraction_pipeline.extraction.ranking import Candidate, Decision, rank
from extraction_pipeline.page import Element, Page, Region
from extraction_pipeline.page.content.titles import title_similarity

MAX_FACT_LENGTH = 80
EMPLOYMENT_TYPES = ("contractor", "full_time", "intern", "part_time", "temporary")
_ABOVE, _BELOW = 4, 20  # lines above and below the title that are searched for facts
_SEPARATOR = re.compile(r" ?[·•|] ?| [–—](?: |$)")  # between the facts of one line
# A leading bullet or emoji, as in "📍 Berlin".
_SIGNS_FIRST = re.compile(r"^\W+ ")
# What separates the parts of a location, as in "Lisbon / Berlin" and "Nantes (44)".
_PARTS = re.compile(r"[,/;()&]| - |\d+")
_TOWN_AND_STATE = re.compile(r"[A-Z][\w .'-]+, [A-Z]{2,3}\b(?: \d{5})?")

_MAX_WORDS = 7  # in a name
_WORKING_TERMS = (*EMPLOYMENT_TYPES, "remote", "on_site")
_IN_BRACKETS = re.compile(r" ?\([^)]*\)")

Mention = tuple[str, str]  # the ranking feature for where an employer's name stood, and the name


class Fact(NamedTuple):
    """Hold a short text about the job, such as "Full time", with its element."""

    text: str
    element: Element


class Posting:
    """Find the parts of one page's job posting. Get it by `page.part(Posting)`."""

    def __init__(self, page: Page) -> None:
        self.page, self.lines = page, page.part(VisibleLines)

    @cached_property
    def sections(self) -> list[VisibleLine]:
        """Return the lines that head the posting's sections, such as "Your tasks"."""
        page = self.page
        return [
            line
            for line in self.lines.all
            if len(line.text) <= MAX_FACT_LENGTH
            and page.lexicon["job_section"].match(line.text.lower().strip(" :：?¿【】■"))
            and line.element.tag != "a"
            and page.regions.of(line.element.node) is Region.MAIN
        ]

    @cached_property
    def titles(self) -> Decision[Finding]:
        """Rank the texts that may be the job's title."""
        return rank(self._titles(), "job_title")

    @cached_property
    def body(self) -> TextBody:
        """Return the posting's body, located from its title."""
        best = self.titles.best
        return TextBody(self.page, self.page.outline.element_of(best.node if best else None))

    @cached_property
    def summary(self) -> list[Fact]:
        """Return the short texts around the title, up to the first paragraph or section.

        `body.top` is the title's line number. `body.is_own` is False in menus and in other jobs'
        cards.
        """
        body, facts = self.body, []
        if not body.headline:
            return []
        for line in self.lines.all[max(body.top - _ABOVE, 0) : body.top + _BELOW]:
            if line.number > body.top and (is_body_line(line) or line in self.sections):
                break
            if not body.headline.holds(line.element) and body.is_own(line.element):
                facts += facts_in(line)
        return facts

    def labelled(self, concept: str) -> Iterator[Fact]:
        """Yield the posting's values whose label matches a concept of the lexicon."""
        for pair in self.page.labels.find(concept):
            # If the value starts with another label, then this label had none.
            if self.body.is_own(pair.element) and not pair.value.split()[0].endswith(":"):
                yield Fact(_SEPARATOR.split(pair.value)[0], pair.element)

    def is_boilerplate(self, text: str) -> bool:
        """Return True for a text that any posting has, such as a section heading or "Apply"."""
        return bool(
            self.page.lexicon["job_boilerplate", "job_section", "apply"].match(text.lower())
        )

    def _titles(self) -> Iterator[Candidate[Finding]]:
        page, outline = self.page, self.page.outline
        # The candidates are the headings, the values of a label such as "Job title", and the lines
        # above a place. `end` is the line number of the last section's heading.
        end = self.sections[-1].number if self.sections else None
        above_facts = {line.element for line in self.lines.all[:end] if self._is_above_facts(line)}
        labelled = {
            pair.element: pair.value
            for pair in page.labels.find("job_title_label")
            if ":" not in pair.value
        }
        main = filter(None, [outline.element_of(page.heading)])
        for element in dict.fromkeys([*outline.by_kind["heading"], *main, *labelled, *above_facts]):
            text = labelled.get(element) or text_in(page, element)
            if not 0 < len(text) <= 2 * MAX_FACT_LENGTH or self.is_boilerplate(text):
                continue
            # This is the element, and its parent if that holds no further text.
            around = element.upwards(levels=2, size=element.size)
            features = {
                **heading_features(page, element, text, page.titles),
                "unlike_title": bool(page.titles) and not title_similarity(text, page.titles),
                "department": bool(page.lexicon["department"].fullmatch(text.lower())),
                "labelled": element in labelled,
                "named_title": any(each.is_named("job_title_markup") for each in around),
                "above_facts": any(element.holds(each) for each in above_facts),
                "after_sections": end is not None and self.lines.of(element).number > end,
            }
            yield Candidate(text, features, Finding(text, text, "the heading"), element.node)

    def _is_above_facts(self, line: VisibleLine) -> bool:
        """Return True if the next line starts with a place, as the one under a title does."""
        following = self.lines.all[line.number + 1 : line.number + 2]
        if len(line.parts) > 1 or not following or is_body_line(following[0]):
            return False
        locale = self.page.locale
        facts = facts_in(following[0])
        return bool(facts) and is_place(facts[0].text, locale) and not is_place(line.text, locale)


def facts_in(line: VisibleLine) -> list[Fact]:
    """Split a line into facts at separators and markup, unless a comma or slash continues one."""
    facts: list[Fact] = []
    for part in line.parts:
        for number, text in enumerate(_SEPARATOR.split(part.text)):
            continues = facts and (facts[-1].text.endswith((",", "/", "(")) or text[:1] in ",/)")
            # Only the first piece of a text node can continue a fact. The others follow a
            # separator.
            if text and continues and not number:
                joined = facts[-1].text + ("" if part.touches else " ") + text
                facts[-1] = Fact(joined, facts[-1].element)
            elif text:
                facts.append(Fact(text, part.element))
    trimmed = (
        Fact(_SIGNS_FIRST.sub("", fact.text).strip(" ,/-–(:"), fact.element) for fact in facts
    )
    return [fact for fact in trimmed if 1 < len(fact.text) <= MAX_FACT_LENGTH]


def is_place(text: str, locale: Locale) -> bool:
    """Return True if a part of the text is a known place, or it looks like "Austin, TX"."""
    known = _places("en") | _places(locale.primary_language)
    parts = [part.strip().casefold() for part in _PARTS.split(text)]
    is_known = any(part in known or locale.lexicon["place"].fullmatch(part) for part in parts)
    return is_known or bool(_TOWN_AND_STATE.fullmatch(text))


@lru_cache(maxsize=32)
def _places(language: str) -> frozenset[str]:
    """Return the countries and large cities that the Unicode CLDR names in a language."""
    if not (names := cldr_locale(language)):
        return frozenset()
    # Time zones are named for cities, except those such as "Etc/UTC" and "US/Eastern".
    cities = (
        names.time_zones.get(zone, {}).get("city") or zone.rpartition("/")[2].replace("_", " ")
        for zone in available_timezones()
        if "/" in zone and not zone.startswith(("Etc", "US", "Canada"))
    )
    return frozenset(name.casefold() for name in (*names.territories.values(), *cities))


def read_employer(posting: Posting) -> Answer:
    """Return the name that the page's labels, links, titles and text support best.

    No one sign names the employer on every site, so several vote. The title "Tea Taster at Brew Co"
    and the heading "About Brew Co" are two mentions of one name, and each is a ranking feature.
    """
    mentions = (*_names_on_page(posting), *_in_titles(posting), *_names_in_phrases(posting))
    text = "\n".join(line.text for line in posting.body.prose)
    candidates: dict[str, Candidate[Finding]] = {}
    for feature, mention in mentions:
        if not _may_be_a_name(posting, name := mention.strip(" ?!:,")):
            continue
        # Merge "Acme" and "Acme Ltd". Keep the first spelling, as the surest evidence comes first.
        # The space at the end keeps "Acme" from matching "Acmeville".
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
        # Take the element and up to three ancestors, as long as each holds at most two texts.
        around = list(fact.element.upwards(levels=4, size=2))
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
    # A link with text above the title, to an address such as /companies/acme.
    for link in posting.page.outline.by_kind["link"]:
        is_above = link.size and posting.lines.of(link).number < body.top and body.is_own(link)
        if is_above and lexicon["company_path"].search(link.attribute("href")):
            yield "company_link", posting.page.outline.texts[link.start].text


def _in_titles(posting: Posting) -> Iterator[Mention]:
    """Yield the names in the page's titles and in its site name."""
    page, best = posting.page, posting.titles.best
    for title in page.titles if best else ():
        # Cut the job's title out of the page's. In "Tea Taster at Brew Co | Jobs", `rest` is [" at
        # Brew Co", "Jobs"]. The added space lets a leading separator match, and `match` skips it.
        # Without "at" or "@", each other part of the title may be the employer.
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
