"""Hand a manifest from one step of a visit to the next, as an I/O manager."""

import dagster as dg

from extraction_pipeline.orchestration.assets.steps import Pipeline
from extraction_pipeline.orchestration.names import split_key
from extraction_pipeline.visits import Manifest
from extraction_pipeline.visits.manifests_waiting import (
    manifest_of_run,
    save_manifest,
    waiting_manifest,
)


class ManifestStore(dg.IOManager):
    """Load the work of the same run, else what an earlier run left unfinished, else None."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def handle_output(self, context: dg.OutputContext, obj: Manifest | None) -> None:
        """Save a step's manifest in the archive, if it made one."""
        if obj:
            save_manifest(self._pipeline.archive, _name(context), obj)

    def load_input(self, context: dg.InputContext) -> Manifest | None:
        """Return this run's manifest, or else one that an earlier run left waiting, or None."""
        archive = self._pipeline.archive
        (day, source) = split_key(context.partition_key)
        step = None if context.has_asset_key else context.upstream_output
        name = _name(step) if step else context.asset_key.to_python_identifier()
        own = manifest_of_run(archive, source, context.step_context.run_id, name)
        # An earlier run's context may describe a snapshot that is no longer the last.
        if own or name == self._pipeline.names.context_step:
            return own
        return waiting_manifest(archive, source, day, name)


def _name(output: dg.OutputContext) -> str:
    if output.has_asset_key:
        return output.asset_key.to_python_identifier()
    # Brackets would be taken for a pattern on an object store.
    return f"{output.step_key}.{output.mapping_key}".replace("[", ".").replace("]", "")
