"""Read pages with a language model, and keep only the values that are really on the page.

Other packages use `LlmExtractor`. A page takes this path:

    prompt_page.py   converts it to Markdown
    incremental/     picks the lines that changed since the model's last answer
    chunks.py        cuts them into requests, worded by prompts.py
    client/          gets each reply, within a budget
    grounding/       finds each value of the replies on the page, and builds the records
"""

from extraction_pipeline.extraction.llm.client.failures import ModelUnavailable
from extraction_pipeline.extraction.llm.extractor import (
    Judgement,
    LlmExtractor,
    Proposal,
    check_model,
)
from extraction_pipeline.extraction.llm.incremental.answers import Answers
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
