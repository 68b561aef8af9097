"""Send one request through instructor, in the wire format of the model's provider.

instructor writes the reply's schema into the request and validates the reply. What it does not tell
is each try's token count, or whether the reply was cut off or refused. So it is given our own
`create` function, which calls the SDK and turns the response into a `Reply` for `caller.py`.

The SDKs take seconds to import, so each is imported only when its first request is made.
"""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from importlib import import_module
from typing import Any, ClassVar, Literal, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel

from extraction_pipeline.errors import PipelineError, describe_error
from extraction_pipeline.extraction.llm.client.failures import (
    BadRequest,
    FeatureRefused,
    InvalidReply,
    ModelUnavailable,
    RequestFailed,
    TimedOut,
    TransientFailure,
    failure_for_status,
)
from extraction_pipeline.extraction.llm.client.model import IMPORTING, Model
from extraction_pipeline.extraction.llm.client.replies import final_json, split_thinking

# Local servers take no key, but the SDKs insist on one.
NO_KEY = "none"
# The smallest number in an error message that we take for a limit on the reply's tokens. A smaller
# one is probably the HTTP status, such as 400.
SHORTEST_LIMIT = 500

_REPLY_LIMIT = re.compile(r"(max|completion|output).?tokens", re.IGNORECASE)

Ending = Literal["done", "cut", "refused"]

# Silence instructor's error log during our own requests, since we report those errors ourselves. It
# still logs for any other code in the process.
_sending = ContextVar("sending", default=False)
logging.getLogger("instructor.v2.retry").addFilter(lambda _: not _sending.get())


class Reply(NamedTuple):
    """Hold a model's reply, in the same form for every provider."""

    text: str  # without the model's thinking
    ending: Ending
    input_tokens: int  # 0 where the server does not say
    output_tokens: int
    thought: bool = False
    from_ollama: bool = False


# A callback that is given a function which sends one request. It calls it and records the cost.
Meter = Callable[[Callable[[], Reply]], None]


class Provider(ABC):
    """Send requests through one SDK. Its own retries are off, as they would escape the budget."""

    wire_format: str  # as instructor names it
    # Parameters that a server may reject, each with a pattern for its error message. A rejected
    # parameter is left out of later requests.
    refusals: dict[str, str] = {}

    def __init__(self, model: Model, timeout: float) -> None:
        self._model, self._timeout = model, timeout
        with IMPORTING:
            import_module(f"instructor.v2.providers.{self.wire_format}.handlers")
            self._create = self._connect()
        self._refused: frozenset[str] = frozenset()
        self.most_tokens: int | None = None  # of a reply, once the server has named its limit
        self.thinks = False  # it has spent a whole reply on thinking

    def send(
        self, system: str, user: str, shape: type[BaseModel], max_tokens: int, meter: Meter
    ) -> BaseModel:
        """Return the validated reply. After an invalid one, the model is shown its errors once."""
        with IMPORTING:
            from instructor import Mode, patch
            from instructor import Provider as WireFormat
            from instructor.core import InstructorRetryException

        def create(**arguments: Any) -> Any:
            def exchange() -> Reply:
                responses.append(self._post(arguments, max_tokens))
                return self._reply(responses[-1])

            meter(exchange)
            return responses[-1]

        responses: list[Any] = []
        mode, arguments = self._request(system, user, max_tokens)
        ask: Any = patch(create=create, mode=Mode[mode], provider=WireFormat(self.wire_format))
        sending = _sending.set(True)
        try:
            # No `context=`: instructor would render the page's text as a Jinja template.
            valid: BaseModel = ask(shape, max_retries=1, model=self._model.name, **arguments)
        except InstructorRetryException as error:
            if isinstance(error.__cause__, PipelineError | OSError):
                raise error.__cause__ from None
            raise InvalidReply("the model's reply does not have the shape asked for") from None
        finally:
            _sending.reset(sending)
        return valid

    @abstractmethod
    def _connect(self) -> Callable[..., Any]:
        """Return the SDK's function that makes a request."""

    @abstractmethod
    def _request(self, system: str, user: str, max_tokens: int) -> tuple[str, dict[str, Any]]:
        """Return the name of instructor's mode, and the request's arguments."""

    @abstractmethod
    def _read(self, response: Any) -> Reply:
        """Convert the SDK's response into a Reply."""

    def _post(self, arguments: dict[str, Any], limit: int) -> Any:
        """Make one request. If the server rejects an option, note it and raise FeatureRefused."""
        self._model.check_wanted()
        try:
            return self._model.wait_for(self._create(**arguments))
        except ModelUnavailable:
            raise
        except Exception as error:
            failure = self._explain(error)
        if isinstance(failure, BadRequest) and (most := _stated_limit(failure.detail, limit)):
            self.most_tokens = most
            raise FeatureRefused(str(failure))
        if isinstance(failure, BadRequest):
            # A parameter may be nested, as in `extra_body`, so look for its name in the `repr`.
            sent = repr({name: arguments[name] for name in arguments.keys() - {"messages"}})
            for feature, words in self.refusals.items():
                if f"'{feature}':" in sent and re.search(words, failure.detail, re.IGNORECASE):
                    self._refused |= {feature}
                    raise FeatureRefused(str(failure))
        raise failure

    def _reply(self, response: Any) -> Reply:
        try:
            return self._read(response)
        except (AttributeError, LookupError, TypeError):
            raise RequestFailed(
                "the server's answer is not a model's reply; check EXTRACTION_MODEL_URL"
            ) from None

    def _explain(self, error: Exception) -> PipelineError:
        """Convert an SDK's exception into one of ours, with no secret in its message."""
        code = getattr(error, "code", None)  # OpenAI's error code, which is not in the message
        account = f"{error} [{code}]" if isinstance(code, str) else str(error)
        detail = self._model.redact(" ".join(account.split()))
        response: Any = getattr(error, "response", None)
        if status := getattr(response, "status_code", None):
            return failure_for_status(status, detail, response.headers, self._model.key_source)
        # Each SDK has exception classes of its own, and Gemini's lets its HTTP library's through.
        cause = type(error.__cause__ or error).__name__
        if "Timeout" in cause and "Connect" not in cause:
            return TimedOut(f"no reply came within {self._timeout:g} s; raise `llm.timeout`")
        return self._no_response_error(error, detail[:200].rstrip("."))

    def _no_response_error(self, error: Exception, detail: str) -> PipelineError:
        return TransientFailure(f"the server cannot be reached ({detail})")

    def _own_client(self) -> Any:
        """Return the caller's client, if there is one."""
        client = self._model.client
        return client.with_options(max_retries=0) if hasattr(client, "with_options") else client


class OpenAI(Provider):
    """Call OpenAI, Azure, OpenRouter, Ollama or any other compatible server."""

    wire_format = "openai"
    refusals = {
        "max_tokens": r"max_tokens\W+is not supported",
        "max_completion_tokens": r"(unrecognized|unknown|unsupported|extra).*max_completion_tokens",
        "temperature": r"temperature",
        "reasoning_effort": r"reasoning|think",
        "chat_template_kwargs": r"chat_template_kwargs",
        "strict": r"strict|invalid schema",
        "response_format": r"response_format|json_schema",
    }

    def _connect(self) -> Callable[..., Any]:
        import openai

        model = self._model
        client = self._own_client() or openai.OpenAI(
            api_key=model.key or NO_KEY,
            base_url=model.url,
            default_query=dict(parse_qsl(model.query)),
            default_headers={"api-key": model.key} if model.is_azure else None,
            timeout=self._timeout,
            max_retries=0,
        )
        create: Callable[..., Any] = client.chat.completions.create
        return create

    def _request(self, system: str, user: str, max_tokens: int) -> tuple[str, dict[str, Any]]:
        model, refused = self._model, self._refused
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        # OpenAI's reasoning models refuse `max_tokens` and `temperature`, whatever they are called.
        # Try `max_tokens` first on a self-hosted server, and `max_completion_tokens` first
        # elsewhere. Use the other name if the server has rejected the first.
        first, second = "max_completion_tokens", "max_tokens"
        if model.is_self_hosted:
            first, second = second, first
        arguments: dict[str, Any] = {second if first in refused else first: max_tokens}
        if model.is_self_hosted:
            arguments["temperature"] = 0
        if model.provider == "ollama":
            arguments["reasoning_effort"] = "none"
        elif model.is_self_hosted and self.thinks and "chat_template_kwargs" not in refused:
            arguments["extra_body"] = {"chat_template_kwargs": {"enable_thinking": False}}
        for name in refused & {"temperature", "reasoning_effort"}:
            arguments.pop(name, None)
        arguments |= {"messages": messages, "strict": "strict" not in refused}
        # In MD_JSON mode, instructor puts the schema into the prompt instead of a parameter.
        return "MD_JSON" if "response_format" in refused else "JSON_SCHEMA", arguments

    def _read(self, response: Any) -> Reply:
        # OpenRouter reports a model's failure in the body of an HTTP 200 response.
        for part in (response, *(response.choices or [])[:1]):
            if error := getattr(part, "error", None):
                code = error.get("code") if isinstance(error, dict) else None
                status = int(str(code)) if str(code).isdecimal() else 502
                detail = self._model.redact(str(error))
                raise failure_for_status(status, detail, {}, self._model.key_source)
        choice, usage = response.choices[0], response.usage
        if choice.finish_reason == "error":
            raise TransientFailure("the model failed in the middle of its reply")
        message = choice.message
        content = message.content or ""
        ending: Ending = "cut" if choice.finish_reason == "length" else "done"
        parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
        kinds = {part["type"] for part in parts}
        if message.refusal or "refusal" in kinds or choice.finish_reason == "content_filter":
            ending = "refused"
        thinking, text = split_thinking("".join(p["text"] for p in parts if p["type"] == "text"))
        reasoning = getattr(message, "reasoning", "") or getattr(message, "reasoning_content", "")
        # A server that saw no closing </think> tag puts the whole answer in the reasoning field.
        if isinstance(reasoning, str) and ending == "done" and not text.strip():
            text = final_json(reasoning)
        message.content = text  # instructor validates this text, and quotes it in a retry
        signs_of_thinking = (
            thinking or "thinking" in kinds,
            reasoning,
            getattr(usage and usage.completion_tokens_details, "reasoning_tokens", None),
        )
        tokens = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
        signed = getattr(response, "system_fingerprint", None) == "fp_ollama"
        from_ollama = signed or self._model.provider == "ollama"
        return Reply(text, ending, *tokens, thought=any(signs_of_thinking), from_ollama=from_ollama)


class ChatFunction(OpenAI):
    """Call the user's own function from messages to the reply's text."""

    refusals = {}

    def _connect(self) -> Callable[..., Any]:
        from openai.types.chat import ChatCompletion

        def create(messages: list[dict[str, str]], **_: Any) -> ChatCompletion:
            said = self._model.wait_for(self._model.client(messages))
            content = getattr(said, "content", said)  # as a LangChain message has it
            is_parsed = isinstance(said, dict | list)
            text = json.dumps(said, default=str) if is_parsed else content
            choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            return ChatCompletion.construct(choices=[choice])

        return create

    def _request(self, system: str, user: str, max_tokens: int) -> tuple[str, dict[str, Any]]:
        return "MD_JSON", super()._request(system, user, max_tokens)[1]

    def _no_response_error(self, error: Exception, detail: str) -> PipelineError:
        return RequestFailed(f"the chat function failed ({describe_error(error)})")


class Anthropic(Provider):
    """Call Anthropic's Messages API."""

    wire_format = "anthropic"
    refusals = {"output_config": r"grammar|schema|output.(config|format)"}
    _ENDINGS: dict[str, Ending] = {
        "max_tokens": "cut",
        "model_context_window_exceeded": "cut",
        "refusal": "refused",
    }

    def _connect(self) -> Callable[..., Any]:
        import anthropic

        model = self._model
        client = self._own_client() or anthropic.Anthropic(
            api_key=model.key or NO_KEY,
            base_url=model.url,
            default_query=dict(parse_qsl(model.query)),
            timeout=self._timeout,
            max_retries=0,
        )
        # Under its default timeout, the SDK refuses to ask for a reply that may take long.
        if getattr(client, "timeout", None) == anthropic.DEFAULT_TIMEOUT:
            client = client.with_options(timeout=self._timeout)
        create: Callable[..., Any] = client.messages.create
        return create

    def _request(self, system: str, user: str, max_tokens: int) -> tuple[str, dict[str, Any]]:
        mode = "TOOLS" if "output_config" in self._refused else "JSON_SCHEMA"
        return mode, _with_system_apart(system, user, max_tokens)

    def _read(self, response: Any) -> Reply:
        blocks, usage = response.content, response.usage
        calls = [json.dumps(block.input) for block in blocks if block.type == "tool_use"]
        text = "".join(calls[:1] or (block.text for block in blocks if block.type == "text"))
        ending = self._ENDINGS.get(response.stop_reason, "done")
        thought = any(block.type.endswith("thinking") for block in blocks)
        return Reply(text, ending, usage.input_tokens, usage.output_tokens, thought)


class Gemini(Provider):
    """Call Google's Gemini API."""

    wire_format = "genai"
    # Every other finish reason is treated as a refusal.
    _ENDINGS: dict[str, Ending] = {"STOP": "done", "MAX_TOKENS": "cut"}

    def _connect(self) -> Callable[..., Any]:
        from google import genai

        options = genai.types.HttpOptions(
            base_url=self._model.url, timeout=round(self._timeout * 1000)
        )
        # Keep a reference: a client closes its connections when it is garbage collected.
        self._client = self._own_client() or genai.Client(
            vertexai=False, api_key=self._model.key or NO_KEY, http_options=options
        )

        def create(config: Any, **arguments: Any) -> Any:
            # Swap the stand-in that `send` made for the real schema.
            config.response_schema = getattr(config.response_schema, "real", config.response_schema)
            return self._client.models.generate_content(config=config, **arguments)

        return create

    def send(
        self, system: str, user: str, shape: type[BaseModel], max_tokens: int, meter: Meter
    ) -> BaseModel:
        """Return the validated reply, hiding the schema from a faulty check in instructor."""

        # instructor checks the schema in a way that takes a property named `enum` for the keyword.
        # So it is shown an empty one, and the real one goes into the request.
        class StandIn(shape):  # type: ignore[valid-type,misc]
            real: ClassVar[type[BaseModel]] = shape

            @classmethod
            def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
                return {"title": shape.__name__, "type": "object", "properties": {}}

        return super().send(system, user, StandIn, max_tokens, meter)

    def _request(self, system: str, user: str, max_tokens: int) -> tuple[str, dict[str, Any]]:
        return "JSON", _with_system_apart(system, user, max_tokens)

    def _read(self, response: Any) -> Reply:
        tokens, thinking = (0, 0), 0
        if usage := response.usage_metadata:
            thinking = usage.thoughts_token_count or 0  # charged as output
            tokens = (usage.prompt_token_count or 0, (usage.candidates_token_count or 0) + thinking)
        if not response.candidates:
            return Reply("", "refused", *tokens)
        ending = self._ENDINGS.get(response.candidates[0].finish_reason or "STOP", "refused")
        return Reply(response.text or "", ending, *tokens, thought=thinking > 0)


def _stated_limit(detail: str, asked: int) -> int | None:
    """Return the longest reply that the server allows, if its error says that we asked for more."""
    if not _REPLY_LIMIT.search(detail):
        return None
    # Numbers of 3 to 7 digits that stand alone: the 4096 of "at most 4096", but not of
    # "model-4096".
    numbers = map(int, re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", detail))
    return max((number for number in numbers if SHORTEST_LIMIT <= number < asked), default=None)


def _with_system_apart(system: str, user: str, max_tokens: int) -> dict[str, Any]:
    # Passed as a message, a system prompt with `{{` in it makes instructor's Gemini code raise.
    messages = [{"role": "user", "content": user}]
    return {"system": system, "messages": messages, "max_tokens": max_tokens}


def connect(model: Model, timeout: float) -> Provider:
    """Return the provider that speaks the model's wire format."""
    if callable(model.client):
        return ChatFunction(model, timeout)
    kinds: dict[str, type[Provider]] = {"anthropic": Anthropic, "google": Gemini}
    return kinds.get(model.provider, OpenAI)(model, timeout)
