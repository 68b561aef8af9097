"""The picture of a product, also where a script is meant to load it late."""

from collections.abc import Iterable

from extraction_pipeline.extraction.presets.findings import URL, Finding, finding
from extraction_pipeline.page.outline import Element
from extraction_pipeline.values import Locale

_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy")
_SOURCE_SETS = ("data-srcset", "srcset")
_MAX_ICON_WIDTH = 48


def first_picture(images: Iterable[Element], locale: Locale) -> Finding | None:
    for image in images:
        width = image.attribute("width")[:6]
        is_icon = width.isdecimal() and int(width) <= _MAX_ICON_WIDTH
        if is_icon or any(b.is_named("icon_markup") for b in image.upwards(2, 0)):
            continue
        sources = [image.attribute(name) for name in (*_LAZY_SOURCES, "src")]
        sources += ["".join(image.attribute(name).split()[:1]).rstrip(",") for name in _SOURCE_SETS]
        for source in sources:
            if found := finding(URL, source, locale, "shown on the page"):
                return found
    return None
