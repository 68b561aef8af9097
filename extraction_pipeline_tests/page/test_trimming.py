"""Trimming empties only the elements that it learned, whatever else a page gains or loses."""

import random

import pytest

from extraction_pipeline.page import Page
from extraction_pipeline.page.trimming import find_cuts, trim

PRODUCT = '<main><h1>Kettle</h1><div><p class="price">$20</p></div></main>'


def block(name, tag="div", middle=""):
    items = [f'<div class="item"><a href="/{name}/{n}">{name} {n}</a></div>' for n in range(30)]
    return f'<{tag} class="box">{"".join(items[:15])}{middle}{"".join(items[15:])}</{tag}>'


def cuts_of(markup):
    page = Page(markup.encode())
    return find_cuts(page, page.tree.css("h1, .price"))


def text_after(cuts, markup):
    return trim(Page(markup.encode()), cuts).tree.body.text(separator=" ")


def test_a_block_is_emptied_although_its_middle_differs():
    cuts = cuts_of(block("menu", "nav") + PRODUCT + block("footer"))
    other = block("menu", "nav", "<b>active</b>") + PRODUCT.replace("20", "30") + block("footer")
    trimmed = trim(Page(other.encode()), cuts).body.decode()
    assert trimmed == f'<nav class="box"></nav>{PRODUCT.replace("20", "30")}<div class="box"></div>'


def test_a_page_that_no_cut_fits_is_returned_as_it_is():
    page = Page((block("other") + PRODUCT).encode())
    assert trim(page, cuts_of(block("menu") + PRODUCT)) is page


@pytest.mark.parametrize(
    "kept",
    [
        '<script type="application/ld+json">{"@type": "Product"}</script>',
        "<style>.price { display: none }</style>",
        '<meta property="og:title" content="Kettle">',
        '<p class="price">$5</p>',
    ],
)
def test_a_block_with_metadata_or_a_needed_node_stays(kept):
    markup = block("menu", middle=kept) + PRODUCT
    assert kept in trim(Page(markup.encode()), cuts_of(markup)).body.decode()


def test_tags_in_comments_and_scripts_do_not_move_a_cut():
    noise = "<!-- </div> --><script>write('</div><div>')</script>"
    markup = block("menu", middle=noise) + PRODUCT
    assert text_after(cuts_of(markup), markup) == "Kettle $20"


def test_a_block_that_begins_like_an_earlier_needed_one_is_not_mistaken_for_it():
    markup = block("menu", middle='<p class="price">$5</p>') + PRODUCT + block("menu")
    assert "$5" in text_after(cuts_of(markup), markup)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1251"])
def test_other_encodings_lose_no_needed_text(encoding):
    markup = block("меню") + PRODUCT.replace("Kettle", "Чайник")
    page = Page(markup.encode(encoding), encoding=encoding)
    assert "Чайник" in trim(page, find_cuts(page, page.tree.css("h1"))).tree.body.text()


@pytest.mark.parametrize("seed", range(50))
def test_new_elements_beside_the_learned_blocks_always_stay(seed):
    chance = random.Random(seed)
    parts = [block(f"part{n}", chance.choice(["div", "section"])) for n in range(6)]
    parts.insert(chance.randrange(7), PRODUCT)
    cuts = cuts_of("".join(parts))
    assert len(cuts) == 6

    parts = [part for part in parts if part == PRODUCT or chance.random() < 0.8]
    notices = [f"notice{n}" for n in range(3)]
    for notice in notices:
        new = chance.choice([f'<div class="box">{notice}</div>', block(notice), notice])
        parts.insert(chance.randrange(len(parts) + 1), new)
    text = text_after(cuts, "".join(parts))
    assert all(each in text for each in [*notices, "Kettle", "$20"])


def test_a_needed_element_keeps_the_blocks_inside_it():
    page = Page(f'<h1>Kettle</h1><section id="story">{block("facts")}</section>'.encode())
    assert find_cuts(page, page.tree.css("h1"))
    assert not find_cuts(page, page.tree.css("h1, #story"))
