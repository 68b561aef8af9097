import pytest

from extraction_pipeline.page import Page


@pytest.mark.parametrize(
    "body",
    [
        "<dl><dt>Colour<dd id=x>Dark <b>red</b></dl>",
        "<table><tr><td>Colour<td id=x>Dark red</table>",
        "<p id=x>Colour: Dark red</p>",
        "<p><b>Colour</b>: <span id=x>Dark red</span></p>",
        '<div><div class="spec-label">Colour</div><div id=x>Dark red</div></div>',
    ],
)
def test_a_value_has_its_label(body):
    page = Page(body.encode())
    assert [pair[:2] for pair in page.labels.pairs] == [("Colour", "Dark red")]
    assert page.labels.of(page.tree.css_first("#x")) == "Colour"


@pytest.mark.parametrize(
    "body", ["<p>Opens at 10:30</p>", "<p>See https://shop.example</p>", "<b>Size:</b><b>Fit:</b>"]
)
def test_not_every_colon_makes_a_pair(body):
    assert Page(body.encode()).labels.pairs == []


@pytest.mark.parametrize("shown", ["SKU 1234", "Art.-Nr.: 1234", "<b>品番</b><b>1234</b>"])
def test_a_known_label_needs_no_colon(shown):
    assert [pair.value for pair in Page(shown.encode()).labels.find("sku_label")] == ["1234"]


@pytest.mark.parametrize(
    "body",
    [
        "<p>Brand: <img alt=Fox src=a></p><p>A fine kettle</p>",
        "<ul><li><span>Brand:</span><a href=/><img alt=Fox src=a></a><li>Boxed</ul>",
        "<table><tr><td>Brand:<td><img alt=Fox src=a></table>",
        "<dl><dt>Brand: <img alt=Help src=a><dd>Fox</dl>",
        "<table><tr><td>Brand: <img alt=Help src=a><td>Fox</table>",
        "<p><b>Brand: <img alt=Help src=a></b> Fox</p>",
        "<div><div class=spec-label>Brand: <img alt=Help src=a></div><div>Fox</div></div>",
    ],
)
def test_a_logo_is_a_value_but_an_icon_of_the_label_is_not(body):
    assert [pair[:2] for pair in Page(body.encode()).labels.pairs] == [("Brand", "Fox")]
