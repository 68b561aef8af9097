"""Microdata, read into the shape of JSON-LD so that one reader serves both."""

from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

_VALUE_ATTRIBUTE = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    **dict.fromkeys(("data", "input", "meter"), "value"),
    "object": "data",
    "time": "datetime",
}


def read_microdata(tree: LexborHTMLParser) -> list[dict[str, Any]]:
    """Return the top-level items. URLs are as written, and `@type` is bare, such as "Offer"."""
    top_level: list[dict[str, Any]] = []
    # The item that each node's descendants belong to. Nodes come in page order, parents first.
    scopes: dict[int, dict[str, Any] | None] = {}
    for node in tree.css(":is([itemscope], [itemprop])"):
        attributes = node.attributes
        owner = _scope_of(node.parent, scopes)
        names = (attributes.get("itemprop") or "").split()
        value: Any
        if "itemscope" in attributes:
            kind = (attributes.get("itemtype") or "").strip().rstrip("/").rpartition("/")[2]
            value = scopes[node.mem_id] = {"@type": kind}
            if owner is None or not names:
                top_level.append(value)
        elif owner is not None:
            value = _value_of(node, attributes, names)
        if owner is not None:
            for name in names:
                _add(owner, name, value)
    return top_level


def _scope_of(
    node: LexborNode | None, scopes: dict[int, dict[str, Any] | None]
) -> dict[str, Any] | None:
    climbed = []
    while node is not None and node.mem_id not in scopes:
        climbed.append(node.mem_id)
        node = node.parent
    scope = None if node is None else scopes[node.mem_id]
    scopes.update(dict.fromkeys(climbed, scope))
    return scope


def _value_of(node: LexborNode, attributes: dict[str, str | None], names: list[str]) -> str:
    # The standard gives a link's address, but `<a itemprop="name">` always means its text.
    is_named_link = node.tag == "a" and names == ["name"]
    holder = "" if is_named_link else _VALUE_ATTRIBUTE.get(node.tag or "", "")
    return " ".join((attributes.get("content") or attributes.get(holder) or node.text()).split())


def _add(item: dict[str, Any], name: str, value: Any) -> None:
    if name not in item:
        item[name] = value
    elif isinstance(item[name], list):
        item[name].append(value)
    else:
        item[name] = [item[name], value]
