"""Tells a page from a robot check, a sign-in wall, an error page or a soft 404."""

import html
import re
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import phrases
from extraction_pipeline.fetching.outline import BARE_TEXT, SHORT_TEXT, Outline
from extraction_pipeline.fetching.pages import Outcome, Verdict
from extraction_pipeline.page import Page

SMALL_PAGE_BYTES = 16_000  # parsed in a fraction of a millisecond
HEADING_BYTES = 400
TRAILING = " .!?…"

ROBOT_ADVICE = "try a longer `delay`, `render: always` or a saved `login`"
ROBOT_CHECK: Verdict = "blocked", f"shows a robot check; {ROBOT_ADVICE}"
CONSENT_WALL: Verdict = "blocked", "shows a consent banner; add a `click` to `fetch.steps`"
LOGIN_WALL: Verdict = "login", "asks to sign in; save a `login`, or renew it"
SOFT_404: Verdict = "soft_404", "says that the page was not found; check its address"
ERROR_PAGE: Verdict = "failed", "shows an error or maintenance notice; run again later"
BLANK: Verdict = "failed", "is blank"
SHELL: Verdict = "failed", "is empty until its scripts run; it needs a browser: see `fetch.render`"

STATUS_OUTCOMES: dict[int, tuple[Outcome, str]] = {
    401: ("login", "; give `headers`, `cookies` or a saved `login`"),
    403: ("blocked", f"; {ROBOT_ADVICE}"),
    404: ("gone", ""),
    410: ("gone", ""),
    429: ("blocked", "; set a longer `delay` or a lower `concurrency`"),
    451: ("blocked", ""),
}
HEADINGS = (
    (phrases.BLOCKED_HEADING, ROBOT_CHECK),
    (phrases.NOT_FOUND_HEADING, SOFT_404),
    (phrases.ERROR_HEADING, ERROR_PAGE),
    (phrases.LOGIN_HEADING, LOGIN_WALL),
)
SEPARATOR = re.compile(r"\s[-–—·•»:]+\s|\s?\|\s?|:\s")
CHALLENGE_WIDGET = ", ".join(
    f"[{name}*={word} i]" for name in ("id", "class", "src") for word in ("captcha", "turnstile")
)


def judge_status(status: int) -> Verdict | None:
    if status in (0, 200, 203):
        return None
    outcome, advice = STATUS_OUTCOMES.get(status, ("failed", ""))
    name = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return outcome, f"HTTP {status}{name}{advice}"


def judge_redirect(asked: str, reached: str) -> Verdict | None:
    if asked == reached:
        return None
    before, after = urlsplit(asked.lower()), urlsplit(reached.lower())

    def turned_into(pattern: re.Pattern[str]) -> bool:
        was, became = (f"//{parts.netloc}{parts.path}" for parts in (before, after))
        return bool(pattern.search(became)) and not pattern.search(was)

    if turned_into(phrases.LOGIN_PATH):
        return "login", "redirects to a sign-in page; save a `login`, or renew it"
    if turned_into(phrases.CHALLENGE_PATH):
        return ROBOT_CHECK
    if turned_into(phrases.CONSENT_ADDRESS):
        return CONSENT_WALL
    if turned_into(phrases.NOT_FOUND_PATH):
        return SOFT_404
    if _is_home(after) and not _is_home(before):
        return "soft_404", "redirects to the home page; check its address"
    if _leads_up(before, after):
        return "soft_404", f"redirects up to {after.path}; check its address"
    return None


def _leads_up(before: SplitResult, after: SplitResult) -> bool:
    """Shops send the address of a product that has left them to its category."""
    section = after.path.rstrip("/")
    if before.netloc != after.netloc or after.query or not before.path.startswith(f"{section}/"):
        return False
    # A name in words is dropped because it is gone; a page number or a file, to tidy the address.
    is_category = section and not re.search(r"\d", section.rpartition("/")[2])
    return bool(is_category and phrases.ITEM_SLUG.fullmatch(before.path.removeprefix(section)))


def _is_home(address: SplitResult) -> bool:
    # Some sites name a page only in the query.
    names_a_page = re.search(r"(^|&)(p|id|\w+_id)=", address.query)
    return bool(phrases.HOME_PATH.fullmatch(address.path)) and not names_a_page


def judge_content(page: Page) -> Verdict | None:
    """The sure signs only. A large page is not parsed unless its title or heading is suspect."""
    if not page.body or page.body.isspace():
        return BLANK
    if len(page.body) > SMALL_PAGE_BYTES and not any(map(_meaning, _raw_headings(page))):
        return None
    if page.kind != "html":
        # Block pages are also served as plain text.
        is_notice = len(page.body) < BARE_TEXT and "\n" not in page.text.strip()
        return _meaning(page.text) if is_notice else None
    return _sure_signs(Outline(page))


def diagnose(page: Page) -> Verdict | None:
    """The thorough look, for a page that gave no data. None: it is a real page, maybe empty."""
    try:
        if verdict := judge_content(page):
            return verdict
        if page.kind != "html":
            return None
        outline = Outline(page)
        return _sure_signs(outline) or _likely_signs(outline)
    except PipelineError as error:
        return "refused", str(error)


def _sure_signs(outline: Outline) -> Verdict | None:
    # A bare page's one line serves as its heading.
    notices = [outline.title, outline.heading, *(outline.lines if len(outline.lines) == 1 else [])]
    for verdict in filter(None, map(_meaning, notices)):
        if _is_borne_out(verdict, outline):
            return verdict
    is_bare = len(outline.text) < BARE_TEXT and not outline.has_price
    if is_bare and outline.asks_consent and outline.hides_prices:
        return CONSENT_WALL
    return ROBOT_CHECK if is_bare and phrases.ROBOT_CHECK.search(outline.text) else None


def _is_borne_out(verdict: Verdict, outline: Outline) -> bool:
    """A book may be called "Access Denied", and a "not found" page may recommend books."""
    if verdict == SOFT_404:
        heading = outline.heading.strip(TRAILING)
        if heading != "not found" and phrases.NOT_FOUND_HEADING.fullmatch(heading):
            return not any(map(_meaning, outline.names_of_things))
        return len(outline.main_text) < SHORT_TEXT and not outline.describes_a_thing
    if verdict == LOGIN_WALL and not outline.has("input[type=password]"):
        return False
    return len(outline.text) < SHORT_TEXT and not outline.describes_a_thing


def _likely_signs(outline: Outline) -> Verdict | None:
    text = outline.main_text
    if outline.describes_a_thing or len(text) >= SHORT_TEXT:
        return None
    if phrases.NOTHING_LISTED.search(text):
        return None
    is_bare = len(text) < BARE_TEXT
    meanings = filter(None, map(_meaning, outline.main_lines[:3] if is_bare else []))
    signs = (
        (phrases.ROBOT_CHECK.search(text), ROBOT_CHECK),
        (phrases.NOT_FOUND.search(text), SOFT_404),
        (is_bare and (outline.asks_password or phrases.LOGIN_NEEDED.search(text)), LOGIN_WALL),
        (len(outline.text) < BARE_TEXT and outline.has(CHALLENGE_WIDGET), ROBOT_CHECK),
        *((verdict != LOGIN_WALL, verdict) for verdict in meanings),
        (is_bare and outline.asks_consent, CONSENT_WALL),
        (outline.awaits_scripts or outline.shows_placeholders, SHELL),
    )
    return next((verdict for is_there, verdict in signs if is_there), None)


def _meaning(heading: str) -> Verdict | None:
    """What a title or heading announces, if it is one of the usual notices."""
    if len(heading) > HEADING_BYTES:
        return None
    heading = " ".join(heading.lower().replace("’", "'").split())
    parts = [part.strip(TRAILING) for part in (heading, *SEPARATOR.split(heading))]
    # "404" beside other words may be a model number.
    parts = [part for part in parts if part not in ("404", "error") or part == heading]
    for pattern, verdict in HEADINGS:
        if any(map(pattern.fullmatch, parts)):
            return verdict
    return None


def _raw_headings(page: Page) -> list[str]:
    """The title and first heading, cut from the bytes."""
    headings = []
    for tag in (b"title", b"h1"):
        if found := re.search(b"<" + tag, page.body):  # quicker than bytes.find on markup
            markup = page.body[found.start() : found.end() + HEADING_BYTES]
            markup = markup.partition(b"</" + tag)[0]
            text = re.sub(rb"<[^>]*>", b" ", markup).decode(errors="ignore")
            headings.append(html.unescape(text))
    return headings
