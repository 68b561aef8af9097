"""A webhook and a mail server on loopback."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, TCPServer


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Post)
        self.host = f"127.0.0.1:{self.server_port}"
        self.address = f"json://{self.host}/hook"
        self.status, self.tries, self.received = 200, 0, []
        self.before_reply = lambda: None

    @property
    def titles(self):
        return [each["title"] for each in self.received]

    @property
    def last(self):
        return self.received[-1]["message"]


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.tries += 1
        self.server.before_reply()
        if self.server.status == 200:
            self.server.received.append(payload)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class MailServer(TCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        port = self.server_address[1]
        self.address = f"mailto://127.0.0.1:{port}?from=watch@shop.example&to=me@shop.example"
        self.received = []


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                raw = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(raw, policy=email.policy.SMTP))
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        yield server
        server.shutdown()
