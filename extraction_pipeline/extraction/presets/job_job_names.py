"""Read job postings: the `job` preset."""

from extraction_pipeline.extraction.presets.job_reading import is_job, read_jobs

__all__ = ["is_job", "read_jobs"]
