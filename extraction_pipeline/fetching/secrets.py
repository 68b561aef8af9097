"""Keep the values of ${NAME} out of everything that is stored or shown.

If a source's address has `?key=${KEY}`, a page or an error message may repeat the key, perhaps
escaped. Before that is archived or logged, the key is replaced by the text `${KEY}` again.
"""

import re
from collections.abc import Iterable
from html.entities import codepoint2name
from urllib.parse import quote, urlsplit

from extraction_pipeline.sources import expand_secrets
from extraction_pipeline.sources.secrets import SECRET, is_plain_words

# A shorter value turns up in ordinary text and paths, where replacing it would corrupt data.
MIN_LENGTH_IN_PAGES = 8
# The scheme and the host of a URL, without the `user:password@` between them.
ORIGIN = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)")
CREDENTIAL_NAME = re.compile(r"key|token|secret|pass|pwd|auth|bearer|session|sig|cred", re.I)
# Matches the text just before a variable, to find the name that its value is sent under:
# `X-Api-Key: `, `Authorization: Bearer `, `token=` or `://user:`.
SLOT = re.compile(r"(?:[\w-]+\W?[:=]\W*(?:[A-Za-z]+ )?|(?P<user>://[^/]*:))$")
SLOT_LENGTH = 100  # characters before a variable that are searched for SLOT


class Secrets:
    """Find the values of a source's `${NAME}` variables in text, and hide or restore them."""

    def __init__(self, texts: Iterable[str], addresses: Iterable[str]) -> None:
        """Collect the variables in the unexpanded `texts`. `addresses` are the expanded URLs."""
        sites = {"".join(found.groups()) for url in addresses if (found := ORIGIN.match(url))}
        self._values: dict[str, str] = {}
        self._credentials: set[str] = set()
        for found in (found for text in texts for found in SECRET.finditer(text)):
            name, value = found[0], expand_secrets(found[0])
            # If the value is a URL on the source's own site, hide only its query string. The rest
            # must stay readable, because relative links are resolved against it.
            if any(value.startswith(site) for site in sites):
                value = urlsplit(value).query
            # A value that is part of the site's own scheme and host is not hidden at all.
            if value and not any(value in site for site in sites):
                self._values[name] = value
                if _is_credential(found, value):
                    self._credentials.add(name)
        # `_in_text` has a pattern for each name. `_in_pages` has (name, core, pattern) in bytes,
        # for the longer values. Long values go first, since one may contain a shorter one.
        self._in_text: dict[str, re.Pattern[str]] = {}
        self._in_pages: list[tuple[bytes, bytes, re.Pattern[bytes]]] = []
        for name, value in sorted(self._values.items(), key=lambda item: -len(item[1])):
            pattern = "".join(map(_any_spelling, value))
            # A short value, or a setting such as a city, may also occur as ordinary text. Hide it
            # only where it is a whole parameter value, directly after "=".
            if len(value) < MIN_LENGTH_IN_PAGES or name not in self._credentials:
                pattern = rf"(?<==){pattern}(?![\w.%-])"
            if len(value) >= MIN_LENGTH_IN_PAGES:
                # Escaping never changes letters and digits. So a page that lacks the value's
                # longest run of them can skip the regular expression.
                core = max(re.split(rb"[^A-Za-z0-9]", value.encode()), key=len)
                self._in_pages.append((name.encode(), core, re.compile(pattern.encode())))
            self._in_text[name] = re.compile(pattern)

    def hide(self, text: str) -> str:
        """Replace each value in an address or a message by its `${NAME}`."""
        for name, pattern in self._in_text.items():
            text = pattern.sub(name, text)
        return text

    def hide_in_page(self, body: bytes) -> bytes:
        """Replace each value in a page's body, unless it is shorter than MIN_LENGTH_IN_PAGES."""
        for name, core, pattern in self._in_pages:
            body = pattern.sub(name, body) if core in body else body
        return body

    def credentials_in(self, text: str) -> set[str]:
        """Return the `${NAME}` of each credential whose value occurs in a text."""
        return {name for name in self._credentials if self._in_text[name].search(text)}

    def restore(self, link: str, listed: str) -> str:
        """Replace each `${NAME}` in a link by its value, if `listed` uses that variable.

        `listed` is the unexpanded text of the source's URLs for the link's site. So a secret goes
        only to a site that the source already sends it to.
        """
        for name, value in self._values.items():
            if name in listed:
                link = link.replace(name, value).replace(quote(name, safe="$"), value)
        return link


def _is_credential(variable: re.Match[str], value: str) -> bool:
    """Tell a key or a password from a setting such as a city, which pages may show as data.

    It is a credential if it is sent as a URL's password, if its own name or the one that it is sent
    under sounds secret, or if its value does not read like ordinary words.
    """
    before = variable.string[max(0, variable.start() - SLOT_LENGTH) : variable.start()]
    slot = SLOT.search(before)
    if slot and (slot["user"] or CREDENTIAL_NAME.search(slot[0])):
        return True
    return bool(CREDENTIAL_NAME.search(variable[0])) or not is_plain_words(value)


def _any_spelling(character: str) -> str:
    """Build a pattern for a character as it is, or escaped (even twice) for a URL, JSON or HTML."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    units = character.encode("utf-16-be").hex(" ", 2).split()
    # For "/", the escapes are `%2f` or `%252f`, `\u002f`, and `&#47;` or `&amp;#x2f;`. Backslashes
    # may precede any form, as in JSON's `\/`. "apos" stands in for a missing entity name, since
    # Python's table lacks that one.
    backslashes = r"(?:\\|%5[cC]){1,4}"
    escapes = [
        "".join(f"%(?:25){{0,2}}{byte:02x}" for byte in character.encode()),
        "".join(f"{backslashes}u{unit}" for unit in units),
        f"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, 'apos')});",
        *([r"\+", "%2b"] if character == " " else []),
    ]
    return f"(?:(?:{backslashes})?(?:(?i:{'|'.join(escapes)})|{re.escape(character)}))"


def without_userinfo(url: str) -> str:
    """Return a URL without its `user:password@` part."""
    return ORIGIN.sub(r"\1\2", url, count=1) if "@" in url else url
