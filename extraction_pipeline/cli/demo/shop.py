"""Serve a small shop on loopback, whose prices, stock and design can be changed between visits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import jinja2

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
