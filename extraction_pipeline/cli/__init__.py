"""The command line. Commands import what they need when they run, so that it starts quickly."""

from extraction_pipeline.cli.app import main

__all__ = ["main"]
