"""A source's headers, cookies, proxy and login, and which hosts may have them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from importlib.metadata import version
from urllib.request import getproxies, proxy_bypass

from aiohttp import encode_basic_auth
from yarl import URL

from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching.logins import read_login
from extraction_pipeline.fetching.resolver import is_loopback
from extraction_pipeline.fetching.secrets import Secrets
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.sources import Source, expand_secrets

ROBOT_NAME = "extraction-pipeline"
# These describe the client and prove nothing, so every host gets them.
OPEN_HEADERS = frozenset({"user-agent", "accept", "accept-language"})

Origin = tuple[str, str, int | None]


@cache
def user_agent() -> str:
    return f"{ROBOT_NAME}/{version(ROBOT_NAME)}"


def origin_of(url: URL) -> Origin:
    return url.scheme, url.raw_host or "", url.port


class Access:
    def __init__(self, source: Source, listed: Iterable[PageRequest]) -> None:
        options = source.options.fetch
        self._source = source
        self._headers = {"user-agent": user_agent(), **self._expanded(options.headers, fold=True)}
        self._open_headers = {k: v for k, v in self._headers.items() if k in OPEN_HEADERS}
        self._cookies = self._expanded(options.cookies)
        self._proxy = self._checked_proxy(expand_secrets(options.proxy)) if options.proxy else None
        self.login = read_login(source)

        self._listed: set[Origin] = set()
        self._passwords: dict[Origin, str] = {}
        self._secret_urls: defaultdict[Origin, str] = defaultdict(str)
        expanded = [target for target in listed if self._admit(target)]
        steps = options.steps + (options.sign_in.steps if options.sign_in else [])
        typed = [text for step in steps for text in (step.fill or {}).values()]
        typed += [str(options.body), options.sign_in.url if options.sign_in else ""]
        texts = [*options.headers.values(), *options.cookies.values(), options.proxy or "", *typed]
        self.secrets = Secrets(
            [*texts, *(target.url for target in expanded)], [target.address for target in expanded]
        )

    @property
    def agent(self) -> str:
        return self._headers["user-agent"]

    @property
    def has_own_agent(self) -> bool:
        return self.agent != user_agent()

    def is_listed(self, url: URL) -> bool:
        return origin_of(url) in self._listed

    def headers_for(self, url: URL) -> dict[str, str]:
        origin = origin_of(url)
        headers = dict(self._headers if origin in self._listed else self._open_headers)
        if origin in self._passwords:
            headers.setdefault("authorization", self._passwords[origin])
        return headers

    def cookies_for(self, url: URL) -> dict[str, str]:
        return self._cookies if origin_of(url) in self._listed else {}

    def proxy_for(self, url: URL) -> URL | None:
        if self._proxy:
            return self._proxy
        host = url.raw_host or ""
        found = self._proxy_variables.get(url.scheme)
        if not found or is_loopback(host) or proxy_bypass(host):
            return None
        return self._checked_proxy(found)

    def address_of(self, link: str) -> str:
        """The address to request for a link that was read from an archived page."""
        if "$" not in link:
            return link
        return self.secrets.restore(link, self._secret_urls.get(origin_of(URL(link)), ""))

    def _admit(self, target: PageRequest) -> bool:
        """Note a host that the user listed, and tell whether its URL holds a secret."""
        url = URL(target.address, encoded=True)
        has_secret = "${" in target.url
        origins = [origin_of(url)]
        if url.scheme == "http" and url.is_default_port():
            origins.append(("https", url.raw_host or "", 443))
        for origin in origins:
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

    def _checked_proxy(self, text: str) -> URL:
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
