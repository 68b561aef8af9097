"""Evaluate XPath, for the sources that use it. lxml is imported only then.

The page's own parser has no XPath, so lxml parses the page again. Each match is then mapped back to
the page's own tree, where its region and its price role are known.
"""

from typing import Any, NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.errors import SourceError


class Match(NamedTuple):
    """Hold one match of a locator: an element, a text or both."""

    node: LexborNode | None  # the same element in the page's own tree
    text: str | None = None  # None for an element that is to be read through `node`
    attribute: str = ""


def parse_with_lxml(markup: str) -> Any:
    """Parse HTML with lxml, and return its root element."""
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(markup.encode(errors="replace") or b"<html>", parser)
    return etree.Element("html") if root is None else root


def parse_part(node: LexborNode) -> Any:
    """Return lxml's element for one node's markup."""
    root = parse_with_lxml(node.html or "")
    return next(root.iter(node.tag), root)


def evaluate_xpath(expression: str, root: Any, same_root: LexborNode) -> list[Match]:
    """Return an XPath's matches under lxml's `root`, which is `same_root` in the page's tree."""
    from lxml import etree

    try:
        found = root.xpath(expression)
    except etree.XPathError as error:
        raise SourceError(f"The XPath `{expression}` cannot be evaluated: {error}.") from None
    if isinstance(found, bool):
        return [Match(None, str(found).lower())]
    if isinstance(found, float):
        return [Match(None, f"{found:.15g}")]
    if isinstance(found, str):
        return [Match(None, str(found))] if found else []
    elements = _ElementMap(root, same_root)
    matches = [_match(item, elements) for item in found]
    return [match for match in matches if match.text is None or match.text.strip()]


def _match(item: Any, elements: "_ElementMap") -> Match:
    """Convert one result of an XPath, which is an element, a text node or an attribute."""
    if not hasattr(item, "itertext"):
        owner = item.getparent() if hasattr(item, "getparent") else None
        # lxml gives the text after "</b>" to the <b>, as its "tail". It belongs to the parent.
        if owner is not None and item.is_tail:
            owner = owner.getparent()
        return Match(elements.of(owner), str(item), getattr(item, "attrname", None) or "")
    node = elements.of(item)
    return Match(node) if node is not None else Match(None, item.xpath("string()"))


class _ElementMap:
    """Pair the elements of two parsers' trees, by their rank among the elements of one tag."""

    def __init__(self, root: Any, same_root: LexborNode) -> None:
        self._root, self._same_root = root, same_root
        self._by_tag: dict[str, dict[Any, LexborNode]] = {}

    def of(self, element: Any) -> LexborNode | None:
        """Return the page's node for an lxml element, or None if it cannot be paired.

        That is so for a comment, for a tag that is not valid in CSS, and for a tag of which the two
        parsers found different numbers.
        """
        tag = getattr(element, "tag", None)
        if not isinstance(tag, str) or not tag.replace("-", "").isalnum():
            return None
        if tag not in self._by_tag:
            theirs = list(self._root.iter(tag))
            ours = self._same_root.css(tag)
            pairs = zip(theirs, ours, strict=True) if len(theirs) == len(ours) else ()
            self._by_tag[tag] = dict(pairs)
        return self._by_tag[tag].get(element)
