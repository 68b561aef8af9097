"""Keeps the values of ${NAME} out of everything that is stored or shown."""

import re
from collections.abc import Iterable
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
            spelling: name
            for name, value in self._values.items()
            for spelling in (value, quote(value), quote(value, safe=""), quote_plus(value))
        }
        self._spellings = sorted(spellings.items(), key=lambda item: -len(item[0]))

    def hide(self, text: str) -> str:
        for spelling, name in self._spellings:
            if len(spelling) >= MIN_LENGTH_IN_PAGES:
                text = text.replace(spelling, name)
            else:
                text = re.sub(rf"(?<==){re.escape(spelling)}(?![\w.%-])", name, text)
        return text

    def hide_in_page(self, body: bytes) -> bytes:
        for spelling, name in self._spellings:
            if len(spelling) >= MIN_LENGTH_IN_PAGES:
                body = body.replace(spelling.encode(), name.encode())
        return body

    def restore(self, link: str, listed: str) -> str:
        """Put back into a link the secrets that its site was given in the `listed` URLs."""
        for name, value in self._values.items():
            if name in listed:
                link = link.replace(name, value).replace(quote(name, safe="$"), value)
        return link


def without_userinfo(url: str) -> str:
    return ORIGIN.sub(r"\1\2", url, count=1) if "@" in url else url
