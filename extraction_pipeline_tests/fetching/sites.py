"""A scripted web site on loopback, and pages to put on it."""

import json
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    wait: float = 0


@dataclass
class Request:
    path: str
    headers: Message
    at: float
    body: bytes = b""


def redirect(location):
    return Answer(status=302, headers={"Location": location})


def html(body, title="Kettle Shop"):
    return f"<!DOCTYPE html><html><head><title>{title}</title></head><body>{body}</body></html>"


def cards(*names):
    return "".join(f'<li class="card"><a href="/item/{n}">Kettle {n}</a> $5</li>' for n in names)


def listing(*names, after=""):
    return html(f"<nav>Home</nav><h1>Kettles</h1><ul>{cards(*names)}</ul>{after}")


def shell(*names):
    """A page whose cards only its script shows."""
    script = f"root.innerHTML = {json.dumps(cards(*names))}"
    return html(f'<nav>Home</nav><div id="root"></div><script>{script}</script>')


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


class Site:
    """`pages` maps a path to text, an Answer, a function of the request, or a list of those."""

    def __init__(self, address="127.0.0.1"):
        self.pages = {}
        self.requests = []
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = Server((address, 0), Handler)
        self._server.site = self
        self.port = self._server.server_port
        self.url = f"http://{address}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def visits(self):
        return [request for request in self.requests if not request.path.endswith("/robots.txt")]

    @property
    def paths(self):
        return [request.path for request in self.visits]

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            found = self.pages.get(request.path, self.pages.get(request.path.partition("?")[0]))
            if isinstance(found, list):
                found = found.pop(0) if len(found) > 1 else found[0]
        found = found(request) if callable(found) else found
        if not isinstance(found, Answer):
            found = Answer("Not here", 404) if found is None else Answer(found)
        self._closing.wait(found.wait)
        with self._lock:
            self._at_once -= 1
        return found


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        answer = self.server.site.answer(Request(self.path, self.headers, time.time(), sent))
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        self.send_response(answer.status)
        usual = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body)}
        for name, value in (usual | answer.headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
