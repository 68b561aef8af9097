"""The stages of a visit, one for each asset. None of them knows of Dagster."""

from extraction_pipeline.visits.archived import archived_days, archived_visits
from extraction_pipeline.visits.commit_stage import VisitSummary, commit_visits, finish_run
from extraction_pipeline.visits.context_stage import load_context
from extraction_pipeline.visits.importing import import_visits
from extraction_pipeline.visits.job import Progress, SourceJob
from extraction_pipeline.visits.manifests import Manifest, Mode, VisitOutcome
from extraction_pipeline.visits.markdown_stage import convert_pages
from extraction_pipeline.visits.model_stage import read_by_model
from extraction_pipeline.visits.pages_stage import gather_pages
from extraction_pipeline.visits.preview import first_page, preview, scratch_job
from extraction_pipeline.visits.pruning import prune_archive
from extraction_pipeline.visits.sanitize_stage import sanitize_visits
from extraction_pipeline.visits.selector_stage import read_by_selectors
from extraction_pipeline.visits.shards import join_crawls, join_readings
from extraction_pipeline.visits.work_folders import work_folder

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
