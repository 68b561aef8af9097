"""Watch and guard the requests of one browser tab.

Each request gets the same checks as one without a browser: robots.txt, private addresses and where
credentials may go. The tab also asks here whether its page is still loading, and whether a "data
request" failed. That is a script's request to the page's own site, such as for `/api/prices`.
"""

import base64
import time
from contextlib import suppress
from typing import Any

from playwright.async_api import CDPSession, Error, Page, Request, Response, WebSocket
from yarl import URL

from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.http.access import origin_of
from extraction_pipeline.fetching.http.client import HttpClient, parse_address
from extraction_pipeline.fetching.http.politeness import TRANSIENT_STATUSES
from extraction_pipeline.fetching.pages import ApiCall, PageError

BLOCKED = frozenset({"Media", "Font"})  # resource types, as the DevTools protocol names them
# A picture that fails to load makes the page show its fallback, so each gets this one pixel.
PIXEL = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>').decode()
CALLS = frozenset({"XHR", "Fetch", "EventSource", "Document"})  # resource types that may bring data
MAX_NOTED_CALLS = 50
# The resource types, as Playwright names them, that a page is not ready without.
AWAITED = frozenset({"document", "script", "stylesheet", "xhr", "fetch"})
REFUSALS = TRANSIENT_STATUSES | {401, 403}  # the statuses with which a data request has failed
SOCKET_SECONDS = 1  # how long to wait for a WebSocket's first message
LONG_POLL_SECONDS = 5  # another site's request that is open this long is not waited for


class RequestMonitor:
    """Check each request of a tab before it is sent, and track which are open or have failed.

    This uses the DevTools protocol, since Playwright's routes skip redirects and carry headers
    across them.
    """

    def __init__(self, client: HttpClient, url: URL, private: bool) -> None:
        # True if the document is on a private IP address. Only then may it request such addresses.
        self.private = private
        self.response: Response | None = None  # the response for the tab's latest document
        self.refusal: PageError | None = None  # set if the tab's own navigation was blocked
        self.failures: list[str] = []  # the error of each failed request for the site's own data
        self.requests = 0  # the number of requests of an AWAITED type so far
        self.data_requests = 0  # the number of data requests so far
        self._calls: list[Response] = []  # the successful requests of scripts
        self._socket_opened = 0.0  # when a WebSocket opened, until its first message comes
        self.ignores_robots = False  # set for a sign-in page, which the user has named
        self._client = client
        # The address before any redirect. With it, `admit` can report a redirect to a sign-in page
        # as the cause when robots.txt forbids that page.
        self._asked = str(url)
        self._site = _site_of(url)  # follows the tab to each document that it opens
        self._open: dict[Request, float] = {}  # each with the time at which it started
        self._hops = 0  # redirects of the current navigation

    async def watch(self, page: Page) -> None:
        """Start to intercept and track a page's requests."""
        self._page = page
        page.on("request", self._started)
        page.on("response", self._answered)
        page.on("requestfinished", self._ended)
        page.on("requestfailed", self._failed)
        page.on("websocket", self._connected)
        self._session: CDPSession = await page.context.new_cdp_session(page)
        tree = await self._session.send("Page.getFrameTree")
        self._main_frame = tree["frameTree"]["frame"]["id"]
        self._session.on("Fetch.requestPaused", self._decide)
        await self._session.send("Fetch.enable")

    @property
    def is_busy(self) -> bool:
        """Return True while the page waits for a request that is worth waiting for."""
        recent = time.monotonic() - LONG_POLL_SECONDS
        if self._socket_opened > time.monotonic() - SOCKET_SECONDS:
            return True
        return self.awaits_data or any(started > recent for started in self._open.values())

    def has_waited(self, seconds: float) -> bool:
        """Return True if a request for the site's data has been open for so long."""
        since = time.monotonic() - seconds
        return any(self._is_data(request) and at <= since for request, at in self._open.items())

    def is_own_site(self, address: str) -> bool:
        """Return True for an address of the page's site, or for a frame that the page wrote."""
        return address == "about:srcdoc" or _site_of(URL(address)) == self._site

    async def json_calls(self) -> list[ApiCall]:
        """Return the requests of the page's scripts that were answered with JSON."""
        calls = []
        for response in self._calls:
            with suppress(Error, UnicodeDecodeError):  # the browser has dropped it, or it is binary
                body = await response.body()
                if body.lstrip()[:1] in (b"{", b"[") and len(body) <= limits.MAX_PAGE_BYTES:
                    calls.append(ApiCall(response.url, response.request.post_data, body))
        return calls

    @property
    def awaits_data(self) -> bool:
        """Return True while a script's request to the page's own site is open."""
        return any(map(self._is_data, self._open))

    @property
    def last_failure(self) -> str:
        """Return the error of the last failed request for data, or "no answer" if one is open."""
        return "no answer" if self.awaits_data else "".join(self.failures[-1:])

    def _started(self, request: Request) -> None:
        self.data_requests += self._is_data(request)
        if request.resource_type in AWAITED:
            self.requests += 1
            self._open[request] = time.monotonic()

    def _connected(self, socket: WebSocket) -> None:
        self._socket_opened = time.monotonic()
        socket.once("framereceived", lambda _: setattr(self, "_socket_opened", 0.0))

    def _ended(self, request: Request) -> None:
        self._open.pop(request, None)

    def _failed(self, request: Request) -> None:
        self._ended(request)
        # An aborted request was cancelled by the page, or by `_decide`, which notes its own
        # failures.
        if self._is_data(request) and request.failure != "net::ERR_ABORTED":
            self.failures.append(request.failure or "no answer")

    def _answered(self, response: Response) -> None:
        request = response.request
        if request.is_navigation_request() and request.frame == self._page.main_frame:
            self.response = response
        elif self._is_data(request) and response.status in REFUSALS:
            self.failures.append(f"HTTP {response.status}")
        elif _is_scripted(request) and response.ok and len(self._calls) < MAX_NOTED_CALLS:
            self._calls.append(response)

    def _is_data(self, request: Request) -> bool:
        return _is_scripted(request) and _site_of(URL(request.url)) == self._site

    async def _decide(self, event: dict[str, Any]) -> None:
        """Let an intercepted request through, block it, or answer it with a placeholder image."""
        answer: dict[str, Any] = {"requestId": event["requestId"]}
        is_navigation = event["resourceType"] == "Document" and event["frameId"] == self._main_frame
        try:
            if event["resourceType"] == "Image":
                headers = [{"name": "content-type", "value": "image/svg+xml"}]
                command = "Fetch.fulfillRequest"
                answer |= {"responseCode": 200, "responseHeaders": headers, "body": PIXEL}
            else:
                command = "Fetch.continueRequest"
                answer["headers"] = await self._admit(event, is_navigation)
        except PageError as error:
            address = event["request"]["url"]
            if is_navigation:
                self.refusal = error
            elif event["resourceType"] in CALLS and self.is_own_site(address):
                self.failures.append(f"{URL(address).path}: {error}")
            command, answer["errorReason"] = "Fetch.failRequest", "Aborted"
        with suppress(Error):  # the tab has closed
            await self._session.send(command, answer)

    async def _admit(self, event: dict[str, Any], is_navigation: bool) -> list[dict[str, str]]:
        """Return the headers to send with a request. Raise PageError if it is not to be sent."""
        url = parse_address(event["request"]["url"])
        if event["resourceType"] in BLOCKED or url.scheme not in ("http", "https"):
            raise PageError("refused", "leads to something that is not a web page")
        # `admit` checks the address and robots.txt, and `is_robots=True` skips the latter. It
        # returns whether the host is private, so a public page cannot lead on to a private one.
        if is_navigation:
            self._hops = self._hops + 1 if "redirectedRequestId" in event else 0
            limits.check_redirects(self._hops)
            self.private = await self._client.admit(
                url, self.private, self._asked, is_robots=self.ignores_robots
            )
            self._site = _site_of(url)
        else:
            # robots.txt applies to requests for data, but not to a page's scripts and styles.
            is_exempt = self.ignores_robots or event["resourceType"] not in CALLS
            await self._client.admit(url, self.private, is_robots=is_exempt)
        request = event["request"]
        theirs = {name.lower(): value for name, value in request["headers"].items()}
        # Add the source's headers, and drop any with another site's secret. The browser's user
        # agent stays.
        headers = self._client.access.outgoing(url, theirs, request.get("postData", ""))
        headers["user-agent"] = theirs.get("user-agent", headers["user-agent"])
        if self._client.access.secrets.credentials_in(theirs.get("referer", "")):
            # Chromium keeps this header through redirects, and puts back one that is left out.
            headers["referer"] = f"{URL(theirs['referer']).origin()}/"
        return [{"name": name, "value": value} for name, value in headers.items()]


def _is_scripted(request: Request) -> bool:
    return request.resource_type in ("xhr", "fetch")


def _site_of(url: URL) -> str:
    """Guess a URL's registrable domain, well enough to tell a shop's API from a tracker."""
    labels = origin_of(url)[1].split(".")
    # Keep three labels for a domain such as "shop.co.uk", and otherwise two.
    has_second_level = len(labels) > 2 and len(labels[-1]) == 2 and len(labels[-2]) <= 3
    return ".".join(labels[-3 if has_second_level else -2 :])
