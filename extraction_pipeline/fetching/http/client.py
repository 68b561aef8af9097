"""Send HTTP requests, and follow redirects so that each hop is checked like a new link."""

import os
import re
from functools import partial
from typing import Self

import aiohttp
from yarl import URL

from extraction_pipeline.common.retry_after import http_time
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.health import judge_redirect
from extraction_pipeline.fetching.http.access import Credentials, Login
from extraction_pipeline.fetching.http.address_guard import GuardedResolver
from extraction_pipeline.fetching.http.politeness import NoResponse, Politeness
from extraction_pipeline.fetching.pages import REDIRECTS, FetchedPage, HttpResponse, PageError
from extraction_pipeline.fetching.secrets import without_userinfo
from extraction_pipeline.fetching.targets import RequestBody, web_address
from extraction_pipeline.sources.options import FetchOptions

ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
# Last-Modified counts whole seconds, so it is unreliable for a page that changed just now. It is
# kept only if it is at least this much earlier than the reply's Date.
SETTLED_SECONDS = 2
TOTAL_HEADERS = ("x-total-count", "x-wp-total", "x-total")
PAGE_COUNT_HEADERS = ("x-wp-totalpages", "x-total-pages")
LINK = re.compile(r"<([^<>]*)>([^<]*)")  # one `<url>; rel="next"` entry of a Link header
# Matches `; rel=next` and `; rel="last next"`, but not `; rel="next-archive"`.
NEXT_RELATION = re.compile(r""";\s*rel\s*=\s*(?:["'](?:[^"']*\s)?)?next(?![\w-])""", re.I)


class HttpClient:
    """Send HTTP requests under a source's access rules, rate limits and robots.txt."""

    def __init__(self, options: FetchOptions, access: Credentials, politeness: Politeness) -> None:
        self.options = options
        self.access = access
        self.politeness = politeness
        self.resolver = GuardedResolver()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, resolver=self.resolver),
            # `unsafe` accepts cookies from a host that is a bare IP address.
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),
            headers={"accept": ACCEPT},
            timeout=aiohttp.ClientTimeout(total=options.timeout),
            max_field_size=65_536,  # content security policies outgrow the default
        )
        if access.login:
            self.use_login(access.login)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def use_login(self, login: Login) -> None:
        """Replace the session's cookies with those of a saved login."""
        self.access.login = login
        self._session.cookie_jar.clear()
        login.add_to(self._session.cookie_jar)

    async def get(
        self,
        address: str,
        *,
        may_be_private: bool,
        previous: FetchedPage | None = None,
        body: RequestBody | None = None,
        limit: int = limits.MAX_PAGE_BYTES,
        is_robots: bool = False,
        past_caches: bool = False,
        accept: str = "",
    ) -> HttpResponse:
        """Request an address and follow its redirects. Raises PageError.

        With a `previous` page the request is conditional, so the reply may be a 304. A `body` is
        POSTed. `may_be_private` allows a private IP address, `is_robots` skips the robots.txt
        check, and `past_caches` sends `Cache-Control: no-cache`.
        """
        hops, asked = 0, address
        while True:
            url = parse_address(address)
            # Once a hop is public, no later hop may be private.
            may_be_private = await self.admit(url, may_be_private, asked, is_robots=is_robots)
            headers = self._validators(url, previous)
            if accept:
                headers["accept"] = accept
            if past_caches:
                headers["cache-control"] = "no-cache"
            if body:
                headers["content-type"] = body.media_type
            headers = self.access.outgoing(url, headers, is_own_body=body is not None)
            request = partial(self._request, url, headers, body, limit, counted=not is_robots)
            reply = await self.politeness.retry(url, request)
            if reply.status not in REDIRECTS:
                reply.private = may_be_private
                return reply
            address, hops = reply.address, hops + 1
            # As in a browser, only these two statuses repeat a POST. The others turn it into a GET.
            body = body if reply.status in (307, 308) else None
            limits.check_redirects(hops)

    async def admit(
        self, url: URL, may_be_private: bool, asked: str = "", *, is_robots: bool = False
    ) -> bool:
        """Check a URL against the address guard and robots.txt, and return True if it is private.

        `asked` is the address that redirected to it. Raises PageError to refuse the URL.
        """
        private = await self.resolver.check(url.raw_host or "", may_be_private=may_be_private)
        if is_robots:
            return private
        try:
            await self.politeness.check_robots(
                url, partial(self._get_robots, may_be_private=private)
            )
        except PageError:
            # robots.txt often forbids the sign-in page. Report the redirect, which is the real
            # cause.
            if asked and (verdict := judge_redirect(asked, str(url))):
                raise PageError(*verdict) from None
            raise
        return private

    async def declared_sitemaps(self, origin: URL, private: bool) -> list[str]:
        """Return the sitemaps that a site's robots.txt names."""
        rules = await self.politeness.robots(
            origin, partial(self._get_robots, may_be_private=private)
        )
        named = () if isinstance(rules, PageError) else rules.sitemaps
        return [address for link in named if (address := web_address(link, str(origin)))]

    async def _get_robots(self, url: URL, may_be_private: bool) -> HttpResponse:
        try:
            return await self.get(str(url), may_be_private=may_be_private, is_robots=True)
        except PageError as error:
            if error.outcome != "refused":
                raise
            # RFC 9309 takes a file behind endless redirects to be missing.
            return HttpResponse(str(url), 404, b"")

    def _validators(self, url: URL, previous: FetchedPage | None) -> dict[str, str]:
        """Return the conditional headers, if this is the address that gave the previous page."""
        address = clean_url(self.access.secrets.hide(str(url))) if previous else ""
        if not previous or address != clean_url(previous.final_url or previous.url):
            return {}
        headers = {"if-none-match": previous.etag, "if-modified-since": previous.last_modified}
        return {name: value for name, value in headers.items() if value}

    async def _request(
        self, url: URL, headers: dict[str, str], body: RequestBody | None, limit: int, counted: bool
    ) -> HttpResponse:
        """Send one request. If it is not `counted`, it is exempt from the source's `delay`."""
        async with self.politeness.host(url).slot(counted=counted):
            try:
                async with self._session.request(
                    "POST" if body else "GET",
                    url,
                    data=body.content if body else None,
                    headers=headers,
                    cookies=self.access.cookies_for(url) or None,
                    proxy=self.access.proxy_for(url),
                    allow_redirects=False,
                ) as response:
                    reply = _reply(str(url), response, await _read(response, limit))
            except TimeoutError:
                raise NoResponse(
                    f"no whole answer within the `timeout` of {self.options.timeout:g} s"
                ) from None
            except aiohttp.ClientError as error:
                raise _failure(error) from None
            self.politeness.obey_retry_after(url, reply)
            return reply


def parse_address(address: str) -> URL:
    """Parse an address without its credentials and fragment.

    The address is already as a browser would send it, so it is not quoted again.
    """
    return URL(without_userinfo(address).partition("#")[0], encoded=True)


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    limits.check_size(response.content_length or 0, limit)
    chunks, size = [], 0
    async for chunk in response.content.iter_any():
        size += len(chunk)
        limits.check_size(size, limit)
        chunks.append(chunk)
    return b"".join(chunks)


def _reply(address: str, response: aiohttp.ClientResponse, body: bytes) -> HttpResponse:
    headers = response.headers
    if response.status in REDIRECTS:
        location = headers.get("location")
        if not location or not (address := web_address(_as_text(location), address) or ""):
            raise PageError("refused", "redirects to something that is not an http(s) address")
    modified = _if_printable(headers.get("last-modified", ""))
    if modified:
        changed, sent = http_time(modified), http_time(headers.get("date", ""))
        if changed is None or sent is None or sent - changed < SETTLED_SECONDS:
            modified = ""
    return HttpResponse(
        address,
        response.status,
        body,
        media_type=_as_text(response.content_type) if "content-type" in headers else "",
        encoding=_if_printable(response.charset or "") or None,
        etag=_if_printable(headers.get("etag", "")),
        last_modified=modified,
        has_length=response.content_length is not None,
        retry_after=headers.get("retry-after", "").strip(),
        next_link=_next_link(response),
        total=_count(response, TOTAL_HEADERS),
        page_count=_count(response, PAGE_COUNT_HEADERS),
    )


def _next_link(response: aiohttp.ClientResponse) -> str:
    """Return the address of the `Link` field that has "next" among its relations."""
    for target, parameters in LINK.findall(", ".join(response.headers.getall("link", ()))):
        if NEXT_RELATION.search(parameters):
            # WooCommerce escapes this header as if it were HTML.
            link = re.sub("&(?:#0*38|amp);", "&", _as_text(target))
            return web_address(link, str(response.url)) or ""
    return ""


def _count(response: aiohttp.ClientResponse, names: tuple[str, ...]) -> int | None:
    """Return the number in the first of these headers that the response has, up to 12 digits."""
    stated = next(filter(None, map(response.headers.get, names)), "")
    return int(stated) if stated.isdecimal() and len(stated) < 13 else None


def _as_text(header: str) -> str:
    """Replace a header's undecodable bytes, which aiohttp keeps as unstorable surrogates."""
    return header.encode(errors="replace").decode()


def _if_printable(header: str) -> str:
    """Return a header's value if it is printable ASCII, and otherwise an empty string."""
    return header if header.isascii() and header.isprintable() else ""


def _failure(error: aiohttp.ClientError) -> PageError:
    """Describe an aiohttp error in our own words, since its message can hold a URL's secrets."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "unknown cause")
            return PageError("failed", f"the certificate of {error.host} is not trusted: {why}")
        case aiohttp.ClientSSLError():
            return PageError("failed", f"no TLS connection to {error.host}; is it http://?")
        case aiohttp.ClientHttpProxyError():
            return PageError("failed", f"the proxy answered HTTP {error.status}; check `proxy`")
        case aiohttp.ClientProxyConnectionError():
            return NoResponse("cannot connect to the proxy; check `proxy`")
        case aiohttp.ClientConnectorDNSError():
            return NoResponse(f"cannot find the host {error.host}; check its spelling")
        case aiohttp.ClientConnectorError():
            why = os.strerror(error.errno) if error.errno else "no address answers"
            return NoResponse(f"cannot connect to {error.host}:{error.port}: {why}")
        case aiohttp.InvalidURL():
            return PageError("refused", "is not a valid address")
        case _:
            return NoResponse(f"the answer was cut off or malformed ({type(error).__name__})")
