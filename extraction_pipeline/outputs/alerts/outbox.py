"""Store a source's alert state in `state/alerts/<source>.json`.

The file says what has been reported, which changes wait for the next scheduled digest, and which
digests wait for each address. Addresses are filed under a hash, so the file holds no secret even if
the source file does.

Where a field has `name=`, that is its key in the file, and must stay so that stored files load.
"""

import hashlib
import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import chain, repeat
from pathlib import Path

import msgspec
from msgspec import Struct, field

from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.outputs.alerts.builder import AlertCursor
from extraction_pipeline.outputs.alerts.digest import MAX_CHANGES, MAX_ITEMS, Digest, Section
from extraction_pipeline.outputs.formatting import format_time
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.schedules import next_tick

FORMAT_VERSION = 1
FIRST_WAIT, LONGEST_WAIT = timedelta(minutes=1), timedelta(hours=1)  # between tries to deliver
MAX_AGE = timedelta(days=7)  # an older digest is given up at the next failure
MAX_WAITING = 200  # for one address


class PendingSections(Struct):
    """Hold the sections that wait for the next scheduled digest."""

    since: datetime
    sections: list[Section] = []

    def add(self, digest: Digest) -> Digest:
        """Keep a digest's changes, and return the rest. Alerts about failures do not wait."""
        for section in (each for each in digest.sections if each.is_about_changes):
            own = next((each for each in self.sections if each.heading == section.heading), None)
            if own is None:
                self.sections.append(own := Section(section.heading, []))
            # Keep the largest changes. The sort is stable, so newer items win ties.
            items = [*_items_with_sizes(section), *_items_with_sizes(own)]
            items = sorted(items, key=lambda each: -each[1])[:MAX_ITEMS]
            own.items, own.sizes = [item for item, _ in items], [size for _, size in items]
            own.total += section.total
            own.changes = [*own.changes, *section.changes][-MAX_CHANGES:]
        rest = [section for section in digest.sections if not section.is_about_changes]
        return Digest(digest.source, rest, digest.footer, digest.tone)

    def take(self, source: str, now: datetime) -> Digest:
        """Return everything collected as one digest, and start a new period."""
        footer = f"From {format_time(self.since)} to {format_time(now)}"
        digest = Digest(source, self.sections, footer)
        self.since, self.sections = now, []
        return digest


class QueuedDigest(Struct):
    """Hold a digest that waits for delivery."""

    written_at: datetime
    digest: Digest

    @property
    def id(self) -> str:
        """Return an id that is the same at every try, so that a receiver can drop a repeat."""
        items = [section.items for section in self.digest.sections]
        content = msgspec.json.encode(
            (self.written_at, self.digest.title, self.digest.footer, items)
        )
        return hashlib.sha256(content).hexdigest()[:32]


class DeliveryQueue(Struct):
    """Hold the undelivered digests of one address, and when to retry."""

    waiting: list[QueuedDigest] = field(name="letters", default_factory=list)  # oldest first
    failures: int = 0  # in a row
    retry_at: datetime | None = None
    problem: str = ""  # why the last delivery failed

    def delivered(self) -> None:
        """Remove the oldest digest, and reset the backoff."""
        del self.waiting[0]
        self.failures, self.retry_at, self.problem = 0, None, ""

    def failed(self, problem: str, now: datetime) -> int:
        """Schedule the next try, drop old and surplus digests, and return how many were dropped."""
        # Double the wait after each failure, up to LONGEST_WAIT.
        self.retry_at = now + min(FIRST_WAIT * 2 ** min(self.failures, 10), LONGEST_WAIT)
        self.failures += 1
        self.problem = problem
        before = len(self.waiting)
        young = [each for each in self.waiting if now - each.written_at < MAX_AGE]
        self.waiting = young[-MAX_WAITING:]
        return before - len(self.waiting)


class Outbox(Struct):
    """Hold everything in one source's alert state file."""

    cursor: AlertCursor = field(name="told")  # what has been reported
    queues: dict[str, DeliveryQueue] = {}  # by a hash of the address
    format_version: int = FORMAT_VERSION
    collected: PendingSections | None = None

    def queues_of(self, addresses: Sequence[str]) -> dict[str, DeliveryQueue]:
        """Return the queue of each address, and drop the queues of other addresses.

        An address that replaces another takes over its digests, as when a typo is corrected.
        """
        names = {hashlib.sha256(each.encode()).hexdigest()[:16]: each for each in addresses}
        orphans = (queue for name, queue in list(self.queues.items()) if name not in names)
        # A new address takes the digests of the next orphan, if any, but not its backoff.
        self.queues = {
            name: self.queues.get(name) or DeliveryQueue(next(orphans, DeliveryQueue()).waiting)
            for name in names
        }
        return {names[name]: queue for name, queue in self.queues.items()}


class _Stamp(Struct):
    """Read only the file's version, since the rest of a newer file may not decode."""

    format_version: int


def due_digests(
    collected: PendingSections,
    source: str,
    schedule: str | None,
    digests: list[Digest],
    now: datetime,
) -> list[Digest]:
    """Add new digests to `collected`, and return those to send now.

    With no schedule all are due, including what an earlier schedule had collected.
    """
    if schedule is None:
        due = [collected.take(source, now), *digests]
    else:
        due = [collected.add(digest) for digest in digests]
        if next_tick(schedule, collected.since) <= now:
            due.append(collected.take(source, now))
    return [digest for digest in due if digest.sections]


def outbox_path(settings: Settings, source: str) -> Path:
    """Return the path of a source's alert state file."""
    return settings.state / "alerts" / f"{source}.json"


def load_outbox(path: Path) -> Outbox | None:
    """Read an alert state file, or return None if there is none."""
    try:
        content = path.read_bytes()
        found = msgspec.json.decode(content, type=_Stamp).format_version
        if found > FORMAT_VERSION:
            raise NewerFormatError(path, found, FORMAT_VERSION)
        return msgspec.json.decode(content, type=Outbox)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        raise PipelineError(f"{path} is damaged. Delete it, and alerts start afresh.") from None


def save_outbox(path: Path, outbox: Outbox) -> None:
    """Write an alert state file atomically. The caller must hold its lock."""
    content = msgspec.json.encode(outbox)
    if path.exists() and path.read_bytes() == content:
        return
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def rewind_outbox(settings: Settings, source: str, now: datetime) -> None:
    """Move any future times in the alert state back to `now`.

    After a clock was ahead, no visit would otherwise alert until that time came.
    """
    from filelock import FileLock  # slow to import

    path = outbox_path(settings, source)
    if not path.exists():
        return
    with FileLock(path.with_suffix(".lock")):
        if outbox := load_outbox(path):
            cursor = outbox.cursor
            cursor.since = min(cursor.since, now)
            cursor.good_visit = min(cursor.good_visit, (now, ""))  # a visit's time and id
            cursor.failing_since = cursor.failing_since and min(cursor.failing_since, now)
            if cursor.rivals:  # what was reported about cheaper offers
                cursor.rivals.as_of = min(cursor.rivals.as_of, now)
            if outbox.collected:
                outbox.collected.since = min(outbox.collected.since, now)
            for queue in outbox.queues.values():
                queue.retry_at = queue.retry_at and min(queue.retry_at, now)
            save_outbox(path, outbox)


def _items_with_sizes(section: Section) -> list[tuple[str, float]]:
    """Pair each item with the size of its change, or with 0 if it has none."""
    return list(zip(section.items, chain(section.sizes, repeat(0.0)), strict=False))
