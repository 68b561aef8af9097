"""Store immutable, compressed files on a disk or in an object store."""

from extraction_pipeline.archive.store import FORMAT_VERSION, Archive, ScratchArchive

__all__ = ["FORMAT_VERSION", "Archive", "ScratchArchive"]
