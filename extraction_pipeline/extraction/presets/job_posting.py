"""Find the parts of a visible job posting: its title, its sections and its short facts.

The job preset reads each field from these parts. Under the title "Tea Taster", the line "Brew Co ·
York · Full-time" gives three facts, which make up the posting's "summary". Lines such as "Your
tasks" and "Requirements" head its sections.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import available_timezones

from propcache import cached_property

from extraction_pipeline.common.values import Locale
from extraction_pipeline.common.values.locales import cldr_locale
from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.headings import heading_features, text_in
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
        """Return the short texts around the title, up to the first paragraph or section."""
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
            if self.body.is_own(pair.element) and not pair.value.split()[0].endswith(":"):
                yield Fact(_SEPARATOR.split(pair.value)[0], pair.element)

    def is_boilerplate(self, text: str) -> bool:
        """Return True for a text that any posting has, such as a section heading or "Apply"."""
        return bool(
            self.page.lexicon["job_boilerplate", "job_section", "apply"].match(text.lower())
        )

    def _titles(self) -> Iterator[Candidate[Finding]]:
        page, outline = self.page, self.page.outline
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
    cities = (
        names.time_zones.get(zone, {}).get("city") or zone.rpartition("/")[2].replace("_", " ")
        for zone in available_timezones()
        if "/" in zone and not zone.startswith(("Etc", "US", "Canada"))
    )
    return frozenset(name.casefold() for name in (*names.territories.values(), *cities))
