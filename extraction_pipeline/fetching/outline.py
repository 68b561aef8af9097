"""What a page shows, as far as judging its health needs to know."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from selectolax.lexbor import LexborNode

from extraction_pipeline.fetching import phrases
from extraction_pipeline.page import Page, hides, is_hidden

NOT_SHOWN = frozenset({"script", "style", "noscript", "template", "svg", "-comment"})
FRAME = "nav, header, footer, aside, [role=navigation], [role=banner], [role=contentinfo]"
BANNER = ", ".join(
    ["dialog", "[role=dialog]", "[role=alertdialog]"]
    + [f"[{name}*={word} i]" for name in ("id", "class") for word in ("cookie", "consent", "gdpr")]
)
BUTTON = "button, [role=button], input[type=submit], a"
SCRIPT = "script:not([type*=json])"
MOUNT_POINT = "#root, #app, #__next, #__nuxt, app-root, [data-reactroot], [ng-app]"
MAYBE_HIDDEN = "[hidden], [style*=none], .hidden"
PLACEHOLDER = ", ".join(
    ["[aria-busy=true]"] + [f"[class*={word} i]" for word in ("skeleton", "shimmer", "spinner")]
)
THING = re.compile(r"Product|Article|Posting|Book|Recipe")
PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?[€£円]")
# Lengths of text, in characters.
SHELL_TEXT = 200
BARE_TEXT = 400  # one message and little else
SHORT_TEXT = 1500


class Outline:
    """All text is in lower case, with its spaces collapsed."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._tree = page.tree

    def has(self, selector: str) -> bool:
        return self._tree.css_first(selector) is not None

    @cached_property
    def title(self) -> str:
        return " ".join(_lines(self._tree.css_first("title")))

    @cached_property
    def heading(self) -> str:
        node = self._tree.css_first("h1")
        return "" if node is None or is_hidden(node) else " ".join(_lines(node))

    @cached_property
    def lines(self) -> list[str]:
        return list(_lines(self._tree.body))

    def placed_lines(self) -> Iterator[tuple[str, str]]:
        """Each line, with a name for the kind of place in which it stands."""
        for line, node in _texts(self._tree.body, frozenset()):
            around = islice(_lineage(node.parent), 2)
            yield line, " ".join(f"{each.tag}.{each.attributes.get('class')}" for each in around)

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

    @property
    def hides_prices(self) -> bool:
        """It is a shop's page that is covered up, not one with little to say."""
        covered = (node for node in self._tree.css(MAYBE_HIDDEN)[:50] if hides(node))
        return any(
            PRICE.search(" ".join(_lines(node)))
            for node in covered
            if not any(each.mem_id in self._around_main for each in _lineage(node))
        )

    @cached_property
    def names_of_things(self) -> list[str]:
        """Of the products, articles and jobs in the page's markup."""
        structured = self._page.data
        return [
            str(item.get("name") or item.get("headline") or item.get("title") or "")
            for item in (*structured.json_ld, *structured.microdata)
            if THING.search(str(item.get("@type")))
        ]

    @property
    def describes_a_thing(self) -> bool:
        return bool(self.names_of_things) or (len(self.main_text) < BARE_TEXT and self.has_price)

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
    def may_be_shell(self) -> bool:
        """Scripts, and next to nothing else to read."""
        return self._may_lack_content and (len(self.main_text) < SHELL_TEXT or self.awaits_scripts)

    @property
    def awaits_scripts(self) -> bool:
        """It has a place that scripts have yet to fill."""
        return self._may_lack_content and bool(
            not self.main_lines
            or any(next(_lines(mount), None) is None for mount in self._tree.css(MOUNT_POINT))
            or any(map(phrases.LOADING.fullmatch, self.main_lines))
            or phrases.NEEDS_SCRIPTS.search(self.main_text)
        )

    @property
    def shows_placeholders(self) -> bool:
        """Grey boxes or a spinner stand where its content will be."""
        return any(
            next(_lines(node), None) is None
            and not any(each.mem_id in self._around_main or hides(each) for each in _lineage(node))
            for node in self._tree.css(PLACEHOLDER)[:50]
        )

    @cached_property
    def _may_lack_content(self) -> bool:
        if not self.has_scripts or len(self.main_text) >= SHORT_TEXT or self.describes_a_thing:
            return False
        return not phrases.NOTHING_LISTED.search(self.main_text)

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
    return (line for line, _ in _texts(root, skipped))


def _texts(root: LexborNode | None, skipped: frozenset[int]) -> Iterator[tuple[str, LexborNode]]:
    waiting = [root] if root else []
    while waiting:
        node = waiting.pop()
        if node.is_text_node:
            if line := " ".join((node.text_content or "").lower().replace("’", "'").split()):
                yield line, node
        elif node is root or not (node.tag in NOT_SHOWN or node.mem_id in skipped or hides(node)):
            waiting += reversed(list(node.iter(include_text=True)))
