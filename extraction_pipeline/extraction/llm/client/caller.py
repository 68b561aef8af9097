"""Get one usable reply: from the cache, or within the budget and a bounded number of tries.

A request may be repeated at three levels, and each try is charged to the budget and logged:

1. instructor shows the model its validation errors, once.
2. `_attempt` drops an option that the server refuses. If the model spent its whole reply on
   thinking, it allows more tokens, and asks a self-hosted server to turn thinking off.
3. tenacity waits and tries again after a rate limit, a server error or a timeout.
"""

import hashlib
import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

from msgspec import Struct
from pydantic import BaseModel
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential_jitter

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import LlmCall
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.llm.client.budget import Budget, Spend
from extraction_pipeline.extraction.llm.client.failures import (
    FeatureRefused,
    InvalidReply,
    ModelUnavailable,
    PromptTooLong,
    Refusal,
    ReplyCutOff,
    RequestFailed,
    ThoughtTooLong,
    TimedOut,
    TooLong,
    TransientFailure,
)
from extraction_pipeline.extraction.llm.client.model import CHARACTERS_PER_TOKEN, Model
from extraction_pipeline.extraction.llm.client.providers import Provider, Reply, connect
from extraction_pipeline.extraction.llm.client.replies import is_unfinished, parse_reply
from extraction_pipeline.sources.options import LlmOptions

MAX_OUTPUT_TOKENS = 8_192
# Added to MAX_OUTPUT_TOKENS once a model has used up a whole reply on reasoning.
THINKING_TOKENS = 16_384
TRIES = 4
TRIES_AFTER_TIMEOUT = 2
LONGEST_WAIT = 60  # seconds; a server that asks for more is left alone until the next run
FAILURES_IN_A_ROW = 5
# Seconds to wait for a reply, unless the source sets `llm.timeout`.
HOSTED_TIMEOUT = 180
SELF_HOSTED_TIMEOUT = 900
OPTIONAL_TIMEOUT = 30
FRAMING_TOKENS = 500  # what chat templates and providers' own instructions may add to a prompt
BACKOFF = wait_exponential_jitter()

T = TypeVar("T")
Purpose = Literal["extract", "audit", "selector", "describe", "alert"]


@dataclass(frozen=True)
class ModelRequest:
    """Hold one prompt, and the shape that its reply must have."""

    url: str
    purpose: Purpose
    system: str
    user: str
    shape: type[BaseModel]
    # A note on the last visit. It changes every time, so it is no part of the cache's key.
    briefing: str = ""

    @cached_property
    def parts(self) -> tuple[str, str, str]:
        """Return the texts that identify the request in the cache."""
        return self.system, self.user, json.dumps(self.shape.model_json_schema())

    @property
    def characters(self) -> int:
        """Return the length of the prompt."""
        return len(self.system) + len(self.briefing) + len(self.user)


class _Cached(Struct):
    text: str = ""  # the model's reply itself
    too_long: bool = False  # there is no reply, but the request's halves may have theirs


class ModelCaller:
    """Send requests to a model, with caching, retries and a budget.

    It is safe to use from many threads. Without an archive, nothing is cached.
    """

    def __init__(
        self,
        model: Model,
        options: LlmOptions,
        budget: Budget,
        archive: Archive | None,
        calls: list[LlmCall],
        is_optional: bool = False,
    ) -> None:
        """Prepare the calls, each of which is added to `calls`.

        Optional calls, such as audits, have a short timeout and stop at the first failure.
        """
        self._is_optional = is_optional
        self._model, self._budget, self._archive, self._calls = model, budget, archive, calls
        self.model_name = str(model)
        self.concurrency = options.concurrency or (1 if model.provider == "ollama" else 4)
        self.max_input_tokens = options.max_input_tokens or model.window * 3 // 4
        # The reply gets what the prompt leaves of the context window, and at least a quarter.
        room = max(model.window - self.max_input_tokens, model.window // 4)
        self.max_output_tokens = min(room, MAX_OUTPUT_TOKENS)
        timeout = SELF_HOSTED_TIMEOUT if model.is_self_hosted else HOSTED_TIMEOUT
        self._timeout = options.timeout or (OPTIONAL_TIMEOUT if is_optional else timeout)
        self._slots = threading.Semaphore(1 if is_optional else self.concurrency)
        self._lock = threading.Lock()
        self._connected: Provider | None = None
        self._resume_at = 0.0  # by `time.monotonic`, when requests may go out again
        self._failures = 0  # in a row
        self._unavailable = ""  # once set, why no further request is made

    def ask(self, request: ModelRequest, read: Callable[[Any], T]) -> T:
        """Return what `read` makes of the reply's JSON. Raises RequestFailed or ModelUnavailable.

        `read` may raise RequestFailed too, and then the reply is not cached.
        """
        if cached := self._cached(request):
            if cached.too_long:
                raise TooLong("the request was too long before")
            self._record(request, cached=True)
            return read(parse_reply(cached.text))
        with self._slots:
            text, data = self._ask_server(request, read)
        self._store(request, _Cached(text))
        return data

    def remember_too_long(self, request: ModelRequest) -> None:
        """Note that a request had to be halved, so that the whole is not paid for again."""
        self._store(request, _Cached(too_long=True))

    def _cached(self, request: ModelRequest) -> _Cached | None:
        with suppress(FileNotFoundError):  # a damaged file raises this too
            return self._archive.load(self._path(request), _Cached) if self._archive else None
        return None

    def _store(self, request: ModelRequest, cached: _Cached) -> None:
        if self._archive:
            self._archive.save(self._path(request), cached)

    def _path(self, request: ModelRequest) -> str:
        digest = hashlib.sha256(json.dumps([str(self._model), *request.parts]).encode()).hexdigest()
        return f"replies/{digest[:2]}/{digest}.zst"

    def _ask_server(self, request: ModelRequest, read: Callable[[Any], T]) -> tuple[str, T]:
        retrying = Retrying(
            retry=retry_if_exception_type(TransientFailure),
            stop=lambda state: self._is_optional or _has_tried_enough(state),
            wait=self._hold_back,
            reraise=True,
        )
        try:
            answer = retrying(self._attempt, request, read)
        except (TooLong, Refusal):  # specific to this page, so not counted as failures
            raise
        except (RequestFailed, ModelUnavailable) as error:
            if verdict := self._give_up(error):
                raise ModelUnavailable(verdict) from None
            raise
        self._failures = 0
        return answer

    def _hold_back(self, state: RetryCallState) -> float:
        """Set the pause before the next try for all threads, which would hit the same limit.

        Return 0 as tenacity's own wait, because `_attempt` does the sleeping.
        """
        error = state.outcome and state.outcome.exception()
        if isinstance(error, TransientFailure):
            wait = BACKOFF(state) if error.wait is None else min(error.wait, LONGEST_WAIT)
            self._resume_at = max(self._resume_at, time.monotonic() + wait)
        return 0

    def _give_up(self, error: PipelineError) -> str:
        """Count a failure, and return why no further request is worth making, or else "".

        We give up at once if the call is optional, or the model is unavailable, or a transient
        failure such as a rate limit outlasted its retries. Timeouts and other failures take
        FAILURES_IN_A_ROW.
        """
        with self._lock:
            self._failures += 1
            if isinstance(error, ModelUnavailable) or self._is_optional:
                self._unavailable = str(error)
            elif isinstance(error, TransientFailure) and not isinstance(error, TimedOut):
                self._unavailable = (
                    f"{self._model} is not available: {error}. "
                    "Check the server and EXTRACTION_MODEL_URL, or run again later."
                )
            elif self._failures >= FAILURES_IN_A_ROW:
                self._unavailable = (
                    f"{self._failures} requests in a row to {self._model} failed; the last "
                    f"because {error}."
                )
            return self._unavailable

    def _attempt(self, request: ModelRequest, read: Callable[[Any], T]) -> tuple[str, T]:
        while not self._unavailable and (pause := self._resume_at - time.monotonic()) > 0:
            time.sleep(pause)
        if self._unavailable:
            raise ModelUnavailable(self._unavailable)
        provider = self._provider()
        # Try again without a parameter that the server rejected, or with more tokens for a model
        # that turned out to reason before it answers.
        while True:
            thinks = provider.thinks
            try:
                return self._validated_reply(provider, request, read)
            except FeatureRefused:  # the provider has noted it, and changes the next request
                continue
            except ThoughtTooLong:
                if thinks:
                    raise
                provider.thinks = True

    def _validated_reply(
        self, provider: Provider, request: ModelRequest, read: Callable[[Any], T]
    ) -> tuple[str, T]:
        """Return the text of a valid reply, and the result of `read` for it.

        If no reply passes validation, use the latest one from which `read` can get anything.
        """
        replies: list[Reply] = []
        limit = self.max_output_tokens
        if provider.thinks:
            # Overestimate the prompt's tokens, so that the reply still fits the window.
            free = self._model.window - request.characters // (CHARACTERS_PER_TOKEN - 1)
            limit = max(limit, min(limit + THINKING_TOKENS, free))
        limit = min(limit, provider.most_tokens or limit)
        # The provider passes each of its requests through `meter`, which fills `replies`.
        meter = partial(self._exchange, request, limit, replies)
        user = request.briefing + request.user
        try:
            valid = provider.send(request.system, user, request.shape, limit, meter)
        except (RequestFailed, ModelUnavailable) as error:
            fault = error
        else:
            text = valid.model_dump_json(by_alias=True, exclude_unset=True, warnings=False)
            return text, read(json.loads(text))
        for reply in reversed(replies):
            try:
                return reply.text, read(parse_reply(reply.text))
            except RequestFailed as error:
                # This error says more than InvalidReply does, but must not hide any other.
                fault = error if isinstance(fault, InvalidReply) else fault
        raise fault

    def _exchange(
        self, request: ModelRequest, limit: int, replies: list[Reply], send: Callable[[], Reply]
    ) -> None:
        """Send one request within the budget, log it, and add its reply to `replies` if whole."""
        # No token is shorter than a byte, so this is a true upper bound.
        most = len("".join([*request.parts, request.briefing]).encode()) + FRAMING_TOKENS
        # A second request repeats the reply, and quotes it in its errors.
        most += sum(2 * len(reply.text.encode()) + FRAMING_TOKENS for reply in replies)
        with self._budget.reserve(self._spend(most, limit)) as reservation:
            try:
                reply = send()
            except PipelineError as error:
                # A failed request is free, but one that timed out may have been charged in full.
                if not isinstance(error, TimedOut):
                    reservation.spent = Spend()
                self._record(request, error=str(error))
                raise
            if reply.input_tokens:
                reservation.spent = self._spend(reply.input_tokens, reply.output_tokens)
        tokens = (
            reply.input_tokens or request.characters // CHARACTERS_PER_TOKEN,
            reply.output_tokens or len(reply.text) // CHARACTERS_PER_TOKEN,
        )
        fault = self._reply_error(request, reply, replies)
        self._record(request, tokens, error=str(fault or ""))
        if fault:
            raise fault
        replies.append(reply)

    def _reply_error(
        self, request: ModelRequest, reply: Reply, earlier: list[Reply]
    ) -> RequestFailed | None:
        """Return the error for a reply that is refused, cut off or based on a cut prompt."""
        # To fit a conversation, Ollama drops its first messages, and with them the page.
        shrank = any(reply.input_tokens < each.input_tokens for each in earlier)
        if shrank or _was_cut(reply, request.characters, self._model):
            return PromptTooLong(f"the server cut the prompt to {reply.input_tokens} tokens")
        if reply.ending == "refused":
            return Refusal("the model refused to read this page")
        answered = len(reply.text) // CHARACTERS_PER_TOKEN
        # Thinking is to blame if the answer itself took less than half of the reply's tokens.
        if reply.ending == "cut" and reply.thought and answered < self.max_output_tokens // 2:
            return ThoughtTooLong(
                "the model spent its reply on thinking; turn that off, or give the model a larger "
                "window and set EXTRACTION_MODEL_CONTEXT"
            )
        if reply.ending == "cut" or is_unfinished(reply.text):
            return ReplyCutOff(reply.text)
        return None

    def _provider(self) -> Provider:
        with self._lock:
            self._connected = self._connected or connect(self._model, self._timeout)
            return self._connected

    def _spend(self, input_tokens: int, output_tokens: int) -> Spend:
        return Spend(input_tokens + output_tokens, self._model.cost(input_tokens, output_tokens))

    def _record(
        self,
        request: ModelRequest,
        tokens: tuple[int, int] = (0, 0),
        *,
        cached: bool = False,
        error: str = "",
    ) -> None:
        call = LlmCall(
            id=uuid.uuid4().hex,
            called_at=datetime.now(UTC),
            url=request.url,
            model=str(self._model),
            purpose=request.purpose,
            input_tokens=tokens[0],
            output_tokens=tokens[1],
            cost=self._model.cost(*tokens),
            cached=cached,
            error=error,
        )
        self._calls.append(call)


def _has_tried_enough(state: RetryCallState) -> bool:
    error = state.outcome and state.outcome.exception()
    if isinstance(error, TransientFailure) and (error.wait or 0) > LONGEST_WAIT:
        return True
    return state.attempt_number >= (TRIES_AFTER_TIMEOUT if isinstance(error, TimedOut) else TRIES)


def _was_cut(reply: Reply, characters: int, model: Model) -> bool:
    """Return True if a self-hosted server silently truncated the prompt.

    The only evidence is the number of input tokens that the server reports. A count of up to 1,000
    is never suspected: it is below the smallest window that can be set, or is 0 for "not given".
    """
    reported = reply.input_tokens
    # The count fills the window to within 2 tokens, or is too small for the text: over 8 characters
    # per token, where about 4 are usual.
    lost = 0 <= model.window - reported <= 2 or characters > 8 * reported
    if reply.from_ollama:
        # Ollama's real window may differ from the one we assume, so suspect any count from 2 below
        # to 3 above a multiple of 1,024. It may also keep only half of its window, plus up to 12
        # opening tokens.
        lost = lost or (reported + 2) % 1024 <= 5 or 0 <= reported - model.window // 2 <= 12
    return model.is_self_hosted and reported > 1000 and lost
