"""A source file and its visits, written briefly."""

from datetime import UTC, datetime
from uuid import uuid4

from extraction_pipeline.common.records import Record, Repair
from extraction_pipeline.history import Snapshot, Warehouse
from extraction_pipeline.sources import load_source

PAGE = "https://shop.example/kettles"
DEFINITION = f"""
urls: {PAGE}
records: many
key: sku
fields: {{sku: text, name: text, price: price, in_stock: boolean, colour: text, rating: number}}
"""
HOSTILE = (
    "=1+1 <script>alert(1)</script> <img src=https://evil.example/a.png> "
    "![x](https://evil.example/b.png) <!channel> <@U123> @everyone {{ 7*7 }}"
)
REPAIR = Repair("price", PAGE, "it vanished", "known values", [".a"], [".b"], ["1.00"], ["2.00"])


def kettle(price="100.00", sku="k", page=PAGE, **values):
    values = {"name": "Kettle", "price": price, "price_currency": price and "EUR"} | values
    return Record(page, {"sku": sku, **values}, key=sku)


class Watched:
    def __init__(self, settings, name="shop", text=DEFINITION):
        self.settings = settings
        self.path = settings.sources / f"{name}.yaml"
        self.write(text)

    def write(self, text):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(text, encoding="utf-8")

    @property
    def source(self):
        return load_source(self.path)

    def commit(self, *records, at=None, **details):
        snapshot = Snapshot(
            source=self.path.stem,
            visit=uuid4().hex,
            observed_at=at or datetime.now(UTC),
            schema=self.source.table,
            records=list(records),
            **details,
        )
        Warehouse(self.settings).commit(snapshot)
        return snapshot
