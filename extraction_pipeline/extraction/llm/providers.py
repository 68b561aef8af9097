"""One request through instructor, in the wire format of the model's provider.

The SDKs take seconds to import, so each is imported only when its first request is made.
"""

import logging
from abc import ABC, abstractmethod
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.llm.failures import (
    RequestFailed,
    TimedOut,
    Transient,
    from_status,
)
from extraction_pipeline.extraction.llm.model import Model

# Local servers take no key, but the SDKs insist on one.
NO_KEY = "none"

Ending = Literal["done", "cut", "refused"]

# instructor logs an error for each reply that fails its validation, which most usable ones do.
# The filter spares a host program's own use of it.
_sending = ContextVar("sending", default=False)
logging.getLogger("instructor.v2.retry").addFilter(lambda _: not _sending.get())


class Reply(NamedTuple):
    text: str
    ending: Ending
    input_tokens: int  # 0 where the server does not say
    output_tokens: int


class Provider(ABC):
    """Retries are off in instructor and the SDKs, since theirs multiply and escape the budget."""

    def __init__(self, model: Model, timeout: float, *, native_schema: bool = True) -> None:
        self._model = model
        self._timeout = timeout
        self._client = self._connect(model.key or NO_KEY, native_schema)

    def send(self, system: str, user: str, shape: type[BaseModel], max_tokens: int) -> Reply:
        """The raw reply, even if it does not fit `shape`: sanitizing keeps what is valid of it."""
        from instructor.core import Hooks

        responses: list[Any] = []
        errors: list[Exception] = []
        hooks = Hooks()
        hooks.on("completion:response", responses.append)
        hooks.on("completion:error", lambda error, **_: errors.append(error))
        sending = _sending.set(True)
        try:
            # No `context=`: instructor would render the page's text as a Jinja template.
            self._client.create(
                response_model=shape,
                model=self._model.name,
                max_retries=0,
                strict=False,
                hooks=hooks,
                **self._arguments(system, user, max_tokens),
            )
        except Exception:
            if not responses and not errors:
                raise
        finally:
            _sending.reset(sending)
        if errors:
            raise self._explain(errors[0]) from None
        try:
            return self._read(responses[0])
        except (AttributeError, IndexError, TypeError):
            raise RequestFailed(
                "the server's answer is not a model's reply; check EXTRACTION_MODEL_URL"
            ) from None

    @abstractmethod
    def _connect(self, key: str, native_schema: bool) -> Any:
        """An instructor client. Without `native_schema`, the schema goes into the prompt."""

    @abstractmethod
    def _read(self, response: Any) -> Reply: ...

    def _arguments(self, system: str, user: str, max_tokens: int) -> dict[str, Any]:
        # Passed as a message, a system prompt with `{{` in it makes instructor's Gemini code raise.
        messages = [{"role": "user", "content": user}]
        return {"system": system, "messages": messages, "max_tokens": max_tokens}

    def _explain(self, error: Exception) -> PipelineError:
        code = getattr(error, "code", None)  # OpenAI's, which its message leaves out
        account = f"{error} [{code}]" if isinstance(code, str) else str(error)
        detail = self._model.redact(" ".join(account.split()))
        response = getattr(error, "response", None)
        if response is not None:
            retry_after = response.headers.get("retry-after")
            return from_status(response.status_code, detail, retry_after, self._model.key_variable)
        # Each SDK has exception classes of its own, and Gemini's lets its HTTP library's through.
        cause = type(error.__cause__ or error).__name__
        if "Timeout" in cause and "Connect" not in cause:
            return TimedOut(f"no reply came within {self._timeout:g} s; raise `llm.timeout`")
        return Transient(f"the server cannot be reached ({detail[:200].rstrip('.')})")


class OpenAI(Provider):
    """Also Ollama and every other compatible server."""

    def _connect(self, key: str, native_schema: bool) -> Any:
        import instructor
        import openai

        client = openai.OpenAI(
            api_key=key, base_url=self._model.url, timeout=self._timeout, max_retries=0
        )
        mode = instructor.Mode.JSON_SCHEMA if native_schema else instructor.Mode.MD_JSON
        return instructor.from_openai(client, mode=mode)

    def _arguments(self, system: str, user: str, max_tokens: int) -> dict[str, Any]:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        if self._model.own_server:
            return {"messages": messages, "max_tokens": max_tokens, "temperature": 0}
        # OpenAI's reasoning models reject both of those.
        return {"messages": messages, "max_completion_tokens": max_tokens}

    def _read(self, response: Any) -> Reply:
        choice, usage = response.choices[0], response.usage
        ending: Ending = "cut" if choice.finish_reason == "length" else "done"
        if choice.message.refusal or choice.finish_reason == "content_filter":
            ending = "refused"
        tokens = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
        return Reply(choice.message.content or "", ending, *tokens)


class Anthropic(Provider):
    _ENDINGS: dict[str, Ending] = {
        "max_tokens": "cut",
        "model_context_window_exceeded": "cut",
        "refusal": "refused",
    }

    def _connect(self, key: str, native_schema: bool) -> Any:
        import anthropic
        import instructor

        client = anthropic.Anthropic(
            api_key=key, base_url=self._model.url, timeout=self._timeout, max_retries=0
        )
        mode = instructor.Mode.JSON_SCHEMA if native_schema else instructor.Mode.JSON
        return instructor.from_anthropic(client, mode=mode)

    def _read(self, response: Any) -> Reply:
        text = "".join(block.text for block in response.content if block.type == "text")
        ending = self._ENDINGS.get(response.stop_reason, "done")
        return Reply(text, ending, response.usage.input_tokens, response.usage.output_tokens)


class Gemini(Provider):
    # Its many other reasons to finish all mean that the reply was withheld.
    _ENDINGS: dict[str, Ending] = {"STOP": "done", "MAX_TOKENS": "cut"}

    def _connect(self, key: str, native_schema: bool) -> Any:
        import instructor
        from google import genai

        options = genai.types.HttpOptions(
            base_url=self._model.url, timeout=round(self._timeout * 1000)
        )
        client = genai.Client(vertexai=False, api_key=key, http_options=options)
        return instructor.from_genai(client, mode=instructor.Mode.JSON)

    def _read(self, response: Any) -> Reply:
        tokens = (0, 0)
        if usage := response.usage_metadata:
            # Thinking is charged as output.
            written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
            tokens = (usage.prompt_token_count or 0, written)
        if not response.candidates:
            return Reply("", "refused", *tokens)
        ending = self._ENDINGS.get(response.candidates[0].finish_reason or "STOP", "refused")
        return Reply(response.text or "", ending, *tokens)


def connect(model: Model, timeout: float, *, native_schema: bool = True) -> Provider:
    if model.provider == "anthropic":
        return Anthropic(model, timeout, native_schema=native_schema)
    if model.provider == "google":
        return Gemini(model, timeout)
    return OpenAI(model, timeout, native_schema=native_schema)
