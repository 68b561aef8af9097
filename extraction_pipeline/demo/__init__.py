"""A bundled shop on loopback, and the real pipeline watching it."""

from extraction_pipeline.demo.story import open_demo

__all__ = ["open_demo"]
