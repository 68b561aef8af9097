import pytest

from extraction_pipeline.cli.onboarding.doctor import PAGES
from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer
from extraction_pipeline_tests.projects import free_port


def findings(project, exit_code):
    return {row["subject"]: row for row in project.rows("doctor", exit_code=exit_code)}


def test_a_sound_set_up_has_no_fault(project):
    project.declare_listing("https://shop.example/")
    states = {subject: row["state"] for subject, row in findings(project, 0).items()}
    assert states == {"data folder": "ok", "source shop": "ok", "browser": "ok", "model": "note"}


@pytest.mark.parametrize(
    ("keys", "mend"),
    [
        ({"urls": ["missing.html"]}, "No file matches `missing.html`"),
        ({"urls": ["https://shop.example/?k=${SHOP_KEY}"]}, "SHOP_KEY is not set"),
        ({"fields": {"name": "text"}}, "Add `examples` or `css`"),
        ({"fields": {"name": {"css": "a[["}}}, "a[["),
        ({"colour": "red"}, "unknown key `colour`"),
    ],
)
def test_a_source_s_fault_comes_with_its_mend(project, monkeypatch, keys, mend):
    monkeypatch.setenv("EXTRACTION_BROWSER", "/no/browser")
    project.declare(**{"urls": ["https://shop.example/"], "fields": {"a": {"css": "a"}}} | keys)
    assert mend in findings(project, 1)["source shop"]["detail"]


def test_a_missing_browser_and_a_silent_model_are_faults(project, monkeypatch):
    monkeypatch.setenv("EXTRACTION_BROWSER", "/no/browser")
    monkeypatch.setenv("EXTRACTION_MODEL", "openai/small")
    monkeypatch.setenv("EXTRACTION_MODEL_URL", f"http://127.0.0.1:{free_port()}/v1")
    found = findings(project, 1)
    assert (found["browser"]["state"], found["model"]["state"]) == ("fault", "fault")


@pytest.mark.parametrize(("city", "exit_code"), [("York", 0), ("Leeds", 1)])
def test_a_model_is_scored_on_pages_with_known_answers(project, monkeypatch, city, exit_code):
    sale, cards, german, job = (known.records for known in PAGES)
    replies = (sale[0], {"records": cards}, german[0] | {"price": 1249}, job[0] | {"city": city})
    with ScriptedServer(*replies) as model:
        for name, value in (model.environment | {"EXTRACTION_MODEL_PRICES": "1/1"}).items():
            monkeypatch.setenv(name, value)
        *pages, total = project.rows("doctor", "--model", exit_code=exit_code)
    assert (total["right"], total["wrong"], total["missed"]) == (17 - exit_code, exit_code, 0)
    assert total["dollars"] == pytest.approx(total["tokens"] / 1e6)
    assert pages[-1]["faults"] == ("city is not Leeds" if exit_code else "")
