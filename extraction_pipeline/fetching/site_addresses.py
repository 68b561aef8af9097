"""Judge a site's addresses before they are fetched: their patterns, and which to leave out.

The whole-site crawler asks `SiteScope` about each link. On a shop, `/cart` and `?action=buy_now`
are out of scope, `/kettles/color-red` is doubtful, and `/kettles/copper` is fetched.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from extraction_pipeline.common.lexicon import LEXICON, Lexicon
from extraction_pipeline.page.pager.addresses import PageAddress

LOCALE = re.compile(r"[a-z]{2}(?:[-_][a-z]{2})?")  # the "de" or "en-gb" that starts a path
NOT_A_PAGE = re.compile(
    r"\.(?:jpe?g|png|gif|webp|avif|svg|ico|css|js|json|xml|rss|atom|txt|csv|pdf|docx?|xlsx?|pptx?"
    r"|zip|gz|tar|rar|7z|exe|dmg|apk|mp[34]|webm|mov|avi|wav|woff2?|ics|epub)$"
)
DOCUMENT_FILES = (".pdf", ".txt")
_WORD_BREAK = re.compile(r"[/.|]")


class Route(NamedTuple):
    """Identify a kind of page by its path and by parameters such as `route=product/info`."""

    path: str
    pairs: frozenset[tuple[str, str]]

    @property
    def parameters(self) -> set[str]:
        """Return the names of the parameters that are part of the route."""
        return {name for name, _ in self.pairs}


@lru_cache(maxsize=4096)
def route_of(url: str) -> Route:
    """Return the part of an address that all pages of its kind share."""
    pairs = frozenset(pair for pair in parse_qsl(urlsplit(url).query) if _is_route(*pair))
    return Route(address_pattern(url).partition("?")[0], pairs)


def _is_route(name: str, value: str) -> bool:
    """Return True if a parameter names a kind of page, and not one page of that kind.

    That is so if its value is a path, or if it has a name such as "route" and no digit in its
    value.
    """
    is_named = LEXICON["route_parameter"].fullmatch(name.lower())
    return "/" in value or bool(is_named and not re.search(r"\d", value))


def address_pattern(url: str) -> str:
    """Replace the varying parts of an address by `*`.

    Examples are /product/* and /index.php?product_id=*&route=product/product.
    """
    parts = urlsplit(url)
    segments = [segment for segment in parts.path.split("/") if segment]
    first = 1 if segments and LOCALE.fullmatch(segments[0]) else 0
    last = len(segments) - 1
    # Keep the first segment, the one after a language, and the next to last, unless it is also the
    # last or has a digit. So /shop/home/kettles/steel gives /shop/*/kettles/*.
    fixed = {0, first, last - 1} - {last}
    # Keep the last only if it is the whole path and there is a query, as in /index.php?id=7.
    if parts.query and last == 0:
        fixed.add(last)
    path = "/".join(
        segment if at in fixed and not re.search(r"\d", segment) else "*"
        for at, segment in enumerate(segments)
    )
    pairs = {
        f"{name}={value if _is_route(name, value) else '*'}"
        for name, value in parse_qsl(parts.query)
    }
    return f"/{path}" + (f"?{'&'.join(sorted(pairs))}" if pairs else "")


def is_root(url: str) -> bool:
    """Return True for a site's home page, in any language."""
    return not urlsplit(url).query and not _segments(url)


class SiteScope:
    """Decide which addresses belong to the site, and which may only repeat another page."""

    def __init__(self, exclude: str | None, lexicon: Lexicon, *, documents: bool = False) -> None:
        """Start an empty scope. With `documents`, it is the start's folder, with its text files."""
        # The folders of the start pages, or None if the scope is the whole site.
        self._folders: set[str] | None = set() if documents else None
        self._exclude = re.compile(exclude or "(?!)")  # "(?!)" matches nothing
        self._lexicon = lexicon
        self._hosts: set[str] = set()
        self._own_prefixes: set[str] = set()  # the start pages' languages, such as "de" or ""
        self._translations: set[str] = set()  # the same for their translations
        self._known: set[tuple[str, frozenset[tuple[str, str]]]] = set()  # paths with their queries
        self._items: set[str] = set()

    def add_start(self, url: str, translations: Iterable[str] = ()) -> None:
        """Add a start page's host and language to the scope, and note its translations."""
        self._hosts.add(_host(url))
        if self._folders is not None and not urlsplit(url).path.endswith((".xml", ".gz")):
            self._folders.add(_folder(url))
        self._own_prefixes.add(_locale_prefix(url))
        self._translations.update(filter(None, map(_locale_prefix, translations)))

    def add_item(self, url: str) -> None:
        """Note that an address is an item's page."""
        self._items.add(url.rstrip("/"))

    def includes(self, url: str) -> bool:
        """Return True if a URL is in scope.

        Other sites and languages, files, carts, sign-in pages and action links are not.
        """
        parts, segments = urlsplit(url), _segments(url)
        if _host(url) not in self._hosts or self._exclude.search(url):
            return False
        prefix = _locale_prefix(url)
        # A prefix such as /de/ is another language if a start page names it as a translation, or if
        # all start pages have a prefix of their own. Otherwise it may be an ordinary folder.
        is_foreign = prefix in self._translations or (prefix and "" not in self._own_prefixes)
        if is_foreign and prefix not in self._own_prefixes:
            return False
        pairs = parse_qsl(parts.query.lower())
        if any(self._is_action(name, value) for name, value in pairs):
            return False
        is_route = self._lexicon["route_parameter"].fullmatch
        # The words of `route=account/logout` are judged like the segments of a path.
        routes = [_WORD_BREAK.split(value) for name, value in pairs if is_route(name)]
        routed = [word for route in routes for word in route]
        words = [*segments, *(name for name, _ in pairs), *routed]
        # A word such as "logout" or "add-to-cart" rules the address out wherever it stands.
        if any(map(self._lexicon["action_address"].fullmatch, words)):
            return False
        path = parts.path or "/"
        is_file = bool(NOT_A_PAGE.search(path.lower()))
        if self._folders is not None:
            is_inside = not self._folders or f"{path}/".startswith(tuple(self._folders))
            return is_inside and (not is_file or path.lower().endswith(DOCUMENT_FILES))
        # A service such as "cart" or "login" rules it out only as the first segment or in the
        # route. But allow /print/posters: such a first segment may be a print view, or a category
        # of prints.
        may_be_a_category = segments[1:] and self._lexicon["section_address"].fullmatch(segments[0])
        sections = routed if may_be_a_category else [*segments[:1], *routed]
        return not is_file and not any(map(self._lexicon["service_address"].fullmatch, sections))

    def switches(self, page_url: str, links: list[str]) -> set[str]:
        """Return the links of a page that switch the visitor's currency or language.

        A site that names its language in every link is not switching it. So a setting such as
        `currency=EUR` counts only if one link alone has it, and the page's own address does not.
        """
        is_setting = self._lexicon["setting_parameter"].fullmatch
        own = set(parse_qsl(urlsplit(page_url).query))
        settings = [
            (link, pair)
            for link in links
            if self._lexicon["setting_parameter"].search(link.lower())
            for pair in parse_qsl(urlsplit(link).query)
            if is_setting(pair[0].lower()) and pair not in own
        ]
        uses = Counter(pair for _, pair in settings)
        return {link for link, pair in settings if uses[pair] == 1}

    def _is_action(self, name: str, value: str) -> bool:
        """Return True for a parameter such as `action=buy_now` or `notify=15`."""
        is_verb = self._lexicon["action_verb"].fullmatch
        if self._lexicon["action_parameter"].fullmatch(name):
            return any(map(is_verb, [value, *re.split(r"[\W_]", value)]))
        return bool(is_verb(name)) and value.isdigit()

    def doubts(self, url: str) -> set[str] | None:
        """Return the parts of an address, such as filters, that suggest it repeats a known page.

        Return None if it surely shows nothing new. Each call also remembers the address, so that
        `/kettles?sale=1` is doubtful once `/kettles` was asked about.
        """
        address = PageAddress.parse(url, self._lexicon)
        path, query = address.path, address.query
        # Find the parameters that were added to an address that we know.
        added = {name for name, value in query if (path, query - {(name, value)}) in self._known}
        if not added and (path, frozenset()) in self._known:
            added = {name for name, _ in query}
        # Some sites serve every page from the root, under a parameter. So the bare root is not
        # remembered, or all of those pages would look like it with a parameter added.
        if query or not is_root(url.partition("?")[0]):
            self._known.add((path, query))
        is_facet = self._lexicon["facet_address"].fullmatch  # a word such as "sort" or "colour"
        is_service = self._lexicon["service_address"].fullmatch  # such as "cart" or "login"
        bare = url.partition("?")[0].rstrip("/")
        segments = _segments(url)
        # An item's page with any added parameter, or a known page with an added filter, is a
        # repeat.
        if added and (bare in self._items or any(is_facet(name.lower()) for name in added)):
            return None
        doubts = added | {name for name, _ in query if is_facet(name.lower())}
        doubts |= {word for word in segments[1:] if is_facet(word) or is_service(word)}
        doubts |= {word for word in segments[:1] if is_service(word)}
        # As in /kettles/color-red.
        named = (re.split("[-_:=]", word)[0] for word in segments[1:])
        doubts |= {f"{name}-" for name in named if is_facet(name)}
        # A page below an item's, such as /kettle/specs, is doubtful. A service there is useless.
        if segments and bare.rpartition("/")[0] in self._items:
            return None if is_service(segments[-1]) else doubts | {"below an item"}
        return doubts


def _folder(url: str) -> str:
    """Return `/docs/` for /docs/, /docs/index.html and /docs."""
    folder, _, name = urlsplit(url).path.rpartition("/")
    return f"{folder}/" if "." in name or not name else f"{folder}/{name}/"


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2].removeprefix("www.")


def _locale_prefix(url: str) -> str:
    first = urlsplit(url).path.lower().removeprefix("/").partition("/")[0]
    return first if LOCALE.fullmatch(first) else ""


def _segments(url: str) -> list[str]:
    """Split a path after its language, in lower case, without `.html` or a default file."""
    path = unquote(urlsplit(url).path).lower().removeprefix(f"/{_locale_prefix(url)}")
    names = (segment.partition(".")[0] for segment in path.split("/"))
    return [name for name in names if name not in ("", "index", "default")]
