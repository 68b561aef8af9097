import json
import re

import pytest

from extraction_pipeline.extraction.llm import ModelUnavailable
from extraction_pipeline_tests.extraction.llm.pages import (
    KETTLE,
    LISTING,
    PRODUCT,
    cards,
    honest,
    items,
    kettle,
    listed,
    page,
    prices,
)
from extraction_pipeline_tests.extraction.llm.scripted_server import Fail, Say

FIVE = [
    ("Item 0", "$10"),
    ("Item 1", "$11"),
    ("Item 2", "$129"),
    ("Item 3", "$12"),
    ("Item 4", "$14"),
]
CUT = json.dumps({"records": listed(*FIVE[:2])})[:-2] + ', {"name": "Item 2", "price": 12'
FILLER = "<p>Our family has made kitchen things by the river for a very long time.</p>" * 60


def expected(rows):
    return {name: f"{float(price[1:]):.2f}" for name, price in rows}


def reads_what_it_sees(request):
    name, price = (re.search(text, request.page) for text in (r"Steel Kettle", r"\$[\d.]+"))
    return {"name": name[0] if name else "", "price": price[0] if price else ""}


@pytest.mark.parametrize("ending", ["cut", "done"])
def test_a_cut_off_reply_is_split_and_retried(server, extractor, ending):
    server.script(Say(CUT, ending), honest)
    reading = extractor().read(cards(*FIVE), LISTING)
    assert prices(reading) == expected(FIVE)
    assert reading.whole


def test_when_splitting_fails_the_finished_records_are_kept_as_partial(server, extractor):
    server.script(Say(CUT, "cut"))
    reading = extractor().read(cards(*FIVE), LISTING)
    assert prices(reading) == expected(FIVE[:2])
    assert not reading.whole
    assert "cut off" in reading.problem


def test_a_model_that_never_finishes_gets_a_bounded_number_of_calls(server, extractor):
    server.script(Say('{"records": [{"na', "cut"))
    reading = extractor().read(cards(*items(150)), LISTING)
    assert not reading.whole
    assert len(server.requests) <= 15


def test_a_single_record_that_is_cut_off_loses_its_last_value(server, extractor):
    server.script(Say('{"name": "Steel Kettle", "price": "$12', "cut"))
    reading = extractor().read(kettle("$129", "<p>Lid: $12</p>"), PRODUCT)
    assert prices(reading) == {"Steel Kettle": "unread"}
    assert not reading.whole


def test_a_name_in_one_chunk_and_its_price_in_the_next_make_one_record(server, extractor):
    server.script(reads_what_it_sees)
    document = page(f"<h1>Steel Kettle</h1>{FILLER}<p>$24.90</p>")
    reading = extractor(max_input_tokens=600).read(document, PRODUCT)
    assert not any("Steel" in r.page and "$24" in r.page for r in server.requests)
    assert prices(reading) == {"Steel Kettle": "24.90"}
    assert reading.whole


def test_a_later_chunk_does_not_override_the_pages_subject(server, extractor):
    server.script(reads_what_it_sees)
    document = kettle(more=f"{FILLER}<p>Also bought: mug $3.00</p>")
    reading = extractor(max_input_tokens=600).read(document, PRODUCT)
    assert prices(reading) == {"Steel Kettle": "24.90"}


@pytest.mark.parametrize("shape", ["<p>{}</p><p>{}</p>", "<div class=a><h3>{}</h3><p>{}</p></div>"])
def test_records_at_the_edges_of_chunks_come_out_whole_and_once(server, extractor, shape):
    server.script(honest)
    document = page("".join(shape.format(*item) for item in items(120)))
    reading = extractor(max_input_tokens=400).read(document, LISTING)
    assert sum(len(honest(request)["records"]) for request in server.requests) > 120
    assert prices(reading) == expected(items(120))
    assert (reading.whole, reading.rejections) == (True, [])


def test_every_chunk_of_a_table_has_its_head_and_fits_the_limit(server, extractor):
    server.script(honest)
    rows = "".join(f"<tr><td>{name}<td>{price}" for name, price in items(200))
    reading = extractor(max_input_tokens=500).read(
        page(f"<table><tr><th>Name<th>Price{rows}</table>"), LISTING
    )
    assert prices(reading) == expected(items(200))
    assert len(server.requests) > 2
    assert all(request.page.count("| Name | Price |") == 1 for request in server.requests)
    assert max(len(request.prompt) for request in server.requests) <= 500 * 4


def test_a_listing_of_thousands_comes_out_whole_from_concurrent_chunks(server, extractor):
    server.script(lambda request: Say(honest(request), delay=0.05))
    reading = extractor(concurrency=3).read(cards(*items(2_000)), LISTING)
    assert list(prices(reading).items()) == list(expected(items(2_000)).items())
    assert reading.whole
    assert 1 < server.most_at_once <= 3


def test_one_failed_chunk_keeps_the_others_and_makes_the_page_partial(server, extractor):
    server.script(lambda r: Say("no", "refused") if "Item 0\n" in r.page else honest(r))
    reading = extractor(max_input_tokens=400).read(cards(*items(100)), LISTING)
    assert "Item 99" in prices(reading)
    assert "Item 0" not in prices(reading)
    assert not reading.whole


def test_chosen_truncation_starts_at_the_title_and_is_not_whole(server, extractor):
    server.script(reads_what_it_sees)
    document = page(f"{FILLER}<h1>Steel Kettle</h1><p>$24.90</p>{FILLER}")
    reading = extractor(max_input_tokens=600, max_chunks=1).read(document, PRODUCT)
    assert prices(reading) == {"Steel Kettle": "24.90"}
    assert len(server.requests) == 1
    assert not reading.whole
    assert "llm.max_chunks" in reading.problem


@pytest.mark.parametrize(
    "overflow",
    [
        Say({"name": "Steel Kettle", "price": "$3"}, input_tokens=4096),
        Say({"name": "Steel Kettle", "price": "$3"}, input_tokens=2048),
        Fail(400, {"message": "the request exceeds the available context size"}),
    ],
)
def test_a_prompt_that_the_server_cut_or_refused_is_split(server, extractor, overflow):
    server.script(overflow, reads_what_it_sees)
    model = extractor("ollama/small")
    reading = model.read(kettle(more=f"{FILLER}<p>Mug $3</p>"), PRODUCT)
    assert prices(reading) == {"Steel Kettle": "24.90"}
    assert [bool(call.error) for call in model.calls] == [True, False, False]


def test_a_limit_that_leaves_no_room_for_the_page_is_explained(server, extractor):
    server.script(KETTLE)
    with pytest.raises(ModelUnavailable, match=r"Raise `llm\.max_input_tokens`"):
        extractor(max_input_tokens=100).read(kettle(), PRODUCT)


def test_a_page_is_read_from_the_heading_of_its_subject(server, extractor):
    news = "<p>Our shops are closed on the first Monday of each month.</p>" * 200
    shop = "<title>Steel Kettle</title><h1><a href=/>Hob and Co</a></h1>"
    document = page(f"{shop}{news}<h2>Steel Kettle</h2><p>$24.90</p>")
    server.script(KETTLE)
    extractor(max_input_tokens=600, max_chunks=1).read(document, PRODUCT)
    assert server.requests[0].page.strip().startswith("## Steel Kettle")
