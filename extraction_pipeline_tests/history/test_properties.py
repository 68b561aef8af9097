"""Random histories, against a plain model of the rules and against each other."""

import tempfile
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from extraction_pipeline.history import HoldSettings, Warehouse
from extraction_pipeline.settings import Settings

from .shop import SHOP, day, item, repair, schema, visit

KEYS = "ABCDEFGHIJKL"
SCHEMAS = [SHOP, schema(stars="integer"), schema(price="text"), schema(key=("name", "price"))]
VALUES = {
    "price": [None, "1.00", "2.00", "50.00", "0.00"],
    "price_currency": ["EUR"],
    "stars": [None, 0, 5],
}
# A history comes from one seed, which shrinking cannot simplify.
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=8, phases=[Phase.generate]
)


def random_history(random, schemas=(SHOP,), **details):
    """Six visits, some at the same instant."""
    declared, history = random.choice(schemas), []
    for number in range(1, 7):
        declared = random.choice([declared, declared, *schemas])
        presence = random.choice([0.3, 0.9, 0.9, 1])
        shown = [key for key in KEYS if random.random() < presence]
        history.append(
            visit(
                number,
                [random_record(random, key, declared) for key in shown[1:]],
                declared,
                observed_at=day(number - random.choice([0, 0, 1])),
                status=random.choice(["complete"] * 4 + ["incomplete", "failed"]),
                held_keys=set(shown[:1]) if random.random() < 0.3 else set(),
                confirm_removal=random.choice([1, 1, 2]),
                repairs=[repair("price")] if random.random() < 0.2 else [],
                **details,
            )
        )
    return history


def random_record(random, name, declared):
    read = [column for column in declared.columns if column in VALUES and random.random() < 0.7]
    values = {column: random.choice(VALUES[column]) for column in read}
    key = "|".join(str(values.get(column, name)) for column in declared.key)
    return item(name, page=f"page-{random.randrange(2)}", key=key, **values)


def model(history):
    """The table after each visit, by the rules as the manual gives them."""
    table, misses, tables = {}, {}, {}
    for snapshot in history:
        if snapshot.status == "failed":
            continue
        present = {record.key for record in snapshot.records} | snapshot.held_keys
        missing = table.keys() - present
        most = len(table) >= 10 and len(missing) > len(table) / 2
        misses = {key: misses.get(key, 0) + (snapshot.status == "complete") for key in missing}
        if snapshot.status == "complete":
            needed = max(snapshot.confirm_removal, 2 if most else 1)
            table = {key: row for key, row in table.items() if misses.get(key, 0) < needed}
        for record in snapshot.records:
            known = table.get(record.key, dict.fromkeys(SHOP.columns))
            table = table | {record.key: known | record.values}
        tables[snapshot.observed_at] = table
    return tables


def replay(changes):
    table = {}
    for change in changes:
        key, field = change["key"], change["field"]
        if change["kind"] == "added":
            assert key not in table
            table[key] = dict(change["new"])
        elif change["kind"] == "removed":
            assert table.pop(key) == change["old"]
        else:
            assert table[key][field] == change["old"] != change["new"]
            table[key][field] = change["new"]
    return table


def load(folder, history):
    warehouse = Warehouse(Settings(Path(folder)))
    for snapshot in history:
        warehouse.commit(snapshot)
    return warehouse


def shuffled_with_a_repeat(random, history):
    return random.sample([*history, random.choice(history)], len(history) + 1)


def visible(warehouse):
    usable = warehouse.query(
        "SELECT * EXCLUDE (committed_at) FROM snapshots WHERE version > 0 ORDER BY version"
    )
    views = ["history.shop", "latest.shop"] if usable else []
    rows = [warehouse.query(f"FROM {view} ORDER BY ALL") for view in views]
    return usable, rows, list(warehouse.changes("shop")), warehouse.previous("shop")


@seeded
@given(st.randoms(use_true_random=True))
def test_replaying_the_log_gives_every_snapshot_in_any_load_order(random):
    history = random_history(random)
    with tempfile.TemporaryDirectory() as folder:
        warehouse = load(folder, shuffled_with_a_repeat(random, history))
        changes = list(warehouse.changes("shop"))
        for moment, expected in model(history).items():
            so_far = [each for each in changes if each["observed_at"] <= moment.isoformat()]
            assert replay(so_far) == expected
            records = [row["record"] for row in warehouse.records("shop", moment)]
            assert records == [expected[key] for key in sorted(expected)]


@seeded
@given(st.randoms(use_true_random=True))
def test_load_order_changes_nothing_but_the_feed_even_across_definitions(random):
    history = random_history(random, SCHEMAS, holding=HoldSettings(visits=random.choice([1, 1, 2])))
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        warehouse, followed = load(other, []), []
        for snapshot in shuffled_with_a_repeat(random, history):
            warehouse.commit(snapshot)
            followed += warehouse.feed(["shop"], after=len(followed))

        assert visible(warehouse) == visible(load(one, history))
        assert warehouse.inconsistencies("shop") == []
        assert followed == list(warehouse.feed(["shop"]))
        assert [row["sequence"] for row in followed] == list(range(1, len(followed) + 1))
