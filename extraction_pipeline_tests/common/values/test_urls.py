import pytest

from extraction_pipeline.common.values import InvalidValue, clean_url, resolve_url
from extraction_pipeline_tests.common.values.reading import read

BASE = "https://shop.example/a/b?page=2"


@pytest.mark.parametrize(
    ("href", "url"),
    [
        ("../k", "https://shop.example/k"),
        ("?page=3", "https://shop.example/a/b?page=3"),
        ("//cdn.example/k 1.jpg", "https://cdn.example/k%201.jpg"),
        (" \n/k\t", "https://shop.example/k"),
        ("\\k", "https://shop.example/k"),
        ("HTTP://Bücher.example:80", "http://xn--bcher-kva.example/"),
        ("http://[oops", None),
    ],
)
def test_addresses_resolve_as_in_a_browser(href, url):
    assert resolve_url(href, BASE) == url


@pytest.mark.parametrize(
    ("dirty", "clean"),
    [
        ("/k?utm_source=a&variant=2&gclid=x", "/k?variant=2"),
        ("/k?UTM_Medium=a#reviews", "/k#reviews"),
        ("/k?sid=9f8e7d6c5b4a39281706&gh_src=x1&lever-source%5B%5D=a&id=4", "/k?id=4"),
        ("/k;jsessionid=A1.node?id=4", "/k?id=4"),
        ("/Kettle/dp/B01/ref=sr_1_3?keywords=kettle&qid=17&sr=8-3&th=1", "/Kettle/dp/B01?th=1"),
        ("/k#:~:text=steel", "/k"),
    ],
)
def test_tracking_parts_are_removed(dirty, clean):
    assert clean_url(f"https://shop.example{dirty}") == f"https://shop.example{clean}"


@pytest.mark.parametrize(
    "tail",
    [
        "?ref=AB12",
        "?b=2&a=%2f+x&flag",
        "?keywords=kettle",
        "#/item?id=3",
        "/ref=A100",
        "?sid=A100",
        "?session_id=12",
    ],
)
def test_what_may_name_the_item_is_kept_as_written(tail):
    assert clean_url(f"https://shop.example/k{tail}") == f"https://shop.example/k{tail}"


@pytest.mark.parametrize(
    "raw",
    [
        r"/k\_1\(b\)?a=1&amp;b=2",
        r"[Kettle](https://shop.example/k_1\(b\)?a=1&b=2)",
        "<https://shop.example/k_1(b)?a=1&b=2&fbclid=x>",
    ],
)
def test_an_address_copied_from_markdown_is_unescaped(raw):
    assert read("url", raw, base_url=BASE).value == "https://shop.example/k_1(b)?a=1&b=2"


@pytest.mark.parametrize(
    "raw", ["javascript:void(0)", "data:image/gif;base64,AA", "file:///k", "N/A", "no link", "#"]
)
def test_only_web_addresses_are_values(raw):
    with pytest.raises(InvalidValue):
        read("url", raw, base_url=BASE)


def test_a_relative_address_without_a_base_is_refused():
    with pytest.raises(InvalidValue):
        read("url", "/k")
