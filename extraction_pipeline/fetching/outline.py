"""What a page shows, as far as judging its health needs to know."""

import re
from collections.abc import Iterator
from functools import cached_property

from selectolax.lexbor import LexborNode

from extraction_pipeline.documents import Document, hides
from extraction_pipeline.fetching import phrases

NOT_SHOWN = frozenset({"script", "style", "noscript", "template", "svg", "-comment"})
FRAME = "nav, header, footer, aside, [role=navigation], [role=banner], [role=contentinfo]"
BANNER = ", ".join(
    ["dialog", "[role=dialog]", "[role=alertdialog]"]
    + [f"[{name}*={word} i]" for name in ("id", "class") for word in ("cookie", "consent", "gdpr")]
)
BUTTON = "button, [role=button], input[type=submit], a"
SCRIPT = "script:not([type*=json])"
MOUNT_POINT = "#root, #app, #__next, #__nuxt, app-root, [data-reactroot], [ng-app], main"
THING = re.compile(
    rb'(?:"@type"\s*:\s*\[?\s*"|schema\.org/)(?:Product|\w*Article|JobPosting|Book)\b'
)
PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?[€£円]")
SHELL_TEXT = 200  # characters


class Outline:
    """All text is in lower case, with its spaces collapsed."""

    def __init__(self, document: Document) -> None:
        self._body = document.body
        self._tree = document.tree

    def has(self, selector: str) -> bool:
        return self._tree.css_first(selector) is not None

    @cached_property
    def headings(self) -> list[str]:
        nodes = (self._tree.css_first(tag) for tag in ("title", "h1"))
        return [" ".join(_lines(node)) for node in nodes if node]

    @cached_property
    def lines(self) -> list[str]:
        return list(_lines(self._tree.body))

    @cached_property
    def text(self) -> str:
        return " ".join(self.lines)

    @cached_property
    def main_lines(self) -> list[str]:
        """Without the site's menus and banners."""
        return list(_lines(self._tree.body, self._around_main))

    @cached_property
    def main_text(self) -> str:
        return " ".join(self.main_lines)

    @property
    def has_price(self) -> bool:
        return bool(PRICE.search(self.main_text))

    @cached_property
    def describes_a_thing(self) -> bool:
        """It has the markup of a product, article or job, or is a short page with a price."""
        return bool(THING.search(self._body)) or (
            len(self.main_text) < SHELL_TEXT and self.has_price
        )

    @property
    def asks_password(self) -> bool:
        return any(
            not any(node.mem_id in self._around_main or hides(node) for node in _lineage(field))
            for field in self._tree.css("input[type=password]")[:10]
        )

    @property
    def asks_consent(self) -> bool:
        buttons = (button.text().lower() for button in self._tree.css(BUTTON))
        return bool(phrases.CONSENT.search(self.text)) and any(
            len(label) < 40 and phrases.ACCEPT.search(label) for label in buttons
        )

    @property
    def is_script_shell(self) -> bool:
        """Scripts, and next to nothing else to read."""
        if not self.has(SCRIPT) or self.describes_a_thing:
            return False
        if len(self.main_text) < SHELL_TEXT:
            return not phrases.NOTHING_LISTED.search(self.main_text)
        mounts = self._tree.css(MOUNT_POINT)
        return len(self.main_text) < 5 * SHELL_TEXT and (
            any(next(_lines(mount), None) is None for mount in mounts)
            or any(map(phrases.LOADING.fullmatch, self.main_lines))
        )

    @property
    def has_scripts(self) -> bool:
        return self.has(SCRIPT)

    @cached_property
    def _around_main(self) -> frozenset[int]:
        # Sites put classes such as "has-cookie-banner" on elements that hold the whole page.
        nodes = self._tree.css(f"{FRAME}, {BANNER}")
        return frozenset(
            node.mem_id for node in nodes if node.tag != "body" and not node.css_first("main")
        )


def _lineage(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None and node.is_element_node:
        yield node
        node = node.parent


def _lines(root: LexborNode | None, skipped: frozenset[int] = frozenset()) -> Iterator[str]:
    waiting = [root] if root else []
    while waiting:
        node = waiting.pop()
        if node.is_text_node:
            if line := " ".join((node.text_content or "").lower().replace("’", "'").split()):
                yield line
        elif node is root or not (node.tag in NOT_SHOWN or node.mem_id in skipped or hides(node)):
            waiting += reversed(list(node.iter(include_text=True)))
