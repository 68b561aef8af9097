"""Define the `markdown` and `llm` blocks of a source file."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, PositiveFloat, PositiveInt, model_validator
from pydantic import Field as Bounds

from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.options_options import Options

_DOLLARS = re.compile(r"\$?\s*(\d+(?:\.\d+)?)\s*(usd|dollars?)?", re.IGNORECASE)
_TOKENS = re.compile(r"(\d{1,3}(?:[,_ ]\d{3})+|\d+)\s*tokens?", re.IGNORECASE)


class Allowance(NamedTuple):
    """Hold a budget for the language model, in tokens or dollars."""

    amount: float
    unit: Literal["tokens", "USD"]


def parse_allowance(text: str) -> Allowance:
    """Parse a budget such as `2.50 USD` or `500000 tokens`, or raise ValueError.

    A bare number is refused, because taking tokens for dollars would be no budget at all.
    """
    text = text.strip()
    if tokens := _TOKENS.fullmatch(text):
        return Allowance(int(re.sub(r"\D", "", tokens[1])), "tokens")
    if (dollars := _DOLLARS.fullmatch(text)) and (dollars[2] or text.startswith("$")):
        return Allowance(float(dollars[1]), "USD")
    raise ValueError(f"{text!r} is not a budget; write it as `2.50 USD` or `500000 tokens`")


def _checked_allowance(text: str) -> str:
    parse_allowance(text)
    return text


def _checked_model(text: str) -> str:
    if not re.fullmatch(r"[^/\s]+/\S+", text):
        raise ValueError(f"write {text!r} as provider/name, such as openai/gpt-5-mini")
    return text


Budget = Annotated[str, AfterValidator(_checked_allowance)]


class MarkdownOptions(Options):
    main_content: bool = False
    """Keep only the main content, without sidebars, comments and related products."""
    images: bool | None = None
    """Keep images. By default, they are kept if a `url` field asks for one."""
    links: bool | None = None
    """Keep links. By default, they are kept if a `url` field asks for one."""
    clean_urls: bool = True
    """Remove tracking and session parameters from the links. A stored `url` is always cleaned."""
    header_footer: bool = False
    """Keep the site's header, menus and footer, and take values from them."""


class LlmOptions(Options):
    enabled: bool = True
    """Let a language model read this source. `llm: false` is short for `enabled: false`."""
    model: Annotated[str, AfterValidator(_checked_model)] | None = None
    """This source's own language model, as `provider/name`. The default is `EXTRACTION_MODEL`.
    `EXTRACTION_MODEL_PRICES` does not apply to it, and `EXTRACTION_MODEL_CONTEXT` applies only if
    the provider is the same.
    """
    url: str | None = None
    """That model's server. The default is `EXTRACTION_MODEL_URL`, if the provider is the same."""
    prompt: str = ""
    """Further instructions for the model."""
    max_input_tokens: PositiveInt | None = None
    """The most tokens in one request, at four characters a token. The default is 75% of the model's
    context window.
    """
    max_chunks: PositiveInt | None = None
    """Read only this many chunks of a long page. A visit that leaves some out is incomplete."""
    audit: float = Bounds(default=0.003, ge=0, le=1)
    """The share of the pages read by selectors that the model checks. It also checks one page of
    each new template. 0 turns off both.
    """
    budget_per_run: Budget | None = None
    """The most that one run of this source spends, as `2.50 USD` or `500000 tokens`."""
    budget_per_day: Budget | None = None
    """The most that this source spends in a UTC day, as `2.50 USD` or `500000 tokens`."""
    concurrency: PositiveInt | None = None
    """How many requests the model gets at once. The default is 4, or 1 for Ollama."""
    timeout: PositiveFloat | None = None
    """The seconds to wait for a reply. The default is 180, or 900 for a server of your own."""

    @model_validator(mode="before")
    @classmethod
    def _expand_switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value

    def applied_to(self, settings: Settings) -> Settings:
        """Return the settings with this source's model in them, or with none."""
        if not self.enabled:
            return replace(settings, model=None)
        if not (self.model or self.url):
            return settings
        model = self.model or settings.model
        providers = {name.partition("/")[0].lower() for name in (model, settings.model) if name}
        # The usual server and its key belong to the usual provider.
        if len(providers) > 1 or self.url:
            settings = replace(settings, model_url=self.url, model_key=None)
        return replace(settings, model=model)
