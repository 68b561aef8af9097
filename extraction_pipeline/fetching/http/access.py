"""Hold a source's headers, cookies, proxy and login, and decide which hosts may have them.

A secret belongs to the origin that it was given for. If https://shop.example redirects to another
host, that host gets neither the source's `Authorization` header nor its cookies. Every request,
plain or rendered and after every redirect, gets its headers from `Credentials.outgoing`, which
enforces that.

A saved login is a file in the format of Playwright's storage state. Plain requests use it too.

A source file writes a secret as `${NAME}`, and to *expand* a text is to put the values in. An
origin is *listed* if one of the source's own URLs has it, as opposed to a link or a redirect.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from http.cookies import CookieError, Morsel
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies, proxy_bypass

import msgspec
from aiohttp import encode_basic_auth
from aiohttp.abc import AbstractCookieJar
from yarl import URL

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.http.address_guard import is_loopback
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.secrets import Secrets
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.sources import Source, expand_secrets, find_files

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
            # A leading dot means that subdomains get the cookie too.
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


ROBOT_NAME = "extraction-pipeline"
# These describe the client and hold no credentials, so every host gets them.
OPEN_HEADERS = frozenset({"user-agent", "accept", "accept-language"})

Origin = tuple[str, str, int | None]


@cache
def user_agent() -> str:
    """Return the default User-Agent, which names this tool and its version."""
    return f"{ROBOT_NAME}/{version(ROBOT_NAME)}"


def origin_of(url: URL) -> Origin:
    """Return a URL's scheme, host and port."""
    return url.scheme, url.raw_host or "", url.port


def allowed_origins(listed: URL) -> list[Origin]:
    """Return the origins that may receive a listed URL's secrets: its own, and its https twin."""
    if listed.scheme == "http" and listed.is_default_port():
        return [origin_of(listed), ("https", listed.raw_host or "", 443)]
    return [origin_of(listed)]


class Credentials:
    """Hold a source's credentials, and decide which of them each request may carry."""

    def __init__(self, source: Source, listed: Iterable[PageRequest]) -> None:
        options = source.options.fetch
        self._source = source
        self._headers = {"user-agent": user_agent(), **self._expanded(options.headers, fold=True)}
        self._open_headers = {k: v for k, v in self._headers.items() if k in OPEN_HEADERS}
        self._cookies = self._expanded(options.cookies)
        self._proxy = (
            self._validated_proxy(expand_secrets(options.proxy)) if options.proxy else None
        )
        self.login = read_login(source)

        self._listed: set[Origin] = set()
        # The `Authorization` header for each origin that is listed with `user:password@`.
        self._passwords: dict[Origin, str] = {}
        # For each origin, its listed URLs that hold a `${NAME}`, unexpanded and joined.
        self._secret_urls: defaultdict[Origin, str] = defaultdict(str)
        with_secrets = [target for target in listed if self._register_listed(target)]
        # The secrets in these texts may go to every listed host.
        shared = [f"{name}: {text}" for name, text in (options.headers | options.cookies).items()]
        shared.append(str(options.body))
        # The secrets in these are meant for the proxy, or for whichever site shows the sign-in
        # form. They are bound to no origin, so `outgoing` lets them go to any.
        steps = options.steps + (options.sign_in.steps if options.sign_in else [])
        unbound = [f"{box}: {text}" for step in steps for box, text in (step.fill or {}).items()]
        unbound += [options.proxy or "", options.sign_in.url if options.sign_in else ""]
        self._shared_secrets, self._unbound_secrets = " ".join(shared), " ".join(unbound)
        # A target's `url` still says `${NAME}`, and its `address` is expanded.
        self.secrets = Secrets(
            [*shared, *unbound, *(target.url for target in with_secrets)],
            [target.address for target in with_secrets],
        )

    @property
    def agent(self) -> str:
        """Return the User-Agent that requests are sent with."""
        return self._headers["user-agent"]

    @property
    def has_own_agent(self) -> bool:
        """Return True if the source sets a User-Agent of its own."""
        return self.agent != user_agent()

    def outgoing(
        self, url: URL, headers: Mapping[str, str], content: str = "", *, is_own_body: bool = False
    ) -> dict[str, str]:
        """Return the headers to send to a URL, with no secret that belongs to another origin.

        They are the given `headers` and the source's own. `content` is the request's body, and
        `is_own_body` says that it is the source's `body`. Raise PageError if the address or the
        content would give a secret away.
        """
        origin = origin_of(url)
        if is_own_body and origin not in self._listed:
            raise PageError("refused", "leads to another host; list it to send it `body`")
        if names := self._foreign_secrets(origin, f"{url} {content}"):
            raise PageError(
                "refused",
                f"would pass {min(names)} on to {url.origin()}; list that host's address instead",
            )
        allowed = {
            name.lower(): value
            for name, value in headers.items()
            if not self._foreign_secrets(origin, value)
        }
        allowed |= self._headers if origin in self._listed else self._open_headers
        if origin in self._passwords:
            allowed.setdefault("authorization", self._passwords[origin])
        return allowed

    def _foreign_secrets(self, origin: Origin, text: str) -> set[str]:
        """Return the names of the credentials in a text that were not given for this origin."""
        if not (names := self.secrets.credentials_in(text)):
            return names
        # A name is written "${KEY}". It was given for this origin if it occurs in the unexpanded
        # text of the settings that may be sent there.
        allowed_text = self._unbound_secrets + self._secret_urls.get(origin, "")
        if origin in self._listed:
            allowed_text += self._shared_secrets
        return {name for name in names if name not in allowed_text}

    def cookies_for(self, url: URL) -> dict[str, str]:
        """Return the source's cookies for a listed origin, and none for any other."""
        return self._cookies if origin_of(url) in self._listed else {}

    def proxy_for(self, url: URL) -> URL | None:
        """Return the source's proxy, or else the one that the environment sets for this URL."""
        if self._proxy:
            return self._proxy
        host = url.raw_host or ""
        found = self._proxy_variables.get(url.scheme) or self._proxy_variables.get("all")
        if not found or is_loopback(host) or proxy_bypass(host):
            return None
        return self._validated_proxy(found)

    def address_of(self, link: str) -> str:
        """Return the address to request for an archived page's link, with its secrets restored."""
        if "$" not in link:
            return link
        # Only a `${NAME}` that the source's own URLs send to this origin is filled in.
        own_urls = self._secret_urls.get(origin_of(URL(link)), "")
        return self.secrets.restore(link, listed=own_urls)

    def _register_listed(self, target: PageRequest) -> bool:
        """Note a host that the user listed, and return True if its URL holds a secret."""
        url = URL(target.address, encoded=True)
        has_secret = "${" in target.url
        for origin in allowed_origins(url):
            self._listed.add(origin)
            if url.raw_user is not None:
                self._passwords[origin] = encode_basic_auth(url.user or "", url.password or "")
            if has_secret:
                self._secret_urls[origin] += target.url
        return has_secret

    @cached_property
    def _proxy_variables(self) -> dict[str, str]:
        return getproxies()

    def _expanded(self, texts: Mapping[str, str], fold: bool = False) -> dict[str, str]:
        """Fill in each value's `${NAME}` variables. `fold` puts the names in lower case."""
        expanded = {}
        for name, text in texts.items():
            value = expand_secrets(text).strip()
            if not value.isprintable():
                raise SourceError(
                    f"{self._source.path}: the value of {name} has a line break or a control "
                    "character. Put it on one line."
                )
            expanded[name.lower() if fold else name] = value
        return expanded

    def _validated_proxy(self, text: str) -> URL:
        try:
            proxy = URL(text if "://" in text else f"http://{text}")
        except ValueError:
            proxy = URL()
        if proxy.scheme not in ("http", "https") or not proxy.host:
            raise SourceError(
                f"{self._source.path}: the proxy is not an HTTP proxy's address. Write it as "
                "http://user:password@host:port, with special characters percent-encoded."
            )
        return proxy
