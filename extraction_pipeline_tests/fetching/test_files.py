"""Saved pages and URL lists, as people really save them."""

import codecs
import quopri

import pytest

from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching.url_lists import read_link_table
from extraction_pipeline_tests.fetching.sites import html, listing

A, B = "https://shop.example/a?size=1,2;3", "https://shop.example/b"


def save(visit, name, content):
    path = visit.settings.sources / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def test_saved_pages_are_read_by_glob_under_their_listed_names(visit):
    for name in ("a.html", "b.MD", "c.txt"):
        save(visit, f"page-{name}", "Steel kettle")
    crawled = visit("page-*")
    assert [(page.url, page.kind) for page in crawled.pages] == [
        ("page-a.html", "html"),
        ("page-b.MD", "markdown"),
        ("page-c.txt", "text"),
    ]
    assert crawled.complete


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "no such file"),
        (b"", "blank"),
        (b"\x89PNG", "not HTML"),
        (html("", "Captcha"), "robot"),
    ],
)
def test_a_saved_page_that_is_missing_or_useless_fails_clearly(visit, content, words):
    if content is not None:
        save(visit, "a.html", content)
    crawled = visit("a.html")
    assert not crawled.complete
    assert crawled.problems[0].startswith("a.html: ")
    assert words in crawled.problems[0]


def test_a_page_saved_by_a_browser_knows_its_address(visit):
    save(visit, "a.html", f"<!-- saved from url=(0022){B} -->\n{listing('Ä')}")
    save(
        visit,
        "a.mhtml",
        'MIME-Version: 1.0\r\nContent-Type: multipart/related; boundary="cut"\r\n\r\n--cut\r\n'
        "Content-Type: text/html\r\nContent-Transfer-Encoding: quoted-printable\r\n"
        f"Content-Location: {B}\r\n\r\n{quopri.encodestring(listing('Ä').encode()).decode()}"
        "\r\n--cut--\r\n",
    )
    crawled = visit(["a.html", "a.mhtml"])
    assert visit.names(crawled) == ["Ä", "Ä"]
    assert [visit.open(page).locale.base_url for page in crawled.pages] == [B, B]


def test_a_url_list_is_visited_without_filling_in_secrets(site, visit, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "k3y-0f-the-sh0p")
    save(visit, "pages.txt", site.url + "/a?key=${SHOP_KEY}")
    visit(url_lists="pages.txt")
    assert site.paths == ["/a?key=${SHOP_KEY}"]


def test_a_missing_url_list_is_an_error(visit):
    with pytest.raises(SourceError, match=r"pages\.txt does not exist"):
        visit(url_lists="pages.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"{A}\n{B}"),
        ("a.txt", f"\ufeff# Kettles\r\n\r\n  {A} \r\n#{B}/old\r\n{B}\u00a0\r\n"),
        ("a.txt", codecs.BOM_UTF16_LE + f"{A}\r\n{B}\r\n".encode("utf-16-le")),
        ("a.txt", f"My kettles, by price\r{A}\r{B}\r"),
        ("a.csv", f"url\n{A}\n{B}\n"),
        ("a.csv", f'name,url\n"Steel, 1 l","{A}"\n,\nGlass,{B}\nTotal,\n'),
        ("a.csv", f'sep=;\nKettles;\n\nGröße;Link\n1,5;"{A}"\n2;{B}\n'.encode("cp1252")),
        ("a.csv", f'image, URL\n{B}.jpg, "{A}"\n{B}.png, {B}\n'),
        ("a.csv", f'"{A}",Steel\n{B},Glass\n'),
        ("a.csv", f'#,url\n1,"{A}"\n#,url\n2,{B}\n'),
        ("a.tsv", f"name\turl\nSteel\t{A}\nGlass\t{B}\n"),
    ],
    ids=range(11),
)
def test_every_way_of_saving_a_list_gives_the_same_pages(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert [link.url for link in read_link_table(path, needs_columns=False).links] == [A, B]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"www.shop.example/a\n{B}\n", "line 1: 'www.shop.example/a'.*https://"),
        (f"{B}\nhtps://shop.example/c\n", "line 2"),
        (f"{B}\nfile:///saved.html\n", "line 2"),
        (f"{B} {B}\n", "line 1"),
        (f"name,url\nSteel,{A}\n", "line 2.*quotes"),
        (f'name,url\nGlass,{B}\n"Steel,{B}\nIron,{B}\n', "quotes"),
        (f"old,new\n{B},{B}\n", "Head the one to visit `url`"),
        ("name\nSteel\n", "lists no pages"),
        ("PK\x03\x04\0\0", "Save it as CSV"),
    ],
    ids=range(9),
)
def test_a_doubtful_list_names_the_place_and_the_mend(tmp_path, content, words):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(SourceError, match=words):
        read_link_table(tmp_path / "a.csv")
