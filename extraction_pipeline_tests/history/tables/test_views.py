import shutil
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest

from extraction_pipeline.errors import PipelineError
from extraction_pipeline_tests.history.shop import day, item, priced, schema, table, visit

OFFER = {"type": "object", "many": True, "fields": {"price": "price", "on": {"many": True}}}
TYPED = {
    "integer": (2**40, 2**40),
    "number": (0.1, 0.1),
    "decimal": ("-1234567890123456.125", Decimal("-1234567890123456.125")),
    "boolean": (False, False),
    "date": ("2026-01-31", date(2026, 1, 31)),
    "datetime": ("2026-01-31T08:30:00+00:00", datetime(2026, 1, 31, 8, 30)),
    "text": ('null "é"\n\x00', 'null "é"\n\x00'),
}


def test_columns_have_the_fields_types(warehouse, published):
    fields = {kind: kind for kind in TYPED}
    fields |= {f"{kind}s": {"type": kind, "many": True} for kind in TYPED}
    values = {kind: stored for kind, (stored, _) in TYPED.items()}
    values |= {f"{kind}s": [stored] for kind, (stored, _) in TYPED.items()}
    warehouse.commit(visit(1, [item("A", **values), item("B")], schema(**fields)))

    expected = [typed for _, typed in TYPED.values()]
    columns = ", ".join(f'"{name}"' for name in fields)
    assert published(f"SELECT {columns} FROM latest.shop ORDER BY name") == [
        (*expected, *([each] for each in expected)),
        (None,) * len(fields),
    ]


def test_objects_are_structs_at_any_depth(warehouse, published):
    nested = schema(seller={"type": "object", "fields": {"offers": OFFER}})
    offers = [{"price": "5.00", "price_currency": "EUR", "on": ["Mon"]}, {}]
    warehouse.commit(visit(1, [item("A", seller={"offers": offers}), item("B")], nested))
    typed = [offers[0] | {"price": Decimal(5)}, dict.fromkeys(offers[0])]
    assert published("SELECT seller FROM latest.shop ORDER BY name") == [
        ({"offers": typed},),
        (None,),
    ]


def test_decimals_get_the_places_that_they_need(warehouse, published):
    warehouse.commit(visit(1, priced(A="24.90")))
    assert published("SELECT price::VARCHAR FROM latest.shop") == [("24.90",)]
    warehouse.commit(visit(2, priced(A="0.00001234")))
    warehouse.commit(visit(3, priced(A="0.125")))
    assert published("SELECT min(price) FROM history.shop") == [(Decimal("0.00001234"),)]


def test_history_has_each_version_with_its_span(warehouse, published):
    for number, records in enumerate([priced(A="1.00"), "A", priced(A="2.00"), "", "A"], 1):
        warehouse.commit(visit(number, records))
    assert published(
        "SELECT price, day(valid_from), day(valid_to) FROM history.shop ORDER BY 2"
    ) == [
        (1, 1, 3),
        (2, 3, 4),
        (None, 5, None),
    ]


def test_any_text_can_name_a_field(warehouse):
    odd = ["select", "key", "text", "parts", "valid_from", "Name", "a\"b'; --", "a.b/c~", "*", "0"]
    odd += ["$1", "?", "価格 {x}", ""]
    values = {name: f"value of {name}" for name in odd}
    fields = dict.fromkeys(odd, "text")
    declared = schema(price=None, inner={"type": "object", "fields": fields})
    declared.fields.update(declared.fields["inner"].fields)
    record = item("A", inner=values)
    record.values.update(values)
    warehouse.commit(visit(1, [record], declared, source="My-shop.2"))

    assert table(warehouse, source="My-shop.2") == [record.values]
    [row] = warehouse.query('FROM history."My-shop.2"')
    assert list(row["inner"].values()) == list(values.values())
    assert [row[{"Name": "Name_", "": "_"}.get(name, name)] for name in odd] == [*values.values()]
    assert (row["name"], row["valid_from_"]) == ("A", day(1))
    assert len(warehouse.query('FROM latest."My-shop.2"')) == 1


def test_the_copy_needs_nothing_beside_it(warehouse, settings, tmp_path):
    warehouse.commit(visit(1, priced(A="1.00")))
    warehouse.publish()
    moved = shutil.move(settings.published, tmp_path / "moved.duckdb")
    shutil.rmtree(settings.data)
    with duckdb.connect() as db:
        db.execute(f"ATTACH '{moved}' AS mine (READ_ONLY)")
        for name in ("latest.shop", "history.shop", "changes", "snapshots"):
            assert db.execute(f"SELECT count(*) FROM mine.{name}").fetchall() == [(1,)]
        sql = "SELECT tags.storage_version FROM duckdb_databases() WHERE database_name = 'mine'"
        assert db.execute(sql).fetchall() == [("v1.4.0+",)]


def test_query_cannot_write(warehouse):
    warehouse.commit(visit(1, "A"))
    with pytest.raises(duckdb.Error, match="read-only"):
        warehouse.query("DELETE FROM feed")


def test_records_export_typed_as_of_any_time(warehouse, tmp_path):
    warehouse.commit(visit(1, priced(B="2.00", A="1.00")))
    warehouse.commit(visit(2, priced(A="3.00")))
    file = tmp_path / "o'clock.parquet"
    assert warehouse.export_records("shop", file, day(1)) == 2
    assert duckdb.read_parquet(str(file)).select("name", "price").fetchall() == [("A", 1), ("B", 2)]
    assert warehouse.export_records("shop", file) == 1


def test_the_feed_exports_from_a_cursor(warehouse, tmp_path):
    file = tmp_path / "feed.parquet"
    warehouse.commit(visit(1, "AB"))
    cursor = warehouse.export_feed(["shop"], file)
    warehouse.commit(visit(1, "X", source="other"))
    warehouse.commit(visit(2, "ABC"))
    cursor = warehouse.export_feed(["shop"], file, cursor)
    assert duckdb.read_parquet(str(file)).select("sequence", "key").fetchall() == [(4, "C")]
    assert warehouse.export_feed(["shop"], file, cursor) == cursor == 4
    assert warehouse.export_changes(["shop", "other"], file) == 4


def test_an_export_that_cannot_be_written_says_so(warehouse, tmp_path):
    warehouse.commit(visit(1, "A"))
    with pytest.raises(PipelineError, match=r"Cannot write .*nowhere"):
        warehouse.export_records("shop", tmp_path / "nowhere" / "shop.parquet")
    with pytest.raises(PipelineError, match="other has no records"):
        warehouse.export_records("other", tmp_path / "other.parquet")
