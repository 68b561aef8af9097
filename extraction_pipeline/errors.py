"""Errors that a user can mend. The command line prints them without a traceback."""


class PipelineError(Exception):
    """An expected failure, whose message names the cause and the mend."""


class UsageError(PipelineError):
    """A command was asked for something that does not exist."""


class SourceError(PipelineError):
    """A source's definition cannot be used."""


class ExtractionError(PipelineError):
    """No trustworthy record could be extracted."""


class NewerFormatError(PipelineError):
    """The data was written by a later release."""

    def __init__(self, place: object, found: object, known: int) -> None:
        super().__init__(
            f"{place} has format version {found}, and this release reads up to {known}. "
            "Upgrade extraction-pipeline; nothing was changed."
        )
