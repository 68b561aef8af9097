"""Run the real pipeline against bundled shops that are served on loopback."""

from extraction_pipeline.cli.demo.init_story import open_demo

__all__ = ["open_demo"]
