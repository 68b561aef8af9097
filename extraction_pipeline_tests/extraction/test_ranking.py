from extraction_pipeline.extraction.ranking import Candidate, rank


def price(value, **features):
    return Candidate(value, features, None)


def test_the_best_candidate_wins_and_its_features_explain_why():
    decision = rank([price("1", near_heading=1), price("2", near_heading=0.9, declared=1)], "price")
    assert decision.best.value == "2"
    assert decision.explanation == "near heading +3.6, declared +2.5"


def test_it_abstains_below_the_minimum():
    decision = rank([price("1", named_price=1)], "price")
    assert (decision.best, decision.rival) == (None, None)


def test_it_abstains_between_close_values_but_not_between_equal_ones():
    close = rank([price("1", near_heading=1), price("2", near_heading=0.99)], "price")
    assert (close.best, close.rival.value) == (None, "2")
    assert rank([price("1", near_heading=1), price("1", near_heading=0.99)], "price").best


def test_every_table_has_the_weights_of_the_page():
    assert rank([price("1", near_heading=1, declared=1, other_role=1)], "price").best is None
