"""Judge a heading as the title of an article or a job, and recognize the name of the site.

On `https://leaf.example/soft-water`, the heading `<h1><a href="/">The Leaf</a></h1>` is the site's
name. So the title "Why soft water wins | The Leaf" is shortened to "Why soft water wins".
"""

import re
from urllib.parse import urlsplit

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.extraction.ranking import page_features
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.content.titles import title_similarity
from extraction_pipeline.page.dom.elements import letters_and_digits, link_target

# What stands between the parts of a title such as "Headline | Section - Site".
TITLE_SEPARATOR = re.compile(r" (?:[-–—|•·»«/]|::) | ?｜ ?")
_HOST = re.compile(r"//(?:www\.)?([^/:?#]+)")


def heading_features(
    page: Page, heading: Element, text: str, titles: list[str]
) -> dict[str, float]:
    """Return the ranking features of an element whose `text` may be the page's title."""
    # `path` is None if the heading is no link, and "" if it links to the home page.
    path, own = linked_path(page, heading), own_paths(page)
    is_logo = path == "" or any(each.is_named("site_name_markup") for each in wrappers_of(heading))
    return {
        "h1": heading.tag == "h1",
        "h2": heading.tag == "h2",
        "like_title": title_similarity(text, titles),
        "links_here": bool(path) and path in own,
        "links_elsewhere": path is not None and path not in own and bool(own),
        "site_name": is_logo or is_site_name(page, text),
        **page_features(page, heading.node),
    }


def wrappers_of(heading: Element) -> list[Element]:
    """Return a heading and up to two ancestors that add at most three texts to it."""
    return list(heading.upwards(levels=3, size=heading.size + 3))


def text_in(page: Page, element: Element) -> str:
    """Return an element's visible text on one line."""
    texts = page.outline.texts[element.start : element.end]
    return "".join(text.text if text.touches else f" {text.text}" for text in texts).strip()


def link_around(element: Element) -> Element | None:
    """Return the link that an element is, or is closely nested in."""
    return next((each for each in element.upwards(levels=4) if each.tag == "a"), None)


def linked_path(page: Page, heading: Element) -> str | None:
    """Return where a heading leads, as a path without a host, if most of it is a link."""
    links = [*filter(None, [link_around(heading)]), *page.outline.links_in(heading)]
    for link in links:
        is_most = link.holds(heading) or 2 * len(text_in(page, link)) > len(text_in(page, heading))
        if is_most and (target := link_target(link.node)):
            return _path_of(resolve_url(target, page.locale.base_url) or target)
    return None


def own_paths(page: Page) -> set[str]:
    """Return the paths of the page's own URLs: requested, final and canonical."""
    addresses = (page.url, page.final_url, page.links.canonical)
    return {_path_of(address) for address in addresses if address}


def _path_of(address: str) -> str:
    """Return the path of an address without its slashes at the ends, or else its query.

    So `/blog/` gives "blog" and `/?p=12` gives "p=12". Only a home page gives "".
    """
    try:
        parts = urlsplit(address)
    except ValueError:
        return address
    path = parts.path.removesuffix("index.html").removesuffix("index.php").strip("/")
    return path or parts.query


def is_site_name(page: Page, text: str) -> bool:
    """Return True if a text is the site's name, whatever its case and punctuation."""
    return letters_and_digits(text) in page.part(_site_names)  # computed once for each page


def without_site_name(page: Page, title: str) -> str:
    """Return a title without the site's name at its start or end."""
    marks = list(TITLE_SEPARATOR.finditer(title))
    # Try the last two separators, since a site's name may contain one, and then the first.
    for mark in (*marks[-2:], *marks[:1]):
        before, after = title[: mark.start()], title[mark.end() :]
        if is_site_name(page, after):
            return before
        if is_site_name(page, before):
            return after
    return title


def _site_names(page: Page) -> set[str]:
    """Collect the site's names from a meta tag, the host and any heading that links home."""
    host = _HOST.search(page.final_url or page.url)
    labels = host[1].split(".") if host else []
    # For "leaf.example", the host gives "leafexample" and "leaf".
    names = [page.data.meta.get("og:site_name", ""), "".join(labels), *labels[:-1]]
    # A link home has the path "". Headings are not used on the home page itself.
    if own_paths(page) != {""}:
        headings = page.outline.by_kind["heading"]
        names += [text_in(page, each) for each in headings if linked_path(page, each) == ""]
    return set(map(letters_and_digits, names)) - {""}
