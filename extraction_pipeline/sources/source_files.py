"""Find the local files that a source names."""

import glob
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from extraction_pipeline.sources.source import Source


def find_files(source: Source, entry: str) -> list[tuple[str, Path]]:
    """Return each file that a path or glob names, with the name it is listed under."""
    return files_beside(source.path.parent, entry)


def files_beside(sources: Path, entry: str) -> list[tuple[str, Path]]:
    """Return the name and path of each file that a path, glob or file URL matches.

    A relative path starts at the source file's folder or, failing that, at the data folder.
    """
    is_url = entry.lower().startswith("file:")
    pattern = Path(url2pathname(urlsplit(entry).path) if is_url else entry).expanduser()
    for folder in (sources, sources.parent):
        if (folder / pattern).is_file():
            return [(entry, folder / pattern)]
        # Path.glob takes no absolute pattern.
        names = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
        if found := [(name, folder / name) for name in sorted(names) if (folder / name).is_file()]:
            return found
    return files_beside(sources, entry.replace("\\", "/")) if "\\" in entry else []
