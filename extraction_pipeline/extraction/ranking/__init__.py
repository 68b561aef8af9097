"""Pick among the candidates that presets, selectors and the model propose, or abstain."""

from extraction_pipeline.extraction.ranking.init_features import describe_objection, page_features
from extraction_pipeline.extraction.ranking.init_ranker import (
    Candidate,
    Decision,
    rank,
    score,
    weights,
)

__all__ = [
    "Candidate",
    "Decision",
    "describe_objection",
    "page_features",
    "rank",
    "score",
    "weights",
]
