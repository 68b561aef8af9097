"""Name the ways in which a request to a model can fail, by what is worth doing next.

`providers.py` raises these, whichever SDK failed. HTTP 429, for example, is a `TransientFailure`,
which `caller.py` retries, while HTTP 401 is `ModelUnavailable`, which ends all calls of the run.
"""

import re
from collections.abc import Mapping

from extraction_pipeline.common.retry_after import retry_after_seconds
from extraction_pipeline.errors import PipelineError

_PROMPT_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|prompt is too long|input token count|too many tokens"
    r"|request too large",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")  # Gemini answers with a 400
_MODERATED = re.compile(r"moderation|flagged|guardrail|content_(filter|policy)", re.IGNORECASE)
_GEMINI_WAIT = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")  # "retryDelay": "12s"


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


def failure_for_status(
    status: int, detail: str, headers: Mapping[str, str], key_source: str
) -> PipelineError:
    """Return the error for an HTTP status.

    `detail` is the server's message, without secrets. `key_source` names where the key was set.
    """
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
