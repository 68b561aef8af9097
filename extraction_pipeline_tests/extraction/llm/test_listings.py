import pytest

from extraction_pipeline.page import Page
from extraction_pipeline.sanitizing import finish_records
from extraction_pipeline.sources import schema_of
from extraction_pipeline_tests.extraction.llm.pages import (
    FIELDS,
    LISTING,
    cards,
    listed,
    page,
    prices,
    reasons,
)

ITEMS = [("Ash", "$5"), ("Birch", ""), ("Cedar", "$7"), ("Damson", "$8")]
LAYOUTS = {
    "cards": cards(*ITEMS, before="<p>Vouchers from $7</p>", after="<p>Gift wrap $7</p>"),
    "table": page(f"<table>{''.join(f'<tr><td>{n}<td>{p}' for n, p in ITEMS)}</table>"),
    "headings": page("".join(f"<h2>{name}</h2><p>{price}</p>" for name, price in ITEMS)),
    "paragraphs": page("".join(f"<p>{name}</p><p>{price}</p>" for name, price in ITEMS)),
    "price first": page("".join(f"<p>{price}</p><p>{name}</p>" for name, price in ITEMS)),
    "one block": Page(" / ".join(f"{n} {p}" for n, p in ITEMS).encode(), "a.txt", kind="text"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_record_keeps_its_own_values(read, layout):
    reading = read(LAYOUTS[layout], LISTING, listed(*ITEMS))
    assert prices(reading) == {"Ash": "5.00", "Birch": None, "Cedar": "7.00", "Damson": "8.00"}
    assert reading.whole


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("borrowed", ["$5", "$7"])
def test_a_neighbours_price_is_rejected(read, layout, borrowed):
    reply = listed(*((name, price or borrowed) for name, price in ITEMS))
    reading = read(LAYOUTS[layout], LISTING, reply)
    assert prices(reading) == {"Ash": "5.00", "Birch": "unread", "Cedar": "7.00", "Damson": "8.00"}
    assert reasons(reading) == ["is on the page, but not with this record"]


def test_the_price_of_a_card_that_the_model_skipped_is_not_borrowed(read):
    reading = read(LAYOUTS["cards"], LISTING, listed(ITEMS[0], ("Birch", "$7"), ITEMS[3]))
    assert prices(reading)["Birch"] == "unread"


def test_a_price_from_a_banner_is_no_records_price(read):
    document = cards(("Ash", "ask"), ("Birch", "ask"), before="<p>Vouchers from $7</p>")
    reading = read(document, LISTING, listed(("Ash", "$7"), ("Birch", "$7")))
    assert prices(reading) == {"Ash": "unread", "Birch": "unread"}


def test_a_name_inside_another_name_finds_its_own_card(read):
    document = cards(("Steel Kettle", "$9"), ("Kettle", "$5"))
    reading = read(document, LISTING, listed(("Steel Kettle", "$9"), ("Kettle", "$9")))
    assert prices(reading) == {"Steel Kettle": "9.00", "Kettle": "unread"}


def test_variants_that_share_a_name_stay_apart(read):
    rows = [("Shirt", str(30 + number), f"${100 + number % 3}") for number in range(40)]
    document = cards(*((name, f"size {size}, {price}") for name, size, price in rows))
    schema = schema_of({**FIELDS, "size": "text"}, many=True, key=["name", "size"])
    reply = [{"name": name, "size": size, "price": price} for name, size, price in rows]
    reading = read(document, schema, reply)
    found = [(record.values["size"], record.values["price"]) for record in reading.records]
    assert found == [(size, f"{price[1:]}.00") for _, size, price in rows]


def test_a_heading_gives_its_value_to_the_records_under_it(read):
    def section(title, *names):
        inner = "".join(f"<li><b>{name}</b><p>$5</p></li>" for name in names)
        return f"<h2>{title}</h2><ul>{inner}</ul>"

    document = page(section("Trees", "Ash", "Birch", "Cedar") + section("Herbs", "Dill", "Mint"))
    groups = {"Ash": "Trees", "Birch": "Herbs", "Cedar": "Trees", "Dill": "Herbs", "Mint": "Herbs"}
    schema = schema_of({**FIELDS, "group": "text"}, many=True, key=["name"])
    reply = [{"name": name, "price": "$5", "group": group} for name, group in groups.items()]
    reading = read(document, schema, reply)
    found = {record.values["name"]: record.values.get("group") for record in reading.records}
    assert found == {**groups, "Birch": None}


def test_a_record_cannot_take_another_records_link(read):
    document = cards(*((f"<a href=/{name}>{name}</a>", "$5") for name in ("Ash", "Birch", "Cedar")))
    schema = schema_of({**FIELDS, "url": "url"}, many=True, key=["url"])
    links = {"Ash": "/Ash", "Birch": "/Cedar", "Cedar": "/Cedar"}
    reply = [{"name": name, "price": "$5", "url": url} for name, url in links.items()]
    assert prices(read(document, schema, reply)) == {"Ash": "5.00", "Cedar": "5.00"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_known_record_that_the_model_skips_is_not_removed(read, layout):
    before = read(LAYOUTS[layout], LISTING, listed(*ITEMS)).records
    reading = read(LAYOUTS[layout], LISTING, listed(*ITEMS[:2], ITEMS[3]), before)
    assert not reading.whole
    assert "left out 1 known record" in reading.problem


def test_a_record_that_is_only_mentioned_now_can_be_removed(read):
    both = [("Steel Kettle", "$9"), ("Kettle", "$5"), ("Pot", "$6")]
    before = read(cards(*both), LISTING, listed(*both)).records
    document = cards(both[0], both[2], before="<p>The best kettle shop in town</p>")
    assert read(document, LISTING, listed(both[0], both[2]), before).whole


def test_a_listing_that_is_really_empty_is_whole(read):
    reading = read(page("<p>Nothing matches your search.</p>"), LISTING, [])
    assert (reading.records, reading.whole) == ([], True)


def test_an_invented_record_costs_the_real_ones_nothing(read):
    reading = read(LAYOUTS["cards"], LISTING, listed(("Elm", "$8"), *ITEMS))
    assert prices(reading) == {"Ash": "5.00", "Birch": None, "Cedar": "7.00", "Damson": "8.00"}


def test_a_shorter_copy_of_a_name_is_the_same_record(read):
    both = [("Steel Kettle, 1.7 l", "$9"), ("Pot", "$6")]
    before = read(cards(*both), LISTING, listed(*both)).records
    reading = read(cards(*both), LISTING, listed(("Steel Kettle", "$9"), both[1]), before)
    assert prices(reading) == {"Steel Kettle, 1.7 l": "9.00", "Pot": "6.00"}


def test_a_record_whose_required_value_fails_is_held_and_not_removed(read):
    fields = {**FIELDS, "price": {"type": "price", "required": True}}
    schema = schema_of(fields, many=True, key=["name"])
    reading = read(LAYOUTS["cards"], schema, listed(("Ash", "$5"), ("Cedar", "$70")))
    finished = finish_records(schema, reading.records)
    assert ([record.key for record in finished.records], finished.held_keys) == (["ash"], {"cedar"})


def test_a_known_record_that_loses_part_of_its_key_is_not_removed(read):
    schema = schema_of({**FIELDS, "size": "text"}, many=True, key=["name", "size"])
    document = cards(("Ash", "small"), ("Birch", "large"))
    ash, birch = {"name": "Ash", "size": "small"}, {"name": "Birch", "size": "large"}
    before = read(document, schema, [ash, birch]).records
    assert not read(document, schema, [ash, {**birch, "size": "big"}], before).whole
