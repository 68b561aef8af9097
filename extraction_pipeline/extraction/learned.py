"""Define what a source has learned, which is carried from one visit to the next.

A page's role is "main" if it is a listed page, and "detail" if a listed page's record links to it.

In an audit, the model reads a page that selectors have read, and the values are compared.
"""

from typing import Any

from msgspec import Struct, field


class SourceStatistics(Struct):
    """Hold what is usual for one kind of page.

    It changes with each visit, so it is not stored in numbered versions as the selectors are.
    """

    # {selector set: {field: time}}, for fields whose JSON key or table column has vanished. The
    # time is when the last page without it was fetched. Only a later fetch confirms the loss.
    statistics: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Fields that the model did not find, and is no longer asked about.
    unseen: set[str] = field(default_factory=set)
    # How many visits have read changed pages since the model last looked for the `unseen` fields.
    visits_without_looking: int = 0
    # Fields that vanished from all pages at the last visit. If still missing, they become null.
    vanished: set[str] = field(default_factory=set)
    # A digest of each template that the model has audited.
    audited: list[int] = field(default_factory=list)
    # How many audits in a row disagreed with each field's selectors.
    doubts: dict[str, int] = field(default_factory=dict)
    # A fraction of an audit, carried over so that small visits add up to a whole one.
    audits_owed: float = 0
    # How many visits make no audit, because the model did not answer the last one.
    audit_pause: int = 0
    # By URL, the digest under which the archive stores the model's last Answer for that page.
    answers: dict[str, str] = field(default_factory=dict)
    # By field, the layouts in which the model proposed no selector that works. A layout is given as
    # the hashes of the kinds of element that its page has.
    unlearnable: dict[str, list[set[int]]] = field(default_factory=dict)


class Learned(Struct):
    """Hold a source's selector sets, and the statistics of each kind of its pages."""

    selectors: dict[str, dict[str, Any]] = field(default_factory=dict)  # by selector set
    # By the pages' role. It is stored under the key "habits".
    usual: dict[str, SourceStatistics] = field(default_factory=dict, name="habits")
