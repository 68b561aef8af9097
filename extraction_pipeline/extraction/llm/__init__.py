"""Read pages with a language model, and keep only the values that are really on the page."""

from extraction_pipeline.extraction.llm.client.model import ModelUnavailable
from extraction_pipeline.extraction.llm.extractor import (
    Judgement,
    LlmExtractor,
    Proposal,
    check_model,
)
from extraction_pipeline.extraction.llm.page_changes import Answers
from extraction_pipeline.extraction.llm.prompt_page import PromptPage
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
