"""What selectors make of a model's answers. The answers are scripted."""

from extraction_pipeline.common.records import Evidence, Record
from extraction_pipeline.extraction.selectors.healing.asking import (
    LONGEST_DOM,
    SelectorRequest,
    last_good_markup,
    pruned_dom,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Field
from extraction_pipeline_tests.extraction.selectors.visits import (
    KETTLE,
    URL,
    Site,
    cards,
    pages_at_hand,
    product,
    rows,
    taught_site,
)


def learn(site, markup, *records):
    selectors, pages = site.selectors(), pages_at_hand({URL: markup}, site.known)
    records = [each if isinstance(each, Record) else Record(URL, each) for each in records]
    learned = selectors.learn([(pages.open(URL), records)], pages)
    site.store(selectors)
    return learned


def test_with_nothing_learned_a_page_says_what_it_needs():
    reading = Site({"name": "text"}).visit(product())
    assert not reading.whole
    assert "EXTRACTION_MODEL" in reading.unread["name"]


def test_one_answer_teaches_a_template():
    site = Site({"name": "text", "price": "price"})
    assert learn(site, product(), KETTLE)
    assert site.repairs == []
    assert not learn(site, product(), KETTLE)
    markup = product('<span class="price">$3</span>', "Mug")
    assert site.values(markup, f"{URL}/2") == {"name": "Mug", "price": "3.00"}


def test_an_answer_teaches_a_listing_beyond_the_records_in_it():
    site = Site({"name": "text", "price": "price"}, many=True)
    markup = cards([("Kettle", 5), ("Teapot", 6), ("Mug", 7)])
    learn(site, markup, {"name": "Kettle", "price": "5.00"}, {"name": "Mug", "price": "7.00"})
    assert rows(site.visit(markup))[1] == {"name": "Teapot", "price": "6.00"}


def test_a_value_that_is_not_on_the_page_teaches_nothing():
    assert not learn(Site({"name": "text"}), product(), {"name": "Copper Pan"})


def test_a_boolean_is_learned_from_the_phrase_that_the_model_cites():
    site = Site({"name": "text", "vegan": "boolean"})
    evidence = {"vegan": Evidence("model", "Plant based")}
    record = Record(URL, {"name": "Steel Kettle", "vegan": True}, evidence)
    learn(site, product("<p class=diet>Plant based</p>"), record)
    assert site.values(product("<p class=diet>Plant based</p>"))["vegan"] is True
    assert "vegan" in site.visit(product("<p class=diet>Has honey</p>")).unread


def test_an_audit_that_disagrees_displaces_the_wrong_locators():
    site = taught_site()
    site.visit(product())
    markup = product('<span class="price">$2.00</span><p><b class="total">$26.00</b></p>')
    assert site.values(markup)["price"] == "2.00"
    assert learn(site, markup, {"name": "Steel Kettle", "price": "26.00"})
    (repair,) = site.repairs
    assert (repair.field, repair.values_before, repair.values_after) == (
        "price",
        ["2.00"],
        ["26.00"],
    )
    assert site.values(markup.replace("26", "27"))["price"] == "27.00"


UNCLEAR = (
    "<nav>" + "<a href=/x>A long menu entry</a>" * 500 + "</nav><script>secret()</script>"
    "<div role=main><h2>Steel Kettle</h2><p><b class=a1b2>$21.00</b></p><p><i>$23.00</i></p></div>"
)


def repair(answers):
    site = taught_site()
    site.visit(product())
    site.visit(UNCLEAR)
    selectors, questions, replies = site.selectors(), [], iter(answers)

    def ask(question):
        questions.append(question)
        return next(replies)

    before = selectors.dump()
    repaired = selectors.repair_with(ask, pages_at_hand({URL: UNCLEAR}, site.known), [URL])
    assert (selectors.dump() != before) == repaired
    site.store(selectors)
    return site, repaired, questions


def test_bad_selectors_are_refused_and_the_tries_are_bounded():
    _, repaired, questions = repair(["//b", "h2", "nav a", "b"])
    assert not repaired
    assert questions[-1].refused == ["//b: it is not valid CSS", "h2: it finds no price"]


def test_a_selector_that_the_page_bears_out_is_kept():
    site, repaired, (question,) = repair(["b.a1b2"])
    assert repaired
    assert "model proposed" in site.repairs[0].how
    assert site.values(UNCLEAR)["price"] == "21.00"
    assert question.golden_snippet.count('<span class="price">$24.90</span>') == 1
    assert len(question.pruned_dom) <= LONGEST_DOM
    assert '<div role="main">' in question.pruned_dom
    assert '<b class="a1b2">$21.00</b>' in question.pruned_dom
    assert "secret" not in question.pruned_dom


def test_the_prompt_s_markup_is_in_the_page_s_order_and_well_formed():
    dated = "<p><strong>Release date:</strong> 2025-02-20</p>"
    page = Page(f"<h1>Notes</h1>{dated}<p>One <b>two</b> three</p>".encode())
    dom = pruned_dom(page, TargetField("date", Field(type="date")))
    assert dated in dom
    assert "<p>One<b>two</b> three</p>" in dom
    stored = '<div class="a b" onclick="x()"><svg><path/></svg><b style="top:0">$5'
    assert last_good_markup(stored) == '<div class="a b"><b>$5</b></div>'


def test_on_a_listing_the_model_is_told_of_the_record_and_not_asked_for_what_is_outside_it():
    site = Site({"name": "text", "size": "text", "release": "text"}, many=True)
    rows = "".join(f"<li class=fix><b>Fix {n}</b> {n}{n} mm</li>" for n in range(1, 5))
    markup = f"<h1>Notes</h1><p>Release 17.2</p><ul>{rows}</ul>"
    selectors, pages, questions = site.selectors(), pages_at_hand({URL: markup}, site.known), []
    records = [Record(URL, {"name": f"Fix {n}", "release": "17.2"}) for n in range(1, 5)]
    selectors.learn([(pages.open(URL), records)], pages)
    grounded = [record.values | {"size": "11 mm"} for record in records]
    request = SelectorRequest(selectors._store, TrainingPage(pages.open(URL)), [], grounded)
    assert not any(request.run(questions.append, name) for name in ("release", "size"))
    assert [(each.field, each.record_tag) for each in questions] == [("size", '<li class="fix">')]
