"""A Datasette table of three pages, while its rows change."""

import pytest

from extraction_pipeline_tests.platforms.datasette import COLUMNS, datasette
from extraction_pipeline_tests.platforms.watching import Watcher

pytestmark = pytest.mark.platforms


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    with datasette(tmp_path_factory.mktemp("datasette")) as site:
        watcher = Watcher(tmp_path_factory.mktemp("data"), site)
        types = ("integer", "text", "text", "integer", "number", "date")
        rows = site.table()
        watcher.declare(
            "taught",
            COLUMNS,
            urls=[site.address],
            records="many",
            key=["id"],
            fields=dict(zip(COLUMNS, types, strict=True)),
            examples=[{"url": site.address, "values": rows[key]} for key in ("1", "2")],
            paginate={"next": "p > a[href*='lots?_next']"},
        )
        watcher.add("html", COLUMNS, site.address)
        watcher.add("json", COLUMNS, f"{site.address}.json")
        watcher.visit("the first visit", events=47)
        watcher.visit("nothing changes", events=0)

        site.execute("UPDATE lots SET chests = 5, grade = NULL WHERE id = 3")
        site.execute("UPDATE lots SET grade = 'Dust' WHERE id = 28")
        site.execute("DELETE FROM lots WHERE id IN (1, 20, 47)")
        site.add(48)
        watcher.visit("cells change, and rows move to other pages", events=7)
    return watcher


@pytest.mark.parametrize("source", ["html", "json", "taught"])
def test_the_table_and_the_log_follow_the_sqlite_table(watcher, source):
    watcher.check(source)
