import pytest

from extraction_pipeline_tests.history.shop import PAGE, causes, log, names, priced, visit

TEN = "ABCDEFGHIJ"


def test_a_complete_visit_removes_at_once(warehouse):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00")))
    assert warehouse.commit(visit(2, "A")).removed == 1
    last_values = {"name": "B", "price": "2.00", "price_currency": None}
    assert log(warehouse) == [("B", "removed", None, last_values, None)]


def test_a_record_that_returns_starts_afresh(warehouse):
    for number, records in enumerate([priced(A="1.00"), "", "A"], 1):
        warehouse.commit(visit(number, records))
    assert log(warehouse, 3) == [
        ("A", "added", None, None, {"name": "A", "price": None, "price_currency": None})
    ]


def test_an_incomplete_visit_records_changes_and_removes_nothing(warehouse):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00")))
    warehouse.commit(visit(2, priced(A="3.00", N="4.00"), status="incomplete"))
    assert causes(warehouse) == [("A", "changed", "price", "site"), ("N", "added", None, "site")]


def test_one_absence_is_no_removal_when_two_are_asked_for(warehouse):
    commits = [
        warehouse.commit(visit(number, items, confirm_removal=2))
        for number, items in enumerate(["AB", "A", "AB", "A", "A"], 1)
    ]
    assert [each.held_removals for each in commits] == [0, 1, 0, 1, 0]
    assert [each.removed for each in commits] == [0, 0, 0, 0, 1]


def test_only_complete_visits_confirm_a_removal(warehouse):
    warehouse.commit(visit(1, "AB"))
    for number, status in enumerate(["complete", "incomplete", "failed"], 2):
        warehouse.commit(visit(number, "A", confirm_removal=2, status=status))
    assert names(warehouse) == "AB"
    warehouse.commit(visit(5, "A", confirm_removal=2))
    assert names(warehouse) == "A"


@pytest.mark.parametrize(
    ("before", "after", "held"), [(TEN, "ABCD", 6), (TEN, "ABCDE", 0), (TEN[:9], "", 0)]
)
def test_losing_over_half_of_ten_or_more_waits_for_the_next_visit(warehouse, before, after, held):
    warehouse.commit(visit(1, before))
    assert warehouse.commit(visit(2, after)).held_removals == held
    assert names(warehouse) == (before if held else after)
    warehouse.commit(visit(3, after))
    assert names(warehouse) == after


def test_a_mass_loss_that_is_not_confirmed_leaves_no_trace(warehouse):
    for number, items in enumerate([TEN, "", TEN, ""], 1):
        warehouse.commit(visit(number, items))
    assert log(warehouse) == []


def test_a_record_that_was_set_aside_stays(warehouse):
    warehouse.commit(visit(1, "ABC"))
    warehouse.commit(visit(2, "A", held_keys={"B", "Z"}))
    assert names(warehouse) == "AB"


def test_a_removed_record_is_still_known_by_its_last_values(warehouse):
    for number, records in enumerate([priced(A="1.00", B="1.00"), priced(A="2.00"), ""], 1):
        warehouse.commit(visit(number, records))
    [known] = warehouse.last_known({("shop", "A"), ("other", "B")})
    assert (known["record"], known["page"]) == ({"name": "A", "price": "2.00"}, PAGE)


def test_a_record_whose_key_is_unread_stays_while_its_other_values_are_shown(warehouse):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00", C="3.00")))
    for number in (2, 3, 4):
        commit = warehouse.commit(visit(number, "A", unkeyed=[{"name": None, "price": "2.00"}]))
    assert (names(warehouse), commit.held_removals) == ("AB", 1)


@pytest.mark.parametrize(("price", "removed"), [("9.00", [0, 1]), (None, [1, 0])])
def test_a_keyless_record_delays_removals_unless_it_is_empty(warehouse, price, removed):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00")))
    commits = [warehouse.commit(visit(day, "A", unkeyed=[{"price": price}])) for day in (2, 3)]
    assert [each.removed for each in commits] == removed
