"""Describe the configured model, and the ways in which a request to it can fail."""

import asyncio
import inspect
import os
import re
import threading
from collections.abc import Mapping
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import urlsplit

from extraction_pipeline.common.retry_after import retry_after_seconds
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Classify the failures of a request to a model by what is worth doing next.
# --------------------------------------------------------------------------------------------------


class ModelUnavailable(PipelineError):
    """Signal that further calls are pointless: a bad key, a spent budget or a dead server."""


class RequestFailed(PipelineError):
    """Signal that this request got no usable reply, though another may."""


class TooLong(RequestFailed):
    """Signal that the prompt or the reply did not fit, so a smaller part of the page may work."""


class PromptTooLong(TooLong):
    """Signal that the prompt did not fit the model's context window."""


class ReplyCutOff(TooLong):
    """Signal that the reply ended early. `text` has the part that arrived."""

    def __init__(self, text: str) -> None:
        super().__init__("the model's reply was cut off")
        self.text = text


class InvalidReply(RequestFailed):
    """Signal that the reply has the wrong shape, though part of it may be of use."""


class Refusal(RequestFailed):
    """Signal that the model or its provider will not read this page, but may read the next."""


class BadRequest(RequestFailed):
    """Signal that the server rejected the request. `detail` has its explanation."""

    def __init__(self, message: str, detail: str) -> None:
        super().__init__(message)
        self.detail = detail


class FeatureRefused(RequestFailed):
    """Signal that the server rejects a parameter, which the next request will drop or lower."""


class ThoughtTooLong(RequestFailed):
    """Signal that thinking used up the reply, which a smaller part of the page would not fix."""


class TransientFailure(RequestFailed):
    """Signal that the same request may work a little later."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait  # the seconds that the server asked for


class TimedOut(TransientFailure):
    """Signal that no reply came, though the provider may have charged for one."""


_PROMPT_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|prompt is too long|input token count|too many tokens"
    r"|request too large",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")  # Gemini answers with a 400
_MODERATED = re.compile(r"moderation|flagged|guardrail|content_(filter|policy)", re.IGNORECASE)
_GEMINI_WAIT = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")


def failure_for_status(
    status: int, detail: str, headers: Mapping[str, str], key_source: str
) -> PipelineError:
    """Return the error for an HTTP status. `detail` is the server's message, without secrets."""
    said = f"HTTP {status}: {detail[:300]}"
    if status in (400, 403) and _MODERATED.search(detail):
        return Refusal(f"the provider's moderation refused this page (HTTP {status})")
    if status in (401, 403) or _BAD_KEY.search(detail):
        # The message is left out because some providers quote part of the key in it.
        return ModelUnavailable(
            f"The model's server refused the key (HTTP {status}). Check {key_source}."
        )
    if status == 402 or _NO_CREDIT.search(detail):
        return ModelUnavailable("The model's account is out of credit. Top it up and run again.")
    if status == 404:
        return ModelUnavailable(
            f"The server does not know this model ({said}). "
            "Check EXTRACTION_MODEL and EXTRACTION_MODEL_URL."
        )
    # A request that is larger than a minute's whole allowance gets a 429, however long it waits.
    if status == 429 and "request too large" not in detail.lower():
        wait = _seconds_to_wait(headers, detail)
        return TransientFailure("the provider is limiting the rate of requests (HTTP 429)", wait)
    if status == 413 or _PROMPT_TOO_LONG.search(detail):
        return PromptTooLong(f"the prompt is too long for the model ({said})")
    if status in (408, 409) or status >= 500:
        return TransientFailure(f"the server failed ({said})", _seconds_to_wait(headers, detail))
    return BadRequest(f"the model's server rejected the request ({said})", detail)


def _seconds_to_wait(headers: Mapping[str, str], detail: str) -> float | None:
    if (milliseconds := retry_after_seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    in_body = _GEMINI_WAIT.search(detail)
    return retry_after_seconds(headers.get("retry-after") or (in_body[1] if in_body else None))


# Describe the configured model: where it is, how much it can read, and what it costs.
# --------------------------------------------------------------------------------------------------

CHARACTERS_PER_TOKEN = 4
HOSTED_PROVIDERS = ("openai", "anthropic", "google")
OLLAMA_URL = "http://127.0.0.1:11434"

# Context windows, where neither the user nor the price list gives one.
OLLAMA_WINDOW = 4_096
OWN_SERVER_WINDOW = 8_192
HOSTED_WINDOW = 128_000

# Import one SDK at a time: they look for one another in `sys.modules`, and fail on one that another
# thread has half imported.
IMPORTING = threading.RLock()


class Task(NamedTuple):
    """Link the worker threads to the coroutine that awaits their result."""

    loop: asyncio.AbstractEventLoop  # where an asynchronous client runs
    ended: threading.Event  # once it is cancelled, no further request is paid for


@dataclass(frozen=True)
class Model:
    """Identify a language model, and say how to reach it."""

    provider: str
    name: str
    url: str | None
    stated_window: int | None
    stated_prices: tuple[float, float] | None  # dollars per million input and output tokens
    query: str = ""  # of the server's address, such as Azure's api-version
    stated_key: str | None = field(default=None, repr=False)
    client: Any = None  # the caller's own SDK client or chat function
    task: Task | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Return the model that the settings name, or raise ModelUnavailable."""
        if not settings.model:
            raise ModelUnavailable(
                "This needs a model and none is set. Set EXTRACTION_MODEL=provider/name."
            )
        provider, _, name = settings.model.strip().partition("/")
        provider = "google" if provider.lower() == "gemini" else provider.lower()
        if not provider or not name:
            raise ModelUnavailable(
                f"EXTRACTION_MODEL is {settings.model!r}. Write it as provider/name, "
                "such as openai/gpt-5-mini or ollama/qwen3."
            )
        address, _, query = (settings.model_url or "").strip().partition("?")
        url = _server_url(provider, address)
        if url and _is_azure(provider, url, query) and urlsplit(url).path == "/v1":
            path = f"deployments/{name}" if "api-version=" in query else "v1"
            url = f"{url.removesuffix('/v1')}/openai/{path}"
        # EXTRACTION_MODEL_CONTEXT applies only to the provider in EXTRACTION_MODEL, and
        # EXTRACTION_MODEL_PRICES only to that exact model. A source may choose another.
        usual = os.environ.get("EXTRACTION_MODEL") or settings.model
        is_usual_server = usual.partition("/")[0] == settings.model.partition("/")[0]
        window = _stated_window() if is_usual_server else None
        prices = _stated_prices() if usual == settings.model else None
        return cls(provider, name, url, window, prices, query, settings.model_key)

    @classmethod
    def from_client(cls, client: Any, name: str | None) -> Self:
        """Wrap the user's SDK client or chat function. `name` is the model's name for it."""
        if callable(client):
            provider, name = "function", name or "chat"
        elif hasattr(client, "chat"):
            provider = "openai"
        elif hasattr(client, "messages"):
            provider = "anthropic"
        elif hasattr(getattr(client, "models", None), "generate_content"):
            provider = "google"
        else:
            raise ModelUnavailable(
                f"`client` cannot be a {type(client).__name__}. Give an OpenAI, Anthropic or "
                "Gemini client, or a function from messages to the reply's text."
            )
        if not name:
            raise ModelUnavailable("`client` needs `model`: the model's name, as it takes it.")
        url = str(getattr(client, "base_url", "")) or None
        return cls(provider, name, url, _stated_window(), _stated_prices(), client=client)

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"

    def wait_for(self, result: Any) -> Any:
        """Return a client's result, after waiting for it if it is a coroutine."""
        if not inspect.iscoroutine(result):
            return result
        if self.task is None:
            result.close()
            raise ModelUnavailable("`client` is asynchronous. Use `extract_async`.")
        future = asyncio.run_coroutine_threadsafe(result, self.task.loop)
        # A loop that has stopped would never answer.
        while not wait([future], timeout=0.2).done:
            if self.task.ended.is_set():
                future.cancel()
                break
        self.check_wanted()
        return future.result()

    def check_wanted(self) -> None:
        """Raise ModelUnavailable if the extraction has been cancelled."""
        if self.task and self.task.ended.is_set():
            raise ModelUnavailable("The extraction was cancelled.")

    @property
    def is_azure(self) -> bool:
        """Return True if Azure OpenAI serves the model."""
        return _is_azure(self.provider, self.url or "", self.query)

    @property
    def key_source(self) -> str:
        """Name the variable or setting that holds the API key, for use in messages."""
        if self.client:
            return "the key of `client`"
        if self.stated_key:
            return "the model resource's `api_key`"
        if self.provider == "google" and not os.environ.get("GOOGLE_API_KEY"):
            return "GEMINI_API_KEY"
        if self.provider == "azure" and not os.environ.get("AZURE_API_KEY"):
            return "AZURE_OPENAI_API_KEY"
        return re.sub(r"\W", "_", self.provider).upper() + "_API_KEY"

    @property
    def key(self) -> str:
        """Return the API key. Raises ModelUnavailable if it is malformed, or needed and missing."""
        if self.client:
            return str(getattr(self.client, "api_key", None) or "")
        key = (self.stated_key or os.environ.get(self.key_source, "")).strip()
        if not key and not self.url:
            raise ModelUnavailable(f"{self} needs a key. Set {self.key_source}.")
        if not (key.isascii() and key.isprintable()):
            raise ModelUnavailable(f"{self.key_source} has stray characters. Copy the key again.")
        return key

    @cached_property
    def own_server(self) -> bool:
        """Return True for a self-hosted or open model.

        Return False for a model of OpenAI, Anthropic, Google or Azure, even behind a proxy.
        """
        if self.is_azure:
            return False
        if self.provider in HOSTED_PROVIDERS:
            return bool(self.url) and self._price_entry(by_url=False) is None
        return True

    @cached_property
    def window(self) -> int:
        """Return the context window in tokens: as stated, from the price list, or else a guess."""
        if self.stated_window:
            return self.stated_window
        if self.provider == "ollama":
            return OLLAMA_WINDOW
        listed = self._price_entry(by_url=self.own_server)
        guess = OWN_SERVER_WINDOW if self.own_server else HOSTED_WINDOW
        return (listed and listed.model.context_window) or guess

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """Return a call's cost in US dollars, or None where no price is known."""
        if prices := self.stated_prices:
            return (input_tokens * prices[0] + output_tokens * prices[1]) / 1e6
        if self.provider == "ollama":
            return None
        listed = self._price_entry(input_tokens, output_tokens, by_url=bool(self.url))
        return float(listed.total_price) if listed else None

    def redact(self, text: str) -> str:
        """Replace the key, and the password and query of the server's URL, with asterisks."""
        parts = urlsplit(self.url or "")
        for secret in filter(None, (self.key, parts.password, self.query)):
            text = text.replace(secret, "***")
        return text

    def _price_entry(
        self, input_tokens: int = 0, output_tokens: int = 0, *, by_url: bool
    ) -> "PriceCalculation | None":
        """Return the entry in the price list that ships with genai-prices."""
        with IMPORTING:
            from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        try:
            if by_url:
                return calc_price(usage, self.name, provider_api_url=self.url or "")
            return calc_price(usage, self.name, provider_id=self.provider)
        except LookupError:
            return None


def _is_azure(provider: str, url: str, query: str) -> bool:
    host = urlsplit(url).hostname or ""
    return provider == "azure" or "api-version=" in query or host.endswith(".openai.azure.com")


def _server_url(provider: str, given: str) -> str | None:
    """Check a server's address, and add or remove its version as the provider's SDK expects."""
    url = (given or (OLLAMA_URL if provider == "ollama" else "")).rstrip("/")
    if not url:
        if provider in HOSTED_PROVIDERS:
            return None
        raise ModelUnavailable(
            f"EXTRACTION_MODEL names the provider {provider!r}. Use openai, anthropic, google or "
            "ollama, or set EXTRACTION_MODEL_URL to its OpenAI-compatible address."
        )
    if not re.match(r"https?://(\[[\da-f:.]+\]|[^\s/\[\]]+)(:\d+)?(/|$)", url, re.IGNORECASE):
        raise ModelUnavailable("EXTRACTION_MODEL_URL must look like http://host:port/v1.")
    if provider in ("anthropic", "google"):
        return re.sub(r"/v1(beta)?$", "", url)
    url = url.removesuffix("/chat/completions")
    return url if urlsplit(url).path else f"{url}/v1"


def _stated_window() -> int | None:
    text = re.sub(r"[,_\s]", "", os.environ.get("EXTRACTION_MODEL_CONTEXT", ""))
    if text and not (text.isdecimal() and int(text) >= 1024):
        raise ModelUnavailable(
            f"EXTRACTION_MODEL_CONTEXT is {text!r}. Give the model's context window "
            "as a number of tokens, 1024 or more."
        )
    return int(text) if text else None


def _stated_prices() -> tuple[float, float] | None:
    text = os.environ.get("EXTRACTION_MODEL_PRICES", "").strip()
    if not text:
        return None
    if prices := re.fullmatch(r"(\d*\.?\d+)\s*/\s*(\d*\.?\d+)", text):
        return float(prices[1]), float(prices[2])
    raise ModelUnavailable(
        f"EXTRACTION_MODEL_PRICES is {text!r}. Give US dollars per million input and output "
        "tokens, as 0.15/0.60."
    )
