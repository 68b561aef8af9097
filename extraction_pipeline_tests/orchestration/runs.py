"""Runs and sensor ticks against a data folder's own Dagster instance."""

import dagster as dg

from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline.orchestration.assets.checks import TABLE_CHECKS
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import QUIET


def materialize(project, day=None, config=None, only=None, resources=None, source="shop"):
    job = build_definitions(project.data, resources=resources).resolve_job_def("visit_source")
    ops = {"ops": {"extraction_context": {"config": config}}} if config else {}
    with open_instance(project.settings) as instance:
        return job.execute_in_process(
            partition_key=f"{day or today()}|{source}",
            instance=instance,
            raise_on_error=False,
            run_config=QUIET | ops,
            asset_selection=[dg.AssetKey(name) for name in only.split()] if only else None,
        )


def rebuilt_job(data, name):
    return build_definitions(data).resolve_job_def(name)


def retry(project, instance, run_id):
    """Re-execute a run from its failure."""
    run = instance.get_run_by_id(run_id)
    job = dg.build_reconstructable_job(__name__, "rebuilt_job", (str(project.data), run.job_name))
    options = dg.ReexecutionOptions.from_failure(run_id, instance)
    return dg.execute_job(
        job, instance, run_config=run.run_config, tags=run.tags, reexecution_options=options
    )


def click(project, instance, *assets, **options):
    """Materialize assets as their button in the UI does."""
    job = build_definitions(project.data).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(
        instance=instance,
        raise_on_error=False,
        run_config=QUIET,
        asset_selection=[dg.AssetKey.from_user_string(each) for each in assets] or None,
        **options,
    )


def facts(result, asset):
    metadata = result.asset_materializations_for_node(asset)[0].metadata
    return {name: value.value for name, value in metadata.items()}


def checks(result):
    """Those of `record_changes`."""
    evaluations = result.get_asset_check_evaluations()
    return {each.check_name: each for each in evaluations if each.partition}


def failed_checks(result):
    return {name for name, each in checks(result).items() if not each.passed}


def failures(result):
    return {
        event.step_key: event.step_failure_data.user_failure_data.description
        for event in result.get_step_failure_events()
    }


def tick(project, instance, cursor=None):
    """One tick of `check_sources`, stored as the daemon does. Returns its cursor."""
    definitions = build_definitions(project.data)
    context = dg.build_sensor_context(instance, cursor=cursor, definitions=definitions)
    ticked = definitions.resolve_sensor_def("check_sources").evaluate_tick(context)
    for event in ticked.asset_events:
        instance.report_runless_asset_event(event)
    return ticked.cursor


def shown(instance, asset="latest/shop", partition=None):
    """The last result of each of an asset's checks, or None for one that the UI would not show."""
    key, found = dg.AssetKey.from_user_string(asset), {}
    for name in TABLE_CHECKS:
        check = dg.AssetCheckKey(key, name)
        records = instance.event_log_storage.get_asset_check_execution_history(check, limit=999)
        for record in [each for each in records if partition in (None, each.partition)][:1]:
            found[name] = record.evaluation if _is_shown(instance, key, record) else None
    return found


def failing(instance, asset="latest/shop", partition=None):
    results = shown(instance, asset, partition)
    return {name for name, each in results.items() if not (each and each.passed)}


def _is_shown(instance, key, record):
    if record.status.value == "PLANNED":
        return False
    partitions = [record.partition] if record.partition else None
    wanted = dg.AssetRecordsFilter(key, asset_partitions=partitions)
    target = record.evaluation.target_materialization_data
    latest = instance.fetch_materializations(wanted, limit=1).records
    return not latest or bool(target and target.storage_id == latest[0].storage_id)
