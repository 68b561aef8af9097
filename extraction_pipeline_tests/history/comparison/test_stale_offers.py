"""An offer that could not be read lately is dated and never cheapest."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from extraction_pipeline.common.records import Record
from extraction_pipeline.history import HoldSettings, Warehouse
from extraction_pipeline.history.comparison import compare_offers
from extraction_pipeline.history.comparison.reading import priced_sources, read_offers
from extraction_pipeline.sources.comparison_file import ComparisonFile
from extraction_pipeline_tests.outputs.alerts.watched import DEFINITION, PAGE, Watched, kettle

EAN = "9521000000117"
CODED = DEFINITION.replace("colour: text", "gtin: text, brand: text, mpn: text")
START = datetime(2026, 3, 1, tzinfo=UTC)
OTHER = kettle(sku="other")
UNPRICED = Record(PAGE, {"sku": "k", "name": "Kettle", "gtin": EAN}, key="k")


def day(number):
    return START + timedelta(days=number)


def standings(project):
    """Return what the command says, once the view is found to say the same."""
    Warehouse(project.settings).publish()
    rows = [
        (row["source"], row["cheapest"], row["last_seen_at"][:10], row["note"])
        for row in project.rows("compare")
    ]
    assert rows == project.sql(
        "SELECT source, cheapest, last_seen_at::DATE::TEXT, note FROM compare"
    )
    return rows


@pytest.mark.parametrize(
    ("records", "details", "note"),
    [
        ([], {"status": "failed"}, "the last visit failed"),
        ([OTHER], {"status": "incomplete"}, "not read at the last visit"),
        ([OTHER], {"confirm_removal": 9}, "missing at the last visit"),
        ([UNPRICED], {}, "price not read at the last visit"),
        ([kettle("9999.00", gtin=EAN)], {"holding": HoldSettings(visits=9)}, "a change is held"),
        (None, {}, "not visited lately"),
    ],
)
def test_an_offer_is_not_cheapest_until_it_is_read_again(project, records, details, note):
    cheap, dear = (Watched(project.settings, name, CODED) for name in ("cheap", "dear"))
    for number in (0, 1):
        cheap.commit(kettle("10.00", gtin=EAN), OTHER, at=day(number))
        dear.commit(kettle("20.00", gtin=EAN), at=day(number))
        assert standings(project)[0] == ("cheap", True, f"2026-03-0{number + 1}", "")
    for number in (3, 4):
        dear.commit(kettle("20.00", gtin=EAN), at=day(number))
        if records is not None:
            cheap.commit(*records, at=day(number), **details)
    assert standings(project) == [
        ("dear", True, "2026-03-05", ""),
        ("cheap", False, "2026-03-02", note),
    ]
    cheap.commit(kettle("10.00", gtin=EAN), OTHER, at=day(5), holding=details.get("holding"))
    assert standings(project)[0] == ("cheap", True, "2026-03-06", "")


def test_a_weekly_source_is_current_until_its_file_is_removed(project):
    weekly = Watched(project.settings, "weekly", f"{CODED}schedule: weekly")
    weekly.commit(kettle("10.00", gtin=EAN), at=day(0))
    Watched(project.settings, "daily", CODED).commit(kettle("20.00", gtin=EAN), at=day(5))
    assert standings(project)[0][:2] == ("weekly", True)
    weekly.path.unlink()
    Watched(project.settings, "daily", CODED).commit(kettle("20.00", gtin=EAN), at=day(6))
    assert standings(project)[1] == ("weekly", False, "2026-03-01", "no longer watched")


@pytest.mark.parametrize("seed", range(2))
def test_matching_only_what_changed_gives_the_same_as_matching_all(project, seed):
    chance, warehouse = random.Random(seed), Warehouse(project.settings)
    shops = [Watched(project.settings, name, CODED) for name in "abc"]
    files = ["", "same: {X: {a: k0, b: k1}}", "ignore: {c: k2}", "same: ["]
    for hour in range(25):
        shop, at = chance.choice(shops), START + timedelta(hours=hour)
        records = [
            kettle(
                f"{chance.randint(1, 2)}.00",
                f"k{number}",
                gtin=chance.choice([EAN, "4006381333931", None, None]),
                brand="Acme",
                mpn=chance.choice(["A1", "B2", None, None]),
            )
            for number in chance.sample(range(4), 3)
        ]
        status = chance.choice(["complete"] * 4 + ["incomplete", "failed"])
        made = shop.commit(*records, at=at, status=status)
        if chance.random() < 0.1:
            warehouse.publish()
            warehouse.undo(made.source, [made.visit], {})
        if chance.random() < 0.2:
            project.settings.comparison.write_text(chance.choice(files))
        warehouse.publish()
        if project.settings.comparison.exists() and "[" in project.settings.comparison.read_text():
            continue
        with warehouse._reading() as db:
            sources = priced_sources(db, project.settings, "9999")
            offers = list(read_offers(db, sources, "9999", "internal.states"))
        whole = compare_offers(offers, ComparisonFile(project.settings)).offers
        assert warehouse.compare().offers == warehouse.compare(unmatched=True).offers == whole
        viewed = project.sql("SELECT product, source, key, cheapest, note FROM compare")
        assert sorted(viewed) == sorted(
            (o.product, o.source, o.key, o.cheapest, o.note) for o in whole
        )
