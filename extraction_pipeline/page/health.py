"""Detect a page that is cut off, an error, a wall, or empty until its scripts run.

A wall is a login form, consent banner or robot check that is shown in place of the content.

`_says("error_notice", text)` and the like search for a concept of the lexicon, which lists the
phrases for it in many languages. A *thing* is a product, an article or the like: a page that
describes one is unlikely to be a mere notice. `_text` is the whole page's text, and `_main_text`
leaves out menus, sidebars and the like. Both are in lower case.
"""

import html
import re
from enum import Enum, auto

from propcache import cached_property

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.amounts import find_amounts
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.dom.outline import Text
from extraction_pipeline.page.dom.raw_html import (
    TAIL_BYTES,
    count_unclosed_tags,
    ends_inside_a_value,
    tail_of,
)

SMALL_PAGE_BYTES = 16_000  # parsed in a fraction of a millisecond
_HEADING_BYTES = 400  # a longer title or heading is no notice
_LAST_WORDS_BYTES = 600  # the end of a complete page that is searched for an error message
# Lengths of text, in characters.
_SHELL_TEXT = 200  # less than this may be a shell: a page that scripts have yet to fill
_BARE_TEXT = 400  # one message and little else
_SHORT_TEXT = 1500  # with more than this, a page is unlikely to be only a notice

_TRAILING = " .!?…"
# Splits a title such as "Not found | My Shop".
_SEPARATOR = re.compile(r"\s[-–—·•»:]+\s|\s?\|\s?|:\s")
_THING = re.compile(r"Product|Article|Posting|Book|Recipe")
_END_TAGS = (b"</html", b"</body", b"</HTML", b"</BODY")
_MOUNT_POINT = "#root, #app, #__next, #__nuxt, app-root, [data-reactroot], [ng-app]"
_PLACEHOLDER = "[aria-busy=true], [class*=skeleton i], [class*=shimmer i], [class*=spinner i]"
_CHALLENGE_WIDGET = ", ".join(
    f"[{name}*={word} i]" for name in ("id", "class", "src") for word in ("captcha", "turnstile")
)


class PageFault(Enum):
    """Name the ways in which a page can fail to show its content."""

    BLANK = auto()
    CUT_OFF = auto()
    ERROR = auto()
    NOT_FOUND = auto()
    ROBOT_CHECK = auto()
    CONSENT_WALL = auto()
    LOGIN_WALL = auto()
    SHELL = auto()  # empty until its scripts run


_HEADINGS = {
    "robot_heading": PageFault.ROBOT_CHECK,
    "not_found_heading": PageFault.NOT_FOUND,
    "error_heading": PageFault.ERROR,
    "login_heading": PageFault.LOGIN_WALL,
}


class PageHealth:
    """Inspect one page for signs that it is not the content that was asked for."""

    def __init__(self, page: AnalyzedPage) -> None:
        self._page = page

    @cached_property
    def certain_fault(self) -> PageFault | None:
        """Return a fault that is certain, or None.

        A large page is not parsed unless its title, its heading or its end is suspect.
        """
        page = self._page
        if not page.body or page.body.isspace():
            return PageFault.BLANK
        if page.format != "html":
            # Block pages are also served as plain text.
            is_line = page.format == "text" and b"\n" not in page.body.strip()
            return self._fault_in_heading(page.text) if is_line else None
        if self._is_cut_off():
            return PageFault.CUT_OFF
        if len(page.body) > SMALL_PAGE_BYTES and not any(
            map(self._fault_in_heading, self._raw_headings())
        ):
            return None
        return self._announced_fault

    @cached_property
    def likely_fault(self) -> PageFault | None:
        """Return the likely fault of a page that lacks data.

        None means that it is a real page, though perhaps an empty one.
        """
        if self.certain_fault or self._page.format != "html":
            return self.certain_fault
        text = self._main_text
        if self._announced_fault:
            return self._announced_fault
        if self._describes_a_thing or len(text) >= _SHORT_TEXT or self.is_empty:
            return None
        is_bare = len(text) < _BARE_TEXT
        announced_by_first_lines = filter(
            None, map(self._fault_in_heading, self._main_lines[:3] if is_bare else [])
        )
        asks_login = self._has_empty_element("input[type=password]") or self._says(
            "login_notice", text
        )
        # The first sign that is there wins. A line such as "Sign in" does not prove a wall by
        # itself, so that fault is not taken from the first lines.
        signs = (
            (self._says("robot_notice", text), PageFault.ROBOT_CHECK),
            (self._says("not_found_notice", text), PageFault.NOT_FOUND),
            (is_bare and asks_login, PageFault.LOGIN_WALL),
            (len(self._text) < _BARE_TEXT and self._has(_CHALLENGE_WIDGET), PageFault.ROBOT_CHECK),
            *((fault is not PageFault.LOGIN_WALL, fault) for fault in announced_by_first_lines),
            (is_bare and self._asks_consent(), PageFault.CONSENT_WALL),
            (self._awaits_scripts or self._has_empty_element(_PLACEHOLDER), PageFault.SHELL),
        )
        return next((fault for is_there, fault in signs if is_there), None)

    @cached_property
    def is_empty(self) -> bool:
        """Return True if the page says that its list has nothing, and reports no error."""
        return self._says("empty_notice", self._main_text) and not self.reports_error

    @cached_property
    def reports_error(self) -> bool:
        """Return True if the page shows an error notice.

        A healthy page may show one for a single widget, so ask only if the page has no records.
        """
        return self._page.format == "html" and any(map(self._is_error, self._page.outline.texts))

    @property
    def is_markup(self) -> bool:
        """Return True for HTML. Raise PipelineError if it is too deeply nested to read."""
        return self._page.format == "html" and self._page.tree is not None

    def shows_more_than(self, other: AnalyzedPage) -> bool:
        """Return True if this page shows some text that the other does not."""
        seen = {text.text for text in other.outline.texts}
        return any(text.text not in seen for text in self._page.outline.texts)

    @property
    def may_be_shell(self) -> bool:
        """Return True if the page has scripts and little to read, or a place for them to fill."""
        is_bare = self._may_lack_content and len(self._main_text) < _SHELL_TEXT
        return is_bare or self._awaits_scripts

    @property
    def has_scripts(self) -> bool:
        """Return True if the page has a script other than JSON data."""
        return self._page.format == "html" and self._has("script:not([type*=json])")

    @property
    def may_differ_in_browser(self) -> bool:
        """Return True if scripts, style sheets or frames may show more than the markup does."""
        parts = "link[rel~=stylesheet i], iframe[src], frame[src], template[shadowrootmode]"
        return self.has_scripts or (self._page.format == "html" and self._has(parts))

    @cached_property
    def has_end(self) -> bool:
        """Return True if the page has a </body> or </html>. Both are optional in HTML."""
        return any(self._page.body.rfind(tag) >= 0 for tag in _END_TAGS)

    @property
    def stops_midway(self) -> bool:
        """Return True if the markup leaves containers open, or ends inside a tag."""
        body = self._page.body
        return count_unclosed_tags(body) > 0 or body.rfind(b"<") > body.rfind(b">")

    def _is_error(self, text: Text) -> bool:
        """Return True for a short error notice in the main content, or in a visible alert."""
        line = _normalized(text.text)
        around = list(text.element.upwards(levels=3))
        # Ignore messages in forms, which are often present but hidden by a style sheet.
        if len(line) >= _SHELL_TEXT or any("form" in f"{e.tag} {e.names}".split() for e in around):
            return False
        if not (self._says("error_notice", line) or self._says("crash_notice", line)):
            return False
        is_alert = any(each.attribute("role") == "alert" for each in around)
        region = self._page.regions.of(text.element.node)
        return region is Region.MAIN or (is_alert and region is not Region.HIDDEN)

    def _is_cut_off(self) -> bool:
        """Return True if the markup breaks off.

        A server that crashes while it writes a page has already sent status 200.
        """
        body = self._page.body
        tail = tail_of(body)
        # First sign: an HTML document stops in plain text, with no end tag, and leaves elements
        # open.
        ends_in_text = not self.has_end and not body[-TAIL_BYTES:].rstrip().endswith(b">")
        if ends_in_text and re.search(rb"<html|<!doctype", body[:1024].lower()):
            return self.stops_midway
        # Second sign: it stops inside a value of a list, as in `<li><b>$15</b></li><li><b>$12`.
        if ends_inside_a_value(tail) and self.stops_midway:
            return True
        # Third sign: an error message is the last thing written, after the main content. On a
        # complete page, only the very end is searched unless a word hints at an error.
        tail = re.split(rb"</(?:main|article)", tail)[-1]
        if self.has_end and not re.search(rb"error|exception|traceback", tail):
            tail = tail[-_LAST_WORDS_BYTES:]
        # Drop the tags' attributes, so that their words are not taken for a message.
        text = re.sub(r"(<\w+)\s[^<>]*", r"\1", tail.decode(errors="ignore").lower())
        for concept in ("crash_notice", "error_notice"):
            if not (found := self._page.lexicon[concept].search(text)):
                continue
            # After a crash nothing more is written, so at most one closing tag follows the message.
            containers_closed_after = -count_unclosed_tags(text[found.end() :].encode())
            if containers_closed_after > 1:
                continue
            if concept == "crash_notice" or not self.has_end:
                is_unfinished = self.stops_midway
            else:
                # A complete page may end in an unused error message, so require an unclosed list.
                is_unfinished = count_unclosed_tags(body, lists_only=True) > 0
            if is_unfinished:
                # The message counts only if a visitor sees it.
                return _normalized(found[0]) in self._text[-TAIL_BYTES:]
        return False

    @cached_property
    def _announced_fault(self) -> PageFault | None:
        """Return the fault that the page's title, heading or few words announce, if any."""
        tree, lines = self._page.tree, self._page.outline.texts
        title = tree.css_first("title")
        # A bare page's one line serves as its heading.
        notices = [
            title.text() if title else "",
            self._heading,
            self._text if len(lines) == 1 else "",
        ]
        for fault in filter(None, map(self._fault_in_heading, notices)):
            if self._is_confirmed(fault):
                return fault
        if len(self._text) >= _BARE_TEXT:
            return None
        if self._says("robot_notice", self._text) and not self._has_price:
            return PageFault.ROBOT_CHECK
        # A consent banner is a wall only if the page shows no price and has hidden ones.
        is_covered = self._asks_consent() and not self._has_price and self._hides_prices()
        return PageFault.CONSENT_WALL if is_covered else None

    def _is_confirmed(self, fault: PageFault) -> bool:
        """Return True if the rest of the page confirms a fault that its heading announces.

        A book may be called "Access Denied", and a "not found" page may recommend books.
        """
        if fault is PageFault.NOT_FOUND:
            heading = self._heading.strip(_TRAILING)
            # An <h1> such as "Page not found" is believed however long the page is, unless a
            # product or article there is named like a notice. A bare "Not found", or a notice only
            # in the title, needs a short page that describes no thing.
            if heading != "not found" and self._fault_in_heading(heading) is fault:
                return not any(map(self._fault_in_heading, self._names_of_things))
            return len(self._main_text) < _SHORT_TEXT and not self._describes_a_thing
        if fault is PageFault.LOGIN_WALL and not self._has("input[type=password]"):
            return False
        return len(self._text) < _SHORT_TEXT and not self._describes_a_thing

    def _fault_in_heading(self, heading: str) -> PageFault | None:
        """Return the fault that a title or heading announces, if it is one of the usual notices."""
        if len(heading) > _HEADING_BYTES:
            return None
        heading = _normalized(heading)
        parts = [part.strip(_TRAILING) for part in (heading, *_SEPARATOR.split(heading))]
        # "404" beside other words may be a model number.
        parts = [part for part in parts if part not in ("404", "error") or part == heading]
        for concept, fault in _HEADINGS.items():
            if any(map(self._page.lexicon[concept].fullmatch, parts)):
                return fault
        return None

    def _raw_headings(self) -> list[str]:
        """Return the title and first heading, cut from the bytes."""
        headings, body = [], self._page.body
        for tag in (b"title", b"h1"):
            if found := re.search(b"<" + tag, body):  # quicker than bytes.find on markup
                window = body[found.start() : found.end() + _HEADING_BYTES]
                markup = window.partition(b"</" + tag)[0]
                text = re.sub(rb"<[^>]*>", b" ", markup).decode(errors="ignore")
                headings.append(html.unescape(text))
        return headings

    @cached_property
    def _heading(self) -> str:
        outline = self._page.outline
        first = next((each for each in outline.by_kind["heading"] if each.tag == "h1"), None)
        return _normalized(outline.text_of(first)) if first else ""

    @cached_property
    def _text(self) -> str:
        return _normalized(" ".join(text.text for text in self._page.outline.texts))

    @cached_property
    def _main_lines(self) -> list[str]:
        return [_normalized(text.text) for text in self._page.main_texts]

    @cached_property
    def _main_text(self) -> str:
        return " ".join(self._main_lines)

    @cached_property
    def _names_of_things(self) -> list[str]:
        """Return the names of the products, articles and jobs in the page's structured data."""
        return [
            str(item.get("name") or item.get("headline") or item.get("title") or "")
            for item in (*self._page.data.json_ld, *self._page.data.microdata)
            if _THING.search(str(item.get("@type")))
        ]

    @property
    def _describes_a_thing(self) -> bool:
        """Return True if structured data names a thing, or a very short page shows a price."""
        return bool(self._names_of_things) or (
            len(self._main_text) < _BARE_TEXT and self._has_price
        )

    @property
    def _has_price(self) -> bool:
        page = self._page
        return any(page.regions.of(each.element.node) is Region.MAIN for each in page.amounts)

    def _hides_prices(self) -> bool:
        """Return True if the page has hidden prices, as a shop's page behind a banner does."""
        page = self._page
        amounts = find_amounts(page.full_outline, page.locale)
        return any(page.regions.of(each.element.node) is Region.HIDDEN for each in amounts)

    def _asks_consent(self) -> bool:
        buttons = self._page.tree.css("button, [role=button], input[type=submit], a")
        labels = (button.text().lower() for button in buttons)
        return self._says("consent", self._text) and any(
            len(label) < 40 and self._says("accept", label) for label in labels
        )

    @cached_property
    def _awaits_scripts(self) -> bool:
        """Return True if the page has a place that scripts have yet to fill."""
        loading = self._page.lexicon["loading"]
        return self._may_lack_content and (
            not self._main_lines
            or self._has_empty_element(_MOUNT_POINT)
            or any(len(line) < 45 and loading.match(line) for line in self._main_lines)
            or self._says("needs_scripts", self._main_text)
        )

    @cached_property
    def _may_lack_content(self) -> bool:
        """Return True for a short page with scripts that shows no thing and no empty list."""
        if not self.has_scripts or len(self._main_text) >= _SHORT_TEXT:
            return False
        return not self._describes_a_thing and not self.is_empty

    def _has_empty_element(self, selector: str) -> bool:
        """Return True if the main content has such an element, with no text in it."""
        page = self._page
        return any(
            (element := page.outline.element_of(node))
            and not element.size
            and page.regions.of(node) is Region.MAIN
            for node in page.tree.css(selector)[:50]
        )

    def _has(self, selector: str) -> bool:
        return self._page.tree.css_first(selector) is not None

    def _says(self, concept: str, text: str) -> bool:
        return self._page.lexicon[concept].search(text) is not None


def _normalized(text: str) -> str:
    return " ".join(text.lower().replace("’", "'").split())
