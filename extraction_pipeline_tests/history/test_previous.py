from filelock import FileLock

from extraction_pipeline.history import PreviousSnapshot

from .shop import day, repair, visit


def test_previous_is_the_newest_by_time_not_by_arrival(warehouse):
    for number in (1, 3, 2):
        warehouse.commit(visit(number, "A", memory={"day": number}))
    assert warehouse.previous("shop") == PreviousSnapshot(
        version=3, visit="visit-3", observed_at=day(3), memory={"day": 3}
    )
    assert warehouse.previous("shop", before=day(3)).memory == {"day": 2}
    assert warehouse.previous("shop", before=day(1)) == PreviousSnapshot()
    assert warehouse.previous("other") == PreviousSnapshot()


def test_previous_waits_for_no_commit(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    with FileLock(settings.state / "warehouse.lock"):
        assert warehouse.previous("shop").visit == "visit-1"


def test_a_head_file_that_was_cut_short_is_ignored(warehouse, settings):
    warehouse.commit(visit(1, "A", selectors={"price": ".a"}))
    expected = warehouse.previous("shop")
    file = settings.state / "heads" / "shop.json"
    file.write_bytes(file.read_bytes()[:-1])
    assert warehouse.previous("shop") == expected


def test_deleting_the_warehouse_starts_every_source_afresh(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    (settings.state / "warehouse.duckdb").unlink()
    warehouse.commit(visit(1, "A", source="other"))
    assert warehouse.previous("shop") == PreviousSnapshot()


def test_selectors_get_a_version_only_when_they_differ(warehouse):
    warehouse.commit(visit(1, "A", selectors={"name": "h1", "price": ".a"}))
    warehouse.commit(visit(2, "A", selectors={"price": ".a", "name": "h1"}))
    warehouse.commit(visit(3, "A", selectors={"price": ".b"}, repairs=[repair("price")]))

    versions = warehouse.selector_versions("shop")
    assert [(row["version"], row["reason"]) for row in versions] == [
        (1, "learned"),
        (2, "repaired price"),
    ]
    assert warehouse.previous("shop", before=day(1)).selectors == {"price": ".b"}
    [logged] = warehouse.repairs("shop")
    assert (logged["selector_version"], logged["observed_at"]) == (2, day(3))
    assert (logged["selectors_after"], logged["values_before"]) == ([".b"], ["1.00"])


def test_a_rollback_outlasts_quiet_visits_and_repeated_commits(warehouse):
    warehouse.commit(visit(1, "A", selectors={"price": ".a"}))
    repaired = visit(2, "A", selectors={"price": ".b"})
    warehouse.commit(repaired)
    assert warehouse.save_selectors("shop", {"price": ".a"}, "rolled back to 1") == 3
    assert warehouse.previous("shop").selectors == {"price": ".a"}
    warehouse.commit(repaired)
    warehouse.commit(visit(3, "A"))
    assert warehouse.previous("shop").selectors == {"price": ".a"}
