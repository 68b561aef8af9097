"""The words of the web, as data: each TOML file here holds concepts, by language."""

from extraction_pipeline.lexicon.lexicon import LEXICON, Lexicon, concepts

__all__ = ["LEXICON", "Lexicon", "concepts"]
