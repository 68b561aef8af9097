"""How much a place looks like the home of a field, and not like a mention of its value."""

import re
from itertools import islice

from extraction_pipeline.extraction.selectors.learning.outline import Outline
from extraction_pipeline.extraction.selectors.reading import amounts
from extraction_pipeline.extraction.selectors.stored import FieldProfile
from extraction_pipeline.extraction.selectors.substrings import LONGEST_LABEL, label_before
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.vocabulary import BYLINE_WORDS, name_match
from extraction_pipeline.page.occurrences import Occurrence
from extraction_pipeline.page.text import plain, squash, words_of
from extraction_pipeline.page.text_index import Element

# How much of a name carries over from each further ancestor.
INHERITED = (1.0, 0.8, 0.6, 0.5)
# A label and its value have a common ancestor at most this many levels above the value.
LABEL_REACH = 3
# A text that is this much longer than the value is prose that mentions it.
PROSE = 120
# Within this many letters, two things are read together.
NEAR = 450

_BEFORE_NUMBER = re.compile(r"[^\W\d_]{3}[^\d\n:$€£]{0,37}:?(?=\D*\d)")


def prominence(occurrence: Occurrence, outline: Outline, target: TargetField) -> float:
    element, label = occurrence.element, label_of(occurrence, outline)
    # A label that stands before many values, as "by" does in a row of teasers, singles out none.
    announced = names_field(label, target)
    announced /= _repeats(label, outline) if announced else 1
    is_mention = occurrence.span is not None and announced < 0.5
    surplus = len(occurrence.text) - len(occurrence.shown)
    return (
        1.5 * naming(element, target)
        + 2.0 * announced
        + 1.5 * in_heading(element)
        - is_mention * (1.0 + min(surplus, PROSE) / PROSE)
        - 2.0 * element.is_aside
        - 1.0 * element.is_hidden
        - 2.0 * is_teaser(element, outline)
        + 0.7 * is_by_heading(element, outline)
        - 2.0 * bool(unwanted_flags(occurrence, target))
        - 0.5 * element.index / len(outline.elements)
    )


def _repeats(label: str, outline: Outline) -> int:
    """Pages may have a copy for another screen size, so two count as one."""
    return max(1, sum(run.text.startswith(label) for run in outline.runs) - 1)


def naming(element: Element, target: TargetField) -> float:
    """From 0 to 1: how well the element, or one closely around it, is named after the field."""
    wrappers = element.wrappers()
    best = max(target.named_by(each.words) for each in wrappers)
    for link in (each for each in wrappers if each.tag == "a"):
        # An author's name links to /authors/..., and a brand's to /brands/...
        folders = (link.attributes.get("href") or "").rstrip("/").split("/")[-3:-1]
        best = max(best, name_match(target.name, words_of(" ".join(folders)[:60])))
    ancestors = list(wrappers[-1].lineage())[1:-2]
    inherited = zip(INHERITED[1:], ancestors, strict=False)
    return max([best, *(share * target.named_by(each.words) for share, each in inherited)])


def in_heading(element: Element) -> bool:
    return any(each.tag == "h1" for each in element.lineage())


def is_by_heading(element: Element, outline: Outline) -> bool:
    heading = outline.heading
    return heading is not None and -NEAR / 3 <= element.start - heading.end <= NEAR


def is_teaser(element: Element, outline: Outline) -> bool:
    """Whether an element is part of a small card that links to some other item."""
    for card in islice(element.lineage(), len(INHERITED)):
        if card.size > NEAR or (outline.heading and card.holds(outline.heading)):
            break
        siblings = card.parent.children if card.parent else []
        twins = [
            each for each in siblings[:50] if (each.tag, each.classes) == (card.tag, card.classes)
        ]
        links = [each for each in outline.inside(card) if each.tag == "a" and each.size]
        is_titled = any(link.size > element.size for link in links)
        if is_titled and (len(twins) > 1 or card.tag in ("a", "li", "article")):
            return True
    return False


def label_of(occurrence: Occurrence, outline: Outline) -> str:
    """The words right before a value."""
    if occurrence.attribute:
        return ""
    if occurrence.span and squash(prefix := occurrence.text[: occurrence.span[0]]):
        return plain(label_before(prefix))
    if occurrence.is_typed and (inline := _BEFORE_NUMBER.match(occurrence.text)):
        return plain(inline[0])
    run = outline.run_before(occurrence.element)
    if run is None or len(run.text) > LONGEST_LABEL:
        return ""
    entry = occurrence.element.shared_ancestor(run.owner)
    return run.text if occurrence.element.wrappers()[-1].depth - entry.depth <= LABEL_REACH else ""


def is_caption(label: str, occurrence: Occurrence, outline: Outline) -> bool:
    """Whether the words before a value say what it is, and are not just the text above it."""
    if label.endswith(":") or (label and label in plain(occurrence.text)):
        return True
    run = outline.run_before(occurrence.element)
    is_around = run is not None and run.owner is occurrence.element.wrappers()[-1].parent
    return bool(label) and (is_around or (run is not None and run.owner.tag in ("th", "dt")))


def names_field(label: str, target: TargetField) -> float:
    """From 0 to 1: how well a label announces the field."""
    if not (words := words_of(label)):
        return 0.0
    if target.profile and squash(label) == squash(target.profile.label):
        return 1.0
    if len(words) <= 2 and words & BYLINE_WORDS:
        words |= {"byline"}
    # The more else it says, the less it is this field's label.
    return name_match(target.name, words) * (1.0 if len(words) <= 3 else 0.5)


def flags_at(occurrence: Occurrence, target: TargetField) -> set[str]:
    if not target.is_numeric or occurrence.attribute:
        return set()
    return amounts.flags_of(occurrence.element.node, occurrence.shown)


def unwanted_flags(occurrence: Occurrence, target: TargetField) -> set[str]:
    tolerated = amounts.tolerated_flags(target if target.profile else _as_plain(target))
    return flags_at(occurrence, target) - tolerated


def _as_plain(target: TargetField) -> TargetField:
    return TargetField(target.name, target.field, FieldProfile())
