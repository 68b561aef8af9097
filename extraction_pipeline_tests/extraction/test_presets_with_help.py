"""A preset beside selectors, context and a model."""

import re

import pytest

from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer
from extraction_pipeline_tests.projects import page


def shelf(**items):
    cards = "".join(
        f'<li class="card"><img src="/{name}.jpg"><a href="/item/{name}">{name} Kettle</a>'
        f'<span class="price">${price}</span><i class="finish">{finish}</i></li>'
        for name, (price, finish) in items.items()
    )
    return page(f"<h1>Kettles</h1><ul>{cards}</ul>")


@pytest.mark.parametrize("taught_by", ["selector", "examples"])
def test_a_listing_s_extra_field_joins_the_preset_s_records(project, shop, taught_by):
    items = {"Alder": (10, "Matt"), "Birch": (20, "Gloss"), "Cedar": (30, "Satin")}
    shop.pages["/"], url = shelf(**items), f"{shop.url}/"
    keys = {"fields": {"finish": {"css": ".finish"}}}
    if taught_by == "examples":
        examples = [{"url": url, "values": {"finish": each}} for each in ("Matt", "Gloss")]
        keys = {"fields": {"finish": "text"}, "examples": examples}
    project.declare(urls=[url], preset="product", records="many", **keys)
    project.visit()
    assert [(each["price"], each["finish"]) for each in project.records()] == [
        ("10.00", "Matt"),
        ("20.00", "Gloss"),
        ("30.00", "Satin"),
    ]
    shop.pages["/"] = shelf(**items | {"Birch": (20, "Hammered")})
    assert project.visit() == [(f"{shop.url}/item/Birch", "finish", "Gloss", "Hammered")]


def test_a_model_teaches_selectors_for_pages_that_the_preset_cannot_read(
    project, shop, monkeypatch
):
    def vacancy(title):
        return page(f'<h1 class="role">{title}</h1><p class="employer">Kettle Works</p>', title)

    def read_job(request):
        return {"title": re.search(r"\w+ Engineer", request.page)[0], "company": "Kettle Works"}

    shop.pages |= {f"/{n}": vacancy(f"Grade{n} Engineer") for n in range(8)}
    project.declare(urls=[f"{shop.url}/{n}" for n in range(8)], preset="job")
    with ScriptedServer(read_job) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        assert len(project.visit()) == 8
        asked = len(model.requests)
        shop.pages["/7"] = vacancy("Lead Engineer")
        assert project.visit() == [(f"{shop.url}/7", "title", "Grade7 Engineer", "Lead Engineer")]
        assert len(model.requests) == asked <= 5


def test_context_that_does_not_fit_its_field_is_named(project, shop):
    shop.pages["/"] = shelf(Alder=(10, "Matt"), Birch=(20, "Gloss"), Cedar=(30, "Satin"))
    keys = {"fields": {"floor": "integer"}, "context": {"floor": "upstairs"}}
    project.declare(urls=[f"{shop.url}/"], preset="product", records="many", **keys)
    assert project.visit(exit_code=1) == []
    assert "`context.floor` does not fit" in project.said
