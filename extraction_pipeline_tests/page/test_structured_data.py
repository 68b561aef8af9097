import pytest

from extraction_pipeline.page import Page


def structured(html):
    return Page(html.encode()).data


def json_ld(text):
    return structured(f'<script type="application/ld+json">{text}</script>').json_ld


def test_lists_and_graphs_are_flattened_in_order():
    assert json_ld('[{"@graph": [{"a": 1}, {"b": 2}]}, {"c": 3}]') == [{"a": 1}, {"b": 2}, {"c": 3}]


@pytest.mark.parametrize(
    "text",
    [
        '{"price": 129,}',
        "{'price': 129}",
        '{"price": 129};',
        '<!-- {"price": 129} -->',
        '//<![CDATA[\n{"price": 129}\n//]]>',
        '/* <![CDATA[ */ {"price": 129} /* ]]> */',
    ],
)
def test_what_templates_get_wrong_is_repaired(text):
    assert json_ld(text) == [{"price": 129}]


@pytest.mark.parametrize("text", ['{"price": 12', "", "12", "[" * 40_000 + "]" * 40_000])
def test_cut_off_or_senseless_json_gives_nothing(text):
    assert json_ld(text) == []


def test_microdata_takes_the_shape_of_json_ld():
    html = """<p itemprop="name">Outside any item</p>
    <div itemscope itemtype="https://schema.org/Product">
      <a itemprop="name" href="/k">Steel  Kettle</a>
      <img itemprop="image" src="/1.jpg"><img itemprop="image" src="/2.jpg">
      <p itemprop="offers" itemscope itemtype="https://schema.org/Offer">
        <b itemprop="price" content="45.50">45,50 €</b></p>
      <p itemscope itemtype="https://schema.org/Person"><b itemprop="name">Apart</b></p>
    </div>"""
    assert structured(html).microdata == [
        {
            "@type": "Product",
            "name": "Steel Kettle",
            "image": ["/1.jpg", "/2.jpg"],
            "offers": {"@type": "Offer", "price": "45.50"},
        },
        {"@type": "Person", "name": "Apart"},
    ]


def test_the_first_meta_tag_of_a_name_wins():
    html = '<meta property="OG:Title" content="A"><meta name="og:title" content="B"><meta name="x">'
    assert structured(html).meta == {"og:title": "A"}


def test_app_state_is_found_however_a_script_holds_it():
    html = r"""<script type="application/json">{"a": 1}</script>
    <script>var near = {"miss": f()}; window.state = {"b": "};"}; start([{"c": 3}])</script>
    <script>x = JSON.parse("{\"d\": 4}"); y = JSON.parse('{"e": "it\'s \x41"}')</script>"""
    expected = [{"a": 1}, {"b": "};"}, [{"c": 3}], {"d": 4}, {"e": "it's A"}]
    assert structured(html).app_state == expected
