"""Keeps the values of ${NAME} out of everything that is stored or shown."""

import html
import json
import re
import string
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, urlsplit

from extraction_pipeline.sources import expand_secrets
from extraction_pipeline.sources.secrets import SECRET

# A shorter value turns up in ordinary text and paths, where replacing it would corrupt data.
MIN_LENGTH_IN_PAGES = 8
ORIGIN = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)")


class Secrets:
    def __init__(self, texts: Iterable[str], addresses: Iterable[str]) -> None:
        """`texts` are unexpanded, and `addresses` are the listed URLs, expanded."""
        sites = {"".join(found.groups()) for url in addresses if (found := ORIGIN.match(url))}
        self._values: dict[str, str] = {}
        for name in {found[0] for text in texts for found in SECRET.finditer(text)}:
            value = expand_secrets(name)
            # Links resolve against the site's address, so a variable that holds it is left alone.
            if any(value.startswith(site) for site in sites):
                value = urlsplit(value).query
            if value and not any(value in site for site in sites):
                self._values[name] = value
        spellings = {
            spelling: name for name, value in self._values.items() for spelling in _spellings(value)
        }
        self._spellings = sorted(spellings.items(), key=lambda item: -len(item[0]))
        # Each secret's longest run of characters that no escaping changes.
        self._cores = {
            name: max(re.split(rb"[^A-Za-z0-9]", value.encode()), key=len)
            for name, value in self._values.items()
        }

    def hide(self, text: str) -> str:
        for spelling, name in self._spellings:
            if len(spelling) >= MIN_LENGTH_IN_PAGES:
                text = text.replace(spelling, name)
            else:
                text = re.sub(rf"(?<==){re.escape(spelling)}(?![\w.%-])", name, text)
        return text

    def hide_in_page(self, body: bytes) -> bytes:
        # One look at a large page spares it a search for each spelling.
        has_core = {name: core in body for name, core in self._cores.items()}
        for spelling, name in self._spellings:
            if len(spelling) >= MIN_LENGTH_IN_PAGES and has_core[name]:
                body = body.replace(spelling.encode(), name.encode())
        return body

    def restore(self, link: str, listed: str) -> str:
        """Put back into a link the secrets that its site was given in the `listed` URLs."""
        for name, value in self._values.items():
            if name in listed:
                link = link.replace(name, value).replace(quote(name, safe="$"), value)
        return link


def _spellings(value: str) -> set[str]:
    """As it is, and escaped up to twice over, as in an address within JSON within a page."""
    found = {value}
    for _ in range(2):
        found |= {spelling for each in found for spelling in _escaped(each)}
    return found


def _escaped(text: str) -> Iterator[str]:
    # Programs differ in which characters they leave alone, and in the case of hex digits.
    in_url = {quote(text, safe=safe) for safe in ("", "/", "!*'()", "!*'();/?:@&=+$,#")}
    in_url |= {quote_plus(text), quote_plus(text, safe="*").replace("~", "%7E")}
    in_url.add(quote(text, safe="".join(set(string.punctuation) - set("\"#<>'"))))  # by a browser
    for each in in_url:
        yield from (each, re.sub(r"%[0-9A-F]{2}", lambda code: code[0].lower(), each))
    for each in {json.dumps(text, ensure_ascii=ascii)[1:-1] for ascii in (True, False)}:
        yield from (each, each.replace("/", "\\/"))
        yield re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", each)
    yield html.escape(text, quote=False)
    for apostrophe in ("&#x27;", "&#39;", "&#039;", "'"):
        in_markup = html.escape(text).replace("&#x27;", apostrophe)
        yield from (in_markup, in_markup.replace("&quot;", "&#34;"))
    yield repr(text)[1:-1]


def without_userinfo(url: str) -> str:
    return ORIGIN.sub(r"\1\2", url, count=1) if "@" in url else url
