"""A seeded generator of shops' designs, and of what the shops sell."""

import json
import random
import string
from dataclasses import dataclass, replace

MATERIALS = ["Steel", "Glass", "Clay", "Copper", "Bamboo", "Enamel", "Stone", "Walnut"]
THINGS = ["Kettle", "Teapot", "Mug", "Tray", "Strainer", "Caddy"]
NAMES = {
    "name": ["name", "title", "product-heading"],
    "price": ["price", "amount", "product-price"],
    "sku": ["sku", "code", "ref"],
    "card": ["card", "tile", "product", "result"],
}


@dataclass(frozen=True)
class Item:
    name: str
    price: str | None
    sku: str
    was: str | None = None

    @property
    def values(self):
        return {"name": self.name, "price": self.price, "sku": self.sku}


def amount(rng):
    return f"{rng.randint(12, 90)}.{rng.choice(['00', '50', '95'])}"


def stock(rng, count):
    names = rng.sample([f"{material} {thing}" for material in MATERIALS for thing in THINGS], count)
    return [Item(name, amount(rng), f"K-{1000 + 37 * n}") for n, name in enumerate(names)]


def changed(rng, item):
    """Most items stay as they are; some get a new price, go on sale or lose their price."""
    luck, item = rng.random(), replace(item, was=None)
    if luck < 0.2 or item.price is None:
        return replace(item, price=amount(rng))
    if luck < 0.35:
        return replace(item, price=f"{float(item.price) * 0.8:.2f}", was=item.price)
    return replace(item, price=None) if luck < 0.42 else item


class Design:
    """Hashed or meaningful classes, wrappers, the order of blocks, tables or cards, and decoys."""

    def __init__(self, rng: random.Random):
        self.is_hashed = rng.random() < 0.5
        parts = [*NAMES, "box", "wrapper", "delivery", "wrap", "more", "teaser"]
        self.classes = {part: self._class_for(rng, part) for part in parts}
        self.wrappers = {part: rng.choice([0, 0, 1, 2]) for part in parts}
        self.tags = {part: rng.choice(["span", "div", "p", "b"]) for part in parts}
        self.order = rng.sample(["price", "sku", "delivery", "wrap"], 4)
        self.decoys = {part for part in ("delivery", "wrap", "more") if rng.random() < 0.5}
        self.is_table, self.is_labelled, self.has_json_ld = (rng.random() < 0.35 for _ in range(3))
        self.money = rng.choice(["${}", "$ {}", "{} USD"])

    def _class_for(self, rng, part):
        if self.is_hashed or part not in NAMES:
            return f"css-{rng.randint(1, 9)}{''.join(rng.choices(string.ascii_lowercase, k=5))}"
        return rng.choice(NAMES[part])

    def _element(self, part, content, tag=None):
        tag = tag or self.tags[part]
        markup = f'<{tag} class="{self.classes[part]}">{content}</{tag}>'
        for _ in range(self.wrappers[part]):
            markup = f'<div class="{self.classes["wrapper"]}">{markup}</div>'
        return markup

    def _price(self, item):
        if item.price is None:
            return ""
        old = f"<del>{self.money.format(item.was)}</del> " if item.was else ""
        return old + self._element("price", self.money.format(item.price))

    def _facts(self, item):
        facts = {
            "price": ("Price", self._price(item)),
            "sku": ("SKU", self._element("sku", item.sku)),
            "delivery": ("Delivery", self._element("delivery", "$4.99 delivery")),
            "wrap": ("Gift box", self._element("wrap", "$15.00")),
        }
        return [facts[part] for part in self.order if part in {"price", "sku", *self.decoys}]

    def _blocks(self, item):
        return "".join(
            f"<div><span>{label}:</span> {value}</div>"
            if self.is_labelled or label == "Gift box"
            else value
            for label, value in self._facts(item)
            if value
        )

    def _page(self, main, items, head=""):
        teasers = "".join(
            f'<li class="{self.classes["teaser"]}"><a href="/t{n}">Handy Spare Part {n}</a>'
            f"{self._price(replace(item, was=None, price=item.was or item.price))}</li>"
            for n, item in enumerate(items[:2])
        )
        more = self._element("more", f"<ul>{teasers}</ul>", "div") * ("more" in self.decoys)
        box = self._element("box", main, "div")
        return f"<html lang=en><head>{head}</head><body><nav>Shop</nav>{box}{more}</body></html>"

    def product(self, item, others):
        facts = self._blocks(item)
        if self.is_table:
            lines = (
                f"<tr><th>{k}</th><td>{value}</td></tr>" for k, value in self._facts(item) if value
            )
            facts = f"<table>{''.join(lines)}</table>"
        data = {"@type": "Product", "name": item.name, "offers": {"price": item.was or item.price}}
        head = f'<script type="application/ld+json">{json.dumps(data)}</script>' * self.has_json_ld
        return self._page(self._element("name", item.name, "h1") + facts, others, head)

    def listing(self, items):
        if not self.is_table:
            cards = (self._element("name", item.name, "h3") + self._blocks(item) for item in items)
            return self._page("".join(self._element("card", c, "article") for c in cards), items)
        head = "".join(
            f"<th>{label}</th>" for label, _ in [("Product", ""), *self._facts(items[0])]
        )
        lines = (
            f"<tr><td>{item.name}</td>{''.join(f'<td>{v}</td>' for _, v in self._facts(item))}</tr>"
            for item in items
        )
        return self._page(f"<table><tr>{head}</tr>{''.join(lines)}</table>", items)
