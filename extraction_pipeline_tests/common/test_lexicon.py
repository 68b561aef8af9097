import pytest

from extraction_pipeline.common.lexicon import LEXICON, Lexicon, concepts
from extraction_pipeline.page import PriceRole

LANGUAGES = set("en de fr es it pt nl pl cs sv da tr ru ja zh".split())


@pytest.mark.parametrize(
    "concept", [*PriceRole, "sold_out", "in_stock", "buy", "sku_label", "shelf_heading"]
)
def test_the_main_concepts_have_every_language(concept):
    assert LANGUAGES - concepts()[concept].keys() == set()


def test_no_concept_matches_an_empty_text():
    assert [name for name in concepts() if LEXICON[name].search("")] == []


def test_a_phrase_matches_whole_words_unless_its_script_has_no_spaces():
    assert not LEXICON["former_price"].search("washer")
    assert LEXICON["former_price"].search("商品原价为")


def test_a_phrase_does_not_start_inside_a_number():
    says_empty = LEXICON["empty_notice"].search
    assert [count for count in range(2000) if says_empty(f"{count:,} products")] == [0]


def test_the_phrases_of_a_source_are_plain_text():
    lexicon = Lexicon.with_phrases({"sold_out": ["Gone (for  now)"]})
    assert lexicon["sold_out"].search("all gone (for now)")
    assert not LEXICON["sold_out"].search("all gone (for now)")
