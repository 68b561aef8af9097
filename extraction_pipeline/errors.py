"""Define the errors that a user can mend. The command line prints them without a traceback."""

import errno
import traceback
from pathlib import PurePath


class PipelineError(Exception):
    """Report an expected failure, with a message that names the cause and the fix."""


class UsageError(PipelineError):
    """Report that a command was used wrongly, or asked for something that does not exist."""


class SourceError(PipelineError):
    """Report that a source's definition cannot be used."""


class ExtractionError(PipelineError):
    """Report that no trustworthy record could be extracted."""


class FetchError(PipelineError):
    """Report that a page could not be fetched. `status` is the server's, or 0 if it gave none."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class NewerFormatError(PipelineError):
    """Report that the data was written by a later release."""

    def __init__(self, place: object, found: object, known: int) -> None:
        super().__init__(
            f"{place} has format version {found}, and this release reads up to {known}. "
            "Upgrade extraction-pipeline; nothing was changed."
        )


class DeclarationError(SourceError):
    """Report a mistake at a key of a source file, so that the loader can add the line number.

    `place` is the path to the key, such as ("fields", "price").
    """

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def describe_error(error: Exception) -> str:
    """Return an error's message. For an unexpected error, add its type, file and line."""
    if isinstance(error, PipelineError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    origin = f"{PurePath(place.filename).name}:{place.lineno}"
    return f"unexpected {type(error).__name__} at {origin}: {error}. Please report it"


def is_disk_full(error: BaseException | None) -> bool:
    """Return True if this error, or one that led to it, says that a disk takes no more."""
    while error:
        code = getattr(error, "sqlite_errorname", "")  # Dagster keeps its runs in SQLite
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return True
        if isinstance(error, OSError) and (
            error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            or "No usable temporary directory" in str(error)
        ):
            return True
        error = error.__cause__ or error.__context__
    return False
