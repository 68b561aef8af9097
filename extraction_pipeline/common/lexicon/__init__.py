"""Provide the phrases that sites use for concepts such as "sold out", in many languages.

Each TOML file in this folder lists concepts, with their phrases by language.
"""

from extraction_pipeline.common.lexicon.init_lexicon import LEXICON, Lexicon, concepts

__all__ = ["LEXICON", "Lexicon", "concepts"]
