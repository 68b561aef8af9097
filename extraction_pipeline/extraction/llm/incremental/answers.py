"""Store the model's last answer for each page, from one visit to the next.

An answer holds the records, a digest of the text that each was read from, and digests of what was
asked. `changes.py` compares those digests with today's page and today's source file.

An "item" is a record, or an object inside one. The path "0/fixes/3" names the fourth item in the
list `fixes` of the first record.
"""

import hashlib
from collections.abc import MutableMapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Reading
from extraction_pipeline.extraction.llm.incremental.own_text import (
    digest_of,
)
from extraction_pipeline.sources import Field, Schema


class Question(Struct, frozen=True):
    """Hold digests of what the model was asked, apart from the page."""

    # A digest of the schema, prompt and Markdown options. If it changes, the page is read anew.
    whole: str
    # By field, a digest of its meaning, the prompt and the context. While that stays the same, the
    # field's derived values are kept even though `whole` has changed.
    fields: dict[str, str]


class Answer(Struct):
    """Hold what the model last read on one page, with digests of the text that it read."""

    question: Question
    model: str  # the model's name
    reading: Reading
    digests: dict[str, str]  # of each item's own text, by a path such as "0/fixes/3"
    outside: list[str]  # a digest of each line that belongs to no item of a list
    is_all_placed: bool = False  # every item of a list was found on the page


class Answers:
    """Store answers in the archive under their digests, which `index` lists by page.

    The index is saved with each snapshot, so a replay or an `undo` finds the answers of its time.
    """

    def __init__(self, archive: Archive, index: MutableMapping[str, str]) -> None:
        self._archive, self._index = archive, index

    def get(self, url: str) -> Answer | None:
        """Return the last answer for a page, or None if none is stored."""
        with suppress(KeyError, FileNotFoundError):
            return self._archive.load(_path(self._index[url]), Answer)
        return None

    def put(self, url: str, answer: Answer) -> None:
        """Store an answer and make it the page's current one."""
        name = hashlib.sha256(msgspec.json.encode(answer, order="sorted")).hexdigest()[:24]
        if not self._archive.exists(_path(name)):
            self._archive.save(_path(name), answer)
        self._index[url] = name


def _path(name: str) -> str:
    return f"replies/pages/{name[:2]}/{name}.zst"


def question_of(schema: Schema, prompt: str, markdown: str) -> Question:
    """Return the digests that show a change of schema, prompt or Markdown options."""
    shared = prompt, sorted(schema.context.items(), key=str)
    return Question(
        digest_of(schema.fingerprint, prompt, markdown),
        {name: digest_of(_meaning(spec), shared) for name, spec in schema.fields.items()},
    )


def _meaning(spec: Field) -> object:
    inner = [(name, _meaning(each)) for name, each in (spec.fields or {}).items()]
    return spec.type, spec.many, spec.description, spec.choices, spec.judgement, inner
