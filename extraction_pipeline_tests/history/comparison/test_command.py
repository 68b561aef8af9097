import json
from datetime import date, timedelta

import duckdb
import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing, page, product

EAN = "4006381333931"
BUY = "<button>Add to cart</button>"


def json_ld(price, offer=(), **facts):
    offers = {"@type": "Offer", "price": price, "priceCurrency": "USD", **dict(offer)}
    data = json.dumps({"@type": "Product", "name": "Kettle", "offers": offers, **facts})
    return product("Kettle", price, f'{BUY}<script type="application/ld+json">{data}</script>')


def microdata(price, **facts):
    metas = "".join(f'<meta itemprop="{name}" content="{text}">' for name, text in facts.items())
    return page(
        '<div itemscope itemtype="https://schema.org/Product">'
        f'<h1 itemprop="name">Boiler</h1>{metas}'
        '<p itemprop="offers" itemscope itemtype="https://schema.org/Offer">'
        f'$<span itemprop="price">{price}</span></p>{BUY}</div>',
        "Boiler",
    )


def labelled(price, **facts):
    rows = "".join(f"<tr><th>{name}</th><td>{text}</td></tr>" for name, text in facts.items())
    return product("Steel kettle", price, f"{BUY}<table>{rows}</table>")


@pytest.fixture
def visit(project, shop):
    def visit(**pages):
        for name, content in pages.items():
            shop.pages[f"/{name}"] = content
            project.declare(name, urls=[f"{shop.url}/{name}"], preset="product")
        project.cli("run", *pages)
        return [
            (row["source"], row["cheapest"], row["matched_by"]) for row in project.rows("compare")
        ]

    return visit


def test_the_contract_s_rows_and_the_view(project, shop, visit):
    visit(a=json_ld("24.90", gtin13=EAN), b=labelled("19.90", EAN=EAN))
    rows = project.rows("compare")
    assert rows[0].pop("last_seen_at") >= f"{date.today() - timedelta(days=1)}"
    assert rows[0] == {
        "shop": "b",
        "note": "",
        "product": EAN,
        "source": "b",
        "key": f"{shop.url}/b",
        "price": "19.90",
        "currency": "USD",
        "cheapest": True,
        "matched_by": "gtin",
    }
    viewed = project.sql("SELECT source, price::DOUBLE, cheapest FROM compare ORDER BY price")
    assert viewed == [("b", 19.9, True), ("a", 24.9, False)]
    assert project.rows("compare", "a") == []
    project.cli("compare", "nowhere", exit_code=2)
    sold_out = json_ld("9.00", {"availability": "https://schema.org/OutOfStock"}, gtin13=EAN)
    visit(a=sold_out)
    assert project.sql("SELECT source, note FROM compare WHERE NOT cheapest") == [("a", "sold out")]


def test_brand_and_part_number_in_every_markup(project, visit):
    used = {"itemCondition": "https://schema.org/UsedCondition"}
    assert visit(
        a=json_ld("24.90", brand={"@type": "Brand", "name": "Acme"}, mpn="K-100", sku="1"),
        b=microdata("22.00", brand="ACME", mpn="K100", sku="2"),
        c=labelled("21.00", **{"Manufacturer": "Acme", "Manufacturer Part Number": "K 100"}),
        d=json_ld("12.00", used, brand="Acme", mpn="K-100"),
        e=labelled("13.00", Brand="Acme", MPN="K-100", Condition="Refurbished"),
        f=json_ld("14.00", brand="Acme", sku="K-100"),
    ) == [("c", True, "mpn"), ("b", False, "mpn"), ("a", False, "mpn")]


def test_a_part_number_that_appears_is_no_change(project, visit):
    b = json_ld("20.00", brand="Acme", mpn="K-100")
    assert visit(a=json_ld("24.90", brand="Acme", sku="1"), b=b) == []
    log = project.log()
    assert len(visit(a=json_ld("24.90", brand="Acme", sku="1", mpn="K-100"))) == 2
    assert len(visit(b=b)) == 2
    assert project.log() == log


def test_an_isbn_of_ten_digits(visit):
    assert len(
        visit(
            a=json_ld("9.00", isbn="080442957X"),
            b=labelled("8.00", **{"ISBN-10": "0-8044-2957-X"}),
            c=json_ld("7.00", gtin13="9780804429573"),
        )
    ) == len("abc")


def test_a_followed_page_gives_the_part_number_and_a_failed_one_keeps_it(project, shop, visit):
    shop.pages["/list"] = listing(kettle="18.00", toaster="30.00", mixer="40.00")
    shop.pages["/item/kettle"] = json_ld("18.00", brand="Acme", mpn="K-100")
    shop.pages["/item/toaster"] = product("toaster", "30.00", BUY)
    shop.pages["/item/mixer"] = product("mixer", "40.00", BUY)
    follow = {"preset": "product"}
    project.declare("l", urls=[f"{shop.url}/list"], preset="product", records="many", follow=follow)
    project.cli("run")
    wanted = [("l", True, "mpn"), ("a", False, "mpn")]
    assert visit(a=json_ld("20.00", brand="Acme", mpn="K-100")) == wanted
    shop.pages["/item/kettle"] = Answer("Error", 500)
    project.cli("run", "l")
    assert visit() == wanted


def test_declared_fields_and_a_record_that_leaves(project, shop):
    fields = {"name": {"css": ".name"}, "price": {"type": "price", "css": ".price"}}
    fields["ean"] = {"css": ".name"}
    for name, price in (("a", 5), ("b", 6), ("c", 7)):
        shop.pages[f"/{name}"] = listing(**{EAN: price, "x": 1, "y": 2})
        project.declare_listing(f"{shop.url}/{name}", name=name, fields=fields, confirm_removal=2)
    project.cli("run")
    shop.pages["/a"] = listing(x=1, y=2)
    for wanted in ({"b": True, "c": False, "a": False}, {"b": True, "c": False}):
        project.cli("run", "a")
        assert {row["source"]: row["cheapest"] for row in project.rows("compare")} == wanted


def test_confirming_a_suggestion(project, visit):
    assert visit(a=labelled("9.00"), b=labelled("8.00")) == []
    assert "compare --suggest" in project.cli("compare").stderr
    project.settings.comparison.write_text(project.cli("compare", "--suggest").stdout)
    assert visit() == [("b", True, "declared"), ("a", False, "declared")]
    assert project.sql("SELECT source FROM compare WHERE cheapest") == [("b",)]


def test_a_broken_file_stops_no_run_and_is_the_view_s_error(project, visit):
    visit(a=labelled("9.00", EAN=EAN), b=labelled("8.00", EAN=EAN))
    project.settings.comparison.write_text("smae: {}")
    project.cli("run")
    assert "compare.yaml:1: unknown key" in project.cli("compare", exit_code=1).stderr
    with pytest.raises(duckdb.Error, match="Did you mean `same`"):
        project.sql("SELECT count(*) FROM compare")
    project.settings.comparison.unlink()
    project.cli("run")
    assert project.sql("SELECT count(*) FROM compare") == [(2,)]
