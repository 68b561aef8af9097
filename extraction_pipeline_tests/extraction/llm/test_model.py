"""Reading the model's settings. No test here makes a request."""

from pathlib import Path

import pytest

from extraction_pipeline.extraction.llm import ModelUnavailable
from extraction_pipeline.extraction.llm.client.model import Model
from extraction_pipeline.settings import Settings

LOCAL = "http://127.0.0.1:8000"


def model(name, url=None):
    return Model.from_settings(Settings(Path("data"), name, url))


@pytest.mark.parametrize(
    ("name", "url", "message"),
    [
        (None, None, "Set EXTRACTION_MODEL=provider/name"),
        ("gpt-5", None, "Write it as provider/name"),
        ("opnai/gpt-5", None, "Use openai, anthropic, google or ollama"),
        ("openai/x", "localhost:8000", "must look like http://"),
    ],
)
def test_a_wrong_setting_names_its_mend(name, url, message):
    with pytest.raises(ModelUnavailable, match=message):
        model(name, url)


@pytest.mark.parametrize(
    ("variable", "value"), [("EXTRACTION_MODEL_CONTEXT", "8k"), ("EXTRACTION_MODEL_PRICES", "0,15")]
)
def test_an_unclear_number_is_refused(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ModelUnavailable, match=variable):
        model("ollama/small")


def test_a_hosted_model_needs_its_key(monkeypatch):
    with pytest.raises(ModelUnavailable, match="Set ANTHROPIC_API_KEY"):
        _ = model("anthropic/claude-sonnet-4-5").key
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret\r\n")
    assert model("anthropic/claude-sonnet-4-5").key == "secret"


def test_a_key_in_the_settings_comes_first(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "general")
    own = Model.from_settings(Settings(Path("data"), "openai/x", model_key="special"))
    assert (own.key, "special" in repr(own)) == ("special", False)


@pytest.mark.parametrize("typed", [LOCAL, f"{LOCAL}/", f"{LOCAL}/v1", f"{LOCAL}/v1/"])
def test_an_address_works_with_or_without_its_version(typed):
    assert model("ollama/x", typed).url == f"{LOCAL}/v1"
    assert model("anthropic/x", typed).url == LOCAL


def test_a_hosted_model_has_its_listed_price_and_window():
    listed = model("openai/gpt-4o-mini")
    assert listed.cost(1_000_000, 1_000_000) == pytest.approx(0.75)
    assert listed.window == 128_000


@pytest.mark.parametrize(
    ("name", "url"),
    [("openai/unheard-of", None), ("openai/gpt-4o-mini", LOCAL), ("ollama/x", None)],
)
def test_no_price_is_invented(name, url):
    assert model(name, url).cost(1000, 1000) is None


def test_stated_figures_win(monkeypatch):
    monkeypatch.setenv("EXTRACTION_MODEL_PRICES", "2/10")
    monkeypatch.setenv("EXTRACTION_MODEL_CONTEXT", "32,768")
    stated = model("openai/gpt-4o-mini")
    assert (stated.cost(1_000_000, 100_000), stated.window) == (3.0, 32_768)
