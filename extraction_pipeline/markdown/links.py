"""Work out the addresses that links and images get in Markdown.

Under the base `https://shop.example`, `/kettle?utm_source=x` becomes `https://shop.example/kettle`.
"""

import re

from extraction_pipeline.common.values import clean_url, resolve_url
from extraction_pipeline.page.dom.elements import Attributes

# Lazy-loading scripts copy these attributes to `src`, which has a placeholder until then.
_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-echo")
_SOURCE_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_UNSEEN_BY_BROWSERS = re.compile(r"[\x00-\x1f]")
_ENDS_A_LINK = re.compile(r"[\s()<>\\|`]")
_ESCAPES = {"(": r"\(", ")": r"\)"}


def markdown_link_target(href: str | None, base_url: str, clean: bool) -> str | None:
    """Return an address escaped for Markdown, or None if it is not worth a link.

    Without a base, a relative address stays relative.
    """
    href = _UNSEEN_BY_BROWSERS.sub("", href or "").strip()
    if not href or href.startswith("#"):
        return None
    url = resolve_url(href, base_url)
    # A relative address stays as it is if there is no web address to resolve it against.
    if url is None and not _SCHEME.match(href) and not base_url.startswith("http"):
        url = href
    elif url is None or not url.startswith(("http:", "https:", "mailto:", "tel:")):
        return None
    return _ENDS_A_LINK.sub(_escaped, clean_url(url) if clean else url)


def _escaped(match: re.Match[str]) -> str:
    return _ESCAPES.get(match[0]) or "".join(f"%{byte:02X}" for byte in match[0].encode())


def image_source(attributes: Attributes) -> str | None:
    """Return the image that a browser ends up showing, or None for a tracking pixel."""
    candidates = [attributes.get(name) for name in _LAZY_SOURCES]
    if attributes.get("width") not in ("0", "1") and attributes.get("height") not in ("0", "1"):
        candidates.append(attributes.get("src"))
    for name in _SOURCE_SETS:
        candidates += [url.rstrip(",") for url in (attributes.get(name) or "").split()[:1]]
    return next((url for url in candidates if url and not url.lstrip().startswith("data:")), None)
