"""Define the `hold` block of a source file."""

from typing import Annotated

from pydantic import Field, PositiveInt

from extraction_pipeline.sources.options_options import OneOrMore, Options


class HoldOptions(Options):
    factor: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 10
    """Hold a price that rises or falls by this factor or more."""
    visits: PositiveInt = 1
    """How many later visits must show a held value before it is stored."""
    exempt: OneOrMore[str] = []
    """Fields whose changes are never held."""
