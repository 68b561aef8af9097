"""Each provider's wire format and faults, against a loopback server."""

import socket
import subprocess
import sys

import pytest

from extraction_pipeline.extraction.llm import ModelUnavailable, check_model
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import schema_of
from extraction_pipeline_tests.extraction.llm.pages import FIELDS, KETTLE, PRODUCT, kettle, prices
from extraction_pipeline_tests.extraction.llm.scripted_server import Fail, Say

KEY = "sk-test-0123456789"
READ = {"Steel Kettle": "24.90"}
every_provider = pytest.mark.parametrize(
    "model", ["openai/gpt-5", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"]
)


@pytest.fixture(autouse=True)
def keys(clean_environment, monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)


@pytest.fixture
def request_to(server, extractor):
    def send(model):
        server.script(KETTLE)
        assert prices(extractor(model).read(kettle(), PRODUCT)) == READ
        [request] = server.requests
        return request

    return send


def test_openai_gets_a_json_schema_and_nothing_that_reasoning_models_reject(request_to):
    request = request_to("openai/gpt-5")
    assert request.path == "/v1/chat/completions"
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body.keys() == {"model", "messages", "response_format", "max_completion_tokens"}
    assert request.body["response_format"]["json_schema"]["schema"]["required"] == ["name", "price"]


@pytest.mark.parametrize("model", ["ollama/org/small:1b", "vllm/org/small:1b"])
def test_a_compatible_server_gets_max_tokens_and_no_other_providers_key(request_to, model):
    request = request_to(model)
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "org/small:1b")
    assert request.body["temperature"] == 0
    assert request.body["max_tokens"] >= 1024
    assert KEY not in request.headers["authorization"]


def test_anthropic_gets_a_closed_schema_in_output_config(request_to):
    request = request_to("anthropic/claude-sonnet-4-5")
    assert request.path == "/v1/messages"
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body.keys() == {"model", "system", "messages", "max_tokens", "output_config"}
    assert request.body["output_config"]["format"]["schema"]["additionalProperties"] is False


def test_gemini_gets_a_response_schema(request_to):
    request = request_to("google/gemini-2.5-flash")
    assert request.path.endswith("/models/gemini-2.5-flash:generateContent")
    assert request.headers["x-goog-api-key"] == KEY
    config = request.body["generationConfig"]
    assert (config["responseMimeType"], config["maxOutputTokens"]) == ("application/json", 8192)
    assert list(config["responseSchema"]["properties"]) == ["name", "price"]


@every_provider
def test_any_schema_is_sent_without_constraints_or_unions(server, extractor, model):
    fields = {
        **FIELDS,
        "json": {"pattern": r"\d{77}", "max_length": 9000, "description": "the {{ code }}"},
        "in_stock": "boolean",
        "parts": {"type": "object", "many": True, "fields": {"url": "url"}},
    }
    server.script({"records": [KETTLE]})
    schema = schema_of(fields, many=True, key=["name"])
    assert prices(extractor(model, prompt="Skip {% ads %}.").read(kettle(), schema)) == READ
    [request] = server.requests
    assert "- json: the {{ code }}" in request.prompt
    assert "Skip {% ads %}." in request.prompt
    assert not [word for word in ("{77}", "9000", "anyOf") if word in str(request.body)]


@every_provider
def test_token_usage_is_recorded(server, extractor, model):
    server.script(Say(KETTLE, input_tokens=321))
    reader = extractor(model)
    reader.read(kettle(), PRODUCT, purpose="audit")
    [call] = reader.calls
    assert (call.input_tokens, call.output_tokens, call.purpose) == (321, 10, "audit")


@every_provider
def test_a_refusal_fails_the_page_without_a_retry(server, extractor, model):
    server.script(Say("I cannot help with that.", "refused"))
    reading = extractor(model).read(kettle(), PRODUCT)
    assert (reading.whole, reading.problem) == (False, "the model refused to read this page")
    assert len(server.requests) == 1


@every_provider
def test_a_reply_that_hit_the_output_limit_is_not_whole(server, extractor, model):
    server.script(Say(KETTLE, "cut"))
    assert "cut off" in extractor(model).read(kettle(), PRODUCT).problem


@every_provider
def test_a_bad_key_stops_all_calls_and_is_never_shown(server, extractor, model, caplog):
    server.script(Fail(401, {"message": f"Incorrect API key provided: {KEY}"}))
    reader = extractor(model)
    for price in ("$1", "$2"):
        with pytest.raises(ModelUnavailable, match=r"refused the key.*_API_KEY") as raised:
            reader.read(kettle(price), PRODUCT)
    assert len(server.requests) == 1
    assert KEY not in f"{raised.value} {reader.calls} {caplog.text}"


@every_provider
def test_a_rate_limit_is_waited_out(server, extractor, model):
    server.script(Fail(429, headers={"Retry-After": "0.3"}), KETTLE)
    reader = extractor(model)
    assert prices(reader.read(kettle(), PRODUCT)) == READ
    assert (reader.calls[1].called_at - reader.calls[0].called_at).total_seconds() >= 0.3


@every_provider
def test_a_failing_server_gets_four_tries_and_its_message_loses_the_key(server, extractor, model):
    server.script(Fail(529, {"message": f"Overloaded for {KEY}"}))
    with pytest.raises(ModelUnavailable, match=r"Overloaded for \*\*\*"):
        extractor(model).read(kettle(), PRODUCT)
    assert len(server.requests) == 4


@every_provider
def test_a_time_out_is_tried_twice_and_fails_only_its_page(server, extractor, model):
    server.script(Say(KETTLE, delay=30))
    reader = extractor(model, timeout=0.2)
    assert "llm.timeout" in reader.read(kettle(), PRODUCT).problem
    assert len(reader.calls) == 2


GEMINI_WAIT = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3600s"}


@pytest.mark.parametrize(
    ("model", "failure", "message"),
    [
        ("openai/gpt-5", Fail(429, {"code": "insufficient_quota"}), "out of credit"),
        ("openai/gpt-5", Fail(429, headers={"Retry-After": "3600"}), "limiting the rate"),
        ("openai/x", Fail(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "rate"),
        ("anthropic/x", Fail(400, {"message": "Your credit balance is too low"}), "out of credit"),
        ("gemini/x", Fail(429, {"details": [GEMINI_WAIT]}), "limiting the rate"),
        ("gemini/x", Fail(400, {"message": "API key not valid."}), "GEMINI_API_KEY"),
        ("ollama/x", Fail(404, {"message": "model 'x' not found"}), "Check EXTRACTION_MODEL"),
    ],
)
def test_what_waiting_cannot_mend_ends_at_once(server, extractor, model, failure, message):
    server.script(failure)
    with pytest.raises(ModelUnavailable, match=message):
        extractor(model).read(kettle(), PRODUCT)
    assert len(server.requests) == 1


def test_a_usable_reply_that_does_not_fit_the_shape_logs_nothing(server, extractor, caplog):
    server.script({**KETTLE, "price": 24.9})
    assert prices(extractor().read(kettle(), PRODUCT)) == READ
    assert caplog.text == ""


def test_five_failed_requests_in_a_row_end_the_calls(server, extractor):
    server.script("I would rather write a poem.")
    reader = extractor()
    for price in range(4):
        assert "not JSON" in reader.read(kettle(f"${price}"), PRODUCT).problem
    with pytest.raises(ModelUnavailable, match="5 requests in a row"):
        reader.read(kettle(), PRODUCT)


def test_a_server_without_json_schema_gets_the_schema_in_the_prompt(server, extractor):
    fenced = "<think>A { kettle.</think>Here:\n```json\n{'name': 'Steel Kettle', price: 24.9,}\n```"
    server.script(Fail(400, {"message": "This response_format type is unavailable"}), fenced)
    assert prices(extractor().read(kettle(), PRODUCT)) == READ
    assert "response_format" not in server.requests[1].body


def test_check_model_describes_a_model_that_answers(server, tmp_path):
    server.script({"ok": "yes"})
    assert "4,096 tokens" in check_model(server.settings(tmp_path, "ollama/small"))
    assert list(tmp_path.iterdir()) == []


def test_check_model_names_a_server_that_is_down(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ModelUnavailable, match=r"cannot be reached.*EXTRACTION_MODEL_URL"):
            check_model(Settings(tmp_path, "ollama/small", url))


def test_importing_the_package_imports_no_sdk():
    heavy = {"instructor", "openai", "anthropic", "google.genai", "genai_prices"}
    package = "extraction_pipeline.extraction.llm"
    code = f"import sys, {package}; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
