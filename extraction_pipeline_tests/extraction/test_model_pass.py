"""When the model is asked and when it is not. The scripted model copies what the page says."""

import re

import pytest

from extraction_pipeline.extraction import model_pass
from extraction_pipeline.extraction.llm import prompt_page
from extraction_pipeline_tests.extraction.llm.scripted_server import Fail
from extraction_pipeline_tests.projects import listing, page, product

FIELDS = {"name": {"required": True}, "price": "price", "colour": "text"}


def read_product(request):
    name, price = re.search(r"Kettle \d+", request.page), re.search(r"\$\d+", request.page)
    return {"name": name and name[0], "price": price and price[0], "colour": None}


@pytest.fixture
def model(scripted_model):
    scripted_model.script(read_product)
    return scripted_model


def open_shop(project, shop, count, **keys):
    shop.pages |= {f"/{n}": product(f"Kettle {n}", 100 + n) for n in range(count)}
    project.declare(urls=[f"{shop.url}/{n}" for n in range(count)], **{"fields": FIELDS} | keys)


def test_the_model_sees_at_most_five_of_a_thousand_similar_pages(project, shop, model):
    open_shop(project, shop, 1000)
    assert len(project.visit()) == 1000
    assert 1 <= len(model.requests) <= 5
    assert project.sql("SELECT sum(price) FROM latest.shop") == [(sum(range(100, 1100)),)]
    assert project.sql("SELECT count(*) FROM llm_calls") == [(len(model.requests),)]


def test_the_next_visit_needs_no_model_though_a_price_changed(project, shop, model):
    open_shop(project, shop, 2)
    project.visit()
    asked = len(model.requests)
    shop.pages["/1"] = product("Kettle 1", 77)
    assert project.visit() == [(f"{shop.url}/1", "price", "101.00", "77.00")]
    assert len(model.requests) == asked


def test_an_ungrounded_reply_stores_nothing(project, shop, model):
    open_shop(project, shop, 1)
    model.script({"name": "Golden Teapot", "price": "$10"})
    assert project.visit(exit_code=1) == []
    assert project.sql("SELECT count(*) FROM selector_sets") == [(0,)]
    assert project.sql("SELECT count(*) > 0 FROM rejections") == [(True,)]


def test_a_bad_key_stops_the_asking_with_a_plain_message(project, shop, model):
    open_shop(project, shop, 20)
    model.script(Fail(401))
    project.visit(exit_code=1)
    assert len(model.requests) == 1
    assert "key" in project.said
    assert "Traceback" not in project.said


def test_a_source_that_gives_nothing_is_not_paid_for_page_by_page(project, shop, model):
    open_shop(project, shop, 100)
    model.script({"name": None, "price": None})
    project.visit(exit_code=1)
    assert len(model.requests) < 20


def test_the_model_finding_no_record_removes_none(project, shop, model):
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/")
    project.visit()
    model.script({"records": []})
    shop.pages["/"] = page("<h1>Our story</h1><p>We have made kettles for years.</p>")
    assert project.visit(exit_code=1) == []


def test_a_text_file_is_read_by_the_model_once(project, model):
    (project.data / "offer.txt").write_text("Kettle 7 is now $12.")
    project.declare(urls=["offer.txt"], fields=FIELDS)
    assert project.visit() == [("offer.txt", "added")]
    assert project.visit() == []
    assert project.records()[0]["price"] == "12.00"
    assert len(model.requests) == 1


def test_without_a_model_a_page_that_needs_one_says_so(project, shop):
    open_shop(project, shop, 1)
    project.visit(exit_code=1)
    assert "EXTRACTION_MODEL" in project.said


def test_a_judgement_comes_from_the_model_and_the_rest_from_selectors(project, shop, model):
    fields = {
        "name": {"css": "h1"},
        "kind": {"type": "choice", "choices": ["kettle", "pan"], "judgement": True},
    }
    open_shop(project, shop, 3, fields=fields)
    model.script(lambda request: read_product(request) | {"kind": "kettle"})
    project.visit()
    methods = {
        row["field"]: row["method"] for row in project.rows("explain", "shop", f"{shop.url}/2")
    }
    assert methods == {"name": "selectors", "kind": "model"}
    assert [record["kind"] for record in project.records()] == ["kettle"] * 3


def test_links_that_only_the_model_can_find_are_followed_on_the_first_visit(project, shop, model):
    shop.pages |= {
        "/": listing(alder=10, birch=20),
        "/item/alder": product("alder", 10, '<p class="colour">Red</p>'),
        "/item/birch": product("birch", 20, '<p class="colour">Blue</p>'),
    }

    def read_links(request):
        found = re.findall(r"\[(alder|birch)\]\((.*?)\)", request.page)
        return {"records": [{"name": name, "url": url} for name, url in found]}

    model.script(read_links)
    follow = {"fields": {"colour": {"css": ".colour"}}}
    project.declare_listing(f"{shop.url}/", fields={"name": "text", "url": "url"}, follow=follow)
    project.visit()
    assert [record["colour"] for record in project.records()] == ["Red", "Blue"]
    assert project.sql("SELECT purpose FROM llm_calls WHERE NOT cached ORDER BY 1") == [
        ("audit",),
        ("extract",),
    ]


def test_two_audits_replace_a_selector_that_means_something_else(project, shop, model):
    def publish(price, deposit):
        for n in range(4):
            body = (
                f'<h1>Kettle {n}</h1><p id="total">${price + n}</p><p id="sum">${deposit + n}</p>'
            )
            shop.pages[f"/{n}"] = page(body)

    fields = {"name": {"css": "h1"}, "price": {"type": "price", "css": "#sum"}}
    open_shop(project, shop, 4, fields=fields, llm={"audit": 0})
    publish(100, 60)
    project.visit()
    open_shop(project, shop, 4, fields=fields, llm={"audit": 0.25})
    publish(120, 70)
    project.visit()
    assert [record["price"] for record in project.records()] == [f"{120 + n}.00" for n in range(4)]
    assert project.sql("SELECT count(*) FROM llm_calls WHERE purpose = 'audit'") == [(2,)]


def test_one_disagreeing_audit_withholds_the_value(project, shop, model):
    fields = {"name": {"css": "h1"}, "price": {"type": "price", "css": "#sum"}}
    open_shop(project, shop, 1, fields=fields, llm={"audit": 0})
    shop.pages["/0"] = page('<h1>Kettle 0</h1><p id="total">$100</p><p id="sum">$10</p>')
    project.visit()
    open_shop(project, shop, 1, fields=fields, llm={"audit": 1})
    shop.pages["/0"] = page('<h1>Kettle 0</h1><p id="total">$200</p><p id="sum">$20</p>')
    assert project.visit() == []
    assert "price not extracted" in project.said
    model.script(Fail(401))
    shop.pages["/0"] = shop.pages["/0"].replace("$20<", "$21<")
    assert project.visit() == []


def test_a_field_that_appears_later_is_looked_for_again(project, shop, model, monkeypatch):
    monkeypatch.setattr(model_pass, "VISITS_BETWEEN_LOOKS", 2)
    open_shop(project, shop, 1)
    project.visit()
    model.script(lambda request: read_product(request) | {"colour": "Red"})
    for price in (101, 102):
        shop.pages["/0"] = product("Kettle 0", price, '<p class="colour">Red</p>')
        project.visit()
    assert project.records()[0]["colour"] == "Red"
    assert len(model.requests) == 2


def test_a_selector_is_asked_for_when_values_teach_nothing(project, shop, model):
    def answer(request):
        is_markup = "<h1" in request.page
        return {"selector": "//b"} if is_markup else read_product(request) | {"boxed": True}

    fields = {"name": {"required": True}, "boxed": "boolean"}
    open_shop(project, shop, 4, fields=fields)
    model.script(answer)
    project.visit()
    assert [record["name"] for record in project.records()] == [f"Kettle {n}" for n in range(4)]
    assert [record["boxed"] for record in project.records()] == [True] * 4
    assert project.sql("SELECT count(*) FROM llm_calls WHERE purpose = 'selector'") == [(3,)]
    assert any("//b: it is not valid CSS" in request.prompt for request in model.requests)


def two_prices(number, first, second):
    amounts = f"<span class=a>${first}.00</span> <span class=b>${second}.00</span>"
    box = f"<div class=price>{amounts}</div><button>Add to cart</button>"
    return page(f"<h1>Kettle {number}</h1><p>A fine one.</p>{box}")


def test_a_price_that_the_preset_cannot_decide_is_paid_for_once(project, shop, model):
    shop.pages |= {f"/{n}": two_prices(n, 30 + n, 20 + n) for n in range(5)}
    project.declare(urls=[shop.url + p for p in shop.pages], preset="product")
    model.script(read_second_price)
    project.visit()
    assert [record["price"] for record in project.records()] == [f"2{n}.00" for n in range(5)]
    paid = len(model.requests)

    shop.pages["/3"] = two_prices(3, 33, 19)
    assert project.visit() == [(f"{shop.url}/3", "price", "23.00", "19.00")]
    assert len(model.requests) == paid


def read_second_price(request):
    name, price = re.search(r"(Kettle \d+).*\$(\d+\.00)", request.page, re.DOTALL).groups()
    return {"name": name, "price": price}


def test_a_preset_is_audited_once_for_each_template(project, shop, model):
    def kettle(number, theme):
        body = f"<h1>Kettle {number}</h1><p class=price>$2{number}.00</p><button>Buy now</button>"
        return page(f"<div class={theme}>{body}<p>Made in the {theme} style.</p></div>")

    shop.pages |= {f"/{n}": kettle(n, "plain") for n in range(5)}
    project.declare(urls=[shop.url + p for p in shop.pages], preset="product")
    model.script(read_second_price)
    project.visit()
    shop.pages["/1"] += "<!-- later -->"
    project.visit()
    assert len(model.requests) == 1
    shop.pages |= {f"/{n}": kettle(n, "fancy") for n in range(5)}
    assert project.visit() == []
    assert len(model.requests) == 2


def test_two_audits_in_a_row_overrule_a_preset(project, shop, model):
    def kettle(number):
        deposit = f"<p class=price>$1{number}.00</p><button>Buy now</button>"
        return page(
            f"<h1>Kettle {number}</h1>{deposit}<p>In all: <b class=all>$2{number}.00</b></p>"
        )

    shop.pages |= {f"/{n}": kettle(n) for n in range(5)}
    project.declare(urls=[shop.url + p for p in shop.pages], preset="product")
    model.script(read_second_price)
    project.visit()
    assert [record["price"] for record in project.records()] == [f"2{n}.00" for n in range(5)]
    assert len(model.requests) == 2


@pytest.mark.parametrize("many", [False, True])
def test_a_derived_value_is_asked_for_only_when_its_text_changes(project, shop, model, many):
    def publish(price, words):
        cards = (
            f"<div class=card><h2>{name}</h2><b>${price}</b><p>{words}</p></div>"
            for name in (["Alder", "Birch"] if many else ["Alder"])
        )
        shop.pages["/"] = page("".join(cards))

    def say(mood):
        records = [{"name": name, "mood": mood} for name in ("Alder", "Birch")]
        model.script({"records": records} if many else records[0])

    fields = {"name": {"css": "h2"}, "price": {"type": "price", "css": "b"}}
    listed = {"records": "many", "css": ".card"} if many else {}
    project.declare(urls=[shop.url], fields=fields | {"mood": {"derived": True}}, **listed)
    publish(20, "We love it.")
    say("glad")
    project.visit()
    shop.pages["/"] = shop.pages["/"].replace("<main>", "<nav>New menu</nav><main>")
    say("happy")
    assert project.visit() == []
    assert len(model.requests) == 1
    key = "alder" if many else shop.url
    [mood] = [row for row in project.rows("explain", "shop", key) if row["field"] == "mood"]
    assert (mood["value"], mood["note"].split()[0]) == ("glad", "derived")

    publish(21, "We love it.")
    changes = {change[1:] for change in project.visit()}
    assert changes == {("mood", "glad", "happy"), ("price", "20.00", "21.00")}


def test_the_model_reads_the_markdown_of_the_step_before(project, shop, model, monkeypatch):
    converted = []
    convert = prompt_page.document_blocks
    monkeypatch.setattr(
        prompt_page,
        "document_blocks",
        lambda page, options: converted.append(page.url) or convert(page, options),
    )
    open_shop(project, shop, 8, fields={"name": {"required": True}, "price": "price"})
    project.visit()
    assert (converted, len(model.requests)) == ([f"{shop.url}/{n}" for n in range(3)], 1)
    shop.pages["/1"] = product("Kettle 1", 77)
    project.visit()
    assert len(converted) == 3


TERMS = "A fee of {} pounds is due on the first day of each month, and it is never paid back."


@pytest.mark.parametrize("fields", [{}, {"summary": {"derived": True}}])
def test_the_model_never_copies_a_document_out(project, shop, model, fields):
    def publish(fee):
        shop.pages["/"] = page(f"<h1>Terms</h1><p>{TERMS.format(fee)}</p>")
        model.script({"summary": f"Pay {fee}."})

    publish("five")
    project.declare(urls=[shop.url], preset="document", fields=fields)
    project.visit()
    publish("six")
    assert {change[1] for change in project.visit()} == {"text", *fields}
    shop.pages["/"] = page("<p>Please verify that you are a human to continue.</p>")
    assert project.visit(exit_code=1) == []
    assert len(model.requests) == 2 * len(fields)
    assert not any("- text" in str(request.body) for request in model.requests)
