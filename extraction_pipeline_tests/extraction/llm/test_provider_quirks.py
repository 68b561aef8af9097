"""Where a provider departs from the plain case, as its documentation or source describes."""

import pytest

from extraction_pipeline.extraction.llm import ModelUnavailable
from extraction_pipeline.extraction.llm.client.model import Model
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import schema_of
from extraction_pipeline_tests.extraction.llm.pages import (
    FIELDS,
    KETTLE,
    LISTING,
    PRODUCT,
    cards,
    honest,
    items,
    kettle,
    prices,
)
from extraction_pipeline_tests.extraction.llm.scripted_server import Body, Fail, Say

READ = {"Steel Kettle": "24.90"}
PRICED = schema_of({**FIELDS, "price": {"type": "price", "required": True}})
JSON = '{"name": "Steel Kettle", "price": "$24.90"}'


def completion(message, finish="stop", **more):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return Body({"choices": [choice], **more})


@pytest.mark.parametrize("count", [2050, 1026, 16387, 2060])
def test_ollama_s_silently_halved_prompt_is_split(server, extractor, count):
    server.script(Say({"records": []}, input_tokens=count), honest)
    reading = extractor("ollama/small").read(cards(*items(20)), LISTING)
    assert (len(reading.records), reading.whole) == (20, True)


@pytest.mark.parametrize(("fingerprint", "is_read"), [("fp_1a2b", True), ("fp_ollama", False)])
def test_a_round_count_means_a_cut_prompt_only_from_ollama(
    server, extractor, monkeypatch, fingerprint, is_read
):
    monkeypatch.setenv("EXTRACTION_MODEL_CONTEXT", "128000")
    usage = {"prompt_tokens": 2049, "completion_tokens": 20, "total_tokens": 2069}
    server.script(completion({"content": JSON}, usage=usage, system_fingerprint=fingerprint))
    assert (prices(extractor("openrouter/some-model").read(kettle(), PRODUCT)) == READ) is is_read


def test_ollama_is_told_not_to_think_unless_it_refuses_that(server, extractor):
    server.script(Fail(400, {"message": 'invalid think value: "none"'}), KETTLE)
    assert prices(extractor("ollama/qwen3").read(kettle(), PRODUCT)) == READ
    assert [each.body.get("reasoning_effort") for each in server.requests] == ["none", None]


USAGE = {"prompt_tokens": 90, "completion_tokens": 2048, "total_tokens": 2138}
THOUGHTS = [
    completion({"content": "", "reasoning": "Let me see."}, "length"),
    completion({"content": None, "reasoning_content": "Let me see."}, "length"),
    completion({"content": "<think>Let me see. {"}, "length"),
    completion(
        {"content": ""},
        "length",
        usage={**USAGE, "completion_tokens_details": {"reasoning_tokens": 2048}},
    ),
]


@pytest.mark.parametrize("thought", THOUGHTS)
def test_a_model_that_thinks_gets_more_room_and_the_whole_page(server, extractor, thought):
    server.script(thought, honest)
    assert len(extractor("vllm/qwen3").read(cards(*items(9)), LISTING).records) == 9
    first, second = server.requests
    assert second.page == first.page
    assert 2 * first.body["max_tokens"] < second.body["max_tokens"] < 8192
    assert second.body["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_model_that_only_ever_thinks_is_named_as_the_cause(server, extractor):
    server.script(THOUGHTS[0])
    reading = extractor("ollama/qwen3").read(cards(*items(40)), LISTING)
    assert "thinking" in reading.problem
    assert len(server.requests) == 2


def test_a_long_answer_after_some_thinking_is_split(server, extractor):
    long = {"content": '{"records": [' + f"{JSON}, " * 80, "reasoning": "Easy."}
    server.script(completion(long, "length"), honest)
    assert extractor("ollama/qwen3").read(cards(*items(20)), LISTING).whole
    assert len(server.requests[1].page) < len(server.requests[0].page)


DEPLOYMENT = "/openai/deployments/prod/chat/completions?api-version=2024-10-21"


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        (DEPLOYMENT, DEPLOYMENT),
        ("/openai/deployments/prod?api-version=2024-10-21", DEPLOYMENT),
        ("/?api-version=2024-10-21", DEPLOYMENT),
        ("", "/openai/v1/chat/completions"),
        ("/openai/v1/", "/openai/v1/chat/completions"),
    ],
)
def test_azure_takes_its_endpoint_as_the_portal_shows_it(
    server, extractor, monkeypatch, typed, path
):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    server.url += typed
    server.script(KETTLE)
    assert prices(extractor("azure/prod").read(kettle(), PRODUCT)) == READ
    [request] = server.requests
    assert (request.path, request.headers["api-key"]) == (path, "azure-key")
    assert request.body.keys() == {"model", "messages", "response_format", "max_completion_tokens"}


def test_azure_is_known_by_its_host(tmp_path):
    model = Model.from_settings(Settings(tmp_path, "openai/prod", "https://a.openai.azure.com"))
    assert (model.url, model.is_self_hosted) == ("https://a.openai.azure.com/openai/v1", False)


def reasoning_deployment(request):
    if "max_tokens" in request.body:
        said = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return Fail(400, {"message": f"Unsupported parameter: {said}"})
    if "temperature" in request.body:
        return Fail(400, {"message": "Unsupported value: 'temperature' does not support 0."})
    return KETTLE


def test_refused_parameters_are_left_out_from_then_on(server, extractor):
    server.script(reasoning_deployment)
    reader = extractor("gateway/prod")
    for more in ("", "<p>New</p>"):
        assert prices(reader.read(kettle(more=more), PRODUCT)) == READ
    assert len(server.requests) == 4


def test_a_request_too_large_for_the_rate_limit_is_split(server, extractor):
    said = "Request too large for x on tokens per min (TPM): Limit 30000, Requested 40000."
    server.script(lambda r: Fail(429, {"message": said}) if len(r.page) > 300 else honest(r))
    reading = extractor().read(cards(*items(20)), LISTING)
    assert (len(reading.records), reading.whole) == (20, True)
    assert len({request.page for request in server.requests}) == len(server.requests)


def test_retry_after_ms_comes_before_retry_after(server, extractor):
    server.script(Fail(429, headers={"retry-after-ms": "300", "Retry-After": "3600"}), KETTLE)
    reader = extractor()
    assert prices(reader.read(kettle(), PRODUCT)) == READ
    assert (reader.calls[1].called_at - reader.calls[0].called_at).total_seconds() >= 0.3


@pytest.mark.parametrize(
    "failure",
    [
        Body({"error": {"code": 502, "message": "Provider returned error"}}),
        completion({"content": '{"name": "Steel"}'}, "error"),
    ],
)
def test_an_error_under_a_200_is_retried(server, extractor, failure):
    server.script(failure, KETTLE)
    assert prices(extractor("openrouter/a/b").read(kettle(), PRODUCT)) == READ


def test_an_error_under_a_200_keeps_its_meaning(server, extractor):
    server.script(Body({"error": {"code": 402, "message": "Insufficient credits"}}))
    with pytest.raises(ModelUnavailable, match="out of credit"):
        extractor("openrouter/a/b").read(kettle(), PRODUCT)


def test_moderated_pages_do_not_stop_the_others(server, extractor):
    flagged = Fail(403, {"code": 403, "message": "b requires moderation. Your input was flagged"})
    server.script(*[flagged] * 6, KETTLE)
    reader = extractor("openrouter/a/b")
    for price in range(6):
        assert "moderation" in reader.read(kettle(f"${price}"), PRODUCT).problem
    assert prices(reader.read(kettle(), PRODUCT)) == READ


def test_content_may_be_a_list_of_parts(server, extractor):
    texts = [{"type": "text", "text": text} for text in (JSON[:9], JSON[9:])]
    server.script(completion({"content": [{"type": "thinking", "thinking": []}, *texts]}))
    assert prices(extractor("openrouter/a/b").read(kettle(), PRODUCT)) == READ


def test_anthropic_falls_back_to_tool_use(server, extractor):
    call = {"type": "tool_use", "id": "toolu_1", "name": "Record", "input": KETTLE}
    usage = {"input_tokens": 90, "output_tokens": 20}
    server.script(
        Fail(400, {"message": "The compiled grammar is too large. Simplify your tool schemas."}),
        Body({"type": "message", "content": [call], "stop_reason": "tool_use", "usage": usage}),
    )
    assert prices(extractor("anthropic/claude-sonnet-4-5").read(kettle(), PRODUCT)) == READ
    assert "output_config" not in server.requests[1].body
    assert server.requests[1].body["tools"][0]["name"] == "Record"


def test_openai_s_output_is_strict_unless_it_refuses_the_schema(server, extractor):
    server.script(Fail(400, {"message": "Invalid schema for response_format 'Record'"}), KETTLE)
    assert prices(extractor("openai/gpt-5").read(kettle(), PRODUCT)) == READ
    strict, lax = (each.body["response_format"]["json_schema"] for each in server.requests)
    assert (strict["strict"], strict["schema"]["additionalProperties"]) == (True, False)
    assert "strict" not in lax


@pytest.mark.parametrize("model", ["openai/gpt-5", "anthropic/x", "gemini/x"])
@pytest.mark.parametrize("invalid", ["Gladly!", {"price": "$24.90"}, {**KETTLE, "price": "cheap"}])
def test_an_invalid_reply_is_asked_for_again_with_its_errors(server, extractor, model, invalid):
    server.script(invalid, KETTLE)
    reader = extractor(model)
    assert prices(reader.read(kettle(), PRICED)) == READ
    assert "validation error" in server.requests[1].prompt
    assert [call.input_tokens > 0 for call in reader.calls] == [True, True]


@pytest.mark.parametrize("second", ["Sorry.", Fail(400), Say('{"records": [', "cut")])
def test_the_valid_part_is_kept_when_asking_again_does_not_help(server, extractor, second):
    server.script({"records": [KETTLE, {"price": "$1"}]}, second)
    assert prices(extractor().read(kettle(), LISTING)) == READ
    assert len(server.requests) == 2


def test_asking_again_stays_within_the_budget(server, extractor):
    server.script(Say({"records": [KETTLE, {"price": "$1"}]}, input_tokens=900))
    assert prices(extractor(budget_per_run="4000 tokens").read(kettle(), LISTING)) == READ
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "message",
    [
        {"content": f'{{"name": "Steel Kettle", "price": "$1"}} No, wait.</think>\n{JSON}'},
        {"content": "", "reasoning_content": JSON},
        {"content": None, "reasoning": f'A draft: {{"name": "Pot"}}. So:\n```json\n{JSON}\n```'},
        {"content": JSON.replace("}", ', "note": "it says </think> here"}')},
    ],
)
def test_the_answer_is_told_from_the_thinking_around_it(server, extractor, message):
    server.script(completion(message))
    assert prices(extractor("vllm/thinker").read(kettle(more="<p>$1</p>"), PRODUCT)) == READ
    assert len(server.requests) == 1


@pytest.mark.parametrize("tags", ['["steel", "fast"]', "steel, fast", "steel; fast", "steel\nfast"])
def test_a_list_inside_one_string_is_read(read, tags):
    schema = schema_of({**FIELDS, "tags": {"many": True}})
    reading = read(kettle(more="<li>steel<li>fast"), schema, KETTLE | {"tags": tags})
    assert reading.records[0].values["tags"] == ["steel", "fast"]
    assert prices(read(kettle(), LISTING, {"records": f"[{JSON}]"})) == READ


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (
            "openai/gpt-4o",
            "max_tokens is too large: 8192. It supports at most 4096 completion tokens",
        ),
        ("anthropic/claude-3-haiku", "max_tokens: 8192 > 4096, which is the maximum allowed"),
    ],
)
def test_a_stated_limit_of_the_reply_is_kept_to(server, extractor, monkeypatch, model, said):
    monkeypatch.setenv("EXTRACTION_MODEL_CONTEXT", "128000")
    server.script(Fail(400, {"message": said}), KETTLE)
    assert prices(extractor(model).read(kettle(), PRODUCT)) == READ
    sent = server.requests[1].body
    assert sent.get("max_tokens", sent.get("max_completion_tokens")) == 4096


def test_gemini_takes_a_field_named_enum(server, extractor):
    server.script(KETTLE | {"enum": "steel"})
    reading = extractor("google/some").read(kettle(), schema_of({**FIELDS, "enum": "text"}))
    assert reading.records[0].values["enum"] == "Steel"
    assert "'enum': {" in str(server.requests[0].body["generationConfig"])
