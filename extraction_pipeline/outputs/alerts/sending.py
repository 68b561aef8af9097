"""Queue and deliver a source's alerts. This is the entry point of the package.

`send_alerts` builds digests for the visits since its last call, saves them in the source's outbox,
and delivers them. `past_digests` builds the same digests for past visits, for `alerts try`, and
sends nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.alerts.builder import AlertCursor, DigestBuilder, initial_cursor
from extraction_pipeline.outputs.alerts.delivery import address_name, deliver, open_service
from extraction_pipeline.outputs.alerts.digest import Digest
from extraction_pipeline.outputs.alerts.outbox import (
    DeliveryQueue,
    Outbox,
    PendingSections,
    QueuedDigest,
    due_digests,
    load_outbox,
    outbox_path,
    save_outbox,
)
from extraction_pipeline.outputs.formatting import format_count
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_sources, source_files
from extraction_pipeline.sources.alert_rules import (
    AlertOptions,
    resolve_rules,
)
from extraction_pipeline.sources.schedules import next_tick

PATIENCE = 120  # seconds to wait for another process that is sending this source's alerts

# The times at which `past_digests` checks the rules: the source's own visits and, if it has a rule
# about rivals, every visit to any source that changed something.
TIMES = """
    SELECT DISTINCT observed_at FROM snapshots
    WHERE observed_at >= ? AND (source = ? OR ? AND added + changed + removed > 0) ORDER BY 1
"""


def send_alerts(settings: Settings, source: Source, now: datetime | None = None) -> list[str]:
    """Write digests of what is new, and deliver those that are due. Return warnings.

    Call it after every commit, and now and then in between, from any number of processes.
    """
    path = outbox_path(settings, source.name)
    options = source.options.alerts
    if options is None:
        # What happens while alerts are off must not be sent when they come on again.
        with suppress(OSError):
            path.unlink()
        return []
    from filelock import FileLock, Timeout  # slow to import

    warnings: list[str] = []
    try:
        with FileLock(path.with_suffix(".lock")).acquire(PATIENCE, poll_interval=0.02):
            warnings.extend(_send(Warehouse(settings), source, options, path, now))
    except Timeout:
        warnings.append("Another process is still sending alerts. New ones go out next time.")
    except (PipelineError, OSError) as error:
        warnings.append(f"Alerts were not sent: {error}")
    return [f"{source.name}: {warning}" for warning in warnings]


def send_rival_alerts(settings: Settings, visited: Source) -> list[str]:
    """Send the alerts of other sources with a rule about rivals, after a commit.

    Return warnings.
    """
    # Parsing every file after every commit would cost more than the commit.
    names = [
        name
        for name, paths in source_files(settings).items()
        if name != visited.name and _mentions_rivals(paths[0])
    ]
    sources, _ = load_sources(settings, names) if names else ([], [])
    return [warning for source in sources for warning in send_alerts(settings, source)]


def check_alerts(source: Source) -> str:
    """Describe a source's alerts, or raise PipelineError if they are invalid. Nothing is sent."""
    options = source.options.alerts
    if options is None:
        return "no alerts"
    services, problems = [], []
    for number, address in enumerate(options.to, 1):
        try:
            services.append(str(open_service(address).service_name))
        except PipelineError as error:
            problems.append(f"{source.path}: alerts to {address_name(address, number)}: {error}")
    if problems:
        raise SourceError("\n".join(problems))
    rules = ", ".join(rule.text for rule in resolve_rules(options, source.table.fields))
    timing = f"; digest at {options.digest}" if options.digest else ""
    return f"alerts by {', '.join(services)} on: {rules}{timing}"


def describe_undelivered(settings: Settings, source: Source) -> str:
    """Return a sentence on the digests that could not be delivered, or an empty string."""
    if source.options.alerts is None:
        return ""
    try:
        outbox = load_outbox(outbox_path(settings, source.name))
    except (PipelineError, OSError) as error:
        return f"Alerts are not sent: {error}"
    stuck = [queue for queue in outbox.queues.values() if queue.problem] if outbox else []
    if not stuck:
        return ""
    waiting = sum(len(queue.waiting) for queue in stuck)
    alerts = format_count(waiting, "alert") if waiting else "Alerts"
    return f"{alerts} not delivered. {stuck[0].problem}"


def past_digests(
    warehouse: Warehouse, source: Source, options: AlertOptions, since: datetime
) -> Iterator[Digest]:
    """Yield the digests that the rules would have sent from `since` on.

    Backfills and imports count as if they had been visits at their time.
    """
    rules = resolve_rules(options, source.table.fields)
    has_rivals = any(rule.event == "rival" for rule in rules)
    times = [row["observed_at"] for row in warehouse.query(TIMES, [since, source.name, has_rivals])]
    if not times:
        return
    # Begin with a cursor just before the first time, so that nothing counts as reported yet.
    start = times[0] - timedelta(microseconds=1)
    cursor = AlertCursor(since=start, good_visit=(start, ""))  # a time, and no visit's id
    digest_builder = DigestBuilder(warehouse, source, rules, cursor, options.message, is_trial=True)
    collected = PendingSections(start)
    for moment in times:
        # `options.digest` is the schedule on which collected changes are sent. If it came due since
        # the last time, send what was collected, and begin the next period at this time.
        if options.digest and (due := next_tick(options.digest, collected.since)) <= moment:
            yield from due_digests(collected, source.name, options.digest, [], due)
            collected.since = moment
        yield from due_digests(
            collected, source.name, options.digest, digest_builder.read(moment), moment
        )
    if options.digest:
        # Show what is still collected at the end. With None for the schedule, all of it is due.
        end = min(next_tick(options.digest, collected.since), datetime.now(UTC))
        yield from due_digests(collected, source.name, None, [], end)


def _mentions_rivals(path: Path) -> bool:
    """Return True if a source file may have a rule about rivals. Each such rule says "cheaper"."""
    try:
        return b"cheaper" in path.read_bytes().replace(b"\0", b"").lower()  # also in UTF-16
    except OSError:
        return False


def _send(
    warehouse: Warehouse, source: Source, options: AlertOptions, path: Path, now: datetime | None
) -> Iterator[str]:
    """Queue the new digests, deliver those that are due, and yield warnings."""
    now = now or datetime.now(UTC)
    outbox = load_outbox(path) or Outbox(initial_cursor(warehouse, source))
    seen = outbox.cursor.newest_visit
    digest_builder = DigestBuilder(
        warehouse,
        source,
        resolve_rules(options, source.table.fields),
        outbox.cursor,
        options.message,
    )
    collected = outbox.collected or PendingSections(now)
    # `read` moves the outbox's cursor on, and `due_digests` leaves in `collected` what must wait.
    digests = due_digests(collected, source.name, options.digest, digest_builder.read(now), now)
    outbox.collected = collected if options.digest else None
    yield from digest_builder.warnings
    queues = outbox.queues_of(options.to)
    for queue in queues.values():
        queue.waiting += [QueuedDigest(now, digest) for digest in digests]
    # Save the queued digests and the cursor in one write, so that no digest is queued twice.
    save = partial(save_outbox, path, outbox)
    save()
    # With no daemon, a visit is the only occasion to try again, so it overrules the backoff.
    visited = outbox.cursor.newest_visit != seen
    for address, queue in queues.items():
        if visited or queue.retry_at is None or queue.retry_at <= now:
            name = address_name(address, options.to.index(address) + 1)
            yield from _drain(address, name, queue, now, save)


def _drain(
    address: str, name: str, queue: DeliveryQueue, now: datetime, save: Callable[[], None]
) -> Iterator[str]:
    """Deliver in order, up to the first failure."""
    while queue.waiting:
        try:
            deliver(address, queue.waiting[0].digest, queue.waiting[0].id)
        except PipelineError as error:
            given_up = queue.failed(str(error), now)
            save()
            warning = f"An alert to {name} was not delivered. {error}"
            if queue.waiting:
                warning += f" {format_count(len(queue.waiting), 'alert')} will be tried again."
            if given_up:
                warning += f" {format_count(given_up, 'alert')} had to be given up."
            yield warning
            return
        queue.delivered()
        save()
