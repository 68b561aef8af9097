"""Define the command line. A command imports what it needs when it runs, to start quickly."""

from extraction_pipeline.cli.app import main

__all__ = ["main"]
