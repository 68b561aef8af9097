"""Read news articles and blog posts: the `article` preset."""

from extraction_pipeline.extraction.presets.article import is_article, read_articles

__all__ = ["is_article", "read_articles"]
