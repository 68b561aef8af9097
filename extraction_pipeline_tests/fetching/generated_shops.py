"""Small shops that vary in address scheme, language, side boxes and theme."""

import random
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

WORDS = {
    "en": ("Manufactured by", "Model", "Add to cart", "Sold out", "Featured", "${}.00"),
    "de": ("Hersteller", "Modell", "In den Warenkorb", "Ausverkauft", "Tipp", "{},00 €"),
    "fr": ("Fabricant", "Modèle", "Ajouter au panier", "Épuisé", "En vedette", "{},00 €"),
    "pl": ("Producent", "Model", "Dodaj do koszyka", "Wyprzedane", "Polecamy", "{},00 zł"),
}
# An item's address, as linked from the home page and from a category.
SCHEMES = {
    "parameters": ("/item.php?no={id}", "/item.php?weg={shelf}&no={id}"),
    "routed": ("/index.php?go=item&no={id}", "/index.php?go=item&via={shelf}&s=3d&no={id}"),
    "never bare": ("/item.php?weg=0&no={id}", "/item.php?weg={shelf}&no={id}"),
    "folders": ("/goods/{slug}", "/shelf/{shelf}/goods/{slug}"),
    "slug and parameter": ("/{slug}.html", "/{slug}.html?came={shelf}"),
}
TREES = "Alder Birch Cedar Elm Fir Hazel Larch Maple Oak Pine Rowan Willow Yew Ash Box Lime".split()
MAKERS = ["Fox", "Heron", "Otter"]
SHELVES = (1, 2, 3, 4)


@dataclass
class Product:
    id: int
    name: str
    price: int
    maker: str
    model: str
    shelves: list[int]
    former: int | None = None
    in_stock: bool = True


@dataclass
class GeneratedShop:
    """Stands in for a test site's `pages`. Each product is on two shelves."""

    scheme: str = "parameters"
    language: str = "en"
    seed: int = 0
    theme: int = 0
    products: list[Product] = field(default_factory=list)

    def __post_init__(self):
        self.random = random.Random(self.seed)
        for number, tree in enumerate(self.random.sample(TREES, len(TREES))):
            price = self.random.randrange(20, 90)
            product = Product(
                id=101 + number,
                name=f"{tree} Kettle",
                price=price,
                maker=MAKERS[number % len(MAKERS)],
                model=f"KET-{self.random.randrange(200, 999)}",
                shelves=self.random.sample(SHELVES, 2),
                former=price + 15 if number % 5 == 4 else None,
                in_stock=number % 7 != 6,
            )
            self.products.append(product)

    def address(self, product, shelf=None):
        slug = product.name.lower().replace(" ", "-")
        return SCHEMES[self.scheme][bool(shelf)].format(id=product.id, slug=slug, shelf=shelf)

    def get(self, path, default=None):
        if path == "/":
            return self._frame("Welcome", f"<h1>Welcome</h1>{self._cards(self.products[:4])}")
        query = dict(parse_qsl(urlsplit(path).query))
        if path.startswith("/list.php") and set(query) == {"shelf"}:
            shelf = int(query["shelf"])
            cards = self._cards([each for each in self.products if shelf in each.shelves], shelf)
            return self._frame(f"Shelf {shelf}", f"<h1>Shelf {shelf}</h1>{cards}")
        for product in self.products:
            if path in (self.address(product, shelf) for shelf in (None, *SHELVES)):
                return self._product(product)
            if path == f"/opinions.php?no={product.id}" and "no=" in SCHEMES[self.scheme][0]:
                return self._product(product, title=f"Opinions: {product.name}")
        return None

    def _money(self, amount):
        return WORDS[self.language][5].format(amount)

    def _cards(self, products, shelf=None):
        cards = "".join(
            f'<li><h3><a href="{self.address(each, shelf)}">{each.name}</a></h3>'
            f"<span>{self._money(each.price)}</span>"
            f'<a href="/list.php?shelf=1&action=buy_now&no={each.id}"><img src="/b.gif"></a></li>'
            for each in products
        )
        return f"<ul>{cards}</ul>"

    def _product(self, product, title=None):
        maker, model, buy, sold_out, _, _ = WORDS[self.language]
        former = f"<s>{self._money(product.former)}</s> " if product.former else ""
        facts = [(model, product.model), (maker, product.maker)]
        if self.theme:
            rows = "".join(f"<tr><th>{label}</th><td>{text}</td></tr>" for label, text in facts)
            details = f"<table>{rows}</table>"
        else:
            details = f"<ul>{''.join(f'<li>{label}: {text}</li>' for label, text in facts)}</ul>"
        order = f"<button>{buy}</button>" if product.in_stock else f"<p>{sold_out}</p>"
        return self._frame(
            title or product.name,
            f"<h1>{title or product.name}</h1>"
            f'<p class="price">{former}{self._money(product.price)}</p>{order}{details}'
            f'<a href="/opinions.php?no={product.id}">★★★</a>'
            f'<a href="/item.php?no={product.id}&do=notify">✉</a>'
            f'<a href="/order.php?no={product.id}">{buy}</a>',
        )

    def _frame(self, title, body):
        featured = self.random.choice([each for each in self.products if each.former])
        side = (
            f"<div><b>{WORDS[self.language][4]}</b>"
            f'<a href="{self.address(featured)}">{featured.name}</a> '
            f"<s>{self._money(featured.former)}</s> {self._money(featured.price)}</div>"
            f"<ul>{''.join(f'<li>{maker}</li>' for maker in MAKERS)}</ul>"
        )
        menu = "".join(f'<a href="/list.php?shelf={n}">Shelf {n}</a> ' for n in SHELVES)
        menu += '<a href="/?currency=GBP">£</a>'
        wrapper = ("middle", "stage")[self.theme]
        return (
            f'<!doctype html><html lang="{self.language}"><head><title>{title}</title></head>'
            f'<body><nav>{menu}</nav><div class="left">{side}</div>'
            f'<div class="{wrapper}">{body}</div></body></html>'
        )
