"""Keeps the values of ${NAME} out of everything that is stored or shown."""

import re
from collections.abc import Iterable
from html.entities import codepoint2name
from urllib.parse import quote, urlsplit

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
        longest_first = sorted(self._values.items(), key=lambda item: -len(item[1]))
        self._in_text: list[tuple[str, re.Pattern[str]]] = []
        self._in_pages: list[tuple[bytes, bytes, re.Pattern[bytes]]] = []
        for name, value in longest_first:
            pattern = "".join(map(_any_spelling, value))
            if len(value) < MIN_LENGTH_IN_PAGES:
                pattern = rf"(?<==){pattern}(?![\w.%-])"
            else:
                # No escaping changes letters and digits, so most pages need only a quick look.
                core = max(re.split(rb"[^A-Za-z0-9]", value.encode()), key=len)
                self._in_pages.append((name.encode(), core, re.compile(pattern.encode())))
            self._in_text.append((name, re.compile(pattern)))

    def hide(self, text: str) -> str:
        for name, pattern in self._in_text:
            text = pattern.sub(name, text)
        return text

    def hide_in_page(self, body: bytes) -> bytes:
        for name, core, pattern in self._in_pages:
            body = pattern.sub(name, body) if core in body else body
        return body

    def restore(self, link: str, listed: str) -> str:
        """Put back into a link the secrets that its site was given in the `listed` URLs."""
        for name, value in self._values.items():
            if name in listed:
                link = link.replace(name, value).replace(quote(name, safe="$"), value)
        return link


def _any_spelling(character: str) -> str:
    """A pattern for it as it is, or escaped, even twice, for an address, JSON or HTML."""
    if character.isascii() and character.isalnum():
        return character
    code, units = ord(character), character.encode("utf-16-be").hex(" ", 2).split()
    backslashes = r"(?:\\|%5[cC]){1,4}"
    escapes = [
        "".join(f"%(?:25){{0,2}}{byte:02x}" for byte in character.encode()),
        "".join(f"{backslashes}u{unit}" for unit in units),
        f"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, 'apos')});",
        *([r"\+", "%2b"] if character == " " else []),
    ]
    return f"(?:(?:{backslashes})?(?:(?i:{'|'.join(escapes)})|{re.escape(character)}))"


def without_userinfo(url: str) -> str:
    return ORIGIN.sub(r"\1\2", url, count=1) if "@" in url else url
