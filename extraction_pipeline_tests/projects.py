"""A data folder driven through the command line, and shop pages to point it at."""

import json
import socket
import sys
import time
from html import escape

import duckdb
import yaml
from click.testing import CliRunner

from extraction_pipeline.cli import main
from extraction_pipeline.settings import Settings

FETCH = {"render": "never", "delay": 0, "retries": 0}
CARD_FIELDS = {"name": {"css": ".name"}, "price": {"type": "price", "css": ".price"}}


class Project:
    def __init__(self, data):
        self.data = data
        self.settings = Settings(data)
        self.command = [sys.executable, "-m", "extraction_pipeline", "--data", str(data)]
        self.settings.sources.mkdir(parents=True, exist_ok=True)

    def declare(self, name="shop", **keys):
        text = yaml.safe_dump({"fetch": FETCH} | keys, sort_keys=False)
        (self.settings.sources / f"{name}.yaml").write_text(text, encoding="utf-8")

    def declare_listing(self, *urls, name="shop", **keys):
        usual = {"urls": list(urls), "records": "many", "key": ["name"], "fields": CARD_FIELDS}
        self.declare(name, **usual | keys)

    def cli(self, *arguments, exit_code=0):
        arguments = ["--data", str(self.data), *map(str, arguments)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def rows(self, *arguments, exit_code=0):
        printed = self.cli(*arguments, "--format", "jsonl", exit_code=exit_code).stdout
        return [json.loads(line) for line in printed.splitlines()]

    def records(self, *arguments):
        return [row["record"] for row in self.rows("records", *arguments)]

    def log(self):
        """Each change as (key, kind) or, for a field, (key, field, old, new)."""
        return [
            (row["key"], row["field"], row["old"], row["new"])
            if row["field"]
            else (row["key"], row["kind"])
            for row in self.rows("changes")
        ]

    def visit(self, exit_code=0):
        """Run, and return the changes that it added."""
        before = len(self.log())
        self.said = self.cli("run", exit_code=exit_code).stderr
        return self.log()[before:]

    def sql(self, query):
        with duckdb.connect(self.settings.published, read_only=True) as db:
            return db.execute(query).fetchall()


def page(body, title="Kettle Shop"):
    head = f"<head><title>{title}</title></head>"
    return f'<!doctype html><html lang="en-US">{head}<body><main>{body}</main></body></html>'


def listing(*, card="card", after="", **prices):
    cards = "".join(
        f'<li class="{card}"><a class="name" href="/item/{escape(name)}">{escape(name)}</a> '
        f'<span class="price">${price}</span></li>'
        for name, price in prices.items()
    )
    return page(f"<h1>Kettles</h1><ul>{cards}</ul>{after}")


def product(name, price, more=""):
    return page(f'<h1 class="name">{name}</h1><p class="price">${price}</p>{more}', title=name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(probe, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)
    return found
