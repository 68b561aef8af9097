import pytest

from extraction_pipeline.errors import ExtractionError
from extraction_pipeline.extraction.selectors import SelectorQuestion
from extraction_pipeline_tests.extraction.llm.pages import URL, kettle
from extraction_pipeline_tests.extraction.llm.scripted_server import Say

QUESTION = SelectorQuestion(
    URL, "price", "what a buyer pays", '<b class="now">$5</b>', '<i class="cost">$4</i>', ["//b"]
)


def test_a_selector_is_asked_for_with_the_dom_the_snippet_and_earlier_tries(server, extractor):
    server.script({"selector": " b.now "})
    model = extractor()
    assert model.propose_selector(QUESTION) == "b.now"
    told = (QUESTION.description, QUESTION.pruned_dom, QUESTION.golden_snippet, "//b")
    assert all(part in server.requests[0].prompt for part in told)
    assert model.calls[0].purpose == "selector"


@pytest.mark.parametrize(
    "reply",
    [{"selector": ""}, {"selector": 5}, Say("no", "refused"), Say('{"selector": "b', "cut")],
)
def test_no_usable_selector_is_none(server, extractor, reply):
    server.script(reply)
    assert extractor().propose_selector(QUESTION) is None


def test_a_sentence_becomes_fields_with_usable_names(server, extractor):
    columns = [
        {"name": "Product Name", "type": "text", "description": "its\nname"},
        {"name": "price", "type": "price", "description": ""},
        {"name": "mood", "type": "feeling", "description": ""},
    ]
    server.script({"columns": columns, "records": "many"})
    proposal = extractor().describe_fields(kettle(), "names and prices")
    found = {name: (field.type, field.description) for name, field in proposal.fields.items()}
    assert found == {"product_name": ("text", "its name"), "price": ("price", "")}
    assert proposal.many
    assert "Steel Kettle" in server.requests[0].page


def test_a_sentence_that_gives_no_fields_is_an_error(server, extractor):
    server.script({"columns": [], "records": "one"})
    with pytest.raises(ExtractionError, match="other words"):
        extractor().describe_fields(kettle(), "hmm")
