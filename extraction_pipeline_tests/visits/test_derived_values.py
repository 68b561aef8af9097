"""Derived values and the choice of a model, from the command line to the table."""

import re
from functools import partial

import pytest

from extraction_pipeline.extraction.llm import Answers
from extraction_pipeline.visits.stages import llm_records
from extraction_pipeline_tests.extraction.llm.advisories import FIXES, ITEM, Fix, analyst, content
from extraction_pipeline_tests.extraction.llm.scripted_server import Fail, ScriptedServer
from extraction_pipeline_tests.projects import listing

FIRST = "cve-2026-1000"


@pytest.fixture
def model(scripted_model):
    scripted_model.script(analyst)
    return scripted_model


@pytest.fixture
def publish(shop):
    def publish(first=3.1, last=3.1, **options):
        fixes = [Fix(0, score=first), *map(Fix, range(1, 5)), Fix(5, score=last)]
        shop.pages["/"] = content(fixes, **options)

    publish()
    return publish


def declare_listing(project, shop, **more):
    fields = ITEM | {"release": "text"}
    project.declare(urls=[shop.url], records="many", key=["id"], fields=fields, **more)


def test_a_listing_pays_for_the_changed_record_and_asks_for_no_selector(
    project, shop, model, publish
):
    declare_listing(project, shop)
    project.visit()
    model.requests.clear()
    publish(first=9.8)
    assert project.visit() == [(FIRST, "score", 3.1, 9.8), (FIRST, "severity", "low", "high")]
    [request] = model.requests
    assert re.findall(r"CVE\S+", request.page) == ["CVE-2026-1000"]
    publish(first=9.8, release="17.3")
    assert {change[1:] for change in project.visit()} == {("release", "17.2", "17.3")}
    assert project.sql("SELECT count(*) FROM llm_calls WHERE purpose = 'selector'") == [(0,)]


def test_a_field_with_no_selector_is_not_asked_about_again(project, shop, model, publish):
    def model_with_no_selector(request):
        return {"selector": ""} if "CSS selector" in request.prompt else analyst(request)

    model.script(model_with_no_selector)
    fields = {"id": {"required": True}, "score": "number", "release": "text"}
    project.declare(urls=[shop.url], records="many", key=["id"], fields=fields)
    project.visit()
    asked = "SELECT count(*) FROM llm_calls WHERE purpose = 'selector'"
    at_first = project.sql(asked)
    for score in (9.8, 5.5):
        publish(first=score)
        assert [change[:2] for change in project.visit()] == [(FIRST, "score")]
    publish(first=5.5, release="17.3")
    assert {change[1:] for change in project.visit()} == {("release", "17.2", "17.3")}
    assert project.sql(asked) == at_first


def test_while_the_model_is_down_the_changed_record_is_not_extracted(project, shop, model, publish):
    declare_listing(project, shop)
    project.visit()
    model.script(Fail(503))
    publish(first=9.8)
    assert project.visit() == [(FIRST, "score", 3.1, 9.8)]
    assert "severity" in project.said
    model.script(partial(analyst, mood="!"))
    assert {change[:2] for change in project.visit()} == {(FIRST, "severity"), (FIRST, "gist")}


def test_a_correction_stands_until_the_record_s_text_changes(project, shop, model, publish):
    declare_listing(project, shop)
    project.visit()
    [change] = project.rows("correct", "shop", FIRST, "severity=high")
    assert (change["field"], change["new"]) == ("severity", "high")
    publish(last=9.8, notice="We are hiring.")
    assert {change[0] for change in project.visit()} == {"cve-2026-1005"}
    publish(first=3.2, last=9.8)
    assert (FIRST, "severity", "high", "low") in project.visit()


def test_a_part_of_a_list_of_objects_is_corrected_and_logged(project, shop, model, publish):
    project.declare(urls=[shop.url], fields={"release": "text", "fixes": FIXES})
    [(key, _)] = project.visit()
    assert (
        "nothing at" in project.cli("correct", "shop", key, "fixes[X].gist=a", exit_code=2).stderr
    )
    project.cli("correct", "shop", key, "fixes[CVE-2026-1000].severity=high")
    publish(last=9.8)
    project.visit()
    assert [[part["path"] for part in row["parts"]] for row in project.rows("changes")[1:]] == [
        ["fixes[CVE-2026-1000].severity"],
        ["fixes[CVE-2026-1005].score", "fixes[CVE-2026-1005].severity"],
    ]
    shop.pages["/"] = content([Fix(5, score=9.8), *map(Fix, range(5))])
    assert project.visit() == []


def test_an_upgrade_from_a_release_with_no_digests_derives_nothing_anew(
    project, shop, model, publish, monkeypatch
):
    declare_listing(project, shop)
    with monkeypatch.context() as earlier:
        earlier.setattr(Answers, "put", lambda *_: None)
        project.visit()
    monkeypatch.setattr(llm_records, "code_digest", lambda: "later")
    model.script(partial(analyst, mood="!"))
    publish(notice="We are hiring.")
    assert project.visit() == []


def test_a_model_that_is_down_harms_no_source_that_reads_without_it(project, shop, monkeypatch):
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/", llm={"audit": 1})
    project.visit()
    with ScriptedServer(Fail(503)) as down:
        for name, value in down.environment.items():
            monkeypatch.setenv(name, value)
        assert (project.visit(), down.requests) == ([], [])
        for price in (11, 12):
            shop.pages["/"] = listing(alder=price, birch=20)
            assert len(project.visit()) == 1
    assert len(down.requests) == 1
    assert [row["state"] for row in project.rows("status")] == ["ok"]


def test_a_source_names_its_own_model_or_none(project, shop, model, publish):
    declare_listing(project, shop, llm=False)
    project.visit(exit_code=1)
    assert not model.requests
    with ScriptedServer(analyst) as own:
        declare_listing(project, shop, llm={"model": "vllm/large", "url": own.url})
        assert len(project.visit()) == 6
    assert (model.requests, own.requests[0].body["model"]) == ([], "large")


def test_preview_says_what_a_visit_costs(project, shop, model, publish, monkeypatch):
    monkeypatch.setenv("EXTRACTION_MODEL_PRICES", "1/2")
    declare_listing(project, shop)
    said = project.cli("preview").stderr
    assert re.search(r"1 page costs 1 call to openai/scripted: \d+ tokens, about 0.00\d+ USD", said)
