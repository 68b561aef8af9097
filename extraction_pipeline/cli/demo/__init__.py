"""Run the demo: learn a shop, see it change, repair after a redesign, and compare a rival.

The pipeline is the real one, and the two shops are served on loopback. Each visit is printed as it
happens.
"""

import tempfile
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from extraction_pipeline.cli.demo.shop import TEMPLATES, Product, Shop, rival_stock, serve
from extraction_pipeline.cli.output import print_run_summary, say
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import open_runner
from extraction_pipeline.reporting import write_report
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits import VisitSummary

SHOP, RIVAL = "kettles", "rival"


def run_demo(style: str) -> Settings:
    """Run the demo in a new data folder, which is kept afterwards, and return its settings.

    Rows are printed in the format `style`.
    """
    settings = Settings(Path(tempfile.mkdtemp(prefix="extraction-demo-")).resolve())
    settings.sources.mkdir()
    shop, rival = Shop(), Shop(rival_stock(), name="The Rival Shop")
    warehouse = Warehouse(settings)
    with serve(shop) as origin, serve(rival) as rival_origin:
        for name, address in (SHOP, origin), (RIVAL, rival_origin):
            template = TEMPLATES.get_template(f"{name}.yaml")
            text = template.render(origin=address, products=rival.products.values())
            (settings.sources / f"{name}.yaml").write_text(text + "\n", encoding="utf-8")
        with open_runner(settings, today()) as runner:
            for number, (source, story) in enumerate(_change_shops(shop, rival), 1):
                say(f"\nVisit {number}: {story}")
                run = runner.materialize(source, today(), "visit")
                print_run_summary(source, run)
                if run.error:
                    raise PipelineError("The demo cannot go on.")
                if source == SHOP:
                    _print_visit(warehouse, run.reports[0], style, is_first=number == 1)
    if style == "table":
        _print_comparison(warehouse)
    report, browsable = settings.data / "report.html", settings.data / "browse.html"
    write_report(settings, report)
    write_report(settings, browsable, browse=True)
    say(f"\nThe report: {report}")
    say(f"Each record's history: {browsable}")
    say(f"Look around: extraction-pipeline --data {settings.data} records")
    return settings


def _change_shops(shop: Shop, rival: Shop) -> Iterator[tuple[str, str]]:
    """Change the shops step by step. Yield the source to visit after each step, and its story."""
    products = shop.products
    yield SHOP, "two examples teach the selectors, which find the other products."

    products["Steel Kettle"].put_on_sale("19.90")
    products["Copper Kettle"].in_stock = True
    products["Enamel Kettle"] = Product("Enamel Kettle", Decimal("32.00"), gtin="9521000000773")
    del products["Travel Kettle"]
    yield SHOP, "the shop has a sale, a delivery, a new product and one fewer."

    shop.design = "redesigned"
    products["Glass Kettle"].price = Decimal("35.00")
    yield SHOP, "the shop is redesigned from top to bottom, and one price has changed."

    yield RIVAL, "a preset reads a rival's product pages, with no examples."

    rival.products["Clear Glass Kettle"].put_on_sale("29.95")
    rival.products["Pour Over Kettle"].price = Decimal("49.90")
    yield RIVAL, "the rival undercuts one price and raises another."


def _print_visit(warehouse: Warehouse, visit: VisitSummary, style: str, *, is_first: bool) -> None:
    """Print the first visit's records, or a later one's changes. A table shows the repairs too."""
    rows = warehouse.records(SHOP) if is_first else warehouse.changes(SHOP, visit.observed_at)
    if style != "table":
        write_rows([rows], style)
        return
    repairs = [
        {
            "repaired": repair.field,
            "selector before": next(iter(repair.selectors_before), ""),
            "selector after": next(iter(repair.selectors_after), ""),
        }
        for repair in visit.repairs
    ]
    write_rows([repairs, (row["record"] if is_first else _brief(row) for row in rows)], style)


def _brief(change: Row) -> Row:
    values = {name: change[name] if change["field"] else None for name in ("field", "old", "new")}
    return {"key": change["key"], "kind": change["kind"], **values}


def _print_comparison(warehouse: Warehouse) -> None:
    say("\nThe two shops' products are matched by their barcodes:")
    rows = (
        {name: getattr(offer, name) for name in ("product", "source", "name", "price")}
        | {"": "cheapest" if offer.cheapest else offer.note}
        for offer in warehouse.compare().offers
    )
    write_rows([rows], "table")
