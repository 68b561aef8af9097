"""One SQLite table that Datasette serves as three pages, in HTML and in JSON."""

from contextlib import contextmanager
from datetime import date, timedelta

from extraction_pipeline_tests.platforms.software import PYTHON, in_sqlite, serving
from extraction_pipeline_tests.projects import free_port

COLUMNS = ("id", "garden", "grade", "chests", "weight", "sold_on")
_GARDENS = ("High Ridge", "Two Rivers", "Côte & Mer", "Old Mill", "宇治")


class Datasette:
    def __init__(self, file, address):
        self.file, self.address = file, address

    def execute(self, statement, *parameters):
        return in_sqlite(self.file, statement, *parameters)

    def add(self, number):
        grade = None if number % 7 == 0 else ("Pekoe", "Fannings", "Dust")[number % 3]
        day = date(2025, 1, 1) + timedelta(days=5 * number)
        row = (number, _GARDENS[number % 5], grade, number * 37 % 1200, number + 0.25, str(day))
        self.execute("INSERT INTO lots VALUES (?, ?, ?, ?, ?, ?)", *row)

    def table(self):
        rows = [dict(zip(COLUMNS, row, strict=True)) for row in self.execute("SELECT * FROM lots")]
        return {
            str(row["id"]): row | {"sold_on": date.fromisoformat(row["sold_on"])} for row in rows
        }


@contextmanager
def datasette(folder):
    port = free_port()
    site = Datasette(folder / "auction.db", f"http://127.0.0.1:{port}/auction/lots")
    site.execute(
        "CREATE TABLE lots (id INTEGER PRIMARY KEY, garden TEXT, grade TEXT, chests INTEGER,"
        " weight REAL, sold_on TEXT)"
    )
    for number in range(1, 48):
        site.add(number)
    options = ["--host", "127.0.0.1", "--port", str(port), "--setting", "default_page_size", "20"]
    with serving(port, folder, PYTHON, "-m", "datasette", site.file, *options):
        yield site
