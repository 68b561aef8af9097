"""What differs inside a list, an object or a long text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.common.diffs import changed_parts, excerpts
from extraction_pipeline.sources import Field

FIXES = Field(type="object", many=True, key=["id"], fields={"id": Field(), "severity": Field()})


def parts(old, new, shape=None):
    return [tuple(part.values()) for part in changed_parts("f", old, new, shape)]


def fix(name, severity="low"):
    return {"id": name, "severity": severity}


@pytest.mark.parametrize(("old", "new"), [("a", "b"), (1, 2), (None, "x" * 1000), (True, None)])
def test_a_plain_value_has_no_parts(old, new):
    assert changed_parts("f", old, new) is None


def test_a_list_gives_the_items_that_came_and_went():
    assert parts(["a", "b", "c"], ["new", "a", "c"]) == [("f[0]", None, "new"), ("f[1]", "b", None)]
    assert parts(None, ["a"]) == [("f[0]", None, "a")]


def test_an_object_gives_its_changed_fields_at_any_depth():
    old, new = {"a": {"b": 1, "c": [1]}, "d": 1}, {"a": {"b": 2, "c": [1, 2]}, "d": 1}
    assert parts(old, new) == [("f.a.b", 1, 2), ("f.a.c[1]", None, 2)]


def test_keyed_items_are_compared_wherever_they_stand():
    old, new = [fix("A"), fix("B"), fix("C")], [fix("D"), fix("C"), fix("A", "high")]
    assert parts(old, new, FIXES) == [
        ("f[D]", None, fix("D")),
        ("f[A].severity", "low", "high"),
        ("f[B]", fix("B"), None),
    ]
    assert parts(old, old[::-1], FIXES) == []


def test_a_key_that_repeats_loses_no_item():
    assert parts([fix("A")], [fix("A"), fix("A", "high")], FIXES) == [
        ("f[1]", None, fix("A", "high"))
    ]


def test_an_edited_item_is_told_from_a_new_one_beside_it():
    assert parts([fix("A"), fix("B")], [fix("N"), fix("A", "high"), fix("B")]) == [
        ("f[0]", None, fix("N")),
        ("f[1].severity", "low", "high"),
    ]


def test_a_passage_is_named_by_its_heading():
    old = (
        "# Terms\n\nBe kind.\n\n## Fees\n\n```\n# not a heading\n```\n\nIt costs $5.\n\nNo refunds."
    )
    new = old.replace("$5", "$7").replace("Be kind.\n\n", "")
    assert parts(old, new) == [
        ("f[Terms]", "Be kind.", None),
        ("f[Fees]", "It costs $5.", "It costs $7."),
    ]


@pytest.mark.parametrize("filler", ["The same sentence again. ", "word ", "同じ文です。", "字"])
def test_two_edits_far_apart_in_one_line_are_two_short_parts(filler):
    def text(first, second):
        return f"{filler * 400}{first} {filler * 400}{second} {filler * 400}".strip()

    one, other = parts(text("ten.", "may."), text("thirty.", "must."))
    assert ("ten." in one[1], "thirty." in one[2]) == (True, True)
    assert ("may." in other[1], "must." in other[2]) == (True, True)
    assert max(len(side) for side in (*one, *other)) < 100


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["keep", "edit", "drop", "add"]), min_size=1, max_size=30))
def test_the_parts_hold_every_edited_paragraph_and_no_other(actions):
    old = [f"Clause {n} holds." for n, action in enumerate(actions) if action != "add"]
    new = [
        f"Clause {n} {'holds' if action == 'keep' else 'is new'}."
        for n, action in enumerate(actions)
        if action != "drop"
    ]
    found = parts("\n\n".join(["Top", "Intro", *old]), "\n\n".join(["Top", "Intro", *new]))
    for side, own, other in ((1, old, new), (2, new, old)):
        told = " ".join(" ".join(part[side].split()) for part in found if part[side])
        assert told == " ".join(paragraph for paragraph in own if paragraph not in other)


def test_excerpts_keep_every_edit():
    old = "one two three four five six seven eight nine ten eleven twelve"
    new = old.replace("two", "2").replace("nine", "9")
    assert excerpts(old, new, 1) == (
        "one two three … eight nine ten…",
        "one 2 three … eight 9 ten…",
    )
