from datetime import UTC, datetime

import pytest

from extraction_pipeline.extraction.llm import Briefing
from extraction_pipeline.sources import schema_of
from extraction_pipeline_tests.extraction.llm.pages import (
    FIELDS,
    KETTLE,
    LISTING,
    PRODUCT,
    URL,
    cards,
    honest,
    items,
    kettle,
    page,
    prices,
)
from extraction_pipeline_tests.extraction.llm.scripted_server import Fail, Say

LATER = Briefing(datetime(2026, 3, 1, 9, tzinfo=UTC), 7, [f"item {n}" for n in range(500)])


def test_unchanged_markdown_costs_no_call_though_the_briefing_moved_on(server, extractor):
    server.script(honest)
    first = extractor(max_input_tokens=400).read(
        cards(*items(60), after="<script>a</script>"), LISTING
    )
    paid = len(server.requests)
    again = extractor(run="run-2", max_input_tokens=400)
    assert again.read(cards(*items(60), after="<script>b</script>"), LISTING, LATER) == first
    assert len(server.requests) == paid > 1
    assert [(call.cached, call.input_tokens) for call in again.calls] == [(True, 0)] * paid


def test_a_new_session_id_costs_no_call(server, extractor):
    server.script(KETTLE)
    for session in ("a1b2c3d4e5f60718", "0918f7e6d5c4b3a2"):
        extractor().read(page("<h1>Steel Kettle</h1>", f"{URL}?sid={session}"), PRODUCT)
    assert len(server.requests) == 1


def test_the_model_is_told_of_the_last_visit_but_not_of_its_values(server, extractor):
    server.script(honest)
    before = extractor().read(cards(("Item 1", "$19.25")), LISTING).records
    extractor().read(cards(("Item 1", "$91")), LISTING, LATER, before)
    prompt = server.requests[1].prompt
    assert "2026-03-01 09:00 (version 7)" in prompt
    assert '"item 3"' in prompt
    assert "item 499" not in prompt
    assert "19.25" not in prompt


def test_content_schema_prompt_and_model_each_make_a_new_call(server, extractor):
    server.script(KETTLE)
    extractor().read(kettle(), PRODUCT)
    extractor().read(kettle("$30"), PRODUCT)
    extractor().read(kettle(), schema_of({**FIELDS, "sku": "text"}))
    extractor(prompt="Ignore bundles.").read(kettle(), PRODUCT)
    extractor("openai/other").read(kettle(), PRODUCT)
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    "failure",
    [Say(KETTLE, "cut"), Say("no", "refused"), "", "Sorry!", {"error": "oops"}, Fail(400)],
)
def test_a_failed_reply_is_not_cached(server, extractor, failure):
    server.script(failure)
    assert not extractor().read(kettle(), PRODUCT).whole
    server.script(KETTLE)
    reading = extractor().read(kettle(), PRODUCT)
    assert (prices(reading), reading.whole) == ({"Steel Kettle": "24.90"}, True)


def test_a_page_that_had_to_be_split_is_free_the_next_time(server, extractor):
    server.script(Say('{"records": [', "cut"), honest)
    first = extractor().read(cards(*items(6)), LISTING)
    assert extractor().read(cards(*items(6)), LISTING) == first
    assert (len(first.records), len(server.requests)) == (6, 3)
