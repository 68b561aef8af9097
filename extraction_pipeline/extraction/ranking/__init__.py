"""Pick among the candidates that presets, selectors and the model propose, or abstain."""

from extraction_pipeline.extraction.ranking.features import objection, page_features
from extraction_pipeline.extraction.ranking.ranker import Candidate, Decision, rank, score, weights

__all__ = ["Candidate", "Decision", "objection", "page_features", "rank", "score", "weights"]
