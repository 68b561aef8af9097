"""Find the parts of a visible job posting: its title, its sections and its short facts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from propcache import cached_property

from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.job_posting_places import is_place
from extraction_pipeline.extraction.presets.text import TextBody, is_body_line
from extraction_pipeline.extraction.presets.text_lines import (
    VisibleLine,
    VisibleLines,
    linked_path,
    own_paths,
    text_in,
)
from extraction_pipeline.extraction.presets.text_site_names import is_site_name
from extraction_pipeline.extraction.ranking import Candidate, Decision, page_features, rank
from extraction_pipeline.page import Element, Page, Region
from extraction_pipeline.page.content.titles import title_similarity

MAX_FACT_LENGTH = 80
EMPLOYMENT_TYPES = ("contractor", "full_time", "intern", "part_time", "temporary")
WORKING_TERMS = (*EMPLOYMENT_TYPES, "remote", "on_site")
_ABOVE, _BELOW = 4, 20  # lines around the title that may sum the job up
_SEPARATOR = re.compile(r" ?[·•|] ?| [–—](?: |$)")
_SIGNS_FIRST = re.compile(r"^\W+ ")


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
        lower, lexicon = text.lower(), self.page.lexicon
        return any(
            lexicon[each].match(lower) for each in ("job_boilerplate", "job_section", "apply")
        )

    def _titles(self) -> Iterator[Candidate[Finding]]:
        page, own = self.page, own_paths(self.page)
        outline = page.outline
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
            around = list(element.upwards(2, element.size))
            path = linked_path(page, element)
            features = {
                "h1": element.tag == "h1",
                "h2": element.tag == "h2",
                "like_title": title_similarity(text, page.titles),
                "unlike_title": bool(page.titles) and not title_similarity(text, page.titles),
                "department": bool(page.lexicon["department"].fullmatch(text.lower()))
                or any(each.is_named("department_markup") for each in around),
                "labelled": element in labelled,
                "named_title": any(each.is_named("job_title_markup") for each in around),
                "above_facts": any(element.holds(each) for each in above_facts),
                "after_sections": end is not None and self.lines.of(element).number > end,
                "links_elsewhere": path is not None and path not in own,
                "site_name": is_site_name(page, text) or element.is_named("site_name_markup"),
                **page_features(page, element.node),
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
            is_sequel = facts and (facts[-1].text.endswith((",", "/", "(")) or text[:1] in ",/)")
            if text and is_sequel and not number:
                joined = facts[-1].text + ("" if part.touches else " ") + text
                facts[-1] = Fact(joined, facts[-1].element)
            elif text:
                facts.append(Fact(text, part.element))
    trimmed = (
        Fact(_SIGNS_FIRST.sub("", fact.text).strip(" ,/-–(:"), fact.element) for fact in facts
    )
    return [fact for fact in trimmed if 1 < len(fact.text) <= MAX_FACT_LENGTH]
