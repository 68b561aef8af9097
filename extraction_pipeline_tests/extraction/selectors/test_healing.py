import pytest

from extraction_pipeline.page import Page
from extraction_pipeline_tests.extraction.selectors.visits import (
    KETTLE,
    URL,
    Site,
    cards,
    json_ld,
    page,
    product,
    rows,
)

THREE = [("Steel Kettle", "5"), ("Glass Teapot", "6"), ("Clay Mug", "7")]


def redesigned(price="$24.90", name="Steel Kettle", head="", more=""):
    return (
        f"<head>{head}</head><div class='x9f2k'><section class='k2j4h'><h2 class='q1w2e'>{name}"
        f"</h2><p class='z8x7c'><b>{price}</b></p>{more}</section></div>"
    )


def prices(reading):
    return {row["name"]: row.get("price") for row in rows(reading)}


def test_cards_become_tiles_and_one_price_changes(listing):
    listing.visit(cards(THREE))
    markup = cards([("Steel Kettle", "5"), ("Glass Teapot", "4"), ("Clay Mug", "7")], "tile")
    expected = {"Steel Kettle": "5.00", "Glass Teapot": "4.00", "Clay Mug": "7.00"}
    assert prices(listing.visit(markup)) == expected
    assert listing.repairs[0].field == "(record)"
    learned = listing.stored
    assert prices(listing.visit(markup)) == expected
    assert (listing.repairs, listing.stored) == ([], learned)


def table(items):
    lines = "".join(f"<tr><td>{name}</td><td>${price}</td><td>3</td></tr>" for name, price in items)
    return f"<table><tr><th>Name</th><th>Price</th><th>Left</th></tr>{lines}</table>"


def test_cards_become_a_table_and_every_price_changes(listing):
    listing.visit(cards(THREE))
    reading = listing.visit(table((name, int(price) + 1) for name, price in THREE))
    assert prices(reading) == {"Steel Kettle": "6.00", "Glass Teapot": "7.00", "Clay Mug": "8.00"}


def test_a_listing_heals_though_none_of_its_records_is_known(listing):
    listing.visit(cards(THREE))
    reading = listing.visit(table([("Iron Skillet", 9), ("Copper Pot", 8)]))
    assert prices(reading) == {"Iron Skillet": "9.00", "Copper Pot": "8.00"}


def test_a_record_in_other_markup_is_not_removed(listing):
    listing.visit(cards(THREE))
    reading = listing.visit(cards(THREE).replace('"card"', '"featured"', 1))
    assert (len(reading.records), reading.whole) == (3, True)


def test_a_field_with_no_selector_makes_no_record_seem_overlooked():
    site = Site({"name": {"css": "a"}, "purpose": {}}, many=True, css=".name", key=("name",))
    known = [{"name": verb, "purpose": f"{verb} the transaction"} for verb in ("abort", "begin")]
    entries = "".join(
        "<dt><span class=name><a>{name}</a></span><p>{purpose}</p></dt>".format(**values)
        for values in known
    )
    assert site.selectors().read(Page(f"<dl>{entries}</dl>".encode(), URL), known).whole


def test_a_price_in_other_markup_is_not_called_absent(listing):
    listing.visit(cards(THREE))
    markup = cards(THREE).replace('<span class="price">$6</span>', "<p><b>$4</b></p>")
    assert rows(listing.visit(markup))[1].get("price", "4.00") == "4.00"


def test_known_values_are_found_again_and_the_repair_is_recorded(shop):
    shop.visit(product())
    assert shop.values(redesigned()) == KETTLE
    repair = next(repair for repair in shop.repairs if repair.field == "price")
    assert (repair.url, repair.values_before, repair.values_after) == (URL, ["24.90"], ["24.90"])
    assert "not recognized" in repair.why
    assert "last known values" in repair.how
    assert any(".price" in each for each in repair.selectors_before)
    assert not any(".price" in each for each in repair.selectors_after)


@pytest.mark.parametrize(
    "markup",
    [
        redesigned("$21.00"),
        redesigned("$21.00", more="<p>$4.99 delivery</p>"),
        redesigned("<s>$24.90</s> <i>$21.00</i>", more="<p>Gift box $3.00</p>"),
        redesigned("$21.00", head=json_ld(offers={"price": 21}), more="<p>Lid <b>$24.90</b></p>"),
        redesigned("Price: $21.00", more="<p>Gift box $3.00</p>"),
    ],
)
def test_a_price_may_change_in_the_same_visit_as_the_layout(shop, markup):
    shop.visit(product())
    assert shop.values(markup) == {"name": "Steel Kettle", "price": "21.00"}


def test_of_two_amounts_with_nothing_between_them_neither_is_taken(shop):
    shop.visit(product())
    reading = shop.visit(redesigned("$21.00", more="<p class='m5n6b'><b>$23.00</b></p>"))
    assert rows(reading) == [{"name": "Steel Kettle"}]
    assert "add an example" in reading.unread["price"]


def test_one_renamed_class_is_repaired_from_the_surviving_locators(shop):
    shop.visit(product('<span class="price" itemprop="price">$24.90</span>'))
    assert shop.values(product('<span class="cost" itemprop="price">$9</span>'))["price"] == "9.00"


def test_a_price_that_moves_and_changes_is_never_called_absent(shop):
    shop.visit(product())
    markup = product("").replace("</main>", "<div class='b7c8d'><i>$21.00</i></div></main>")
    assert shop.values(markup).get("price", "21.00") == "21.00"


def test_alternating_layouts_are_both_kept(shop):
    repairs = []
    for markup in [product(), redesigned(), product(), redesigned(), product()]:
        assert shop.values(markup) == KETTLE
        repairs.append(bool(shop.repairs))
    assert repairs == [False, True, False, False, False]


def test_an_address_that_now_holds_another_item_does_not_give_the_old_one():
    def article(title, author, names):
        head = json_ld(headline=title, author={"name": author})
        old = "<p><a href=/old>Rain Is Coming Tomorrow</a> by <i>Jane Roe</i></p>" * (names != "ab")
        body = f"<h1 class={names[0]}>{title}</h1><span class={names[1]}>{author}</span>"
        return f"<head>{head}</head><div class={names}>{body}</div><div>{old}</div>"

    example = {"title": "Rain Is Coming Tomorrow", "author": "Jane Roe"}
    site = Site({"title": "text", "author": "text"}, [example])
    site.visit(article(*example.values(), "ab"))
    new = {"title": "Sun Returns at Last", "author": "John Doe"}
    assert site.values(article(*new.values(), "yz")) == new


def test_a_list_heals_though_its_items_are_reworded():
    old = ["2 cups flour", "1 tsp salt", "3 eggs"]
    site = Site(
        {"title": "text", "ingredients": {"many": True}}, [{"title": "Buns", "ingredients": old}]
    )
    site.visit(page(f"<h1>Buns</h1><ul class=i>{''.join(f'<li>{i}</li>' for i in old)}</ul>"))
    new = ["2 cups plain flour", "1 tsp salt", "3 large eggs", "1 cup milk"]
    steps = "<ol><li>Mix the flour and salt.</li><li>Add 3 eggs.</li></ol>"
    markup = f"<h2>Buns</h2><div>{''.join(f'<p>{i}</p>' for i in new)}</div>{steps}"
    assert site.values(markup) == {"title": "Buns", "ingredients": new}


def test_stock_follows_a_change_of_class():
    site = Site(
        {"name": "text", "in_stock": "boolean"}, [{"name": "Steel Kettle", "in_stock": True}]
    )
    site.visit(product('<p class="in-stock">In stock</p>'))
    assert site.values(product('<p class="sold-out">Sold out</p>'))["in_stock"] is False


def test_a_few_pages_repair_hundreds(shop):
    def catalogue(lay_out):
        return {URL: lay_out("$24.90", "Steel Kettle")} | {
            f"{URL}/{n}": lay_out(f"${n + 10}", f"Item {n}") for n in range(200)
        }

    before = shop.visit_all(catalogue(lambda p, n: product(f'<span class="price">{p}</span>', n)))
    after = shop.visit_all(catalogue(redesigned))
    assert [*map(rows, after.values())] == [*map(rows, before.values())]
    assert sorted(repair.field for repair in shop.repairs) == ["name", "price"]


def test_a_new_title_is_confirmed_by_metadata_that_adds_the_site_s_name():
    site = Site({"title": "text", "author": "text"}, [{"title": "Matcha", "author": "Jane Roe"}])
    site.visit(page('<h1 class="a">Matcha</h1><p class="b">Jane Roe</p>'))
    markup = (
        "<title>Leaf - Sencha, steamed</title><h1>Sencha, steamed</h1><p>By <b>Jane Roe</b></p>"
    )
    assert site.values(markup)["title"] == "Sencha, steamed"
