"""Count the pages that `whole_site` fetches for each product of a shop with faceted filters.

    python benchmarks/discovery.py [--products 5000] [--no-sitemap]

The shop is generated and served on loopback. Each product is listed in a category and in a
collection, there under a second address. Every list can be sorted, and filtered by six facets in
any combination, of which three have names that no word list knows.
"""

import argparse
import json
import multiprocessing
import socket
import tempfile
from pathlib import Path

from aiohttp import web
from measuring import PIPELINE, declare, timed

DEPARTMENTS, CATEGORIES, COLLECTIONS, PER_PAGE = 5, 40, 10, 24
FACETS = ("sort", "color", "size", "f_17", "finish", "att[watts]")


def links(addresses: object) -> str:
    return "".join(f'<li><a href="{address}">More</a></li>' for address in addresses)


def page(title: str, body: str, head: str = "") -> web.Response:
    menu = [f"/department/{n}" for n in range(DEPARTMENTS)]
    menu += [*(f"/collections/{n}" for n in range(COLLECTIONS)), "/cart", "/account/login"]
    text = (
        f"<!doctype html><html lang=en><head><title>{title}</title>{head}</head><body>"
        f"<nav><ul>{links(menu)}</ul></nav><main><h1>{title}</h1>{body}</main></body></html>"
    )
    return web.Response(text=text, content_type="text/html")


def listing(request: web.Request, numbers: range, prefix: str) -> web.Response:
    """Return one page of the products in `numbers`, with a link for every filter."""
    url, at = request.rel_url, int(request.query.get("page", 1))
    for step, name in enumerate(FACETS[1:], 2):
        if name in url.query:
            numbers = numbers[int(url.query[name]) % step :: step]
    cards = "".join(
        f'<li class=card><a href="{prefix}/products/kettle-{n}">Kettle {n}</a> ${10 + n % 90}.00'
        f'<a href="/cart/add?id={n}">Add</a></li>'
        for n in numbers[(at - 1) * PER_PAGE : at * PER_PAGE]
    )
    first = url.without_query_params("page")
    filters = links(first.update_query({name: n}) for name in FACETS for n in range(6))
    onwards = f'<a href="{url.update_query(page=at + 1)}">Next page</a>'
    pager = onwards if at * PER_PAGE < len(numbers) else ""
    return page("Kettles", f"<aside><ul>{filters}</ul></aside><ul>{cards}</ul>{pager}")


def serve(count: int, has_sitemap: bool, listener: socket.socket, requests: object) -> None:
    """Serve a shop of `count` products, and count its requests in the shared `requests.value`."""

    async def answer(request: web.Request) -> web.Response:
        requests.value += 1
        match request.path.strip("/").split("/"):
            case [""]:
                return page("Kettle Shop", "<p>Welcome.</p>")
            case ["sitemap.xml"] if has_sitemap:
                urls = (f"<url><loc>/products/kettle-{n}</loc></url>" for n in range(count))
                return web.Response(text=f"<urlset>{''.join(urls)}</urlset>")
            case ["department", n]:
                own = range(int(n), CATEGORIES, DEPARTMENTS)
                return page("Department", f"<ul>{links(f'/category/{each}' for each in own)}</ul>")
            case ["category", n]:
                return listing(request, range(int(n), count, CATEGORIES), "")
            case ["collections", n]:
                return listing(request, range(int(n), count, COLLECTIONS), f"/collections/{n}")
            case [*_, "products", slug]:
                n = int(slug.rpartition("-")[2])
                offer = {"@type": "Offer", "price": 10 + n % 90, "priceCurrency": "USD"}
                data = json.dumps({"@type": "Product", "name": f"Kettle {n}", "offers": offer})
                head = f'<link rel=canonical href="/products/{slug}">'
                head += f'<script type="application/ld+json">{data}</script>'
                side_links = links([f"/products/{slug}/reviews", f"/ask/{n}", "?variant=2"])
                return page(f"Kettle {n}", f"<p>${10 + n % 90}.00</p><ul>{side_links}</ul>", head)
        raise web.HTTPNotFound

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    web.run_app(app, sock=listener, access_log=None, print=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=5000)
    parser.add_argument("--no-sitemap", action="store_true")
    args = parser.parse_args()
    listener, requests = socket.create_server(("127.0.0.1", 0)), multiprocessing.Value("i")
    shop = (args.products, not args.no_sitemap, listener, requests)
    multiprocessing.Process(target=serve, args=shop, daemon=True).start()
    home = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch)
        declare(data, "shop", urls=home, whole_site=True, preset="product", fetch={"delay": 0})
        for label in ("first visit", "second visit"):
            requests.value = 0
            cost = timed([*PIPELINE, "--data", data, "run"])
            each = requests.value / args.products
            print(f"{label}: {requests.value} requests, {each:.3f} a product; {cost}")
        printed = timed([*PIPELINE, "--data", data, "records", "--format", "jsonl"]).output
        names = [json.loads(line)["record"]["name"] for line in printed.splitlines()]
        print(f"{len(names)} records, of {len(set(names))} distinct products")


if __name__ == "__main__":
    main()
