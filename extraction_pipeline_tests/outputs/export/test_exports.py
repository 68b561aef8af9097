import zipfile
from datetime import UTC, datetime, timedelta

import feedparser
import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs import atom, excel
from extraction_pipeline_tests.outputs.alerts.watched import (
    DEFINITION,
    HOSTILE,
    PAGE,
    Watched,
    kettle,
)

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
TYPED = DEFINITION.replace(
    "rating: number",
    "rating: number, sold: integer, day: date, at: datetime, tags: {many: true}",
)


@pytest.fixture
def source(project):
    return Watched(project.settings, text=TYPED)


@pytest.fixture
def exported(project, tmp_path):
    def exported(*arguments):
        project.said = project.cli("export", *arguments, "-o", tmp_path / "out.xlsx").stderr
        return openpyxl.load_workbook(tmp_path / "out.xlsx")

    return exported


def table(sheet):
    names, *rows = sheet.values
    return [dict(zip(names, row, strict=True)) for row in rows]


def feed_of(project, *arguments):
    feed = feedparser.parse(project.cli("export", "changes", "--format", "atom", *arguments).stdout)
    assert (feed.version, feed.bozo) == ("atom10", False)
    return feed


def test_cells_have_their_columns_types(source, exported):
    values = {"in_stock": False, "rating": 4.5, "sold": 12, "tags": ["a", "b"]}
    source.commit(
        kettle("19.90", sku="0012", day="2026-03-01", at="2026-03-01T12:00:00+02:00", **values),
        kettle("1234567890123456.78", sku="4006381333931", sold=10**17 + 1, day="1850-01-01"),
    )
    sheet = exported("records")["shop"]
    usual, extreme = table(sheet)
    assert usual == {
        "record_key": "0012",
        "sku": "0012",
        "name": "Kettle",
        "price": 19.9,
        "price_currency": "EUR",
        "in_stock": False,
        "colour": None,
        "rating": 4.5,
        "sold": 12,
        "day": datetime(2026, 3, 1),
        "at": datetime(2026, 3, 1, 10),
        "tags": "a; b",
        "page_url": PAGE,
    }
    assert sheet["C2"].number_format == "0.00"
    assert [extreme[name] for name in ("sku", "price", "sold", "day")] == [
        "4006381333931",
        "1234567890123456.78",
        "100000000000000001",
        "1850-01-01",
    ]


def test_text_stays_text(source, exported, tmp_path):
    names = [HOSTILE, "+1", "@SUM(A1)", "#N/A", "1E5", "a\x01\x1b\uffffb", "_x0041_", "<r>x</r>"]
    source.commit(*(kettle(sku=f"k{number}", name=name) for number, name in enumerate(names)))
    cells = exported("records")["shop"]["B"][1:]
    assert [(unescape(cell.value), cell.data_type) for cell in cells] == [(n, "s") for n in names]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")


def test_excel_s_limits(project, source, exported, monkeypatch):
    monkeypatch.setattr(excel, "MAX_ROWS", 3)
    source.commit(*(kettle(sku=sku) for sku in "abcd"), kettle(sku="e", name="😀" * 20_000))
    for name in ("history", "x" * 40 + "1", "x" * 40 + "2"):
        Watched(project.settings, name).commit(kettle())
    book = exported("records")
    assert book.sheetnames == [
        *("history (2)", "shop", "shop (2)", "shop (3)"),
        *("x" * 31, "x" * 27 + " (2)"),
    ]
    rows = [row for sheet in book.worksheets[1:4] for row in table(sheet)]
    assert [row["sku"] for row in rows] == list("abcde")
    assert rows[-1]["name"] == "😀" * 16_383 + "…"
    assert "goes on in shop (2)" in project.said and "that a cell holds: 1." in project.said


def test_changes_are_typed_and_follow_a_cursor(source, exported, tmp_path):
    source.commit(kettle(colour="7"), at=START)
    cursor = ("changes", "--cursor", tmp_path / "cursor")
    assert [row["kind"] for row in table(exported(*cursor)["changes"])] == ["added"]
    source.commit(kettle("90.00", colour="8"), at=START + timedelta(days=1))
    rows = table(exported(*cursor)["changes"])
    assert {(row["old"], row["new"]) for row in rows} == {(100, 90), ("7", "8")}
    assert rows[0]["observed_at"] == datetime(2026, 3, 2, 12)
    assert list(exported(*cursor)["changes"].values) == []
    assert len(table(exported("changes")["changes"])) == 3


def test_a_feed_tells_each_change_the_newest_first(project, source):
    source.commit(kettle(), kettle(sku="h", name=f"{HOSTILE}\x01\uffff"[-60:]), at=START)
    source.commit(kettle("80.00"), at=START + timedelta(days=1))
    source.commit(kettle("70.00", price_currency="GBP"), at=START + timedelta(days=2))
    entries = feed_of(project).entries
    assert [entry.title for entry in entries if entry.title.startswith("Kettle")] == [
        "Kettle: price 80.00 EUR → 70.00 GBP",
        "Kettle: price_currency EUR → GBP",
        "Kettle: price 100.00 EUR → 80.00 EUR (−20%)",
        "Kettle: new, 100.00 EUR",
    ]
    assert "<!channel> <@U123>" in entries[2].title and "removed" in entries[2].title
    assert {entry.title_detail.type for entry in entries} == {"text/plain"}
    assert (entries[0].link, entries[0].updated) == (PAGE, "2026-03-03T12:00:00Z")


def test_ids_outlast_later_visits_backfills_and_rebuilds(project, source, monkeypatch):
    for day, price in ((0, "100.00"), (2, "80.00"), (3, "100.00"), (4, "80.00")):
        source.commit(kettle(price), at=START + timedelta(days=day))
    before = feed_of(project)
    source.commit(kettle("95.00"), at=START + timedelta(days=1), live=False)
    source.commit(kettle("60.00"), at=START + timedelta(days=5))
    Warehouse(project.settings).rebuild("shop")
    after = feed_of(project)
    ids = [entry.id for entry in after.entries]
    assert len(set(ids)) == 6 and {entry.id for entry in before.entries} < set(ids)
    assert before.feed.id == after.feed.id
    monkeypatch.setattr(atom, "DEFAULT_LIMIT", 2)
    assert [entry.id for entry in feed_of(project).entries] == ids[:2]
    assert [entry.id for entry in feed_of(project, "--since", "2026-03-04").entries] == ids[:3]
    assert feed_of(project, "--since", "2030-01-01").entries == []


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        ("records --format xlsx", "give --output"),
        ("records --format atom", "Use `export changes`"),
        ("changes --format atom --cursor c", "Leave out --cursor"),
    ],
)
def test_bad_usage(project, source, arguments, mend):
    source.commit(kettle())
    assert mend in project.cli("export", *arguments.split(), exit_code=2).stderr
