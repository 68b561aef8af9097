"""A saved browser login: Playwright's storage state, which plain requests use too."""

import time
from http.cookies import CookieError, Morsel
from typing import Any

import msgspec
from aiohttp.abc import AbstractCookieJar
from yarl import URL

from extraction_pipeline.errors import SourceError
from extraction_pipeline.sources import Source, find_files


class Cookie(msgspec.Struct, rename="camel"):
    name: str
    value: str
    domain: str
    path: str = "/"
    expires: float = -1  # until the browser closes
    http_only: bool = False
    secure: bool = False
    same_site: str = "Lax"


class Login(msgspec.Struct):
    cookies: list[Cookie]
    origins: list[dict[str, Any]] = []

    def add_to(self, jar: AbstractCookieJar) -> None:
        for cookie in self.cookies:
            if 0 <= cookie.expires < time.time():
                continue
            morsel: Morsel[str] = Morsel()
            try:
                morsel.set(cookie.name, cookie.value, cookie.value)
            except CookieError:
                continue  # browsers accept names that HTTP does not
            morsel.update({"path": cookie.path, "secure": "1" if cookie.secure else ""})
            if cookie.domain.startswith("."):
                morsel["domain"] = cookie.domain
            site = URL.build(scheme="https", host=cookie.domain.strip(".[]"))
            jar.update_cookies({cookie.name: morsel}, site)


def read_login(source: Source) -> Login:
    name = source.options.fetch.login or ""
    found = find_files(source, name)
    if not found:
        raise SourceError(f"{source.path}: there is no saved login at {name}. Run `login` first.")
    try:
        return msgspec.json.decode(found[0][1].read_bytes(), type=Login)
    except (OSError, msgspec.DecodeError) as error:
        raise SourceError(
            f"{found[0][1]} is not a saved browser login ({error}). Run `login` again."
        ) from None
