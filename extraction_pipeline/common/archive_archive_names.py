"""Store immutable, compressed files on a disk or in an object store."""

from extraction_pipeline.common.archive import FORMAT_VERSION, Archive, ScratchArchive

__all__ = ["FORMAT_VERSION", "Archive", "ScratchArchive"]
