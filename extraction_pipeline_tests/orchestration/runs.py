"""Runs and sensor ticks against a data folder's own Dagster instance."""

import dagster as dg

from extraction_pipeline.orchestration import build_definitions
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
            asset_selection=[dg.AssetKey(only)] if only else None,
        )


def rebuilt_job(data):
    return build_definitions(data).resolve_job_def("visit_source")


def facts(result, asset):
    metadata = result.asset_materializations_for_node(asset)[0].metadata
    return {name: value.value for name, value in metadata.items()}


def checks(result):
    return {each.check_name: each for each in result.get_asset_check_evaluations()}


def failed_checks(result):
    return {name for name, each in checks(result).items() if not each.passed}


def failures(result):
    return {
        event.step_key: event.step_failure_data.user_failure_data.description
        for event in result.get_step_failure_events()
    }


def tick(project, instance, cursor=None):
    """One tick of `check_sources`, stored as the daemon does: its check results, and its cursor."""
    definitions = build_definitions(project.data)
    context = dg.build_sensor_context(instance, cursor=cursor, definitions=definitions)
    ticked = definitions.resolve_sensor_def("check_sources").evaluate_tick(context)
    for event in ticked.asset_events:
        instance.report_runless_asset_event(event)
    results = [each for each in ticked.asset_events if isinstance(each, dg.AssetCheckEvaluation)]
    return {each.asset_check_key.to_user_string(): each for each in results}, ticked.cursor
