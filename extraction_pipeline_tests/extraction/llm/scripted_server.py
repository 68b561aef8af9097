"""A model server on loopback that says what a test tells it to, in each provider's wire format.

with ScriptedServer({"name": "Kettle", "price": "$24.90"}) as server:
    run(env=server.environment)
assert len(server.requests) == 1

A script is a series of answers, whose last one repeats. An answer is JSON data (one record, or
{"records": [...]}), the reply's text, a Say, a Fail, a whole Body, or a function
from the Request to one of them.
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

from extraction_pipeline.settings import Settings


@dataclass
class Say:
    content: Any
    ending: Literal["done", "cut", "refused"] = "done"
    input_tokens: int | None = None  # by default, one for four characters
    delay: float = 0


@dataclass
class Body:
    json: dict


@dataclass
class Fail:
    status: int
    error: dict = field(default_factory=lambda: {"message": "scripted failure"})
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        """All of the text that the model is shown."""
        parts = ("system", "systemInstruction", "messages", "contents")
        return "\n".join(text for part in parts for text in _texts(self.body.get(part)))

    @property
    def page(self):
        return self.prompt.partition("<page>\n")[2].rpartition("\n</page>")[0]


class ScriptedServer:
    def __init__(self, *script):
        self.requests = []
        self.most_at_once = 0
        self._active = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.script(*script)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.respond = self._respond
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def script(self, *answers):
        self._answers = list(answers)

    @property
    def environment(self):
        return {"EXTRACTION_MODEL": "openai/scripted", "EXTRACTION_MODEL_URL": f"{self.url}/v1"}

    def settings(self, data, model="openai/scripted"):
        return Settings(data=data, model=model, model_url=self.url)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _respond(self, request):
        with self._lock:
            self.requests.append(request)
            answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
            self._active += 1
            self.most_at_once = max(self.most_at_once, self._active)
        try:
            return self._render(request, answer(request) if callable(answer) else answer)
        finally:
            with self._lock:
                self._active -= 1

    def _render(self, request, answer):
        if isinstance(answer, Fail):
            return answer.status, answer.headers, {"error": answer.error}
        if isinstance(answer, Body):
            return 200, {}, answer.json
        say = answer if isinstance(answer, Say) else Say(answer)
        self._closing.wait(say.delay)
        text = say.content if isinstance(say.content, str) else json.dumps(say.content)
        tokens = (say.input_tokens or len(request.prompt) // 4, len(text) // 4)
        shape = next(shape for end, shape in _SHAPES.items() if end in request.path)
        return 200, {}, shape(text, say.ending, *tokens)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, extra, reply = self.server.respond(Request(self.path, headers, body))
        content = json.dumps(reply).encode()
        sent = {"Content-Type": "application/json", "Content-Length": len(content), **extra}
        try:
            self.send_response(status)
            for name, value in sent.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:
            pass  # The client timed out or was killed.

    def log_message(self, *_):
        pass


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        yield from _texts([value.get(key) for key in ("content", "parts", "text")])


def _openai(text, ending, read, written):
    message = {"content": None, "refusal": text} if ending == "refused" else {"content": text}
    choice = {
        "index": 0,
        "message": {"role": "assistant", **message},
        "finish_reason": "length" if ending == "cut" else "stop",
    }
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": "scripted"}
    return {**head, "choices": [choice], "usage": usage}


def _anthropic(text, ending, read, written):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [{"type": "text", "text": text}],
        "stop_reason": {"done": "end_turn", "cut": "max_tokens", "refused": "refusal"}[ending],
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _gemini(text, ending, read, written):
    if ending == "refused":
        blocked = {"blockReason": "PROHIBITED_CONTENT"}
        return {"promptFeedback": blocked, "usageMetadata": {"promptTokenCount": read}}
    candidate = {
        "content": {"role": "model", "parts": [{"text": text}]},
        "finishReason": "MAX_TOKENS" if ending == "cut" else "STOP",
    }
    usage = {"promptTokenCount": read, "candidatesTokenCount": written}
    return {"candidates": [candidate], "usageMetadata": usage}


_SHAPES = {"/chat/completions": _openai, "/messages": _anthropic, ":generateContent": _gemini}
