"""Find a product's picture, even where a script is meant to load it late."""

import re
from collections.abc import Iterable

from extraction_pipeline.common.values import Locale
from extraction_pipeline.extraction.presets.findings import URL, Finding, parse_finding
from extraction_pipeline.page.dom.outline import Element

_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy")
_SOURCE_SETS = ("data-srcset", "srcset")
# What shows until the picture has loaded, and drawn badges.
_STAND_IN = re.compile(
    r"(?:placeholder[^/]*|\b(?:blank|spacer|pixel|loading|lazy)\.(?:gif|png)|\.svg)(?:$|\?)", re.I
)
_MAX_ICON_WIDTH = 48


def first_picture(images: Iterable[Element], locale: Locale) -> Finding | None:
    """Return the URL of the first image that is no icon or placeholder."""
    for image in images:
        width = image.attribute("width")[:6]
        is_icon = width.isdecimal() and int(width) <= _MAX_ICON_WIDTH
        if is_icon or any(b.is_named("icon_markup") for b in image.upwards(2, 0)):
            continue
        sources = [image.attribute(name) for name in (*_LAZY_SOURCES, "src")]
        sources += ["".join(image.attribute(name).split()[:1]).rstrip(",") for name in _SOURCE_SETS]
        for source in sources:
            found = parse_finding(URL, source, locale, "shown on the page")
            if found and not _STAND_IN.search(source):
                return found
    return None
