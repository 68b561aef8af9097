"""Read the model's short replies: a selector, the fields for a sentence, or a judgement."""

import re
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from extraction_pipeline.extraction.llm.client.model_failures import RequestFailed
from extraction_pipeline.extraction.llm.client.replies import ReplyShape
from extraction_pipeline.sources import Field


class SelectorReply(ReplyShape):
    selector: str


class ColumnReply(BaseModel):
    name: str
    type: Literal["text", "integer", "number", "price", "boolean", "date", "datetime", "url"]
    description: str


class TableReply(ReplyShape):
    columns: list[ColumnReply]
    records: Literal["one", "many"]


class Proposal(NamedTuple):
    """Hold the fields that the model proposes for a page."""

    fields: dict[str, Field]
    many: bool  # the page lists many records


class JudgementReply(ReplyShape):
    summary: str  # first, so that the model has read the change by the time that it decides
    relevant: Literal["yes", "no"]


class Judgement(NamedTuple):
    """Hold the model's verdict on whether a change concerns a topic."""

    concerns_topic: bool
    sentence: str  # on what changed


def read_judgement(data: Any) -> Judgement:
    """Parse a judgement. Raises RequestFailed if it says neither yes nor no."""
    said = str(data.get("relevant")).strip().lower() if isinstance(data, dict) else ""
    if said not in ("yes", "no", "true", "false"):
        raise RequestFailed("the model's reply says neither yes nor no")
    return Judgement(said in ("yes", "true"), str(data.get("summary") or ""))


def read_selector(data: Any) -> str | None:
    """Return the proposed selector, or None if the model gave none."""
    if not isinstance(data, dict):
        raise RequestFailed("the model's reply holds no selector")
    selector = data.get("selector")
    return selector.strip() or None if isinstance(selector, str) else None


def read_proposal(data: Any) -> Proposal:
    """Parse the proposed columns, skipping invalid ones. Raises RequestFailed if none is left."""
    columns = data.get("columns") if isinstance(data, dict) else None
    fields: dict[str, Field] = {}
    for raw in columns if isinstance(columns, list) else []:
        try:
            column = ColumnReply.model_validate(raw)
        except ValidationError:
            continue
        name = re.sub(r"[^a-z0-9]+", "_", column.name.lower()).lstrip("_0123456789").rstrip("_")
        if name:
            description = " ".join(column.description.split())
            fields.setdefault(name, Field(type=column.type, description=description))
    if not fields:
        raise RequestFailed("the model proposed no fields; describe them in other words")
    return Proposal(fields, data.get("records") == "many")
