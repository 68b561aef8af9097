"""The values that an element holds in its attributes, in place of its text."""

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import FieldType

# An image that loads lazily keeps its address here, and a placeholder in `src`.
IMAGE_ATTRIBUTES = ("data-src", "data-lazy-src", "data-original", "src", "data-srcset", "srcset")


def implied_attribute(node: LexborNode, datatype: FieldType) -> str:
    """Return the name of the attribute that stands for an element's text, or ""."""
    tag = node.tag
    if tag == "time" and datatype.is_temporal:
        return "datetime" if node.attributes.get("datetime") else ""
    return {"meta": "content", "input": "value", "link": "href"}.get(tag or "", "")


def address_of(node: LexborNode) -> str | None:
    """Return the address of a link or an image, or of the first one inside another element."""
    for candidate in (node, node.css_first("a[href], img")):
        attributes = {} if candidate is None else candidate.attributes
        for name in ("href", "content", *IMAGE_ATTRIBUTES):
            address = (attributes.get(name) or "").strip()
            if address and not address.startswith("data:"):
                return address.split()[0].rstrip(",") if name.endswith("srcset") else address
    return None
