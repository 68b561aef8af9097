"""Write an output file so that readers see either its old content or all of the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from extraction_pipeline.errors import PipelineError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces the file once the block has succeeded.

    A pipe or a device, such as /dev/stdout, cannot be replaced, so its own path is yielded.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # When the shell redirects it to a file, /dev/stdout passes for an ordinary file.
        is_stream = path.parent in (Path("/dev"), Path("/dev/fd"))
        if path.exists() and (is_stream or not path.is_file()):
            yield path
        else:
            yield partial
            partial.replace(path)
    except OSError as error:
        raise PipelineError(
            f"Cannot write {path}: {error.strerror}. Check that its folder is writable and its "
            "disk has space, then try again."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()
