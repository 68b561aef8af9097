"""Record a code location on each run, so that the UI can re-execute it.

Dagster's UI re-executes only a run that says where its code is. A run that a command such as `run`
made says nothing of that, so `Supervisor` adds it when the run starts.
"""

import dagster as dg

from extraction_pipeline.orchestration.instance import from_stored_form
from extraction_pipeline.orchestration.names import DefinitionNames

# Dagster names a location after its module, so `-m` and workspace.yaml agree.
CODE_LOCATION = "extraction_pipeline.orchestration.definitions"
# The location's name in the workspace.yaml of earlier releases, which their stored runs still have.
FORMER_LOCATION = "extraction_pipeline"
REPOSITORY = "__repository__"
# The UI lists a job's runs by this tag.
REPOSITORY_TAG = ".dagster/repository"
RECENT_RUNS = 1000  # older runs of an earlier release can be viewed, but not re-executed


def location_of(run: dg.DagsterRun) -> str | None:
    """Return the name of the run's code location, if it is known."""
    if run.remote_job_origin:
        return run.remote_job_origin.location_name
    code = run.job_code_origin.repository_origin.code_pointer if run.job_code_origin else None
    return CODE_LOCATION if getattr(code, "module", None) == CODE_LOCATION else None


def set_location(instance: dg.DagsterInstance, run_id: str, location: str) -> None:
    """Record where the run's code is."""
    instance.add_run_tags(run_id, {REPOSITORY_TAG: f"{REPOSITORY}@{location}"})
    if run := instance.get_run_by_id(run_id):
        repository = {
            "__class__": "ExternalRepositoryOrigin",
            "repository_name": REPOSITORY,
            "repository_location_origin": {
                "__class__": "RegisteredRepositoryLocationOrigin",
                "location_name": location,
            },
        }
        origin = from_stored_form(
            "ExternalPipelineOrigin",
            external_repository_origin=repository,
            pipeline_name=run.job_name,
        )
        instance.run_storage.replace_job_origin(run, origin)


def locate_earlier_runs(instance: dg.DagsterInstance) -> None:
    """Migrate the recent runs that an earlier release stored to today's code location."""
    for run in instance.get_runs(dg.RunsFilter(job_name=DefinitionNames().job), limit=RECENT_RUNS):
        named = run.remote_job_origin.location_name if run.remote_job_origin else None
        if run.is_finished and named in (None, FORMER_LOCATION):
            set_location(instance, run.run_id, CODE_LOCATION)
