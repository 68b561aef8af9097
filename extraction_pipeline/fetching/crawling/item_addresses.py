"""Learn which parts of a site's URLs identify an item, and which only record how it was reached.

In `/product.php?path=5&id=15`, each value of `id` goes with one product name, so `id` is the
"naming part". Once three products have each been seen under two values of `path`, that parameter
is "inert". Further URLs that differ only in an inert part need not be fetched.

A URL's "parts" are its parameters, its last path segment (FILE) and all before that (FOLDER). Its
"route" is what all pages of its kind share, such as `/index.php?route=product/info`.
"""

from collections import Counter, defaultdict
from functools import lru_cache

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values.urls import is_kept_parameter, names_variant, parameters_of
from extraction_pipeline.fetching.site_addresses import address_pattern, route_of

# The two parts of a path. No parameter has these names, since `?` ends the path.
FOLDER, FILE = "?folder", "?file"
ENOUGH_ITEMS = 3  # items that must agree before a rule is applied to other URLs
# One value can go with this many names and still identify an item, since items get renamed and have
# review pages.
MOST_NAMES = 3

Part = tuple[str, str]  # a parameter's name or a part of the path, and its value


class ItemAddresses:
    """Collect the addresses of a site's items, and tell what a further address stands for."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._urls: defaultdict[Part, list[str]] = defaultdict(list)
        self._names: defaultdict[Part, set[int]] = defaultdict(set)
        # The values, item names and pairs of the two that `add` has counted.
        self._seen: set[object] = set()
        # For each part: +1 each time a new value came with a new item name, and -1 each time only
        # one of them was new.
        self._naming: Counter[str] = Counter()
        # For each part in which two addresses of one item have differed (see `_scope`), this maps
        # the address that is kept to its value of that part, or to None if it lacks the part.
        self._kept_values: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        self._distinguishing: set[str] = set()  # parts in which two different items have differed

    def add(self, url: str, name: int) -> None:
        """Note that an address shows the item whose name has this checksum."""
        route = route_of(url)
        for part in _url_parts(url).items():
            self._urls[part].append(url)
            self._names[part].add(name)
            # Count per route, since another kind of page, such as reviews, may use another name.
            value, named, pair = (route, part), (route, part[0], name), (route, part, name)
            if pair not in self._seen:
                self._naming[part[0]] += 1 if self._seen.isdisjoint((value, named)) else -1
                self._seen |= {value, named, pair}

    def naming_part(self, url: str) -> Part | None:
        """Return the part of the address that best tells one item from another.

        Return None unless that part has a score of at least 2 in `_naming`.
        """
        parts = [p for p in _url_parts(url).items() if len(self._names.get(p, ())) <= MOST_NAMES]
        best = max(parts, key=lambda part: self._naming[part[0]], default=None)
        return best if best and self._naming[best[0]] > 1 else None

    def related(self, url: str) -> list[str]:
        """Return the other fetched addresses that may show the same item as this one.

        They have the same naming part with the same value, and differ in no protected part.
        """
        part = self.naming_part(url)
        others = self._urls.get(part, ()) if part else ()
        return [
            other
            for other in others
            if other != url and self.naming_part(other) == part
            if not any(map(self._is_protected, _differing(url, other)))
        ]

    def learn_copy(self, copy: str, kept: str) -> None:
        """Note that two addresses show one item."""
        for name in _differing(copy, kept):
            self._kept_values[_scope(name, copy)][kept] = _url_parts(kept).get(name)

    def learn_difference(self, one: str, other: str) -> None:
        """Note that two related addresses show different items, so some part tells them apart."""
        differing = _differing(one, other)
        # Blame the parts that are not known to be inert. If all are, then that rule was wrong.
        unexplained = {name for name in differing if not self._is_inert(name, one)}
        self._distinguishing |= unexplained or differing

    def original_of(self, url: str) -> str | None:
        """Return an item's address from which this one differs only in inert parts."""
        for other in self.related(url):
            if all(self._is_inert(name, url) for name in _differing(url, other)):
                return other
        return None

    def shortened(self, url: str) -> str:
        """Return the address with its inert parts as the site's preferred addresses have them."""
        parts = dict(_url_parts(url))
        for name in [name for name in parts if self._is_inert(name, url)]:
            values = list(self._kept_values[_scope(name, url)].values())
            # If all kept addresses are in one folder, use that. Drop a parameter that enough of
            # them lack.
            if name == FOLDER and len(set(values)) == 1:
                parts[FOLDER] = values[0] or ""
            elif values.count(None) >= ENOUGH_ITEMS:
                del parts[name]
        if parts == _url_parts(url):
            return url
        # Shorten fully or not at all: the site has never shown a half-shortened URL.
        shortened = _url_from_parts(url, parts)
        return shortened if self.bare(shortened) == shortened else url

    def bare(self, url: str) -> str:
        """Return the address without the parameters that seem not to name its item.

        Unlike `shortened`, this is a guess: it also drops parameters that are not yet known to be
        inert.
        """
        part = self.naming_part(url)
        if not part or self._naming[part[0]] < ENOUGH_ITEMS:
            return url
        needed = {FOLDER, FILE, part[0], *route_of(url).parameters, *self._distinguishing}
        parts = {n: v for n, v in _url_parts(url).items() if n in needed or self._is_protected(n)}
        return url if parts == _url_parts(url) else _url_from_parts(url, parts)

    def _is_inert(self, name: str, url: str) -> bool:
        """Return True if a part has differed between the addresses of one item, for enough items.

        The file name, a part of the route, a protected part and one that has told two items apart
        are never inert.
        """
        if name == FILE or name in self._distinguishing or name in route_of(url).parameters:
            return False
        items = self._kept_values.get(_scope(name, url), ())
        return len(items) >= ENOUGH_ITEMS and not self._is_protected(name)

    def _is_protected(self, name: str) -> bool:
        """Return True for a part, such as a size, in which a difference means another item."""
        if name == FILE:
            return FILE in self._distinguishing
        # `is_kept_parameter` looks in the source's `keep_parameters`, which the lexicon holds.
        return names_variant(name) or is_kept_parameter(name, self._lexicon)


@lru_cache(maxsize=4096)
def _url_parts(url: str) -> dict[str, str]:
    """Split an address. Parameters come first, so that they win a tie for the naming part."""
    folder, _, file = url.partition("?")[0].rstrip("/").rpartition("/")
    parameters: dict[str, str] = {}
    for name, value in sorted(parameters_of(url)):
        parameters[name] = f"{parameters[name]}&{value}" if name in parameters else value
    return parameters | {FILE: file, FOLDER: folder}


def _url_from_parts(url: str, parts: dict[str, str]) -> str:
    """Rebuild an address with these parts, in its own order and spelling."""
    path, _, query = url.partition("?")
    ending = "/" if path.endswith("/") else ""
    pairs = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] in parts)
    return f"{parts[FOLDER]}/{parts[FILE]}{ending}" + (f"?{pairs}" if pairs else "")


def _differing(one: str, other: str) -> set[str]:
    return {name for name, _ in _url_parts(one).items() ^ _url_parts(other).items()}


def _scope(name: str, url: str) -> str:
    """Return the key under which a learned rule is stored.

    A rule about a parameter applies to the whole site. A rule about a folder applies only to URLs
    with the same pattern.
    """
    return address_pattern(url.partition("?")[0]) if name == FOLDER else name
