"""Checks a page that was just fetched against its last healthy copy."""

from datetime import timedelta

from extraction_pipeline.fetching.pages import FetchedPage
from extraction_pipeline.page import Page, Region

# A site can really go back to an older version, as when the newest item of a list is deleted.
OLDER_COPY_ACCEPTED_AFTER = timedelta(days=3)
OLDER_COPY = (
    "is an older copy than the stored one, as a cache may serve; the stored one stands for "
    f"{OLDER_COPY_ACCEPTED_AFTER.days} days"
)
FRAME_LINKS = 5  # shared with a healthy page, they show that a page has the site's frame


def is_older_copy(page: FetchedPage, last: FetchedPage) -> bool:
    """Return True if the server dates a differing page before the stored one, and only lately."""
    if not (page.modified and last.modified and page.fetched_at) or page.digest == last.digest:
        return False
    lasted = page.fetched_at - (last.older_since or page.fetched_at)
    return page.modified < last.modified and lasted < OLDER_COPY_ACCEPTED_AFTER


def is_cut_short(body: bytes, last_body: bytes) -> bool:
    """Return True if a text of unstated length seems to stop within a line of its last copy."""
    if body.endswith((b"\n", b"\r")):
        return False
    lines, last_lines = body.splitlines(), last_body.splitlines()
    has_fewer = len(lines) < len(last_lines)
    is_part = lines[-1] not in last_lines and any(each.startswith(lines[-1]) for each in last_lines)
    used_to_end = last_body.endswith((b"\n", b"\r"))
    return (has_fewer or is_part) if used_to_end else (has_fewer and is_part)


def has_menus_of(page: Page, healthy: Page) -> bool:
    """Return True if a page has the menus of a healthy one, which a proxy's notice has not."""
    if page.format != "html" or healthy.format != "html":
        return page.format == healthy.format
    links = healthy.outline.by_kind["link"]
    outside = [each for each in links if healthy.regions.of(each.node) is not Region.MAIN]
    menus = {each.attribute("href") for each in outside}
    shared = set(page.links.anchors) & set(healthy.links.anchors)
    return len(shared) >= min(FRAME_LINKS, len(menus) / 2)
