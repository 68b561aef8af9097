"""Checks that need no run: does each source's file load, and has the source been visited lately?"""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import dagster as dg
from sqlalchemy.exc import IntegrityError

from extraction_pipeline.alerts import send_alerts
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.published import last_changes
from extraction_pipeline.orchestration.checks import (
    CHECKS,
    check_result,
    evaluation,
    freshness,
    last_evaluations,
)
from extraction_pipeline.orchestration.names import Names
from extraction_pipeline.orchestration.partitions import partition_key, today
from extraction_pipeline.orchestration.tables import data_version, table_events
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_sources
from extraction_pipeline.sources.loading import BrokenSource

TABLE_CHECKS = {"file_loads": "The source's file has no mistake.", "fresh": CHECKS["fresh"]}
LAST_GOOD = """
    SELECT source, max(observed_at) AS observed_at FROM snapshots
    WHERE status <> 'failed' GROUP BY source
"""


def table_checks(settings: Settings, names: Names, source: str) -> dg.AssetsDefinition:
    specs = [
        dg.AssetCheckSpec(name, asset=names.latest(source), description=description)
        for name, description in TABLE_CHECKS.items()
    ]

    @dg.multi_asset_check(name=names.of_source("check", source), specs=specs)
    def checks() -> Iterator[dg.AssetCheckResult]:
        sources, broken = load_sources(settings, [source])
        yield from _results((sources or broken)[0], _last_good(settings).get(source))

    return checks


def source_sensor(settings: Settings, names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("check_sources"),
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def check_sources(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Fails `fresh` and `file_loads` with no run, and tells of tables changed outside one."""
        told, now = json.loads(context.cursor or "{}"), {}
        last_good, (sources, broken) = _last_good(settings), load_sources(settings)
        everyone: list[Source | BrokenSource] = [*sources, *broken]
        keys = [names.latest(source.name) for source in everyone]
        events, changes = (
            context.instance.get_latest_materialization_events(keys),
            last_changes(settings),
        )
        checks: list[dg.AssetCheckEvaluation] = []
        versions = {}
        for source, key in zip(everyone, keys, strict=True):
            name, event = source.name, events.get(key)
            results = list(_results(source, last_good.get(name)))
            # Told once a day, and again whenever there is news.
            verdicts = [(each.passed, each.metadata) for each in results]
            news = (today(), verdicts, changes.get(name), event.timestamp if event else None)
            now[name] = zlib.crc32(repr(news).encode())
            if now[name] != told.get(name):
                checks += [evaluation(result, key) for result in results]
                _mark_stale_partition(context.instance, names, name, results)
                if name in changes:
                    versions[name] = data_version(event.asset_materialization if event else None)
        tables = table_events(
            settings, names, dict.fromkeys(versions, ""), {s.name: s for s in sources}
        )
        moved = [each for each in tables if data_version(each) != versions[each.asset_key.path[-1]]]
        return dg.SensorResult(asset_events=[*moved, *checks], cursor=json.dumps(now))

    return check_sources


def alert_sensor(settings: Settings, names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("send_waiting_alerts"),
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def send_waiting_alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Tries failed deliveries again, and tells of sources that have gone stale."""
        sources, _ = load_sources(settings)
        for warning in (each for source in sources for each in send_alerts(settings, source)):
            context.log.warning(warning)
        return dg.SkipReason("Alerts need no run.")

    return send_waiting_alerts


def _last_good(settings: Settings) -> dict[str, datetime]:
    return {row["source"]: row["observed_at"] for row in Warehouse(settings).query(LAST_GOOD)}


def _results(
    source: Source | BrokenSource, last_good: datetime | None
) -> Iterator[dg.AssetCheckResult]:
    if isinstance(source, BrokenSource):
        yield check_result("file_loads", False, {"mistake": source.error})
    else:
        yield check_result("file_loads", True, {})
        yield freshness(source, last_good)


def _mark_stale_partition(
    instance: dg.DagsterInstance, names: Names, source: str, results: list[dg.AssetCheckResult]
) -> None:
    for result in results:
        if result.check_name == "fresh" and not result.passed:
            asset, partition = names.key("record_changes"), partition_key(today(), source)
            earlier = last_evaluations(instance, asset, partition).get("fresh")
            # Dagster takes one result for a partition outside runs. A second would fail the tick.
            with suppress(IntegrityError):
                instance.report_runless_asset_event(evaluation(result, asset, partition, earlier))
