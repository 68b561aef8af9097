"""Three visits to the shop: learn it, see it change, and heal after its redesign."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from extraction_pipeline.demo.shop import TEMPLATES, Product, Shop, serve
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import Materialized, open_runner
from extraction_pipeline.reporting import write_report
from extraction_pipeline.settings import Settings


@dataclass
class Scene:
    story: str
    run: Materialized
    rows: list[dict[str, Any]]  # the records of the first visit, then each visit's changes
    repairs: list[dict[str, str]]


@dataclass
class Demo:
    settings: Settings
    shop: Shop
    source: str = "kettles"

    def play(self) -> Iterator[Scene]:
        warehouse = Warehouse(self.settings)
        with open_runner(self.settings, today()) as runner:
            for number, story in enumerate(self._events()):
                run = runner.materialize(self.source, today(), "visit")
                since = min((report.observed_at for report in run.reports), default=None)
                rows = (
                    warehouse.changes(self.source, since)
                    if number
                    else warehouse.records(self.source)
                )
                repairs = [
                    {
                        "repaired": repair.field,
                        "selector before": next(iter(repair.selectors_before), ""),
                        "selector after": next(iter(repair.selectors_after), ""),
                    }
                    for report in run.reports
                    for repair in report.repairs
                ]
                yield Scene(story, run, list(rows), repairs)
        warehouse.publish()

    def write_report(self) -> Path:
        path = self.settings.data / "report.html"
        write_report(self.settings, path)
        return path

    def _events(self) -> Iterator[str]:
        """Change the shop, and say how."""
        products = self.shop.products
        yield "two examples teach the selectors, which find the other products."

        products["Steel Kettle"].put_on_sale("19.90")
        products["Copper Kettle"].in_stock = True
        products["Enamel Kettle"] = Product("Enamel Kettle", Decimal("32.00"))
        del products["Travel Kettle"]
        yield "the shop has a sale, a delivery, a new product and one fewer."

        self.shop.design = "redesigned"
        products["Glass Kettle"].price = Decimal("35.00")
        yield "the shop is redesigned from top to bottom, and one price has changed."


@contextmanager
def open_demo() -> Iterator[Demo]:
    """The data folder outlives the demo, for the user to look into."""
    settings = Settings(Path(tempfile.mkdtemp(prefix="extraction-demo-")).resolve())
    demo = Demo(settings, Shop())
    with serve(demo.shop) as origin:
        settings.sources.mkdir()
        text = TEMPLATES.get_template(f"{demo.source}.yaml").render(origin=origin)
        (settings.sources / f"{demo.source}.yaml").write_text(text + "\n", encoding="utf-8")
        yield demo
