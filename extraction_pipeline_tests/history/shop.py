"""Snapshots of a small shop, written briefly."""

from datetime import UTC, datetime, timedelta

from extraction_pipeline.common.records import Record, Repair
from extraction_pipeline.history import Snapshot
from extraction_pipeline.sources import Field, Schema

PAGE = "https://shop.example/kettles"


def schema(key=("name",), css=None, **fields):
    declared = {"name": "text", "price": "price"} | fields
    specs = {name: Field.model_validate(spec) for name, spec in declared.items() if spec}
    return Schema(fields=specs, many=True, key=key, css=css)


SHOP = schema()


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)


def item(name, page=PAGE, key=None, evidence=None, **values):
    return Record(page, {"name": name, **values}, evidence or {}, key or name)


def priced(**prices):
    return [item(name, price=price) for name, price in prices.items()]


def visit(number, records, schema=SHOP, **details):
    """The visit of one day. `records` may be a string, in which each letter is a record."""
    return Snapshot(
        **{
            "source": "shop",
            "visit": f"visit-{number}",
            "observed_at": day(number),
            "schema": schema,
            "definition": schema.fingerprint,
            "records": [item(each) if isinstance(each, str) else each for each in records],
        }
        | details
    )


def repair(field):
    return Repair(field, PAGE, "it vanished", "known values", [".a"], [".b"], ["1.00"], ["1.00"])


def log(warehouse, since=2, columns=("key", "kind", "field", "old", "new")):
    rows = warehouse.changes("shop", day(since))
    return [tuple(row[column] for column in columns) for row in rows]


def causes(warehouse, since=2):
    return log(warehouse, since, ("key", "kind", "field", "cause"))


def table(warehouse, as_of=None, source="shop"):
    return [row["record"] for row in warehouse.records(source, as_of and day(as_of))]


def names(warehouse, as_of=None):
    return "".join(record["name"] for record in table(warehouse, as_of))
