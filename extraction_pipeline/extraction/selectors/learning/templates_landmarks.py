"""Find the elements by which a layout is recognized, apart from its values."""

from collections.abc import Iterator, Sequence
from itertools import islice

from extraction_pipeline.extraction.selectors.learning.paths_names import (
    name_selectors,
    stable_classes,
    step_of,
)
from extraction_pipeline.extraction.selectors.reading.checks import measure_content
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.stored import ListContainer
from extraction_pipeline.page import Element, Page

MOST_LANDMARKS = 8
LEVELS = 4
MOST_CONTAINERS = 3
# Pages that share this much of their markup are taken to have one layout.
SAME_LAYOUT = 0.35
_CONTAINER_TAGS = frozenset({"main", "ol", "table", "tbody", "ul", "dl"})


def landmarks_around(homes: Sequence[Element], documents: Sequence[PageScope]) -> list[str]:
    """Return CSS for the values' ancestors, nearest first, and named elements beside those."""
    lineages = [list(islice(home.wrappers()[-1].upwards(), 1, LEVELS + 1)) for home in homes]
    ancestors = [each[level] for level in range(LEVELS) for each in lineages if level < len(each)]
    beside = [
        child
        for ancestor in dict.fromkeys(ancestors)
        for child in islice(documents[0].outline.children(ancestor), 20)
        if not any(child.holds(home) for home in homes)
    ]
    named = [each for each in ancestors + beside if each.depth > 1 and stable_classes(each)]
    plain = [each for each in ancestors if each.depth > 1 and each.tag != "div"]
    selectors = dict.fromkeys(_under_parent(each) for each in named or plain)
    lasting = (css for css in selectors if all(each.select(css) for each in documents))
    return list(islice(lasting, MOST_LANDMARKS))


def _under_parent(element: Element) -> str:
    return " > ".join(map(step_of, list(islice(element.upwards(), 2))[::-1]))


def containers_around(records: Sequence[Element], document: PageScope) -> list[ListContainer]:
    """Describe the identifiable elements that enclose all the records, innermost first."""
    return list(islice(_containers(records, document), MOST_CONTAINERS))


def _containers(records: Sequence[Element], document: PageScope) -> Iterator[ListContainer]:
    inside = {record.node.mem_id for record in records}
    links = sum(len(record.node.css("a[href]")) for record in records)
    for ancestor in islice(records[0].upwards(), 1, None):
        names = [mark.css for mark in name_selectors(ancestor)]
        if ancestor.tag in _CONTAINER_TAGS:
            names.append(_under_parent(ancestor))
        css = next((css for css in names if len(document.select(css)) == 1), None)
        if css and ancestor.holds(records[-1]) and ancestor.depth > 1:
            letters, all_links = measure_content(ancestor.node, without=inside)
            yield ListContainer(css, letters, all_links - links)


def is_same_layout(one: PageScope, other: PageScope) -> bool:
    """Return True if two pages share enough of the markup of their main content."""
    if one is other:
        return True
    ours, theirs = one.page.part(_markup), other.page.part(_markup)
    return len(ours & theirs) >= SAME_LAYOUT * len(ours | theirs)


def _markup(page: Page) -> set[str]:
    document = PageScope(page)
    return {_under_parent(each) for each in document.elements if not document.is_aside(each)}
