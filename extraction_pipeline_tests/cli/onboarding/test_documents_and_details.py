"""`add` tells a document from a list, and follows a list to its rows' pages."""

import textwrap

import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing, page, product

WORDS = "You may copy, change and pass on this work, if you keep this notice with every copy."
SECTIONS = "".join(
    f"<div class=section><h2>Part {n}</h2>{f'<p>{WORDS} {WORDS}</p>' * n}</div>"
    for n in range(1, 6)
)
PLAIN = {"Content-Type": "text/plain"}


@pytest.fixture
def add(project, shop):
    def add_address(path, *flags, exit_code=0):
        usual = ["--name", "shop", "--delay", "0", "--render", "never"]
        said = project.cli("add", shop.url + path, *usual, *flags, exit_code=exit_code).stderr
        return said if exit_code else (project.settings.sources / "shop.yaml").read_text()

    return add_address


@pytest.mark.parametrize(
    "content",
    [
        page(f"<h1>Licence</h1>{SECTIONS}"),
        Answer("Licence\n\n" + "\n\n".join([textwrap.fill(WORDS * 3)] * 3), headers=PLAIN),
        Answer("Licence\nMay, 2026\nAnn, Bo\nCy, Di\nEd, Fay\n" + f"{WORDS}\n" * 30, headers=PLAIN),
    ],
)
def test_a_page_of_prose_is_a_document(project, shop, add, content):
    shop.pages["/licence"] = content
    assert "preset: document" in add("/licence")
    project.visit()
    [record] = project.records()
    assert (record["title"], WORDS in record["text"]) == ("Licence", True)


def test_a_list_of_teasers_stays_a_list_unless_a_document_is_asked_for(project, shop, add):
    teasers = "".join(
        f"<article><h3><a href=/posts/{name}>A day with {name}</a></h3><p>{WORDS}</p></article>"
        for name in "Ann Bo Cy Di Ed Fay Gus Hal".split()
    )
    shop.pages["/"] = page(f"<h1>Posts</h1>{teasers}")
    assert "records: many" in add("/")
    (project.settings.sources / "shop.yaml").unlink()
    assert "preset: document" in add("/", "--preset", "document")


@pytest.mark.parametrize("flags", [(), ("--preset", "document")])
def test_a_whole_site_of_prose_is_a_manual(project, shop, add, flags):
    links = "".join(f"<li><a href=/docs/{n}.html>Chapter {n}</a></li>" for n in range(4))
    shop.pages["/docs/"] = page(f"<h1>Manual</h1><ul>{links}</ul>")
    shop.pages |= {f"/docs/{n}.html": page(f"<h1>Chapter {n}</h1>{SECTIONS}") for n in range(4)}
    assert "preset: document" in add("/docs/", "--whole-site", *flags)
    assert len(project.visit()) == 5


def test_follow_adds_the_fields_of_each_row_s_page(project, shop, add):
    prices = {"alder": "10.00", "birch": "20.00", "cedar": "30.00", "damson": "40.00"}
    shop.pages["/"] = listing(**prices)
    for name, price in prices.items():
        more = f"<p>SKU: K-{price[:2]}</p><button>Add to cart</button>"
        shop.pages[f"/item/{name}"] = product(name, price, more)
    assert "follow:" in add("/", "--follow")
    project.visit()
    assert [record["sku"] for record in project.records()] == ["K-10", "K-20", "K-30", "K-40"]


def test_follow_needs_a_list_with_links(shop, add):
    shop.pages["/"] = page(f"<h1>Licence</h1>{SECTIONS}")
    assert "Leave it out" in add("/", "--follow", exit_code=2)
