"""Find the titles in a page's metadata, and the heading that shows the page's subject.

With `<title>Copper Kettle | Shop</title>`, the element `<h2>Copper Kettle</h2>` is `page.heading`,
even if the shop's logo is the only <h1>. Readers prefer the values that stand near that heading.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, takewhile
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.page.dom.elements import (
    is_named,
    link_target,
    names_in,
    self_and_ancestors,
)
from extraction_pipeline.page.dom.visibility import is_hidden
from extraction_pipeline.page.parsed_page import ParsedPage

MAX_TITLE_LENGTH = 500
SAME_NAME = 0.5  # two texts with at least this `title_similarity` name the same thing

# Scripts written without spaces are compared by character.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+")
_TAG_SCORES = {"h1": 1.3, "h2": 0.3, "h3": 0.2}
# Each selector to try, with the score that ends the search. A text that equals a title scores 2,
# plus its tag's score. So 2.7 takes an <h1> with a similarity of 0.7, and 2.2 takes an <h3> that
# equals a title.
_STAGES = (("h1", 2.7), ("h1, h2, h3", 2.2))
_CREDIBLE = 1.0  # the lowest score that is accepted in the last stage


def page_titles(page: ParsedPage) -> list[str]:
    """Return the page's Open Graph, Twitter and <title> titles, in that order."""
    meta = page.data.meta
    title = page.tree.css_first("title")
    titles = (meta.get("og:title"), meta.get("twitter:title"), title and title.text())
    return [clean_text(title)[:MAX_TITLE_LENGTH] for title in titles if title]


def find_heading(page: ParsedPage) -> LexborNode | None:
    """Return the heading, or failing that any text, that is most like the page's titles."""
    titles = page.titles
    # Most pages are settled by a heading, which spares them the outline.
    for tags, enough in _STAGES:
        scored = [
            (_score(node, clean_text(node.text(separator=" ")), titles), node)
            for node in page.tree.css(tags)
        ]
        scored.sort(key=lambda pair: -pair[0])
        if best := next((n for score, n in scored if score >= enough and not is_hidden(n)), None):
            return best
    # The last stage also knows the name in the schema.org data. Besides the headings, it tries each
    # small element (of up to three text nodes) whose text is part of a title.
    titles = [*filter(None, [page.schema_org.subject_name]), *titles]
    outline = page.outline
    joined = "\n".join(titles).lower()
    elements = [e for e in outline.by_kind["heading"] if e.tag in _TAG_SCORES and e.size]
    elements += [
        text.element
        for text in outline.texts
        if len(text.text) > 3 and text.element.size <= 3 and text.text.lower() in joined
    ]
    scored = [(_score(e.node, outline.text_of(e), titles), e.node) for e in elements]
    score, best = max(scored, key=lambda pair: pair[0], default=(0, None))
    return best if score >= _CREDIBLE else None


def template_of(page: ParsedPage) -> tuple[str, ...]:
    """Return a key that pages of one layout share: the host, and the path to the heading."""
    nodes = takewhile(lambda node: node.tag != "body", self_and_ancestors(page.heading))
    path = (element_name(n.tag or "", n.attrs.get("id"), n.attrs.get("class")) for n in nodes)
    return (urlsplit(page.locale.base_url).netloc, *path)


@lru_cache(maxsize=16384)
def element_name(tag: str, identifier: str | None, classes: str | None) -> str:
    """Name an element without its numbers and later classes, which differ from item to item."""
    return re.sub(r"\d+", "", f"{tag}#{identifier or ''}.{''.join((classes or '').split()[:1])}")


def title_similarity(name: str, titles: Iterable[str]) -> float:
    """Score from 0 to 1 how well a name matches the closest of the page's titles.

    A title may add the site's name.
    """
    words, best = _words(name[:MAX_TITLE_LENGTH]), 0.0
    for title in titles:
        if shared := len(words & (others := _words(title[:MAX_TITLE_LENGTH]))):
            # Words of the name that the title lacks cost more than extra words in the title.
            best = max(best, shared / len(words) * (shared / len(others)) ** 0.4)
    return best


def _score(node: LexborNode, text: str, titles: list[str]) -> float:
    """Score an element as the page's heading, by its likeness to the titles and by its markup."""
    names = names_in(node.attributes)
    score = 2 * title_similarity(text, titles) + _TAG_SCORES.get(node.tag or "", 0)
    score += sum(
        0.3 for concept in ("heading_markup", "product_markup") if is_named(names, concept)
    )
    # A heading that is wholly a link may be the name of another page.
    if (link := node.css_first("a")) and link_target(link) and clean_text(link.text()) == text:
        score -= 0.3
    return score - 1 if "logo" in names or _is_in_navigation(node) else score


def _is_in_navigation(node: LexborNode) -> bool:
    """Return True for a node in a link, a menu or breadcrumbs, which repeat the title."""
    around = islice(self_and_ancestors(node), 4)
    return any(each.tag in ("a", "nav") or "crumb" in names_in(each.attributes) for each in around)


@lru_cache(maxsize=256)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))
