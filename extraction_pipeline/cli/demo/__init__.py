"""Run the real pipeline against bundled shops that are served on loopback."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import jinja2

from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import RunOutcome, open_runner
from extraction_pipeline.reporting import write_report
from extraction_pipeline.settings import Settings

# Serve a small shop whose prices, stock and design can be changed between visits.
# --------------------------------------------------------------------------------------------------

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)


@dataclass
class Product:
    """Hold one product of a demo shop."""

    name: str
    price: Decimal
    in_stock: bool = True
    was: Decimal | None = None
    gtin: str = ""

    @property
    def slug(self) -> str:
        """Return the product's name as it appears in its URL."""
        return self.name.lower().replace(" ", "-")

    def put_on_sale(self, price: str) -> None:
        """Set a new price, and keep the current one as the former price."""
        self.was, self.price = self.price, Decimal(price)


def opening_stock() -> dict[str, Product]:
    """Return the products that the demo shop starts with, by name."""
    # GS1 keeps the prefix 952 for examples.
    products = [
        Product("Steel Kettle", Decimal("24.90"), gtin="9521000000117"),
        Product("Glass Kettle", Decimal("39.00"), gtin="9521000000223"),
        Product("Copper Kettle", Decimal("89.00"), in_stock=False, gtin="9521000000339"),
        Product("Gooseneck Kettle", Decimal("54.50"), gtin="9521000000445"),
        Product("Travel Kettle", Decimal("18.75"), gtin="9521000000551"),
        Product("Cast Iron Teapot", Decimal("46.00"), gtin="9521000000667"),
    ]
    return {product.name: product for product in products}


def rival_stock() -> dict[str, Product]:
    """Return the rival's products: three of the demo shop's, under other names."""
    same = opening_stock()
    products = [
        Product("Brushed Steel Jug Kettle", Decimal("22.50"), gtin=same["Steel Kettle"].gtin),
        Product("Clear Glass Kettle", Decimal("36.00"), gtin=same["Glass Kettle"].gtin),
        Product("Pour Over Kettle", Decimal("47.00"), gtin=same["Gooseneck Kettle"].gtin),
    ]
    return {product.name: product for product in products}


@dataclass
class Shop:
    """Hold a shop's current products and design, and render its pages."""

    products: dict[str, Product] = field(default_factory=opening_stock)
    design: str = "classic"
    name: str = "The Demo Shop"

    def page(self, path: str) -> str | None:
        """Render the listing or product page at this path, or return None if there is none."""
        if path in ("/", "/kettles"):
            listing = TEMPLATES.get_template(f"{self.design}.html")
            return listing.render(products=list(self.products.values()))
        for product in self.products.values():
            if path == f"/kettles/{product.slug}":
                return TEMPLATES.get_template("product.html").render(
                    product=product, shop=self.name
                )
        return None


@contextmanager
def serve(shop: Shop) -> Iterator[str]:
    """Serve the shop on a free loopback port, and yield its origin."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if (page := shop.page(self.path.partition("?")[0])) is None:
                self.send_error(404)
                return
            body = page.encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Log nothing, because the pipeline reports what it fetched."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


# Run the demo: learn a shop, see it change, repair after a redesign, and compare a rival.
# --------------------------------------------------------------------------------------------------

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
