import pytest

from extraction_pipeline.page import Page
from extraction_pipeline.page.pager.pager import Pager

SITE = "https://shop.example"


def pager(html, path="/kettles"):
    return Pager(Page(html.encode(), SITE + path, encoding="utf-8"))


def numbers(current, last, href="?page={}"):
    items = (
        f'<li class="active"><span>{n}</span></li>'
        if n == current
        else f'<li><a href="{href.format(n)}">{n}</a></li>'
        for n in range(1, last + 1)
    )
    return f'<ul class="pagination">{"".join(items)}</ul>'


@pytest.mark.parametrize(
    "words",
    "Next|Weiter »|Page suivante|Siguiente|Successiva|Próxima|Volgende|Następna|Další|Nästa|Næste"
    "|Sonraki|İleri|Далее|次へ|下一页|›|Load more|Older posts".split("|"),
)
def test_a_next_link_in_any_language(words):
    html = f'<a href="/about">About</a><a href="?page=2">{words}</a>'
    assert pager(html).next_url == f"{SITE}/kettles?page=2"


@pytest.mark.parametrize(
    ("path", "html", "expected"),
    [
        ("/kettles", '<link rel="next" href="/kettles/page/2/">', "/kettles/page/2/"),
        ("/kettles?page=2", numbers(2, 5), "/kettles?page=3"),
        ("/k/seite-4", numbers(4, 9, "/k/seite-{}"), "/k/seite-5"),
        ("/k?start=20", '<a href="?start=0">‹</a><a href="?start=40">Next</a>', "/k?start=40"),
        ("/k", '<a href="?after=YWJj">Next</a>', "/k?after=YWJj"),
        ("/k", '<a href="?p=2">›</a><a href="?p=9">»</a>', "/k?p=2"),
        ("/k", '<a href="?p=2" aria-label="Next page"><svg></svg></a>', "/k?p=2"),
        ("/k", '<button data-url="/k?page=2">Load more</button>', "/k?page=2"),
        ("/k?page=1", '<a href="" data-page="2">Next</a>', "/k?page=2"),
        ("/k", '<a href="?page=2"><img src="/img/next.gif"></a>', "/k?page=2"),
        ("/k", '<a href="?page=2">Show 24 more</a>', "/k?page=2"),
        ("/k", '<a href="?list[currentPage]=2&hash=a">Weiter</a>', "/k?list[currentPage]=2&hash=a"),
        ("/k", '<button hx-get="/k?page=2">Load more</button>', "/k?page=2"),
        ("/k", '<div data-next-page="/k?page=2"></div>', "/k?page=2"),
        ("/k", "<button onclick=\"location.href='?page=2'\">Next</button>", "/k?page=2"),
        ("/k?q=a", '<form><button name="page" value="2">Next</button></form>', "/k?q=a&page=2"),
        ("/k", '<input type="radio" name="p" value="2"><label>›</label>', "/k?p=2"),
    ],
)
def test_the_next_page(path, html, expected):
    assert pager(html, path).next_url == SITE + expected


ENTRIES = "".join(f'<div><h2><a href="/{n}x">Entry {n}x</a></h2><p>By Ann</div>' for n in range(5))


@pytest.mark.parametrize(
    ("path", "html", "expected"),
    [
        ("/blog/3/", '<a href="/blog/2/">Previous</a> <a href="/blog/4/">Next</a>', "/blog/4/"),
        ("/s?q=a", '<a href="/s?q=a&s=120">next &gt;</a>', "/s?q=a&s=120"),
        ("/f?b=1.0", '<p><b>1</b> <a href="?b=1.20">2</a> <a href="?b=1.40">3</a>', "/f?b=1.20"),
        ("/list3.html", '<p class="paginator"><a href="list4.html">»</a>', "/list4.html"),
        ("/jobs", '<div class="pagination"><a href="/jobs/abc">Next</a></div>', "/jobs/abc"),
        ("/s", '<a href="?page=2">Järgmine</a>', "/s?page=2"),
        ("/s", '<a href="?start=40">41-60</a> <a href="?start=20">21-40</a>', "/s?start=20"),
        ("/s", '<select><option value="?page=1">1<option value="?page=2">2</select>', "/s?page=2"),
        ("/?p=7", '<a href="/?p=8">Next</a>', "/?p=8"),
    ],
)
def test_a_vague_link_leads_on_only_from_a_list(path, html, expected):
    assert pager(ENTRIES + html, path).next_url == SITE + expected
    assert pager(f"<h1>One kettle</h1>{html}", path).next_url is None


@pytest.mark.parametrize(
    ("path", "html"),
    [
        ("/k?page=3", '<p>Showing 49-60 of 60 products</p><a href="?page=4">Next</a>'),
        ("/k?page=3", '<a href="?page=4" class="pointer-events-none">Next</a>'),
        ("/k", '<h1>Kettles</h1><aside><a href="/reviews?page=2">Next</a></aside>'),
        ("/k", f'{ENTRIES}<p><b>1</b><a href="?columns=2">2</a><a href="?columns=3">3</a>'),
        ("/k?page=3", numbers(3, 3)),
        ("/k?page=3", numbers(3, 3) + '<a href="?page=3">Next</a>'),
        ("/k?page=3", '<a rel="next" href="?page=1">Next</a>'),
        ("/k?page=3", '<li class="disabled"><a href="?page=4">Next</a></li>'),
        ("/k", f'<div class="pager">{numbers(3, 3, "#")}<a href="#">Next</a></div>'),
        ("/k", "<p>Showing 24 of 24 products</p><button>Load more</button>"),
        ("/post-a", '<a rel="next" href="/post-b">How we roast</a>'),
        ("/k", "<h1>Kettles</h1><aside><button>Load more</button></aside>"),
        ("/k", '<div class="carousel"><button>Next</button></div>'),
        ("/shoe", '<b class="selected">8</b><a href="/shoe-9">9</a><a href="/shoe-x">10</a>'),
        ("/", '<link rel="next" href="/page/2/"><h1>Welcome</h1>'),
    ],
)
def test_no_next_page(path, html):
    assert not pager(html, path).has_more


@pytest.mark.parametrize(
    "html",
    [
        '<div class="pagination"><a href="" data-page="2">Next</a></div>',
        '<a href="" data-page="2">Next</a>',
        '<a href="javascript:go(2)">Nächste Seite</a>',
        "<button>Charger plus</button>",
        numbers(1, 3, "#"),
        "<p><span>1</span> <a href=\"javascript:post('Page$2')\">2</a>",
        '<form method="post"><button name="page" value="2">Next page</button></form>',
    ],
)
def test_a_next_control_without_an_address(html):
    found = pager(html)
    assert found.next_url is None
    assert found.button is not None


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Showing 13 of 24", (24, None, None, 13)),
        ("Showing 13 to 24 of 1,024 (86 Pages)", (1024, 13, 24, 12)),
        ("<b>1</b>–<b>12</b> von <b>1.024</b> Artikeln", (1024, 1, 12, 12)),
        ("24件中 1～12件を表示", (24, 1, 12, 12)),
        ("Найдено 24 товара", (24, None, None, None)),
        ("Showing all 7 results", (7, None, None, None)),
        ("Page 1 of 9", None),
        ("1,000+ results", None),
        ('<span class="cart">3 items</span>', None),
        ("<span>3 items</span></p><p><span>8 items</span>", None),
    ],
)
def test_the_stated_count(words, expected):
    assert pager(f"<p>{words}</p>").count == expected


@pytest.mark.parametrize(
    ("own", "following"), [("", "index2.html"), ("index2.html", "index3.html")]
)
def test_a_static_site_numbers_its_index_files(own, following):
    html = f'<nav><a href="index.html">⟨</a> <a href="{following}">⟩</a></nav>'
    assert pager(html, f"/blog/{own}").next_url == f"{SITE}/blog/{following}"
