"""How much a place looks like the home of a field, and not like a mention of its value."""

import re
from itertools import islice

from extraction_pipeline.extraction.selectors.cuts import LONGEST_LABEL, label_before
from extraction_pipeline.extraction.selectors.learning.outline import Element, Outline
from extraction_pipeline.extraction.selectors.learning.spots import Spot
from extraction_pipeline.extraction.selectors.reading import amounts
from extraction_pipeline.extraction.selectors.state import Golden
from extraction_pipeline.extraction.selectors.target import Target
from extraction_pipeline.extraction.selectors.text import plain, squash
from extraction_pipeline.extraction.selectors.vocabulary import BYLINE_WORDS, name_match, words_of

# How much of a name carries over from each further ancestor.
INHERITED = (1.0, 0.8, 0.6, 0.5)
# A label and its value have a common ancestor at most this many levels above the value.
LABEL_REACH = 3
# A text that is this much longer than the value is prose that mentions it.
PROSE = 120
# Within this many letters, two things are read together.
NEAR = 450

_BEFORE_NUMBER = re.compile(r"[^\W\d_]{3}[^\d\n:$€£]{0,37}:?(?=\D*\d)")


def prominence(spot: Spot, outline: Outline, target: Target) -> float:
    element, label = spot.element, label_of(spot, outline)
    # A label that stands before many values, as "by" does in a row of teasers, singles out none.
    announced = names_field(label, target)
    announced /= _repeats(label, outline) if announced else 1
    is_mention = spot.span is not None and announced < 0.5
    surplus = len(spot.text) - len(spot.shown)
    return (
        1.5 * naming(element, target)
        + 2.0 * announced
        + 1.5 * in_heading(element)
        - is_mention * (1.0 + min(surplus, PROSE) / PROSE)
        - 2.0 * element.is_aside
        - 1.0 * element.is_hidden
        - 2.0 * is_teaser(element, outline)
        + 0.7 * is_by_heading(element, outline)
        - 2.0 * bool(unwanted_flags(spot, target))
        - 0.5 * element.index / len(outline.elements)
    )


def _repeats(label: str, outline: Outline) -> int:
    """Pages may have a copy for another screen size, so two count as one."""
    return max(1, sum(run.text.startswith(label) for run in outline.runs) - 1)


def naming(element: Element, target: Target) -> float:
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


def label_of(spot: Spot, outline: Outline) -> str:
    """The words right before a value."""
    if spot.attribute:
        return ""
    if spot.span and squash(prefix := spot.text[: spot.span[0]]):
        return plain(label_before(prefix))
    if spot.is_typed and (inline := _BEFORE_NUMBER.match(spot.text)):
        return plain(inline[0])
    run = outline.run_before(spot.element)
    if run is None or len(run.text) > LONGEST_LABEL:
        return ""
    entry = spot.element.shared_ancestor(run.owner)
    return run.text if spot.element.wrappers()[-1].depth - entry.depth <= LABEL_REACH else ""


def is_caption(label: str, spot: Spot, outline: Outline) -> bool:
    """Whether the words before a value say what it is, and are not just the text above it."""
    if label.endswith(":") or (label and label in plain(spot.text)):
        return True
    run = outline.run_before(spot.element)
    is_around = run is not None and run.owner is spot.element.wrappers()[-1].parent
    return bool(label) and (is_around or (run is not None and run.owner.tag in ("th", "dt")))


def names_field(label: str, target: Target) -> float:
    """From 0 to 1: how well a label announces the field."""
    if not (words := words_of(label)):
        return 0.0
    if target.golden and squash(label) == squash(target.golden.label):
        return 1.0
    if len(words) <= 2 and words & BYLINE_WORDS:
        words |= {"byline"}
    # The more else it says, the less it is this field's label.
    return name_match(target.name, words) * (1.0 if len(words) <= 3 else 0.5)


def flags_at(spot: Spot, target: Target) -> set[str]:
    if not target.is_numeric or spot.attribute:
        return set()
    return amounts.flags_of(spot.element.node, spot.shown)


def unwanted_flags(spot: Spot, target: Target) -> set[str]:
    tolerated = amounts.tolerated_flags(target if target.golden else _as_plain(target))
    return flags_at(spot, target) - tolerated


def _as_plain(target: Target) -> Target:
    return Target(target.name, target.field, Golden())
