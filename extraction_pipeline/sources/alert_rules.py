"""The `alerts` block of a source file."""

from extraction_pipeline.sources.options import OneOrMore, Options


class AlertOptions(Options):
    to: OneOrMore[str]
    """Apprise URLs."""
