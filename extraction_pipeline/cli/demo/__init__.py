"""Run the demo: learn a shop, see it change, repair after a redesign, and compare a rival.

The command `demo` prints each step. The pipeline is the real one, and the two shops are served on
loopback.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from extraction_pipeline.cli.demo.shop import TEMPLATES, Product, Shop, rival_stock, serve
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import RunOutcome, open_runner
from extraction_pipeline.reporting import write_report
from extraction_pipeline.settings import Settings

RIVAL = "rival"


@dataclass
class DemoStep:
    """Hold one step of the demo: its caption, its run and the rows to show."""

    story: str
    run: RunOutcome
    rows: list[dict[str, Any]]  # the records of the first visit, then each visit's changes
    repairs: list[dict[str, str]]
    source: str = "kettles"


@dataclass
class Demo:
    """Change the two shops step by step, and visit after each step."""

    settings: Settings
    shop: Shop
    source: str = "kettles"
    rival: Shop = field(default_factory=lambda: Shop(rival_stock(), name="The Rival Shop"))

    def play(self) -> Iterator[DemoStep]:
        """Run every visit of the demo, and yield the result of each."""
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
                yield DemoStep(story, run, list(rows), repairs)
            for story in self._rival_events():
                yield DemoStep(story, runner.materialize(RIVAL, today(), "visit"), [], [], RIVAL)
        warehouse.publish()

    def comparison(self) -> list[dict[str, Any]]:
        """Return the price comparison of the two shops, as rows to print."""
        return [
            {
                "product": offer.product,
                "source": offer.source,
                "name": offer.name,
                "price": offer.price,
                "": "cheapest" if offer.cheapest else offer.note,
            }
            for offer in Warehouse(self.settings).compare().offers
        ]

    def write_report(self) -> Path:
        """Write the plain and the browsable report, and return the plain one's path."""
        path = self.settings.data / "report.html"
        write_report(self.settings, path)
        write_report(self.settings, path.with_name("browse.html"), browse=True)
        return path

    def _events(self) -> Iterator[str]:
        """Change the shop, and say how."""
        products = self.shop.products
        yield "two examples teach the selectors, which find the other products."

        products["Steel Kettle"].put_on_sale("19.90")
        products["Copper Kettle"].in_stock = True
        products["Enamel Kettle"] = Product("Enamel Kettle", Decimal("32.00"), gtin="9521000000773")
        del products["Travel Kettle"]
        yield "the shop has a sale, a delivery, a new product and one fewer."

        self.shop.design = "redesigned"
        products["Glass Kettle"].price = Decimal("35.00")
        yield "the shop is redesigned from top to bottom, and one price has changed."

    def _rival_events(self) -> Iterator[str]:
        """Change the rival's shop, and say how."""
        products = self.rival.products
        yield "a preset reads a rival's product pages, with no examples."

        products["Clear Glass Kettle"].put_on_sale("29.95")
        products["Pour Over Kettle"].price = Decimal("49.90")
        yield "the rival undercuts one price and raises another."


@contextmanager
def open_demo() -> Iterator[Demo]:
    """Serve both shops, write their source files to a new data folder, and yield the demo.

    The folder is kept afterwards, for the user to look into.
    """
    settings = Settings(Path(tempfile.mkdtemp(prefix="extraction-demo-")).resolve())
    demo = Demo(settings, Shop())
    with serve(demo.shop) as origin, serve(demo.rival) as rival_origin:
        settings.sources.mkdir()
        for name, address in (demo.source, origin), (RIVAL, rival_origin):
            template = TEMPLATES.get_template(f"{name}.yaml")
            text = template.render(origin=address, products=demo.rival.products.values())
            (settings.sources / f"{name}.yaml").write_text(text + "\n", encoding="utf-8")
        yield demo
