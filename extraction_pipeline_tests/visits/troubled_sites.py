"""Generate sites that misbehave, and check that their tables stay right.

A trouble is a faulty response, with any status and gibberish as its text, to one request, one
address or the rest of a visit. Troubles that nobody could tell from a deletion are left out: one
item's page that stays a 404, and a shorter list that has no links between its pages.

No record is removed, and no value is lost or altered, unless the site really did that. After two
healthy visits the table equals the site.
"""

import json
import random
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from extraction_pipeline import visits
from extraction_pipeline.common.archive import Archive
from extraction_pipeline.history import Warehouse
from extraction_pipeline.sources import require_source
from extraction_pipeline_tests.fetching.sites import Answer, redirect

KINDS = [
    *("html auto", "html selector", "html numbers"),
    *("json links", "json tokens", "json numbers"),
    *("watch preset", "watch selectors", "sitemap", "whole site"),
]
PAGE_SIZE = 3
STATUSES = [200] * 10 + [202, 204, 400, 401, 403, 404, 404, 404, 410, 418, 430, 500, 503]
SCOPES = ["one request", "one request", "one address", "some addresses", "from then on"]
JSON = {"Content-Type": "application/json"}
FIELDS = {"name": {"css": ".name"}, "price": {"type": "price", "css": ".price"}}
PAGER = re.compile(r'<nav class="pager">.*?</nav>|, "next\w*": "[^"]*"')
MENU = "".join(f'<a href="{path}">Menu</a> ' for path in ("/", "/c/0", "/c/1", "/about"))


def word(chance):
    """Return a word of no language."""
    syllables = (chance.choice("kvzjx") + chance.choice("auy") for _ in range(4))
    return "".join(syllables).capitalize()


def words(chance):
    return " ".join(word(chance) for _ in range(chance.randint(1, 6)))


def framed(body, title="Shop"):
    return (
        f'<!doctype html><html lang="en-US"><head><title>{title}</title></head><body>'
        f"<header><nav>{MENU}</nav></header><main>{body}</main><footer>Shop</footer></body></html>"
    )


class GeneratedSite:
    """A stock of items, served as one kind of site."""

    def __init__(self, kind, chance):
        self.kind, self.chance = kind, chance
        self.prices = {}
        for _ in range(chance.randint(5, 8)):
            self._add()
        self.past_the_end = chance.choice(["404", "empty", "notice", "last again"])
        self.deleted_item = chance.choice(["404", "410", "not found", "redirect"])
        if kind == "whole site" and chance.random() < 0.3:
            self.deleted_item = "unknown words"
        self.own_notice = words(chance)

    def source(self, url):
        html = {"records": "many", "key": "name", "fields": FIELDS, "css": ".card"}
        data = {"records": "many", "key": "name", "fields": {"name": "text", "price": "price"}}
        items = [f"{url}/p/{name}" for name in self.prices]
        return {
            "html auto": html | {"urls": f"{url}/list", "paginate": "auto"},
            "html selector": html | {"urls": f"{url}/list", "paginate": {"next": "a.on"}},
            "html numbers": html | {"urls": url + "/list?page={page}"},
            "json links": data | {"urls": f"{url}/api", "paginate": "auto"},
            "json tokens": data | {"urls": f"{url}/api", "paginate": "auto"},
            "json numbers": data | {"urls": url + "/api?page={page}"},
            "watch preset": {"urls": items, "preset": "product"},
            "watch selectors": {"urls": items, "fields": FIELDS},
            "sitemap": {"sitemaps": f"{url}/items.xml", "preset": "product"},
            "whole site": {"urls": f"{url}/", "whole_site": True, "preset": "product"},
        }[self.kind]

    def trade(self):
        """Change a price, and now and then delete or add an item."""
        chance = self.chance
        name = chance.choice(list(self.prices))
        self.prices[name] = f"{chance.randint(20, 60)}.50"
        if chance.random() < 0.35 and len(self.prices) > 3:
            del self.prices[chance.choice(list(self.prices))]
        if chance.random() < 0.3 and not self.kind.startswith("watch"):
            self._add()

    def answer(self, address):
        path, query = urlsplit(address).path, dict(parse_qsl(urlsplit(address).query))
        number = int((query.get("page") or query.get("page_token") or "1").removeprefix("t"))
        if path == "/list":
            return self._html_page(number)
        if path == "/api":
            return self._json_page(number)
        if path.startswith("/p/"):
            return self._item(path.removeprefix("/p/"))
        if path == "/items.xml":
            entries = "".join(f"<url><loc>/p/{name}</loc></url>" for name in self.prices)
            return Answer(f"<urlset>{entries}</urlset>")
        if path in ("/c/0", "/c/1"):
            own = [name for name in self.prices if sum(name.encode()) % 2 == int(path[-1])]
            links = "".join(f'<li><a href="/p/{name}">{name}</a></li>' for name in own)
            return Answer(framed(f"<h1>Range</h1><ul>{links}</ul>"))
        if path in ("/", "/about"):
            return Answer(framed("<h1>Welcome</h1>"))
        return Answer("Not here", 404)

    def _add(self):
        self.prices[word(self.chance)] = f"{self.chance.randint(20, 60)}.50"
        self.prices = dict(sorted(self.prices.items()))

    def _rows(self, number):
        last = -(-len(self.prices) // PAGE_SIZE)
        number = min(number, last) if self.past_the_end == "last again" else number
        return list(self.prices.items())[PAGE_SIZE * (number - 1) :][:PAGE_SIZE], number < last

    def _html_page(self, number):
        rows, has_more = self._rows(number)
        if not rows and self.past_the_end == "404":
            return Answer("Not here", 404)
        cards = "".join(
            f'<li class="card"><a class="name" href="/p/{name}">{name}</a> '
            f'<span class="price">${price}</span></li>'
            for name, price in rows
        )
        after = f'<nav class="pager"><a class="on" href="/list?page={number + 1}">Next</a></nav>'
        after = after if has_more else ""
        if not rows and self.past_the_end == "notice":
            after = f"<p>{self.own_notice}</p>"
        return Answer(framed(f"<h1>Kettles</h1><ul>{cards}</ul>{after}"))

    def _json_page(self, number):
        rows, has_more = self._rows(number)
        if not rows and self.past_the_end == "404":
            return Answer("Not here", 404)
        reply = {"status": "OK", "results": [{"name": n, "price": price} for n, price in rows]}
        if self.kind == "json links":
            reply["next"] = f"/api?page={number + 1}" if has_more else None
        elif self.kind == "json tokens":
            reply["next_page_token"] = f"t{number + 1}" if has_more else None
        if not rows and self.past_the_end == "notice":
            reply["message"] = self.own_notice
        return Answer(json.dumps(reply), headers=JSON)

    def _item(self, name):
        if price := self.prices.get(name):
            body = f'<h1 class="name">{name}</h1><p class="price">${price}</p>'
            return Answer(framed(f"<div>{body}<button>Add to cart</button></div>", name))
        return {
            "404": Answer(framed("<h1>Sorry</h1>"), 404),
            "410": Answer("", 410),
            "not found": Answer(framed("<h1>Shop</h1><p>Product not found!</p>")),
            "redirect": redirect("/"),
            "unknown words": Answer(framed(f"<p>{self.own_notice}</p>")),
        }[self.deleted_item]


@dataclass
class Trouble:
    """For some requests of one visit, the site gives another answer."""

    scope: str
    form: str
    status: int
    notice: str
    start: int  # the number of the request at which it begins
    requests: int = 0
    address: str = ""
    struck: bool = False

    @classmethod
    def drawn(cls, chance, usual_requests):
        forms = ["bare page", "framed page", "empty list", "json", "text", "blank", "redirect"]
        forms += ["no pager", "page before", "no price", "cut off"]
        scope, start = chance.choice(SCOPES), chance.randrange(usual_requests)
        return cls(scope, chance.choice(forms), chance.choice(STATUSES), words(chance), start)

    def answer(self, site, address):
        number, self.requests = self.requests, self.requests + 1
        self.address = address if number == self.start else self.address
        applies = {
            "one request": number == self.start,
            "one address": address == self.address,
            "some addresses": number >= self.start and address.startswith(("/p/", "/c/", "/api?")),
            "from then on": number >= self.start,
        }[self.scope]
        usual, other = site.answer(address), self._other(site, address)
        if not applies or other == usual or self._is_how_it_would_go(site, address, other):
            return usual
        self.struck = True
        return other

    def _other(self, site, address):
        usual = site.answer(address)
        before = re.sub(r"\d+$", lambda n: str(max(1, int(n[0]) - 1)), address)
        if self.form == "redirect":
            return redirect("/")
        body = {
            "bare page": f"<html><body><h1 class=name>{self.notice}</h1></body></html>",
            "framed page": framed(f"<h1>{self.notice}</h1>"),
            "empty list": framed(f"<h1>Kettles</h1><ul></ul><p>{self.notice}</p>"),
            "json": json.dumps({"status": self.notice, "results": []}),
            "text": self.notice,
            "blank": "",
            "no pager": PAGER.sub("", usual.body),
            "page before": site.answer(before).body,
            "no price": re.sub(r'class="price">[^<]*', f"class=note>{self.notice}", usual.body),
            "cut off": usual.body[: len(usual.body) * 3 // 4],
        }[self.form]
        is_variation = self.form in ("no pager", "page before", "no price", "cut off")
        headers = JSON if self.form == "json" else usual.headers if is_variation else {}
        if is_variation and usual.status != 200:
            return usual
        return Answer("" if self.status == 204 else body, self.status, headers)

    def _is_how_it_would_go(self, site, address, other):
        """Return True for a lasting answer that nobody could tell from a real deletion."""
        if self.scope == "one request":
            return False
        is_missing = other.status in (404, 410)
        if address.startswith("/p/"):
            return is_missing and self.scope == "one address"
        # With no links between its pages, this list may just have become shorter.
        is_unlinked = site.kind == "json numbers" and address.startswith("/api")
        return is_unlinked and (is_missing or self.form in ("redirect", "page before"))


def visit(project):
    """Take the steps of a run, without Dagster around them, and return the table."""
    settings = project.settings
    source = require_source(settings, "shop")
    job = visits.SourceJob(settings, source, Archive(settings.archive), uuid.uuid4().hex)
    manifest = visits.load_context(job, datetime.now(UTC).date(), "visit")
    for stage in (visits.gather_pages, visits.read_by_selectors, visits.sanitize_visits):
        manifest = stage(job, manifest)
    visits.commit_visits(job, manifest)
    rows = [row["record"] for row in Warehouse(settings).records("shop")]
    return {row["name"]: row["price"] for row in rows}


def play(project, server, seed, troubles):
    """Visit one generated site until so many troubles have struck, and check every visit."""
    chance = random.Random(seed)
    site = GeneratedSite(KINDS[seed % len(KINDS)], chance)
    project.declare(**site.source(server.url))
    story = [f"seed {seed}: {site.kind}, {site.past_the_end=}, {site.deleted_item=}"]

    def checked_visit(trouble, before):
        answer = site.answer if trouble is None else lambda address: trouble.answer(site, address)
        server.pages = _AllPaths(lambda request: answer(request.path))
        server.requests.clear()
        table = visit(project)
        story.append(f"{trouble}: {site.prices} -> {table}; asked {server.paths}")
        told = "\n".join([story[0], *story[-4:]])
        assert before.keys() & site.prices.keys() <= table.keys(), f"a false removal\n{told}"
        for name, price in table.items():
            assert name in before or name in site.prices, f"a false record\n{told}"
            may_be = [each[name] for each in (before, site.prices) if name in each]
            assert price in may_be or name not in before, f"a lost or wrong value\n{told}"
        return table, told

    table, told = checked_visit(None, {})
    assert table == site.prices, told
    usual_requests = len(server.paths)
    while troubles:
        for _ in range(chance.choice([0, 1, 1, 2])):
            site.trade()
        trouble = Trouble.drawn(chance, usual_requests)
        table, _ = checked_visit(trouble, table)
        troubles -= trouble.struck
        table, told = checked_visit(None, table)
        if table != site.prices:
            table, told = checked_visit(None, table)
        assert table == site.prices, f"not up to date after two healthy visits\n{told}"


class _AllPaths(dict):
    """Stands for a `Site`'s pages, and answers every path but robots.txt by one function."""

    def __init__(self, answer):
        self._answer = answer

    def get(self, path, default=None):
        return None if path == "/robots.txt" else self._answer
