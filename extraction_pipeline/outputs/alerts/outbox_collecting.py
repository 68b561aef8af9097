"""Collect the alerts of several visits into one digest that goes out on a schedule."""

from datetime import datetime
from itertools import zip_longest

from msgspec import Struct

from extraction_pipeline.outputs.alerts.digest_digest import MAX_CHANGES, MAX_ITEMS, Digest, Section
from extraction_pipeline.outputs.formatting import format_time
from extraction_pipeline.sources.schedules import next_tick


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
            # The newer first, among those of one size.
            items = [*_sized(section), *_sized(own)]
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


def _sized(section: Section) -> list[tuple[str, float]]:
    return [
        (str(item), float(size))
        for item, size in zip_longest(section.items, section.sizes, fillvalue=0)
    ]
