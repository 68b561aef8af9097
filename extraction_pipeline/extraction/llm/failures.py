"""The ways a request to a model fails, sorted by what is worth doing next."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from extraction_pipeline.errors import PipelineError


class ModelUnavailable(PipelineError):
    """Further calls are pointless: the key is bad, the budget is spent or the server is down."""


class RequestFailed(PipelineError):
    """This request got no usable reply; another may."""


class TooLong(RequestFailed):
    """The prompt or the reply did not fit, so a smaller part of the page may work."""


class PromptTooLong(TooLong):
    pass


class ReplyCutOff(TooLong):
    def __init__(self, text: str) -> None:
        super().__init__("the model's reply was cut off")
        self.text = text


class SchemaUnsupported(RequestFailed):
    """The server cannot hold a reply to a JSON schema."""


class Transient(RequestFailed):
    """The same request may work a little later."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait  # the seconds that the server asked for


class TimedOut(Transient):
    """No reply came, though the provider may have charged for one."""


_PROMPT_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|prompt is too long|input token count|too many tokens",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")  # Gemini answers with a 400
_NO_SCHEMA = re.compile(r"response_format|json_schema|output_config|output format")
_GEMINI_WAIT = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")


def from_status(
    status: int, detail: str, retry_after: str | None, key_variable: str
) -> PipelineError:
    """What an HTTP error means. `detail` is the server's own account, with no secret in it."""
    said = f"HTTP {status}: {detail[:300]}"
    if status in (401, 403) or _BAD_KEY.search(detail):
        # The account is left out because some providers quote part of the key in it.
        return ModelUnavailable(
            f"The model's server refused the key (HTTP {status}). Check {key_variable}."
        )
    if status == 402 or _NO_CREDIT.search(detail):
        return ModelUnavailable("The model's account is out of credit. Top it up and run again.")
    if status == 404:
        return ModelUnavailable(
            f"The server does not know this model ({said}). "
            "Check EXTRACTION_MODEL and EXTRACTION_MODEL_URL."
        )
    if status == 429:
        wait = _seconds_to_wait(retry_after, detail)
        return Transient("the provider is limiting the rate of requests (HTTP 429)", wait)
    if status == 413 or _PROMPT_TOO_LONG.search(detail):
        return PromptTooLong(f"the prompt is too long for the model ({said})")
    if status in (408, 409) or status >= 500:
        return Transient(f"the server failed ({said})", _seconds_to_wait(retry_after, detail))
    kind = SchemaUnsupported if _NO_SCHEMA.search(detail) else RequestFailed
    return kind(f"the model's server rejected the request ({said})")


def _seconds_to_wait(header: str | None, detail: str) -> float | None:
    if not header:
        asked = _GEMINI_WAIT.search(detail)
        return float(asked[1]) if asked else None
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        return max(0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return None
