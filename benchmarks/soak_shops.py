"""Simulate shops for soak.py, which change their prices and design, and sometimes misbehave.

Each shop also knows what it really sells, so that the pipeline's table can be checked against that.
"""

import json
import random
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

PAGE_SIZE = 8
# The chance of each event before a visit. A jump is a real twentyfold rise of one price.
FAULT_RATE, REDESIGN_RATE, SHUFFLE_RATE, BIG_SALE_RATE, JUMP_RATE = 0.5, 0.08, 0.3, 0.05, 0.05
FINISHES = ["Steel", "Glass", "Copper", "Enamel", "Iron", "Clay", "Brass", "Slate"]
WARES = ["Kettle", "Teapot", "Skillet", "Saucepan", "Grinder", "Toaster"]
ERROR_PAGES = {
    "500": (500, "<h1>Internal error</h1>"),
    "403": (403, "<h1>Forbidden</h1>"),
    "404": (404, "<h1>Not found</h1>"),
    "robot check": (200, "<title>Just a moment</title><h1>Verify that you are human</h1>"),
    "soft 404": (200, "<title>Shop</title><h1>Sorry, this page was not found</h1>"),
    "maintenance": (200, "<title>Shop</title><h1>Back soon</h1><p>Orders over $50 ship free.</p>"),
    "empty grid": (200, "<title>Shop</title><main><p>Something went wrong</p><ul></ul></main>"),
    "blank": (200, ""),
}
PLACEHOLDERS = {
    "prices of zero": {"price": "0.00"},
    "prices of all nines": {"price": "999999.00"},
    "unfilled names": {"name": "{{ title }}"},
    "undefined names": {"name": "undefined"},
}
# The pipeline rightly stores these if two runs see them, so each is shown to only one run.
PASSING_FAULTS = ("hundredfold prices", "one price for all")
# Each layout has the markup of the list and of one item. A redesign renames the classes a to e.
LAYOUTS = [
    (
        '<ul class="{a}">{items}</ul>',
        '<li class="{b}"><h2 class="{c}">{name}</h2>{was}'
        '<span class="{d}">{price}</span><p class="{e}">{stock}</p></li>',
    ),
    (
        '<table class="{a}"><tr><th>Item<th>Stock<th>Price{items}</table>',
        "<tr><td>{name}<td>{stock}<td>{was} {price}",
    ),
    (
        '<div class="{a}">{items}</div>',
        '<div class="{b}"><div><i>$4.99 delivery</i><em class="{e}">{stock}</em></div>'
        '<div>{was}<b class="{d}">{price}</b></div><div><h3 class="{c}">{name}</h3></div></div>',
    ),
    (
        "<section>{items}</section>",
        '<article><header><strong class="{c}">{name}</strong></header>'
        "<dl><dt>Price<dd>{was} <span>{price}</span><dt>Stock<dd>{stock}</dl></article>",
    ),
]

Product = dict[str, object]
Table = dict[str, Product]


class Answer(NamedTuple):
    """Hold an HTTP response."""

    status: int
    text: str
    location: str = ""


class Shop:
    """Simulate a listing of two or three pages, which is read by selectors from examples."""

    faults = (
        "error page",
        "cut off",
        "short list",
        "repeated rows",
        *PLACEHOLDERS,
        *PASSING_FAULTS,
    )
    size = 14

    def __init__(self, seed: float, url: str) -> None:
        self.random, self.url = random.Random(seed), url
        self.products: list[Product] = []
        self.fault, self.faulty_page, self.error = "", 0, ""
        self.made = 0
        self.redesign()
        for _ in range(self.size):
            self.add_product()
        self.start_sale(self.products[0])

    def source(self) -> dict[str, object]:
        """Return the keys of a source file that watches this shop."""
        shown = (each | {"in_stock": stock_text(each)} for each in self.products[:2])
        return {
            "urls": [self.url],
            "records": "many",
            "key": ["name"],
            "fields": {
                "name": "text",
                "price": "price",
                "list_price": {"type": "price", "required": False},
                "in_stock": "boolean",
            },
            "examples": [
                {"url": self.url, "values": {k: v for k, v in each.items() if v}} for each in shown
            ],
            "paginate": {"next": "a[rel=next]"},
        }

    def truth(self) -> Table:
        """Return the real products, by the key that the pipeline should give them."""
        return {str(each["name"]).lower(): each for each in self.products}

    def redesign(self) -> None:
        self.layout = self.random.choice(LAYOUTS)
        self.classes = {slot: f"css-{self.random.getrandbits(24):06x}" for slot in "abcde"}

    def add_product(self) -> None:
        self.made += 1
        name = f"{self.random.choice(FINISHES)} {self.random.choice(WARES)} No. {self.made}"
        stock = self.made % 4 != 2
        self.products.append(
            {"name": name, "price": self.new_price(), "list_price": None, "in_stock": stock}
        )

    def new_price(self) -> str:
        return f"{self.random.randrange(4000, 20000) / 100:.2f}"

    def start_sale(self, product: Product) -> None:
        product["list_price"] = product["list_price"] or product["price"]
        product["price"] = f"{float(product['list_price']) * 0.7:.2f}"

    def next_day(self) -> Counter[str]:
        """Change the shop for its next visit, and count the events. No two faults come in a row."""
        chance, events = self.random.random, Counter[str]()
        is_big_sale = chance() < BIG_SALE_RATE
        events["sales of everything"] += is_big_sale
        for product in self.products:
            if is_big_sale or chance() < 0.05:
                self.start_sale(product)
            elif product["list_price"] and chance() < 0.3:
                product["price"], product["list_price"] = product["list_price"], None
                events["sales that end"] += 1
            elif not product["list_price"] and chance() < 0.1:
                product["price"] = self.new_price()
            if chance() < 0.05:
                product["in_stock"] = not product["in_stock"]
        events += self.rearrange()
        is_faulty = not self.fault and chance() < FAULT_RATE
        self.fault = self.random.choice(self.faults) if is_faulty else ""
        self.faulty_page = self.random.randrange(self.page_count())
        self.error = self.random.choice(list(ERROR_PAGES))
        if self.fault:
            events[self.fault] += 1
        elif chance() < JUMP_RATE:
            product = self.random.choice(self.products)
            if float(product["price"]) < 200:
                product.update(price=f"{float(product['price']) * 20:.2f}", list_price=None)
                events["true twentyfold prices"] += 1
        return events

    def rearrange(self) -> Counter[str]:
        """Remove, add and shuffle products, or redesign the shop, and count the events."""
        chance, events = self.random.random, Counter[str]()
        self.products = [each for each in self.products if chance() > 0.02]
        if chance() < 0.3 or len(self.products) < self.size - 2:
            self.add_product()
        if chance() < SHUFFLE_RATE:
            self.random.shuffle(self.products)
            events["shuffles"] += 1
        if chance() < REDESIGN_RATE:
            self.redesign()
            events["redesigns"] += 1
        return events

    def page_count(self) -> int:
        return -(-len(self.products) // PAGE_SIZE)

    def answer(self, page: int) -> Answer:
        """Return the response for a page number, with today's fault if it is on that page."""
        fault = self.fault if page == self.faulty_page else ""
        if fault == "error page":
            return Answer(*ERROR_PAGES[self.error])
        text = self.page(page, fault)
        if fault == "cut off":
            return Answer(200, text[: text.rindex("$") + 2] + "<br><b>Fatal error</b>: no memory")
        return Answer(200, text)

    def page(self, page: int, fault: str) -> str:
        products = self.products[page * PAGE_SIZE :][:PAGE_SIZE]
        if fault in ("short list", "repeated rows"):
            products = products[:-1] + (self.products[:1] if fault == "repeated rows" else [])
        items = "".join(self.layout[1].format(**self.parts(each)) for each in products)
        count = f"<p>Showing {len(products)} of {len(self.products)} products</p>"
        body = self.layout[0].format(items=items, **self.classes)
        if page + 1 < self.page_count():
            body += f'<a rel="next" href="?page={page + 1}">Next</a>'
        return document("Kitchenware", count + body)

    def parts(self, product: Product) -> dict[str, object]:
        """Return the texts and classes that fill a layout, with today's wrong values."""
        wrong = PLACEHOLDERS | {
            "hundredfold prices": {"price": f"{float(product['price']) * 100:.2f}"},
            "one price for all": {"price": "35.00"},
        }
        shown = product | wrong.get(self.fault, {})
        return self.classes | {
            "name": shown["name"],
            "price": f"${shown['price']}",
            "was": f"<del>${shown['list_price']}</del>" if shown["list_price"] else "",
            "stock": stock_text(shown),
        }


class ProductPages(Shop):
    """Simulate a shop with a page for each product, which is read by the preset."""

    faults = ("error page", "cut off", "another product", *PLACEHOLDERS, *PASSING_FAULTS)
    size = 4

    def source(self) -> dict[str, object]:
        return {"urls": list(self.truth()), "preset": "product"}

    def truth(self) -> Table:
        return {f"{self.url}?page={page}": each for page, each in enumerate(self.products)}

    def rearrange(self) -> Counter[str]:
        return Counter()

    def page_count(self) -> int:
        return len(self.products)

    def answer(self, page: int) -> Answer:
        if self.fault == "another product" and page == self.faulty_page:
            return Answer(301, "", f"{self.url}?page={(page + 1) % self.size}")
        if self.error in ("404", "soft 404"):  # these would rightly remove the product
            self.error = "500"
        return super().answer(page)

    def page(self, page: int, fault: str) -> str:
        parts = self.parts(self.products[page])
        offer = '<p>{was} <b class="price">{price}</b></p><p class="stock">{stock}</p>'
        return document(parts["name"], offer.format(**parts) + "<button>Add to cart</button>")


def stock_text(product: Product) -> str:
    return "In stock" if product["in_stock"] else "Out of stock"


def document(title: object, body: str) -> str:
    head = f'<!doctype html><html lang="en-US"><title>{title}</title>'
    return f"{head}<body><main><h1>{title}</h1>{body}</main></body></html>"


def serve(shops: dict[str, Shop], alerts: list[dict]) -> str:
    """Serve the shops on loopback, and return the origin. POSTed alerts go into `alerts`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            name, _, page = self.path.strip("/").partition("?page=")
            answer = shops[name].answer(int(page or 0)) if name in shops else Answer(404, "")
            self.send_response(answer.status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(answer.text.encode())))
            if answer.location:
                self.send_header("Location", answer.location)
            self.end_headers()
            self.wfile.write(answer.text.encode())

        def do_POST(self) -> None:
            alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # a killed run hangs up
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
