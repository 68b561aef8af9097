"""Describe the configured model: where it is, how much it can read, and what it costs.

From `EXTRACTION_MODEL=ollama/qwen3` comes a `Model` with the provider "ollama", the name "qwen3"
and Ollama's usual address. Context windows and prices come from the genai-prices package, unless
the environment states them.
"""

import asyncio
import inspect
import os
import re
import threading
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import urlsplit

from extraction_pipeline.extraction.llm.client.failures import ModelUnavailable
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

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
    stated_window: int | None  # in tokens; "stated" means that the user gave it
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
        # An Azure address with no path of its own gets "/openai/deployments/NAME" if it has an
        # api-version, and otherwise "/openai/v1".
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
    def is_self_hosted(self) -> bool:
        """Return True for a self-hosted or open model.

        Return False for a model of OpenAI, Anthropic, Google or Azure, even behind a proxy.
        """
        if self.is_azure:
            return False
        if self.provider in HOSTED_PROVIDERS:
            # At a custom address, a model is self-hosted unless the provider's price list has it.
            return bool(self.url) and self._price_entry(by_url=False) is None
        return True

    @cached_property
    def window(self) -> int:
        """Return the context window in tokens: as stated, from the price list, or else a guess."""
        if self.stated_window:
            return self.stated_window
        if self.provider == "ollama":
            return OLLAMA_WINDOW
        listed = self._price_entry(by_url=self.is_self_hosted)
        guess = OWN_SERVER_WINDOW if self.is_self_hosted else HOSTED_WINDOW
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
        """Return the entry in the price list that ships with genai-prices.

        The provider is looked up by the server's address if `by_url`, and otherwise by its name.
        """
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
    # A scheme, then a host name or an IPv6 address in brackets, and perhaps a port.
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
