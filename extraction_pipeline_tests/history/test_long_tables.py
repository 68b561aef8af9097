"""A long table is compressed, and stored and compared by its differences, with the same results."""

from random import Random

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from extraction_pipeline.cli.maintenance.backups import prune_snapshots
from extraction_pipeline.cli.maintenance.verifying import verify_data
from extraction_pipeline.common import records as packed_records
from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Evidence, PackedRecords, Record, packed_if_long
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import HoldSettings, Warehouse, observations, record_files, sql
from extraction_pipeline.history.writing import committing
from extraction_pipeline.settings import Settings

from .shop import SHOP, day, item, log, names, priced, repair, schema, table, visit
from .test_properties import visible

LINKED = schema(key=("url",), url="url")


@pytest.fixture
def shrink(monkeypatch):
    """Return a function that makes a table of three records count as long."""

    def shrink():
        monkeypatch.setattr(packed_records, "BATCH", 2)
        monkeypatch.setattr(observations, "INLINE_BYTES", 0)
        monkeypatch.setattr(sql, "APPENDED_BYTES", 300)

    return shrink


def packed(snapshot):
    return replace(snapshot, records=packed_if_long(snapshot.records))


def drifting_history(random, declared):
    """Ten visits, each with a few records edited, added, dropped or moved to another address."""

    def made(name, price, query=""):
        url = f"https://shop.example/{name}{query}"
        own = {"url": url, "key": url} if declared is LINKED else {}
        return item(name, **own, **({} if price == "unread" else {"price": price}))

    shown = {name: made(name, "5.00") for name in ["\0", "é\n", *"ABCDEFGHIJ"]}
    for number in range(1, 11):
        for name in random.sample("ABCDEFGHIJKL", random.choice([0, 1, 1, 2])):
            price = random.choice(["4.00", "5.00", "6.00"] * 3 + ["900.00", None, "unread"])
            shown[name] = made(name, price, random.choice([""] * 5 + [f"?s={number}"]))
            if random.random() < 0.2:
                del shown[name]
        status = random.choice(["complete"] * 9 + ["incomplete"])
        repairs = [repair("price")] if random.random() < 0.1 else []
        records = list(shown.values())
        yield visit(
            number, records, declared, status=status, repairs=repairs, holding=HoldSettings()
        )


@pytest.mark.parametrize("seed", range(6))
def test_a_long_table_has_the_history_of_a_short_one(tmp_path, shrink, seed):
    history = list(drifting_history(Random(seed), LINKED if seed % 2 else SHOP))
    plain, long = (Warehouse(Settings(tmp_path / name)) for name in ("plain", "long"))
    commits = [replace(plain.commit(each), changes=[]) for each in history]
    shrink()
    assert [replace(long.commit(packed(each)), changes=[]) for each in history] == commits
    assert visible(long) == visible(plain)
    feed = list(long.feed(["shop"]))
    long.commit(packed(history[4]))
    long.rebuild("shop")
    assert list(long.feed(["shop"])) == feed and visible(long) == visible(plain)


@pytest.mark.parametrize("name", ["größe 1", 'size in "'])
def test_columns_are_packed_as_their_records_are(name):
    columns = {name: [1, UNSET, None], "tags": [["a"], [], UNSET]}
    values = [{name: 1, "tags": ["a"]}, {"tags": []}, {name: None}]
    records = [Record("url", each, key=key) for each, key in zip(values, "abc", strict=True)]
    by_column = PackedRecords.of_columns("url", list("abc"), columns, [{}] * 3)
    assert list(by_column) == records and by_column.digest == PackedRecords.of(records).digest


def test_only_the_records_that_differ_are_compared(warehouse, shrink, monkeypatch):
    shrink()
    warehouse.commit(packed(visit(1, priced(A="1", B="2", C="3", D="4", E="5"))))
    monkeypatch.delattr(committing.Committer, "_apply")
    commit = warehouse.commit(packed(visit(2, priced(A="1", B="3", C="3", E="5", F="6"))))
    assert [row[:2] for row in log(warehouse)] == [
        ("B", "changed"),
        ("D", "removed"),
        ("F", "added"),
    ]
    assert commit.records == 5


def catalogue(number, edited=()):
    def made(name):
        price = f"{hash((name, name in edited)) % 90 + 100}.00" if name else f"{len(edited) + 1}.00"
        return item(str(name), price=price, evidence={"price": Evidence("selectors", f"${price}")})

    return visit(number, map(made, range(2_000)))


def archived_bytes(settings):
    return sum(file.stat().st_size for file in settings.data.glob("archive/snapshots/shop/*"))


def test_a_visit_takes_room_only_for_what_changed(warehouse, settings):
    warehouse.commit(catalogue(1))
    first = archived_bytes(settings)
    for number, edited in enumerate([(), (7,), (7,), (7, 900)], 2):
        warehouse.commit(catalogue(number, edited))
    assert archived_bytes(settings) - first < first / 3
    price = next(row for row in warehouse.explain("shop", "900") if row["field"] == "price")
    assert price["snippet"] == f"${price['value']}"
    warehouse.undo("shop", ["visit-1", "visit-3"], {})
    assert len(table(warehouse)) == 2_000 and verify_data(settings, mend=True) == []


def test_any_difference_reads_back_and_names_what_changed(settings, monkeypatch):
    monkeypatch.setattr(packed_records, "BATCH", 5)
    files, random = record_files.RecordFiles(Archive(settings.archive), "files"), Random(1)
    lines = [b'["%d"]' % number for number in range(60)]
    name, _ = files.save(PackedRecords.of_lines(lines))
    for number in range(100, 140):
        before, start = set(lines), random.randrange(len(lines))
        moved = [lines.pop(random.randrange(len(lines))) for _ in range(random.choice([0, 0, 2]))]
        lines[start : start + random.randrange(2)] = moved + [b'["%d"]' % number] * (number % 2)
        name, delta = files.save(PackedRecords.of_lines(lines), name)
        new, dropped = (set(record_files.lines_in(b"".join(each.frames))) for each in delta)
        assert (files.lines(name), new, dropped) == (lines, {*lines} - before, before - {*lines})


def test_a_chain_of_differences_ends(warehouse, settings, monkeypatch):
    monkeypatch.setattr(record_files, "LONGEST_CHAIN", 2)
    for number in range(1, 5):
        warehouse.commit(catalogue(number, range(1, number)))
    sizes = [each.stat().st_size for each in settings.data.glob("archive/snapshots/shop/records-*")]
    assert sorted(size > max(sizes) / 2 for size in sizes) == [False, False, True, True]


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda _: b""])
def test_a_lost_file_is_restored_for_all_visits_that_build_on_it(warehouse, settings, damage):
    warehouse.commit(catalogue(1))
    [base] = settings.data.glob("archive/snapshots/shop/records-*")
    warehouse.commit(catalogue(2, [7]))
    base.write_bytes(damage(base.read_bytes()))
    assert warehouse.commit(catalogue(3, [7, 8])).status == "complete"
    warehouse.publish()
    [fault] = verify_data(settings)
    assert fault.place.endswith(base.name) and "--from 2026-01-01" in fault.mend
    with pytest.raises(PipelineError, match="missing or damaged"):
        warehouse.rebuild("shop")
    warehouse.commit(catalogue(1))
    assert verify_data(settings) == []


def test_a_visit_with_too_many_suspicious_changes_fails(warehouse):
    holding = HoldSettings(most=2)
    warehouse.commit(visit(1, priced(A="1.00", B="2.00", C="3.00"), holding=holding))
    commit = warehouse.commit(visit(2, priced(A="100", B="200", C="300", D="4"), holding=holding))
    assert commit.status == "failed" and "exempt: [price]" in commit.message
    assert (names(warehouse), warehouse.held(["shop"])) == ("ABC", [])


def test_the_limit_on_held_changes_counts_all_batches_of_a_first_visit(warehouse, shrink):
    shrink()
    records = [item(f"{{{{ name{number} }}}}") for number in range(30)]
    assert (
        warehouse.commit(packed(visit(1, records, holding=HoldSettings(most=29)))).status
        == "failed"
    )
    assert (
        warehouse.commit(packed(visit(2, records, holding=HoldSettings(most=30)))).held_changes
        == 30
    )


def test_prune_shrinks_old_snapshots_and_loses_none(warehouse, settings, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(observations, "INLINE_BYTES", 10**9)
        for number in range(1, 6):
            warehouse.commit(replace(catalogue(number, range(number)), memory={"day": number}))
    warehouse.undo("shop", ["visit-2"], {})
    before, size = visible(warehouse), archived_bytes(settings)
    first_kept = day(5).date()
    assert prune_snapshots(settings, [], first_kept, dry_run=True) == 6
    assert archived_bytes(settings) == size
    assert prune_snapshots(settings, [], first_kept) == 6
    assert archived_bytes(settings) < size / 2
    assert prune_snapshots(settings, [], first_kept) == 0
    assert warehouse.previous("shop", day(5)).memory == {"day": 4}
    warehouse.rebuild("shop")
    assert visible(warehouse) == before and verify_data(settings, mend=True) == []
