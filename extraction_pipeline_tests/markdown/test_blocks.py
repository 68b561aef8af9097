import pytest

from extraction_pipeline.markdown import ConversionOptions, document_blocks
from extraction_pipeline.page import Page

OPTIONS = ConversionOptions(links=False)


def blocks_of(text, kind="html"):
    return document_blocks(Page(text.encode(), kind=kind), OPTIONS)


@pytest.mark.parametrize(
    ("around", "card"),
    [
        (
            "<div>{}</div>",
            '<div class="card"><h2>Item {0}</h2><div><p>Steel</p><p>${0}</p></div></div>',
        ),
        ("<ul>{}</ul>", "<li><div>Item {0}</div><div>${0}</div></li>"),
        (
            "<div>Top</div><div>{}</div><div>End</div>",
            "<div><div>Item {0}</div><div>${0}</div></div>",
        ),
        (
            "<div>Top</div><div><h1>All</h1>{}</div>",
            "<div><div>Item {0}</div><div>${0}</div></div>",
        ),
        ("<div>{}</div>", '<a href="/{0}"><div>Item {0}</div><div>${0}</div></a>'),
        ("<div>{}</div>", "<shop-card><p>Item {0}</p><p>${0}</p></shop-card>"),
        ("{}", "<h2>Item {0}</h2><p>Steel</p><p>${0}</p>"),
        ("<table>{}</table>", "<tr><td>Item {0}<td>${0}"),
    ],
)
def test_each_record_of_a_listing_is_one_block(around, card):
    blocks = blocks_of(around.format("".join(card.format(n) for n in range(5))))
    records = [block.text for block in blocks if "Item" in block.text]
    assert len(records) == 5
    assert all(f"Item {n}" in text and f"${n}" in text for n, text in enumerate(records))


def test_a_row_carries_its_tables_head():
    head, row = blocks_of("<table><thead><tr><td>Item<td>Price<tbody><tr><td>Mug<td>$5</table>")
    assert (head.header, row.text, row.header) == ("", "| Mug | $5 |", head.text)


def test_a_long_section_is_cut_between_its_paragraphs():
    paragraph = f"<p>{'word ' * 100}</p>"
    long_sections = f"<section>{paragraph * 20}</section>" * 3
    assert max(len(block.text) for block in blocks_of(long_sections)) < 600


@pytest.mark.parametrize("kind", ["markdown", "text"])
def test_saved_text_passes_through_in_blocks(kind):
    text = "Intro <b>\nmore\n\n- a\n  $1\n- b\n\n| A | B |\n|---|---|\n| 1 | 2 |\n\n## Mug\n\n$5\n"
    blocks = blocks_of(text, kind)
    assert "\n".join(block.text for block in blocks) == text
    assert [block.text.strip() for block in blocks] == [
        "Intro <b>\nmore",
        "- a\n  $1",
        "- b",
        "| A | B |\n|---|---|",
        "| 1 | 2 |",
        "## Mug\n\n$5",
    ]
    assert blocks[4].header == "| A | B |\n|---|---|"


def test_the_shared_tree_is_left_as_it_was():
    document = Page(b"<nav>Home</nav><script>x</script><p>12<sup>99</sup></p>")
    before = document.tree.html
    assert [block.text for block in document_blocks(document, OPTIONS)] == ["12.99"]
    assert document.tree.html == before
