"""Send a digest through Apprise as plain text, without letting an address reach a log."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.outputs.alerts.digest import Digest
from extraction_pipeline.sources import expand_secrets
from extraction_pipeline.sources.secrets import SECRET

if TYPE_CHECKING:
    from apprise import NotifyBase


TIMEOUT = 30  # seconds
# These log URLs, and a webhook's URL is its password.
LOGGERS = ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry")
# These show or pass on plain text as it is.
LITERAL_SERVICES = ("NotifyEmail", "NotifyJSON", "NotifyXML", "NotifyForm")
# Chat services such as Discord and Mattermost find mentions, links and images even in plain text,
# which Apprise passes through. A zero-width space after these signs stops that.
MARKUP = re.compile(r"[@<\]]")

_captured_logs: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class DeliveryError(PipelineError):
    """Report an address or a delivery that failed. The message never quotes the address."""


def address_name(address: str, number: int) -> str:
    """Return a name for an address that is safe to show in a message."""
    if SECRET.fullmatch(address):
        return address
    scheme = re.match(r"\w+://", address)
    return f"address {number} ({scheme[0]}…)" if scheme else f"address {number}"


def open_service(address: str) -> NotifyBase:
    """Return the Apprise service for an address, or raise PipelineError. Nothing is sent."""
    import apprise

    url = expand_secrets(address)
    asset = apprise.AppriseAsset(app_id="extraction-pipeline", app_desc="extraction-pipeline")
    with _private_logs():
        try:
            service = apprise.Apprise.instantiate(url, asset=asset)
        except Exception:  # each service parses its own URLs, and its error could quote them
            service = None
    if service is None:
        raise DeliveryError(
            "Apprise does not accept it. See the forms at https://appriseit.com/services/. "
            "A webhook is json://HOST/PATH, or jsons:// for HTTPS."
        )
    return service


def deliver(address: str, digest: Digest, alert_id: str = "") -> None:
    """Send a digest to one address, or raise PipelineError."""
    import apprise

    service = open_service(address)
    _attach_data(service, digest, alert_id)
    # UPSTREAM, the default, sends a long body as it is and leaves it to the service.
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        # Escaping can lengthen a body, and one that is refused would hold up those behind it.
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    # Only the body can hold markup. The title has the source's name and rules, and no page's text.
    body = _disable_markup(service, digest.body(lambda text: _fits(service, digest.title, text)))
    with _private_logs() as warnings:
        result = apprise.Apprise(service).notify(
            body, digest.title, digest.tone, apprise.NotifyFormat.TEXT, timeout=TIMEOUT
        )
    if not result:
        raise DeliveryError(_reason(" ".join(warnings), timed_out=result.timeout_count > 0))


def may_take_data(address: str) -> bool:
    """Return True if this is a JSON webhook, or could turn out to be one."""
    try:
        return expand_secrets(address).lower().startswith(("json://", "jsons://"))
    except PipelineError:  # its variable is not set yet
        return True


def _disable_markup(service: NotifyBase, text: str) -> str:
    """Disable mentions, links and images in text that goes to a chat service."""
    return text if type(service).__name__ in LITERAL_SERVICES else MARKUP.sub("\\g<0>\u200b", text)


def _fits(service: NotifyBase, title: str, text: str) -> bool:
    """Return True if the service takes this text whole, once it is escaped as the service needs."""
    from apprise import NotifyFormat, conversion

    convert: Callable[..., str] = conversion.convert_between
    wanted = service.resolve_format(NotifyFormat.TEXT)
    sent = convert(NotifyFormat.TEXT, wanted, _disable_markup(service, text))
    sent = service.dialect_convert(sent, wanted)
    # If the service has no title, or counts it with the body, measure it in the body, with the
    # markup that Apprise puts around it in an HTML message.
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        sent = f"<b>{convert(NotifyFormat.TEXT, wanted, title)}</b><br />\r\n{sent}"
    size = len(sent.encode()) if service.maxlen_in_bytes else len(sent)
    has_too_many_lines = 0 < service.body_max_line_count < len(sent.splitlines())
    return size <= service.body_maxlen and not has_too_many_lines


def _attach_data(service: Any, digest: Digest, alert_id: str) -> None:
    """Attach what the service can carry: the id, by which to drop a repeat, and the changes."""
    kind = type(service).__name__
    if alert_id and kind in LITERAL_SERVICES:
        service.headers.setdefault("X-Alert-Id", alert_id)
    if kind == "NotifyJSON":
        service.payload_extras.setdefault("changes", digest.changes)
        if alert_id:
            service.payload_extras.setdefault("id", alert_id)


def _reason(log: str, *, timed_out: bool) -> str:
    """Say why a delivery failed.

    Only a status code is copied from the log, so nothing else in it can leak.
    """
    if status := re.search(r"\berror=(\d{3})\b", log):
        return f"The service answered with status {status[1]}."
    if timed_out:
        return f"The service took more than {TIMEOUT} seconds."
    if "connection error" in log.lower():
        return "The connection failed. Check the host, the port and the login."
    return "The service refused it. Check the address."


@contextmanager
def _private_logs() -> Iterator[list[str]]:
    """Capture Apprise's warnings in a list, and drop its other log records.

    This applies to the current context and Apprise's threads, and nowhere else.
    """
    for name in LOGGERS:
        logging.getLogger(name).addFilter(_divert)
    warnings: list[str] = []
    token = _captured_logs.set(warnings)
    try:
        yield warnings
    finally:
        _captured_logs.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    warnings = _captured_logs.get()
    if warnings is not None and record.levelno >= logging.WARNING:
        warnings.append(record.getMessage())
    return warnings is None
