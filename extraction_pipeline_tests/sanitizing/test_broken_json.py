import pytest

from extraction_pipeline import ExtractionError
from extraction_pipeline.sanitizing import repair_json


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"name": "A", "sizes": [1, 2]}',
        '```json\n{"name": "A", "sizes": [1, 2]}\n```',
        'Using {your schema} [1]:\n```\n{"name": "A", "sizes": [1, 2]}\n```\nAnything {else}?',
        'Here it is: {"name": "A", "sizes": [1, 2]} Enjoy!',
        '<think>maybe {"name": "B"}</think>{"name": "A", "sizes": [1, 2]}',
        'maybe {"name": "B"}</think>{"name": "A", "sizes": [1, 2]}',
        "{'name': 'A', 'sizes': [1, 2,],}",
        '{name: "A" // the name\n "sizes": [1, 2]}',
        '{"name": "A", "sizes": [1, 2}',
        '{"name": "A", "sizes": [1, 2]',
    ],
)
def test_json_is_recovered_from_the_ways_models_break_it(text):
    assert repair_json(text) == {"name": "A", "sizes": [1, 2]}


@pytest.mark.parametrize("end", ['"price": 12', '"price": "12', '"price":', '"pri', '"price": 12.'])
def test_a_value_that_was_cut_is_left_out(end):
    assert repair_json('[{"name": "A"}, {"name": "B", ' + end) == [{"name": "A"}, {"name": "B"}]


def test_brackets_and_quotes_inside_text_stay_text():
    assert repair_json('{"name": "a } \\" [ ```", "n": 1,}') == {"name": 'a } " [ ```', "n": 1}
    assert repair_json('{"name": "27" screen", "n": 1}') == {"name": '27" screen', "n": 1}


def test_a_long_list_of_broken_items_comes_out_whole():
    items = ", ".join(f"{{name: item {n}, 'tags': [{{n: {n}}}]}}" for n in range(500))
    expected = [{"name": f"item {n}", "tags": [{"n": n}]} for n in range(500)]
    assert repair_json(f"{{records: [{items}]}}") == {"records": expected}


def test_json_lines_become_a_list():
    assert repair_json('{"n": 1}\n{"n": 2}\n') == [{"n": 1}, {"n": 2}]
    assert repair_json('{"n": 1}\n{"n": 2}\n{"n": 3, "m": 4') == [{"n": 1}, {"n": 2}, {"n": 3}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Expected a JSON object"),
        ("Sorry, I cannot help.", "Sorry"),
        ("[" * 100_000, "nested"),
        ("{a: [" + "1, " * 400_000 + "]}", "smaller parts"),
        ("{" + "a: b c, " * 2_000 + "}", "unquoted keys"),
    ],
    ids=["empty", "prose", "deep", "long", "unquoted"],
)
def test_what_cannot_be_repaired_gets_a_plain_error(text, message):
    with pytest.raises(ExtractionError, match=message):
        repair_json(text)
