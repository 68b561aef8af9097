import pytest

from extraction_pipeline.extraction.paths import infer_table
from extraction_pipeline_tests.extraction.paths.documents import KETTLES, Visits, page_of, pdf, rss


def types_of(content):
    return {name: field.type for name, field in infer_table(page_of(content)).fields.items()}


def test_json_s_values_give_the_types():
    row = {"id": 1, "zip": "10115", "unitPrice": 3, "score": 0.5, "ok": True, "day": "2026-03-01"}
    row |= {"at": "2026-03-01T10:00:00Z", "home": "https://a.example/", "maker": {"name": "Acme"}}
    assert types_of([row]) == {
        "id": "integer",
        "zip": "text",
        "unit_price": "price",
        "score": "number",
        "ok": "boolean",
        "day": "date",
        "at": "datetime",
        "home": "url",
        "maker_name": "text",
    }


def test_a_table_s_text_gives_the_types():
    table = "Code,Ref,Left,Total,Weight (kg),Room\n12,007,4,$5.00,1.5,12 A\n13,008,0,$7.25,2,3 B\n"
    assert types_of(table) == {
        "code": "text",
        "ref": "text",
        "left": "integer",
        "total": "price",
        "weight_kg": "number",
        "room": "text",
    }


def test_a_gap_in_a_column_leaves_its_type():
    table = (
        "Land,Price,Left,Seen,\nDE,5.50,4,14 Mar 2026,\nNA,on request,n/a,-,\nFR,7,2,2026/03/15,\n"
    )
    types = types_of(table)
    assert types == {"land": "text", "price": "price", "left": "integer", "seen": "date"}
    assert Visits(types, key=["land"]).read(table)[1] == {"land": "NA", "left": None, "seen": None}


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (KETTLES, ["sku"]),
        (rss("Tea", "Cake"), ["id"]),
        ("Town,Visitors\nBath,4\nYork,9\n", ["town"]),
        ("Town,Day,Visitors\nBath,Mon,4\nBath,Tue,9\nYork,Mon,1\n", ["town", "day"]),
        ("Town,Year,Visitors\nBath,2024,4\nBath,2025,9\nYork,2024,1\n", ["town", "year"]),
        ("Town,Visitors,Year\nBath,4,2024\nBath,9,2025\nYork,1,2024\n", ["town", "year"]),
        ("Rank,Club,Points\n1,Bath,40\n2,York,38\n", ["club"]),
        ("Part ID,Name\n7,Lid\n9,Spout\n", ["part_id"]),
        (
            {code: {"buy": n, "sell": 2 * n} for n, code in enumerate(["usd", "gbp", "yen"])},
            ["key"],
        ),
    ],
)
def test_the_key_tells_the_rows_apart_and_is_no_measure(content, key):
    assert infer_table(page_of(content)).key == key


FACETS = [{"value": f"brand {n}", "count": n} for n in range(30)]


@pytest.mark.parametrize(
    ("content", "path"),
    [
        ({"facets": {"brand": FACETS}, "results": KETTLES}, "results"),
        ({"data": KETTLES, "included": FACETS}, "data"),
        ({"filters": FACETS}, "filters"),
        (
            [{"name": "Hot", "items": KETTLES[:2]}, {"name": "Tin", "items": KETTLES[2:]}],
            "[].items[]",
        ),
        ({"all": [{"name": "Steel", "variants": KETTLES}]}, "all"),
    ],
)
def test_the_records_are_not_the_lists_beside_or_around_them(content, path):
    assert infer_table(page_of(content)).path == path


def test_a_pdf_s_table_needs_no_grid_unless_a_cell_wraps():
    rows = [["Code", "Item", "Left"], *([f"K{n}", f"Kettle {n}", str(n or "")] for n in range(70))]
    found = page_of(pdf(["Stock"], rows, borders_layout="NONE")).document["rows"]
    assert [list(row.values()) for row in found] == rows[1:]
    rows[5][1] = "A kettle with a name that is far too long for one line of its column"
    assert page_of(pdf(["Stock"], rows, borders_layout="NONE")).document["rows"] is None


def test_one_thing_with_a_list_of_pictures_is_one_record():
    table = infer_table(page_of(KETTLES[0] | {"images": [{"src": "a.jpg"}, {"src": "b.jpg"}]}))
    assert not table.many and table.fields["images_src"].many


def test_what_is_inferred_can_be_read():
    posts = [
        {"id": n, "title": {"rendered": f"Tea &amp; {n}"}, "a b": n, "a_b": -n, "_links": {"x": 1}}
        for n in (1, 2)
    ]
    table = infer_table(page_of({"posts": posts}))
    visits = Visits(table.fields, key=table.key, path=table.path)
    assert visits.read({"posts": posts})[1] == {"id": 2, "title": "Tea & 2", "a_b": 2, "a_b_2": -2}
