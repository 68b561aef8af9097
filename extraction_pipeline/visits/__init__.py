"""Run one visit of one source, in stages. None of them knows of Dagster.

Each Dagster asset calls one stage in `stages/`, in this order: `load_context`, `gather_pages`,
`read_by_selectors`, `convert_pages`, `read_by_model`, `sanitize_visits` and `commit_visits`. A
stage takes a `SourceJob` and a `Manifest`, saves its results in the archive, and returns a new
manifest with their paths.
"""

from extraction_pipeline.history import VisitOutcome
from extraction_pipeline.visits.archived import (
    archived_days,
    archived_visits,
    import_visits,
)
from extraction_pipeline.visits.job import Progress, SourceJob, work_folder
from extraction_pipeline.visits.manifests import Manifest, Mode
from extraction_pipeline.visits.preview import first_page, preview, scratch_job
from extraction_pipeline.visits.pruning import prune_archive
from extraction_pipeline.visits.shards import join_crawls, join_readings
from extraction_pipeline.visits.stages.extraction_context import load_context
from extraction_pipeline.visits.stages.llm_records import read_by_model
from extraction_pipeline.visits.stages.page_markdown import convert_pages
from extraction_pipeline.visits.stages.pages import gather_pages
from extraction_pipeline.visits.stages.record_changes import VisitSummary, commit_visits, finish_run
from extraction_pipeline.visits.stages.sanitized_records import sanitize_visits
from extraction_pipeline.visits.stages.selector_records import read_by_selectors

__all__ = [
    "Manifest",
    "Mode",
    "Progress",
    "SourceJob",
    "VisitOutcome",
    "VisitSummary",
    "archived_days",
    "archived_visits",
    "commit_visits",
    "convert_pages",
    "finish_run",
    "first_page",
    "gather_pages",
    "import_visits",
    "join_crawls",
    "join_readings",
    "load_context",
    "preview",
    "prune_archive",
    "read_by_model",
    "read_by_selectors",
    "sanitize_visits",
    "scratch_job",
    "work_folder",
]
