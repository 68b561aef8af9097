"""Judge whether a reply is a healthy page, and give the reason if it is not.

Each `judge_` function looks at one thing: the HTTP status, where a redirect led, or the content. It
returns None, or a verdict such as `("login", "redirects to a sign-in page; ...")`. The reason is
shown to the user after the page's address, so it starts with a verb and ends with what to do.
The last three functions compare a page with a copy that is known to be healthy.
"""

import re
from datetime import timedelta
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.pages import FetchedPage, Outcome, Verdict
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.health import PageFault

ROBOT_ADVICE = "try a longer `delay`, `render: always` or a saved `login`"
ROBOT_CHECK: Verdict = "blocked", f"shows a robot check; {ROBOT_ADVICE}"
CONSENT_WALL: Verdict = "blocked", "shows a consent banner; add a `click` to `fetch.steps`"
SOFT_404: Verdict = "soft_404", "says that the page was not found; check its address"
BLANK: Verdict = "failed", "is blank"
ERROR_PAGE: Verdict = "failed", "shows an error or maintenance notice; run again later"
LOST_ITS_END: Verdict = (
    "failed",
    (
        "breaks off before its usual `</html>`; run again later, "
        "or set `render: always` if the site now always sends it so"
    ),
)
CUT_SHORT: Verdict = "failed", "breaks off in the middle of a line; run again later"
VERDICTS: dict[PageFault | None, Verdict] = {
    PageFault.BLANK: BLANK,
    PageFault.CUT_OFF: (
        "failed",
        "breaks off before its usual end, as when its server fails; run again later",
    ),
    PageFault.ERROR: ERROR_PAGE,
    PageFault.NOT_FOUND: SOFT_404,
    PageFault.ROBOT_CHECK: ROBOT_CHECK,
    PageFault.CONSENT_WALL: CONSENT_WALL,
    PageFault.LOGIN_WALL: ("login", "asks to sign in; save a `login`, or declare `fetch.sign_in`"),
    PageFault.SHELL: (
        "failed",
        "is empty until its scripts run; it needs a browser: see `fetch.render`",
    ),
}
STATUS_OUTCOMES: dict[int, tuple[Outcome, str]] = {
    401: ("login", "; give `headers`, `cookies` or a saved `login`"),
    403: ("blocked", f"; {ROBOT_ADVICE}"),
    404: ("gone", ""),
    410: ("gone", ""),
    429: ("blocked", "; set a longer `delay` or a lower `concurrency`"),
    451: ("blocked", ""),
}

# These four are searched in "//host/path", in lower case.
LOGIN_PATH = re.compile(
    r"/(log[-_]?[io]n|sign[-_]?in|sso|authorize|authenticate|sessions?/new|wp-login|anmelden"
    r"|connexion)(\.\w+)?(/|$)|^//(login|signin|auth|sso)\."
)
CHALLENGE_PATH = re.compile(r"/(captcha|challenge|blocked|validatecaptcha)(\.\w+)?(/|$)")
CONSENT_ADDRESS = re.compile(r"//consent\.|/(cookie-?)?consent(\.\w+)?(/|$)")
NOT_FOUND_PATH = re.compile(r"/(404|not[-_]?found|page[-_]not[-_]found)(\.\w+)?/?$")
# "/steel-kettle", but not "/page-2".
ITEM_SLUG = re.compile(r"/(?!(page|seite|p)[-_]?\d)[^/]*[^\W\d]{2}[^/]*-[^/]*/?")
# "/", "/en-gb/" or "/index.html".
HOME_PATH = re.compile(r"(/[a-z]{2}([-_][a-z]{2})?)?(/page/1|/(index|home|default)(\.\w+)?)?/?")


def judge_status(status: int) -> Verdict | None:
    """Return the outcome and reason for an HTTP status, or None if it is a success."""
    if status in (0, 200, 203):  # 0 is the status of a saved file
        return None
    outcome, advice = STATUS_OUTCOMES.get(status, ("failed", ""))
    name = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return outcome, f"HTTP {status}{name}{advice}"


def judge_redirect(asked: str, reached: str) -> Verdict | None:
    """Return a verdict if a redirect shows that the page is blocked or gone, or else None."""
    if asked == reached:
        return None
    before, after = urlsplit(asked.lower()), urlsplit(reached.lower())

    def turned_into(pattern: re.Pattern[str]) -> bool:
        was, became = (f"//{parts.netloc}{parts.path}" for parts in (before, after))
        return bool(pattern.search(became)) and not pattern.search(was)

    if turned_into(LOGIN_PATH):
        return "login", "redirects to a sign-in page; save a `login`, or renew it"
    if turned_into(CHALLENGE_PATH):
        return ROBOT_CHECK
    if turned_into(CONSENT_ADDRESS):
        return CONSENT_WALL
    if turned_into(NOT_FOUND_PATH):
        return SOFT_404
    if _is_home(after) and not _is_home(before):
        return "soft_404", "redirects to the home page; check its address"
    if _redirects_to_parent(before, after):
        return "soft_404", f"redirects up to {after.path}; check its address"
    return None


def _redirects_to_parent(before: SplitResult, after: SplitResult) -> bool:
    """Return True for a redirect from an item up to its category, as shops do for a removed one."""
    section = after.path.rstrip("/")
    if before.netloc != after.netloc or after.query or not before.path.startswith(f"{section}/"):
        return False
    # Dropping an item's slug, as from /kettles/steel-kettle to /kettles, means that it is gone.
    # Dropping a page number or file name only tidies the URL. What remains counts as a category
    # unless it is the root or its last segment has a digit, as /item/123 has.
    is_category = section and not re.search(r"\d", section.rpartition("/")[2])
    return bool(is_category and ITEM_SLUG.fullmatch(before.path.removeprefix(section)))


def _is_home(address: SplitResult) -> bool:
    # Some sites name a page only in the query.
    names_a_page = re.search(r"(^|&)(p|id|\w+_id)=", address.query)
    return bool(HOME_PATH.fullmatch(address.path)) and not names_a_page


def judge_content(page: Page) -> Verdict | None:
    """Return a verdict if the page's content shows a certain fault, or else None."""
    return VERDICTS.get(page.health.certain_fault)


def diagnose(page: Page, *, has_records: bool = True) -> Verdict | None:
    """Look for the likely reason why a page lacks data. None means a real page, maybe empty.

    An error notice counts only without `has_records`, since a healthy page may show one for a
    single widget.
    """
    try:
        verdict = VERDICTS.get(page.health.likely_fault)
        return verdict or (ERROR_PAGE if not has_records and page.health.reports_error else None)
    except PipelineError as error:
        return "refused", str(error)


# A site can really go back to an older version, as when the newest item of a list is deleted.
OLDER_COPY_ACCEPTED_AFTER = timedelta(days=3)
OLDER_COPY = (
    "is an older copy than the stored one, as a cache may serve; the stored one stands for "
    f"{OLDER_COPY_ACCEPTED_AFTER.days} days"
)
FRAME_LINKS = 5  # a page that shares this many links with a healthy one has the site's menus


def is_older_copy(page: FetchedPage, last: FetchedPage) -> bool:
    """Return True if Last-Modified is earlier than the stored copy's, as from a stale cache.

    Once that has lasted for OLDER_COPY_ACCEPTED_AFTER, the older copy is accepted.
    """
    if not (page.modified and last.modified and page.fetched_at) or page.digest == last.digest:
        return False
    lasted = page.fetched_at - (last.older_since or page.fetched_at)
    return page.modified < last.modified and lasted < OLDER_COPY_ACCEPTED_AFTER


def is_cut_short(body: bytes, last_body: bytes) -> bool:
    """Return True if a text seems cut off in mid-line, judging by its last copy.

    A text that ends in a line break never does. Otherwise there are two signs: it has fewer lines
    than before, or its last line is only the start of a former line. One sign is enough if the last
    copy ended in a line break, and otherwise both are needed.
    """
    if body.endswith((b"\n", b"\r")):
        return False
    lines, last_lines = body.splitlines(), last_body.splitlines()
    has_fewer = len(lines) < len(last_lines)
    is_part = lines[-1] not in last_lines and any(each.startswith(lines[-1]) for each in last_lines)
    used_to_end = last_body.endswith((b"\n", b"\r"))
    return (has_fewer or is_part) if used_to_end else (has_fewer and is_part)


def has_menus_of(page: Page, healthy: Page) -> bool:
    """Return True if a page has the menus of a healthy one. A proxy's error page does not.

    The two must share FRAME_LINKS links, or half as many as the healthy page has outside its main
    content, if that is fewer.
    """
    if page.format != "html" or healthy.format != "html":
        return page.format == healthy.format
    links = healthy.outline.by_kind["link"]
    outside = [each for each in links if healthy.regions.of(each.node) is not Region.MAIN]
    menus = {each.attribute("href") for each in outside}
    shared = set(page.links.anchors) & set(healthy.links.anchors)
    return len(shared) >= min(FRAME_LINKS, len(menus) / 2)
