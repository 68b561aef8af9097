"""Find an article's authors, by weighing its byline against what its markup declares.

A "cue" is a phrase that announces an author, such as "by". The line "Written by Ann Lee" outranks
the author "admin" in the page's schema.org data. "Photo by Bo Ray" gives no author.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from extraction_pipeline.common.values import FIELD_TYPES, Locale, clean_text, fold
from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.headings import is_site_name, link_around
from extraction_pipeline.extraction.presets.text import (
    TextBody,
    VisibleLine,
    is_body_line,
    markup_path,
)
from extraction_pipeline.extraction.ranking import Candidate, Decision, rank, weights
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.dom.outline import HEADINGS

_META_TAGS = (
    *("author", "article:author", "dc.creator", "dcterms.creator", "citation_author"),
    *("parsely-author", "sailthru.author"),
)
_CUES = ("written_by", "by")  # concepts of the lexicon, which are also ranking features
# A name with no cue or author markup counts only within this many lines of the headline.
_REACH = 12

MAX_NAME_WORDS = 5

# Where the names end: at punctuation such as "|", at a number, or at a label such as "Photo:".
_END = re.compile(r"[|·•/\\–—»›()\[\]@;©\"“”„、。，]| - |(?<!\S)(?:\d|[^\s:：]*[:：])")
_WORD = re.compile(r"[^\s,]+|,|\n")
# Initials and short titles, such as "J.", "J.-P." or "Prof.".
_ABBREVIATION = re.compile(r"(?:[^\W\d]{1,4}\.-?)+")


def rank_authors(body: TextBody, declared: Finding | None) -> Decision[Finding]:
    """Rank the author names from schema.org data, meta tags and the visible page.

    `declared` has the authors from schema.org data. A candidate's `value` is only a comparison key,
    made from its first author's name. The list of names is in `origin.value`.
    """
    page = body.page
    stated = list(_declared_candidates(page, declared))
    shown = _with_coauthors(
        body, [each for line in body.lines.all for each in _byline_candidates(body, line)]
    )
    mentions = Counter(each.value for each in shown)
    captions = "\n".join(fold(image.attribute("alt")) for image in page.outline.by_kind["image"])
    # `twin` is a declared author with the same name. "pictured" means that an image's alt text has
    # the name, as a portrait's does.
    for candidate in shown:
        twin = next((other for other in stated if _agree(candidate, other)), None)
        candidate.features = {
            **candidate.features,
            "confirmed": twin is not None,
            "repeated": mentions[candidate.value] > 1,
            "pictured": candidate.value in captions,
        }
        if twin:
            # Give both the same key, so that they do not compete. Use the declared names unless the
            # byline has more of them.
            candidate.value = twin.value
            if len(twin.origin.value) >= len(candidate.origin.value):
                candidate.origin = twin.origin
    for candidate in stated:
        # Declared candidates that agree share the key of the first of them.
        candidate.value = next(other for other in stated if _agree(candidate, other)).value
    for candidate in (*stated, *shown):
        name = candidate.origin.value[0]
        is_site = any(is_site_name(page, each) for each in (name, *re.split(r"[ -]", name)))
        candidate.features = {**candidate.features, "site_name": is_site}
    return rank([*stated, *shown], "authors")


def is_credited(bylines: Decision[Finding]) -> bool:
    """Return True if the page says explicitly who wrote it, as with "by" or an author link.

    That holds even if two names are too close for one to win. Author markup beside a date counts
    too.
    """
    best = bylines.ranked[0].features if bylines.best or bylines.rival else {}
    is_dated_byline = bool(best.get("named_author") and best.get("beside_date"))
    return is_dated_byline or any(best.get(name) for name in (*_CUES, "author_link"))


def is_thread(body: TextBody, bylines: Decision[Finding]) -> bool:
    """Return True if over three people have a byline in the same markup, as in a forum."""
    outline = body.page.outline
    likely = (each for each in bylines.ranked if each.score > weights("authors")["minimum"] / 2)
    elements = [(each, outline.element_of(each.node)) for each in likely]
    shapes = [(each.value, markup_path(element)) for each, element in elements if element]
    if not shapes:
        return False
    _, best_shape = shapes[0]  # the markup of the highest-ranked byline on the page
    return len({name for name, shape in shapes if shape == best_shape}) > 3


def _declared_candidates(page: Page, declared: Finding | None) -> Iterator[Candidate[Finding]]:
    """Yield the authors that schema.org data and meta tags declare."""
    if declared:
        yield _candidate(declared, {"declared": True})
    for tag in _META_TAGS:
        name = clean_text(page.data.meta.get(tag, ""))
        if any(map(str.isalpha, name)) and not re.search(r"/|@", name):
            yield _candidate(Finding([name], name, "meta tags"), {"meta_tag": True})
            return


def _byline_candidates(body: TextBody, line: VisibleLine) -> Iterator[Candidate[Finding]]:
    """Yield a candidate for each place in a line where names may be a byline."""
    # A long line is a paragraph, unless it has four or more text nodes, as a byline with links may.
    if is_body_line(line) and len(line.parts) < 4:
        return
    page = body.page
    for offset, cue in _name_offsets(body, line):
        element = line.element_at(offset)
        marks = _author_markup_features(page, element)
        text = _text_with_breaks(line, offset)
        is_announced = bool(cue) or any(marks.values())
        if not is_announced and not _may_be_a_bare_name(body, line, element):
            continue
        # A lower-case user name counts if it starts its own text node, or follows "written by".
        # After a plain "by" within a text, it is probably an ordinary word.
        any_case = is_announced and (offset in line.offsets or cue == "written_by")
        names = _person_names_in(text, page.locale, any_case=any_case)
        if not names or (not is_announced and not _is_full_name(names[0], text)):
            continue
        is_headline = body.headline and body.headline.holds(element)
        if is_headline or _credits_another(body, line, offset):
            continue
        nearby = " ".join((body.lines.before(line)[-80:], line.text, body.lines.after(line)[:80]))
        features = {
            **marks,
            **({cue: True} if cue else {}),
            "beside_date": any(FIELD_TYPES["date"].find(nearby, page.locale)),
            "in_sentence": _is_running_text(line, offset, cue, any(marks.values())),
            **body.placement(element),
        }
        candidate = _candidate(Finding(names, line.text, "the byline"), features)
        candidate.node = element.node
        yield candidate


def _name_offsets(body: TextBody, line: VisibleLine) -> list[tuple[int, str]]:
    """Return the offsets where a name may start in a line, each with its cue, such as "by"."""
    lexicon, text = body.page.lexicon, line.text.lower()
    starts = dict.fromkeys(line.offsets, "")
    # A cue may be the whole of the previous line. "written by" is tried last, to overwrite "by".
    previous = body.lines.before(line).lower().rstrip(" :")
    for cue in reversed(_CUES):
        if lexicon[cue].fullmatch(previous[:40]):
            starts[0] = cue
        for match in lexicon[cue].finditer(text):
            rest = line.text[match.end() :].lstrip(" :：/／=＝")
            if rest:
                starts[len(line.text) - len(rest)] = cue
            starts.pop(match.start(), None)  # the cue itself is no name
    # A name may also follow a date, as in "3 May 2024 | Ann Lee".
    if dash := re.search(r"\d [-–|·•] ", text):
        starts.setdefault(dash.end(), "")
    return sorted(starts.items())


def _author_markup_features(page: Page, element: Element) -> dict[str, float]:
    """Return the features of the markup that says an element holds an author."""
    link = link_around(element)
    is_profile = link is not None and (
        "author" in link.attribute("rel").split()
        or bool(page.lexicon["author_path"].search(link.attribute("href").lower()))
    )
    # Check the element and up to three ancestors, as long as they contain at most 12 text nodes.
    named = [each for each in element.upwards(4, 12) if each.is_named("author_markup")]
    return {
        "author_link": is_profile,
        # "Named" refers to markup, as in class="author". Up to three text nodes are taken for the
        # name itself, and more for a box about the author.
        "named_author": bool(named) and named[0].size <= 3,
        "in_author_box": bool(named) and named[0].size > 3,
    }


def _may_be_a_bare_name(body: TextBody, line: VisibleLine, element: Element) -> bool:
    """Return True for plain text near the headline, where a name may stand with no cue."""
    is_plain = all(each.tag not in ("a", "button", *HEADINGS) for each in element.upwards(3))
    return is_plain and abs(line.number - body.top) <= _REACH and not is_body_line(line)


def _is_full_name(name: str, text: str) -> bool:
    """Return True if a name has two or three words, and is all that its text node says."""
    return 2 <= len(name.split()) <= 3 and text.partition("\n")[0].rstrip(" ,|·•-") == name


def _credits_another(body: TextBody, line: VisibleLine, offset: int) -> bool:
    """Return True if the three words before a name credit other work, such as a photo."""
    before = line.text[:offset] or body.lines.before(line)[:30]
    return bool(body.page.lexicon["other_credit"].search(" ".join(before.lower().split()[-3:])))


def _is_running_text(line: VisibleLine, offset: int, cue: str, is_marked: bool) -> bool:
    """Return True if a name stands in a sentence, as in "the lots were graded by Ann Lee".

    That is so for a "by" that does not open its paragraph, or for a name without author markup
    after five or more lower-case words.
    """
    if cue == "by" and is_body_line(line) and len(line.text[:offset].split()) > 1:
        return True
    return not is_marked and sum(word.islower() for word in line.text[:offset].split()) > 4


def _text_with_breaks(line: VisibleLine, offset: int) -> str:
    """Return up to 15 text nodes of a line, from an offset on, joined by newlines."""
    # `line.offsets` are where the text nodes start. Sixteen cuts enclose fifteen pieces.
    cuts = [offset, *(at for at in line.offsets if at > offset), len(line.text)][:16]
    return "\n".join(line.text[start:end].strip() for start, end in pairwise(cuts))


def _with_coauthors(body: TextBody, found: list[Candidate[Finding]]) -> list[Candidate[Finding]]:
    """Merge names that follow one another in the same markup into one byline."""
    merged: list[Candidate[Finding]] = []
    last: Element | None = None
    for candidate in found:
        element = body.page.outline.element_of(candidate.node)
        is_marked = candidate.features["author_link"] or candidate.features["named_author"]
        if is_marked and element and last and _are_alike(last, element):
            first = merged[-1]
            names = list(dict.fromkeys(first.origin.value + candidate.origin.value))
            first.origin = replace(first.origin, value=names)
        else:
            # Text in different markup right after a name is usually that person's job title.
            follows = bool(element and last and 0 <= element.start - last.end <= 1)
            is_cued = any(candidate.features.get(cue) for cue in _CUES)
            candidate.features = {**candidate.features, "follows_name": follows and not is_cued}
            merged.append(candidate)
        last = element
    return merged


def _are_alike(first: Element, second: Element) -> bool:
    """Return True if two elements have the same markup and are at most four text nodes apart."""
    return 0 <= second.start - first.end <= 4 and markup_path(first) == markup_path(second)


def _candidate(found: Finding, features: dict[str, float]) -> Candidate[Finding]:
    return Candidate(fold(found.value[0]), features, found, snippet=", ".join(found.value))


def _agree(first: Candidate[Finding], second: Candidate[Finding]) -> bool:
    """Return True if all the words of one candidate's names are among the other's."""
    ours, theirs = (set(re.findall(r"\w+", fold(each.snippet))) for each in (first, second))
    return ours <= theirs or theirs <= ours


def _person_names_in(text: str, locale: Locale, *, any_case: bool = False) -> list[str]:
    """Return the names that a text starts with. A newline marks where markup splits the text.

    "Ann Lee and Bo van Ray, Food Editor | 3 May 2025" gives ["Ann Lee", "Bo van Ray"].
    Pass `any_case` if markup says that a name starts here, so that a handle such as "admin" counts.
    """
    text = text.lstrip(" \n:：/／=＝@-–—")
    if date := next(FIELD_TYPES["date"].find(text.replace("\n", " "), locale), None):
        text = text[: date.start]
    tokens = [*_WORD.findall(_END.split(text, maxsplit=1)[0]), "\n"]  # "\n" ends the last name
    second = tokens[1] if len(tokens) > 1 else "\n"
    # A lower-case first word counts as a user name only if no other word of a name follows.
    is_handle = any_case and (
        second in ",\n" or bool(locale.lexicon["not_a_name"].fullmatch(second))
    )
    names: list[str] = []
    words: list[str] = []
    joiner = ""
    # `words` collects the current name, and `joiner` is the "," or "and" before it. Any token that
    # is not a word of a name ends it. A further name needs a joiner, and any other word ends the
    # list.
    for word in tokens:
        is_joiner = word == "," or bool(locale.lexicon["and"].fullmatch(word))
        is_start = not names and not words
        if word != "\n" and not is_joiner and _is_name_word(word, locale, is_handle and is_start):
            if names and not joiner:
                break
            words.append(word)
            continue
        if words:
            name = _name(words, locale)
            # After a comma, one word or a role is a remark: "Ann Lee, CNN", "Ann Lee, Editor".
            is_remark = bool(names) and joiner == "," and " " not in name
            if not name or is_remark or (names and _is_role(f"{name} {word}", locale)):
                break
            names.append(name)
            words, joiner = [], ""
        if is_joiner:
            joiner = word
        elif word != "\n":
            break
    return names


def _is_name_word(word: str, locale: Locale, any_case: bool) -> bool:
    if locale.lexicon["name_particle"].fullmatch(word):
        return True
    if not word[0].isalpha() or locale.lexicon["not_a_name"].fullmatch(word.lower().rstrip(".")):
        return False
    return any_case or not word.islower()


def _name(words: list[str], locale: Locale) -> str:
    """Join words into a name, up to a sentence's full stop. Return "" if there are too many."""
    for number, word in enumerate(words, 1):
        # The dot of an abbreviation is no full stop if more words follow. A last initial, as in
        # "Ann L.", keeps its dot.
        if word.endswith(".") and not (_ABBREVIATION.fullmatch(word) and words[number:]):
            words = [*words[: number - 1], word if len(word) == 2 else word[:-1]]
            break
    # A name does not end in a particle such as "van".
    while words and locale.lexicon["name_particle"].fullmatch(words[-1]):
        words = words[:-1]
    return " ".join(words) if len(words) <= MAX_NAME_WORDS else ""


def _is_role(text: str, locale: Locale) -> bool:
    return bool(locale.lexicon["occupation"].search(text.lower()))
