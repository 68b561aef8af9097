"""Which rows of a learned list are records, and what their cells say."""

import pytest

from extraction_pipeline_tests.extraction.selectors.visits import Site, cards, page, rows

THREE = [("Steel Kettle", "5"), ("Glass Teapot", "6"), ("Clay Mug", "7")]
OTHER = '<div class="card"{}><h2 class="name">Tin Tray</h2><span class="price">$9</span>{}</div>'
SHELF = f'<section class="results">{OTHER.format("", "")}</section>'


def names(reading):
    assert reading.whole
    return [row["name"] for row in rows(reading)]


@pytest.mark.parametrize(
    "markup",
    [
        OTHER.format("", "<small>Sponsored</small>") + "</section>",
        OTHER.format("", "<small>Anzeige</small>") + "</section>",
        OTHER.format("", "<small>Sponsorisé ⓘ</small>") + "</section>",
        OTHER.format("", '<img alt="Sponsored" src="/i.png">') + "</section>",
        f"<h3>Empfohlen</h3>{OTHER.format('', '') * 2}</section>",
        f'<p class="divider">Te recomendamos</p>{OTHER.format("", "") * 2}</section>',
        f"</section><div><div><span>Recommended</span></div>{SHELF}</div>",
        f'</section><div aria-label="Recommended products">{SHELF}</div>',
        f"</section><aside>{SHELF}</aside>",
        OTHER.format(' data-sponsored="true"', "") + "</section>",
        f"</section><h2>Recommended for you</h2>{SHELF}",
        f'</section><div class="upsell">{SHELF}</div>',
    ],
)
def test_shelves_and_paid_places_are_no_records(listing, markup):
    listing.visit(cards(THREE))
    assert names(listing.visit(cards(THREE).replace("</section>", markup))) == [*dict(THREE)]
    # Nor does a record that left the list live on there.
    gone = cards(THREE[:2]).replace("</section>", markup.replace("Tin Tray", "Clay Mug"))
    assert names(listing.visit(gone)) == [*dict(THREE[:2])]


def test_a_shelf_that_a_script_will_fill_takes_no_records(listing):
    listing.visit(cards(THREE))
    slot = '<div><span>Recommended</span><div class="slot"></div></div><div class="card">'
    assert names(listing.visit(slot.join(cards(THREE).rsplit('<div class="card">', 1)))) == [
        *dict(THREE)
    ]


def test_a_shelf_can_be_what_a_source_watches():
    site = Site({"name": "text"}, [{"name": name} for name, _ in THREE[:2]], many=True)
    assert names(site.visit(cards(THREE).replace("results", "recommended"))) == [*dict(THREE)]


@pytest.mark.parametrize("head", ["<tr><th>Maker<th>Name<th>Price</tr>", ""])
@pytest.mark.parametrize("taught", [(0, 1), (0, 2), (2, 3), None])
def test_a_cell_that_spans_rows_is_each_ones(head, taught):
    expected = [
        {"maker": maker, "name": name, "price": f"{price}.00"}
        for maker, (name, price) in zip(
            ["Acme", "Acme", "Bolt", "Core"], [*THREE, ("Tin Tray", 9)], strict=True
        )
    ]
    starts = ['<td rowspan="2">Acme', "", "<td>Bolt", "<td>Core"]
    lines = (
        f"<tr>{td}<td>{r['name']}<td>${r['price']}" for td, r in zip(starts, expected, strict=True)
    )
    fields = {"maker": {}, "name": {}, "price": {"type": "price"}}
    if taught:
        site = Site(fields, [expected[n] for n in taught], many=True, key=("name",))
    else:
        fields = {
            n: spec | {"css": f"td:nth-child({i})"} for i, (n, spec) in enumerate(fields.items(), 1)
        }
        site = Site(fields, many=True, key=("name",), css="tr")
    assert rows(site.visit(page(f"<table>{head}{''.join(lines)}</table>"))) == expected


@pytest.mark.parametrize(
    "whole", ['<a href="/k" title="{}">{}</a>', '<img alt="{}"><a href="/k">{}</a>']
)
@pytest.mark.parametrize("taught", [(0, 1), (0, 2), (2, 3)])
def test_a_name_that_is_cut_short_is_read_whole(whole, taught):
    full = ["Tin Tray", "Clay Mug", "Steel Kettle with a Whistle", "Glass Teapot with a Filter"]
    shown = [name if len(name) < 12 else f"{name[:12]}…" for name in full]
    items = (
        f"<li class=card>{whole.format(*pair)} <b>$5</b></li>"
        for pair in zip(full, shown, strict=True)
    )
    site = Site({"name": "text"}, [{"name": full[n]} for n in taught], many=True)
    assert names(site.visit(page(f"<ul>{''.join(items)}</ul>"))) == full


@pytest.mark.parametrize("has_headers", [False, True])
def test_examples_in_two_forms_of_record_teach_both(has_headers):
    post = '<article class="{}"><h2><a href="/{}">{}</a></h2><p>Some words on it.</p></article>'
    banner = '<header id="top"><h1><a href="/">The Leaf</a></h1></header>'
    titles = ["Matcha", "Shipping costs", "Brewing times", "Our story"]
    first, *rest = (post.format("hentry" if n else "", n, title) for n, title in enumerate(titles))
    items = "".join(f"<li>{each}</li>" for each in rest)
    if has_headers:
        items = items.replace("<h2>", "<header><h2>").replace("</h2>", "</h2></header>")
    examples = [{"name": titles[n], "url": f"/{n}"} for n in (0, 1)]
    site = Site({"name": "text", "url": "url"}, examples, many=True)
    assert (
        names(site.visit(f'{banner}<aside id="featured">{first}</aside><ol>{items}</ol>')) == titles
    )


NEW = [("Iron Skillet", "19"), ("Copper Pot", "28"), ("Bamboo Steamer Basket", "12")]


@pytest.mark.parametrize(
    ("wrapper", "record"),
    [
        (
            "<ul>{}</ul>",
            '<li><a href="/p/{0}">{0}</a><p><s>$99</s> <b>${1}</b></p><i>+ $3 shipping</i></li>',
        ),
        (
            "<div>{}</div>",
            '<div><h4><a href="/p/{0}">{0}</a></h4><p>Acme</p><p>${1} Ex Tax: $1</p></div>',
        ),
        (
            "<table><tr><th>Bezeichnung<th>Versand<th>Preis{}</table>",
            '<tr><td><a href="/p/{0}">{0}</a><td>$4<td>${1}',
        ),
    ],
)
def test_a_listing_heals_by_its_columns_when_no_old_record_is_left(listing, wrapper, record):
    listing.visit(cards(THREE))
    markup = wrapper.format("".join(record.format(*item) for item in NEW))
    reading = listing.visit(f"<main><h1>Kitchen</h1>{markup}</main>")
    assert rows(reading) == [{"name": name, "price": f"{price}.00"} for name, price in NEW]


def test_a_list_of_something_else_does_not_take_the_listings_place(listing):
    listing.visit(cards(THREE))
    tiles = "".join(f'<li><h3><a href="/c/{name}">{name}</a></h3></li>' for name, _ in NEW)
    reading = listing.visit(f"<main><h1>Departments</h1><ul>{tiles}</ul></main>")
    assert (reading.records, reading.whole) == ([], False)


def test_a_tables_headings_are_no_record_after_a_redesign(listing):
    listing.visit(cards(THREE))
    head = "<thead><tr><th>Name<th>Price</thead>"
    tables = (f"<table>{head}<tr><td>{name}<td>${price}</table>" for name, price in THREE)
    assert names(listing.visit(f"<h1>Kitchen</h1>{''.join(tables)}")) == [*dict(THREE)]


def test_a_record_that_waits_behind_show_more_is_read_whole(listing):
    listing.visit(cards(THREE))
    reading = listing.visit(cards(THREE).replace("</section>", OTHER.format(" hidden", "")))
    assert rows(reading)[-1] == {"name": "Tin Tray", "price": "9.00"}
