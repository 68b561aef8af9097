"""Read pages with a language model, and keep only the values that are really on the page."""

from extraction_pipeline.extraction.llm.answers import Answers
from extraction_pipeline.extraction.llm.extractor import LlmExtractor, check_model
from extraction_pipeline.extraction.llm.failures import ModelUnavailable
from extraction_pipeline.extraction.llm.prompts import Briefing
from extraction_pipeline.extraction.llm.proposals import Judgement, Proposal
from extraction_pipeline.extraction.llm.view import PromptPage

__all__ = [
    "Answers",
    "Briefing",
    "Judgement",
    "LlmExtractor",
    "ModelUnavailable",
    "PromptPage",
    "Proposal",
    "check_model",
]
