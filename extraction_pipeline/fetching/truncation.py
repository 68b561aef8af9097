"""Tells a page that its server broke off from one that never has closing tags.

A server that fails while it writes a page still ends the reply cleanly, under status 200.
"""

import re

from extraction_pipeline.fetching.pages import Crawl, FetchedPage

BROKEN_OFF = (
    "breaks off before its usual `</html>`; run again later, "
    "or set `render: always` if the site now always sends it so"
)
END_TAGS = (b"</html", b"</body", b"</HTML", b"</BODY")
# Unlike those of <li> or <body>, their closing tags are not optional, so minifiers keep them.
CONTAINER = re.compile(rb"<(/?)(?:div|ul|ol|table|main|section|article|span|a)[\s>]", re.IGNORECASE)


class Endings:
    def __init__(self, previous: Crawl | None) -> None:
        self._ended = {page.url for page in previous.pages if page.ends} if previous else set()

    def check(self, page: FetchedPage, body: bytes = b"") -> None:
        """Fail a page that has lost its end. Only a healthy page changes what is usual for it."""
        page.ends = page.url in self._ended
        if page.outcome != "ok":
            return
        has_end = any(body.rfind(tag) >= 0 for tag in END_TAGS)
        if page.ends and not has_end and page.kind == "html" and _stops_midway(body):
            page.outcome, page.reason = "failed", BROKEN_OFF
        else:
            page.ends = has_end


def _stops_midway(body: bytes) -> bool:
    slashes = CONTAINER.findall(body)
    return slashes.count(b"") > slashes.count(b"/") or body.rfind(b"<") > body.rfind(b">")
