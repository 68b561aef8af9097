"""Noticing that the model passed over a record, which would otherwise count as removed."""

import re
from collections.abc import Sequence

from extraction_pipeline.llm.grounding import Grounding
from extraction_pipeline.llm.layout import Layout, identity_field
from extraction_pipeline.llm.passage import Spot
from extraction_pipeline.records import Record
from extraction_pipeline.sources import Schema

_MOST_SPOTS = 50
_WORD_BEFORE = re.compile(r"\w\W?\W?$")
_WORD_AFTER = re.compile(r"\W?\W?\w")


def count_skipped(
    grounding: Grounding, layout: Layout, schema: Schema, gone: Sequence[Record]
) -> int:
    """How many of the records that the model no longer lists are still on the page."""
    identity = identity_field(schema)
    if identity is None:
        return 0
    page, field = grounding.page, schema.fields[identity]

    def shows(spot: Spot, record: Record) -> bool:
        """A mere mention is not the record: it is a link, a line, or has its values by it."""
        before, after = page.around(spot, 3)
        if field.type == "url" or not (_WORD_BEFORE.search(before) or _WORD_AFTER.match(after)):
            return True
        block = page.block_at(spot.start)
        return any(
            grounding.stands(name, other, record.values.get(name), [page.span(block, block)])
            for name, other in schema.fields.items()
            if name != identity
        )

    return sum(
        any(
            layout.is_free(spot) and not page.is_fact(spot) and shows(spot, record)
            for spot in page.find(field, record.values[identity])[:_MOST_SPOTS]
        )
        for record in gone
        if record.values.get(identity) is not None
    )
