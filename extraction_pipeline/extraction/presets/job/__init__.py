"""Read job postings: the `job` preset."""

from extraction_pipeline.extraction.presets.job.reading import is_job, read_jobs

__all__ = ["is_job", "read_jobs"]
