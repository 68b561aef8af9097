"""Build the digests for what has happened to a source since its alerts were last checked.

A digest here is an alert message, not a hash.
"""

from datetime import UTC, datetime

from msgspec import Struct

from extraction_pipeline.errors import SourceError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.alerts.digest import Digest, MessageWriter, Section
from extraction_pipeline.outputs.alerts.matching import AlertedVisit
from extraction_pipeline.outputs.alerts.rivals import Pair, find_undercuts, rival_sections
from extraction_pipeline.outputs.alerts.sections import MESSAGE_LENGTH, change_sections
from extraction_pipeline.outputs.formatting import clip, format_time
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.alert_rules import AlertRule
from extraction_pipeline.sources.schedules import is_stale

# A source's visits in a period, and always the newest up to its end. `unread` maps each field that
# was not extracted to the reason, and `eventful` says that the visit had a change or a repair.
# `baseline` marks the first good visit and the first complete one. Their added records raise no
# alert, since there was no complete table to compare with.
VISITS = """
    SELECT visit, observed_at, status, message, live, unread,
        added + changed + removed > 0 OR visit IN (SELECT visit FROM repairs) AS eventful,
        version = 1 OR status = 'complete' AND count(*) FILTER (status = 'complete')
            OVER (ORDER BY observed_at, visit) = 1 AS baseline,
        max(observed_at) FILTER (status <> 'failed') OVER () AS last_good
    FROM snapshots WHERE source = ? AND observed_at <= ?
    QUALIFY observed_at >= ? OR observed_at = max(observed_at) OVER ()
    ORDER BY observed_at, visit
"""
# When any source last had a good visit, and when such a visit was last stored. The first parameter
# is true in a trial, which counts backfills and imports too.
NEWEST_OF_ALL = """
    SELECT max(observed_at) AS observed_at, max(committed_at) AS committed_at FROM snapshots
    WHERE status <> 'failed' AND (live OR ?) AND observed_at BETWEEN ? AND ?
"""


class RivalCursor(Struct):
    """Track which cheaper offers were reported, so that each alerts once."""

    rule: str  # the rule's text
    as_of: datetime  # the time of the prices that were last compared
    cheaper: list[Pair]  # the offers that need no further alert while they stay cheaper
    committed_at: datetime | None = None  # of the last visit, to any source, that was looked at


class AlertCursor(Struct):
    """Track which visits and problems were reported, so that an outage alerts once."""

    since: datetime  # when alerts were turned on
    good_visit: tuple[datetime, str]  # the time and id of the last good visit that was checked
    newest_visit: str = ""  # the id of the newest visit that was checked, good or failed
    failing_since: datetime | None = None  # the failure that was reported, until it is over
    stale: bool = False  # the source was reported as stale, and still is
    unread: list[str] = []  # the watched fields that were already reported as not extracted
    rivals: RivalCursor | None = None


def initial_cursor(warehouse: Warehouse, source: Source) -> AlertCursor:
    """Return the cursor for a source whose alerts were just turned on.

    Only the newest visit can alert, and only if it began after the file's last edit.
    """
    since = _last_edit(source)
    earlier = [visit["observed_at"] for visit in _visits(warehouse, source, since)]
    # The empty id sorts before every real one, so a visit at exactly that time still counts as new.
    return AlertCursor(since, (max([since, *earlier]), ""))


class DigestBuilder:
    """Turn the visits after a cursor into digests, moving the cursor forward.

    A live visit is one that fetched the site, and not a backfill or an import. Only those raise
    alerts. A trial (`alerts try`) takes all visits as live, up to the time that `read` is given.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        source: Source,
        rules: list[AlertRule],
        cursor: AlertCursor,
        message: str | None = None,
        *,
        is_trial: bool = False,
    ) -> None:
        self._warehouse = warehouse
        self._source = source
        self._rules = rules
        self._events = {rule.event for rule in rules}
        self._cursor = cursor
        self._writer = MessageWriter(source, message)
        self._is_trial = is_trial
        self.warnings: list[str] = []

    def read(self, now: datetime) -> list[Digest]:
        """Return the digests for new visits, cheaper rivals, and a failing or stale source."""
        cursor = self._cursor
        until = now if self._is_trial else datetime.max
        visits = _visits(self._warehouse, self._source, cursor.good_visit[0], until)
        live = [visit for visit in visits if visit["live"] or self._is_trial]
        live = [visit for visit in live if visit["observed_at"] >= cursor.since]
        last_good = visits[0]["last_good"] if visits else None
        schedule = self._source.options.schedule
        stale = is_stale(schedule, max(last_good or cursor.since, cursor.since), now)
        digests = []
        for visit in live:
            place = (visit["observed_at"], visit["visit"])
            if visit["status"] != "failed" and place > cursor.good_visit:
                digests.append(self._good_visit_digest(visit, stale))
                cursor.good_visit = place
        if live:
            cursor.newest_visit = live[-1]["visit"]
        failed = live[-1] if live and live[-1]["status"] == "failed" else None
        try:
            digests += self._rivals(until)
        except SourceError as error:
            self.warnings.append(f"Rivals were not compared: {error}")
        digests.append(self._health_digest(failed, stale, last_good))
        return [digest for digest in digests if digest.sections]

    def _good_visit_digest(self, visit: Row, stale: bool) -> Digest:
        """Build the digest of a successful visit: its changes, any recovery and unread fields."""
        cursor = self._cursor
        sections = []
        # A trial goes through many visits, so it skips the queries for those in which nothing
        # happened.
        if visit["eventful"] or not self._is_trial:
            alerted = AlertedVisit(self._warehouse, self._source, visit, self._is_trial)
            sections = change_sections(alerted, self._rules, self._writer) + self._topics(alerted)
        unread = self._newly_unread(visit)
        has_recovered = (
            cursor.failing_since is not None and visit["observed_at"] >= cursor.failing_since
        )
        # The source works again if this visit ends a reported failure, or if it was reported as
        # stale, no longer is, and has no reported failure.
        if has_recovered or (cursor.stale and not stale and cursor.failing_since is None):
            sections.append(Section("working again", []))
            cursor.failing_since = None
        footer = f"Visit of {format_time(visit['observed_at'])}"
        cursor.stale = cursor.stale and stale
        return Digest(self._source.name, sections + unread, footer, "warning" if unread else "info")

    def _topics(self, visit: AlertedVisit) -> list[Section]:
        """Return the sections for `about` rules, which the language model judges."""
        if "about" not in self._events:
            return []
        from extraction_pipeline.outputs.alerts.topics import topic_sections  # slow to import

        rules = (rule for rule in self._rules if rule.event == "about")
        return [section for rule in rules for section in topic_sections(visit, rule, self._writer)]

    def _rivals(self, until: datetime) -> list[Digest]:
        """Report rivals that have become cheaper, after a visit to any source.

        A rival is reported once, until it has ceased to be cheaper.
        """
        cursor, warehouse, source = self._cursor, self._warehouse, self._source
        if not (rule := next((rule for rule in self._rules if rule.event == "rival"), None)):
            cursor.rivals = None
            return []
        if cursor.rivals is None or cursor.rivals.rule != rule.text:
            since = cursor.since if self._is_trial else max(cursor.since, _last_edit(source))
            # A new or edited rule does not report the rivals that were cheaper already.
            already_cheaper, _ = find_undercuts(warehouse, source.name, rule, since)
            cursor.rivals = RivalCursor(rule.text, since, [*already_cheaper])
        before = cursor.rivals
        visits = warehouse.query(NEWEST_OF_ALL, [self._is_trial, cursor.since, until])
        moment, committed_at = visits[0].values() if visits else (None, None)
        # Compare only if some source was visited, or a visit was stored, since the last comparison.
        if moment is None or (
            moment <= before.as_of and before.committed_at in (None, committed_at)
        ):
            return []
        cheaper, unverified = find_undercuts(warehouse, source.name, rule, moment, before.cheaper)
        fresh = [cheaper[pair] for pair in sorted(cheaper.keys() - set(before.cheaper))]
        # The `unverified` pairs were reported before, and one of their two prices is now out of
        # date. Keep them as cheaper, so that they do not alert again when that shop is back.
        cursor.rivals = RivalCursor(rule.text, moment, [*cheaper, *unverified], committed_at)
        sections = rival_sections(
            warehouse, source, rule, fresh, (before.as_of, moment), self._writer
        )
        return [Digest(source.name, sections, f"As of {format_time(moment)}")]

    def _newly_unread(self, visit: Row) -> list[Section]:
        """Report the watched fields that this visit newly failed to extract.

        A rule on such a field would otherwise stay silent for ever.

        Nothing is reported unless the source has the alert rule `failing`. A field is then watched
        if another rule names it. If every field that only the detail pages give is missing, all of
        those are reported too, under the heading "failing".
        """
        watched = {rule.field for rule in self._rules} if "failing" in self._events else set()
        main, title = self._source.schemas["main"], "not extracted"
        details = self._source.table.fields.keys() - main.fields.keys()
        if details and details <= visit["unread"].keys() and "failing" in self._events:
            watched, title = watched | details, "failing"  # no page of `follow` gives anything
        unread = {name: why for name, why in visit["unread"].items() if name in watched}
        fresh = [name for name in unread if name not in self._cursor.unread]
        self._cursor.unread = sorted(unread)
        items = [clip(f"{name}: {unread[name]}", MESSAGE_LENGTH) for name in fresh]
        return [Section(title, items, len(items))] if items else []

    def _health_digest(self, failed: Row | None, stale: bool, last_good: datetime | None) -> Digest:
        """Report that the source is failing or stale, unless that was reported already."""
        cursor, sections = self._cursor, []
        if failed and "failing" in self._events and cursor.failing_since is None:
            cursor.failing_since = failed["observed_at"]
            why = f"The visit of {format_time(failed['observed_at'])} failed: {failed['message']}"
            sections.append(Section("failing", [clip(why, MESSAGE_LENGTH)]))
        if stale and "stale" in self._events and not cursor.stale:
            missed = "Two scheduled times" if self._source.options.schedule else "Two days"
            sections.append(Section("stale", [f"{missed} have passed with no good visit."]))
        cursor.stale = stale and "stale" in self._events
        footer = f"Last good visit: {format_time(last_good) if last_good else 'none yet'}"
        return Digest(self._source.name, sections, footer, "failure" if failed else "warning")


def _last_edit(source: Source) -> datetime:
    status = source.path.stat()
    # A file that is moved or copied into place can keep an old modification time.
    return datetime.fromtimestamp(max(status.st_mtime, status.st_ctime), UTC)


def _visits(
    warehouse: Warehouse, source: Source, since: datetime, until: datetime = datetime.max
) -> list[Row]:
    """Return the visits from `since` to `until`, oldest first, always including the newest."""
    return warehouse.query(VISITS, [source.name, until, since])
