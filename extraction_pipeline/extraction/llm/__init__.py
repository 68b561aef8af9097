"""Read pages with a language model, and keep only the values that are really on the page."""

from extraction_pipeline.extraction.llm.client.model_failures import ModelUnavailable
from extraction_pipeline.extraction.llm.extractor import LlmExtractor, check_model
from extraction_pipeline.extraction.llm.extractor_proposals import Judgement, Proposal
from extraction_pipeline.extraction.llm.page_changes_answers import Answers
from extraction_pipeline.extraction.llm.prompt_page_view import PromptPage
from extraction_pipeline.extraction.llm.prompts import Briefing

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
