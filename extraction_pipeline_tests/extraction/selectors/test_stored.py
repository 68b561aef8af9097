import json

import pytest

from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.extraction.selectors import describe, pin, upgraded
from extraction_pipeline.extraction.selectors.store import MOST_TEMPLATES
from extraction_pipeline_tests.extraction.selectors.visits import KETTLE, URL, product, taught_site

MOVED = product("").replace("</main>", '<p><b class="cost">$24.90</b></p></main>')


@pytest.fixture
def site():
    site = taught_site()
    site.visit(product())
    return site


def test_the_stored_set_stays_equal_while_values_change(site):
    learned = site.stored
    site.visit(product('<span class="price">$3</span>', "Mug"))
    assert site.stored == learned == site.selectors().dump()


def test_a_newer_format_is_refused(site):
    site.stored["format_version"] += 1
    with pytest.raises(NewerFormatError):
        site.selectors()


def test_a_damaged_set_names_the_mend(site):
    site.stored["templates"] = "?"
    with pytest.raises(PipelineError, match="selectors rollback"):
        site.selectors()


def test_each_field_of_each_template_is_described(site):
    site.visit(MOVED)
    described = describe(site.stored)
    assert [(row["template"], row["field"]) for row in described] == [
        (1, "name"),
        (1, "price"),
        (2, "name"),
        (2, "price"),
    ]
    assert "class: .cost" in described[3]["locators"]
    assert (described[3]["sample"], described[3]["learned_from"]) == ("24.90", URL)


def test_a_pinned_field_is_repaired_only_after_it_is_unpinned(site):
    site.stored = pin(site.stored, ["price"], True)
    assert [row["pinned"] for row in describe(site.stored)] == [False, True]
    assert "pinned" in site.visit(MOVED).unread["price"]
    site.stored = pin(site.stored, [], False)
    assert site.values(MOVED) == KETTLE


def test_pinning_an_unknown_field_lists_the_known_ones(site):
    with pytest.raises(PipelineError, match=r"prize.*name, price"):
        pin(site.stored, ["prize"], True)


def test_the_number_of_templates_is_bounded(site):
    for n in range(MOST_TEMPLATES + 3):
        tags = f"<x-{n} class=a{n}b><x-a{n}>Steel Kettle</x-a{n}><x-b{n}>$24.90</x-b{n}></x-{n}>"
        assert site.values(tags) == KETTLE
    assert len(site.stored["templates"]) == MOST_TEMPLATES


def test_a_set_of_format_1_reads_as_it_did(site):
    text = json.dumps(site.stored | {"format_version": 1})
    names = {"profile": "golden", "confirming": "echo", "substring": "cut", "lookalikes": "decoys"}
    for new, old in names.items():
        text = text.replace(f'"{new}":', f'"{old}":')
    described, site.stored = describe(site.stored), json.loads(text)
    assert describe(site.stored) == described
    assert site.values(product()) == KETTLE
    assert {"main": site.stored} == upgraded({"main": json.loads(text)})


def test_a_presets_corrections_of_format_1_are_kept_and_outlast_pinning(site):
    said = {"field": "price", "url": URL, "value": "24.90"}
    old = site.stored | {"format_version": 1, "corrections": [said | {"record": {}}]}
    absent = {"field": "name", "url": URL, "value": None, "rejected": "Jug", "key": URL}
    old["overrulings"] = [said | {"rejected": "29.90", "key": URL}, absent]
    expected = [each | {"record": {}} for each in old["overrulings"]]
    assert pin(old, [], True)["corrections"] == expected
    assert upgraded({"main": {"overrulings": [absent]}})["main"]["corrections"] == expected[1:]
