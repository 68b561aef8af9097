"""A saved browser login: Playwright's storage state, which plain requests use too."""

import os
import time
from contextlib import suppress
from http.cookies import CookieError, Morsel
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp.abc import AbstractCookieJar
from yarl import URL

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.sources import Source, find_files

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext


class Cookie(msgspec.Struct, rename="camel"):
    """Hold one cookie in Playwright's format."""

    name: str
    value: str
    domain: str
    path: str = "/"
    expires: float = -1  # until the browser closes
    http_only: bool = False
    secure: bool = False
    same_site: str = "Lax"


class Login(msgspec.Struct):
    """Hold a browser's cookies and per-origin storage."""

    cookies: list[Cookie]
    origins: list[dict[str, Any]] = []

    def add_to(self, jar: AbstractCookieJar) -> None:
        """Copy the unexpired cookies into an aiohttp cookie jar."""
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


def login_path(source: Source) -> Path:
    """Return the path of the source's login file, which may not exist yet."""
    name = source.options.fetch.login or ""
    found = find_files(source, name)
    return found[0][1] if found else source.path.parent / Path(name).expanduser()


def read_login(source: Source) -> Login | None:
    """Load the source's saved login. Return None if it uses none, or has yet to sign in."""
    options = source.options.fetch
    if not options.login:
        return None
    path = login_path(source)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Login)
    except (OSError, msgspec.DecodeError) as error:
        if not isinstance(error, FileNotFoundError):
            raise SourceError(
                f"{path} is not a saved browser login ({error}). Run `login` again."
            ) from None
    if options.sign_in:
        return None
    raise SourceError(
        f"{source.path}: there is no saved login at {options.login}. Run `login` first."
    )


def write_login(path: Path, login: Login) -> None:
    """Save a login atomically, in a file that only its owner can read."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(mode=0o600)
        partial.write_bytes(msgspec.json.encode(login))
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise PipelineError(f"Cannot write {path}: {error.strerror}.") from None


async def login_of(context: "BrowserContext") -> Login:
    """Return the current login of a browser context."""
    return msgspec.convert(await context.storage_state(indexed_db=True), Login)
