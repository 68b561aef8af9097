import pytest

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.extraction.llm import LlmExtractor
from extraction_pipeline.extraction.llm.client import caller
from extraction_pipeline.sources.options import LlmOptions, MarkdownOptions
from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "OLLAMA"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
    monkeypatch.setattr(caller, "BACKOFF", lambda state: 0.001)


@pytest.fixture
def server():
    with ScriptedServer({}) as running:
        yield running


@pytest.fixture
def extractor(server, tmp_path):
    """Makes extractors that share one data folder, as successive runs do."""

    def make(model="openai/scripted", source="shop", run="run-1", markdown=None, **options):
        settings = server.settings(tmp_path, model)
        archive = Archive(settings.archive)
        markdown = markdown or MarkdownOptions()
        return LlmExtractor(settings, archive, source, LlmOptions(**options), markdown, run)

    return make


@pytest.fixture
def read(server, extractor):
    """Reads a page with a model that gives this reply."""
    prompts = iter(range(1000))

    def read_page(document, schema, reply, previous=()):
        server.script({"records": reply} if isinstance(reply, list) else reply)
        uncached = extractor(prompt=f"Reading {next(prompts)}.")
        return uncached.read(document, schema, previous=previous)

    return read_page
