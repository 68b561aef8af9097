"""Define the `csv` block of a source file, which says what a CSV file cannot say of itself."""

from typing import Annotated, Literal

from pydantic import Field as Bounds
from pydantic import PositiveInt, field_validator

from extraction_pipeline.sources.options_options import Options


class CsvOptions(Options):
    encoding: str | None = None
    """The encoding of a file or URL list that is not UTF-8, such as windows-1252."""
    delimiter: Annotated[str, Bounds(pattern=r'^[^"\r\n]$')] | None = None
    """The character between the columns, if it is no comma, semicolon, tab or bar."""
    heading: bool | None = None
    """Whether the first row names the columns. It is needed only if that row could be a record."""
    table: PositiveInt | Literal["all"] | None = None
    """Which table to read in a file that has several, from 1. `all` reads them as one table."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f"`{name}` is no encoding; write one such as windows-1252") from None
        return name

    @property
    def stated(self) -> dict[str, object]:
        """Return the keys that have a value."""
        return self.model_dump(exclude_none=True)
