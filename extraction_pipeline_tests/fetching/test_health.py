from itertools import count

import pytest

from extraction_pipeline.fetching import diagnose
from extraction_pipeline.fetching.health import judge_content, judge_redirect
from extraction_pipeline.page import Page
from extraction_pipeline_tests.fetching.sites import Answer, html, listing, redirect, shell

MENU = "<nav>" + "<a href='/kettles'>Kettles and teapots</a>" * 600 + "</nav>"
BANNER = "<div class='cookie-bar'>We use cookies <button>Accept</button></div>"
PROSE = "<p>It boils water quickly and pours without a drip.</p>" * 40
PRODUCT = '<script type="application/ld+json">{"@type": "Product", "name": "Kettle"}</script>'


def outcome(judge, page):
    verdict = judge(Page(page.encode()))
    return verdict and verdict[0]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (html("<p>One moment</p>", "Just a moment..."), "blocked"),
        (html("<h1>Are you a robot?</h1>"), "blocked"),
        (html("<p>Please verify that you are human.</p><form></form>"), "blocked"),
        (html(f"<script>{'x' * 90_000}</script>", "Access Denied | Kettle Shop"), "blocked"),
        (html(f"{MENU}<h1><span>Page not found</span></h1>"), "soft_404"),
        (html(f"<h1>Seite nicht gefunden</h1>{PROSE}", "404 - Seite nicht gefunden"), "soft_404"),
        (html(f"<h1>Page not found</h1>{PROSE}{PRODUCT}<p>You may like: $5</p>"), "soft_404"),
        ("Not found", "soft_404"),
        (html(f"{BANNER}<ul hidden><li>Kettle $5</li></ul>"), "blocked"),
        (html("<h1>Sign in</h1><input type=password>"), "login"),
        (html("<h1>We’ll be back soon!</h1>"), "failed"),
        (" \n", "failed"),
    ],
    ids=count(),
)
def test_sure_signs_are_seen_while_crawling(page, expected):
    assert outcome(judge_content, page) == expected


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (html(f"{MENU}<p>We have seen unusual traffic from your network.</p>"), "blocked"),
        (html("<div class='g-recaptcha'></div><p>Nearly there</p>"), "blocked"),
        (html(f"{MENU}{BANNER}"), "blocked"),
        (html(f"{MENU}<p>Hm. The page you asked for does not exist.</p>"), "soft_404"),
        (html(f"{MENU}<h2>Prices</h2><form><input type=password></form>"), "login"),
        (html(f"{MENU}<h2>Something went wrong</h2>"), "failed"),
        (shell("A"), "failed"),
        (html('<h1>Kettles</h1><ul><li class="card skeleton"></li></ul>'), "failed"),
        (html('<h1>Kettles</h1><ul aria-busy="true"></ul>'), "failed"),
        (html("<h1>Kettles</h1><p>Loading…</p><script src=app.js></script>"), "failed"),
    ],
    ids=count(),
)
def test_likely_signs_count_only_for_a_page_without_data(page, expected):
    assert outcome(judge_content, page) is None
    assert outcome(diagnose, page) == expected


@pytest.mark.parametrize(
    "page",
    [
        listing(),
        listing(after=f"<p>No products match.</p>{BANNER}<script>track()</script>"),
        listing("A", after=BANNER),
        html(f"<header><input type=password></header><h1>Kettle</h1>{BANNER}{PROSE}"),
        html("<h1>Access Denied</h1><p>Paperback, $9.99</p>", "Access Denied"),
        html(f"{PRODUCT}<h1>Not Found</h1>", "Not Found | Records"),
        html(f"{PRODUCT.replace('Kettle', 'Page Not Found')}<h1>Page Not Found</h1>"),
        html(f"<h1>Just a moment</h1>{PROSE}"),
        html("<h1>Roadster - 404</h1><p>Red</p>", "404 | Roadster"),
        html(f"<h1>Contact</h1>{PROSE}<div class='g-recaptcha'></div>"),
    ],
    ids=count(),
)
def test_real_pages_pass_even_when_empty_or_oddly_named(page):
    assert outcome(diagnose, page) is None


@pytest.mark.parametrize(
    ("asked", "reached", "expected"),
    [
        ("/p/kettle", "/", "soft_404"),
        ("/?id=17", "/", "soft_404"),
        ("/p/kettle", "/en-gb/?from=gone", "soft_404"),
        ("/p/kettle", "/errors/404.html", "soft_404"),
        ("/p/kettle", "/account/login?next=/p/kettle", "login"),
        ("/p/kettle", "/captcha", "blocked"),
        ("/p/kettle", "/p/steel-kettle", None),
        ("/p/kettle", "/p/login-book", None),
        ("/p/kettle", "/?p=17", None),
        ("/", "/en/", None),
        ("/page/1/", "/", None),
    ],
)
def test_redirects_are_judged_by_where_they_lead(asked, reached, expected):
    verdict = judge_redirect(f"https://shop.example{asked}", f"https://shop.example{reached}")
    assert (verdict and verdict[0]) == expected


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (Answer("No", 403), "blocked"),
        (Answer("No", 401), "login"),
        (html("<h1>Robot check</h1>"), "blocked"),
        (html("<p>Not found</p>"), "soft_404"),
        (redirect("/"), "soft_404"),
    ],
)
def test_a_bad_visit_between_good_ones_fails_visibly(site, visit, middle, expected):
    site.pages = {"/kettles": [listing("A"), middle, listing("A")], "/": listing("Z")}
    visits = [visit(f"{site.url}/kettles") for _ in range(3)]
    assert [crawled.pages[0].outcome for crawled in visits] == ["ok", expected, "ok"]
    # An item's page that seems to be gone is left to the second look.
    assert [crawled.complete for crawled in visits] == [True, expected == "soft_404", True]
    assert visits[1].pages[0].digest, "the bad page is archived too"


@pytest.mark.parametrize(
    ("asked", "reached", "is_lost"),
    [
        ("/kettles/steel-kettle.html", "/kettles/", True),
        ("/kettles/steel-kettle", "/kettles/steel-kettle-2", False),
        ("/kettles/page-1", "/kettles", False),
        ("/kettles/index.html", "/kettles/", False),
        ("/p/1042/steel-kettle", "/p/1042", False),
    ],
)
def test_a_redirect_up_to_the_category_is_a_lost_page(asked, reached, is_lost):
    verdict = judge_redirect(f"https://shop.example{asked}", f"https://shop.example{reached}")
    assert bool(verdict) is is_lost


ROWS = {
    "list": (
        "<ul>",
        '<li class="card"><a href=/k>Kettle</a> <span class=price>$129</span></li>',
    ),
    "grid": ("<div id=grid>", "<div class=tile><h2>Kettle</h2><div class=cost>129 €</div></div>"),
    "table": ("<table>", "<tr><td>Kettle</td><td>129</td></tr>"),
}


@pytest.mark.parametrize("layout", ROWS)
@pytest.mark.parametrize("before", ["", MENU], ids=["small", "large"])
@pytest.mark.parametrize(
    "ending",
    [
        "<br />\n<b>Warning</b>: MySQL has gone away in <b>/a.php</b> on line <b>9</b><br />",
        "<h1>Palvelin ei vastaa</h1></body></html>",
        "<!doctype html><html><body><div><p>Kiszolgálóhiba</p></div></body></html>",
        "</body></html>",
    ],
    ids=count(),
)
def test_a_page_that_stops_inside_a_value_is_cut_off_whatever_follows(layout, before, ending):
    start, row = ROWS[layout]
    markup = f"<html><body>{before}{start}{row * 3}"
    assert outcome(judge_content, markup[: markup.rindex("9")] + ending) == "failed"


@pytest.mark.parametrize(
    "notice", ["Erreur interne du serveur", "Ошибка сервера", "Es ist ein Fehler aufgetreten"]
)
def test_an_error_between_records_cuts_the_page_off(notice):
    start, row = ROWS["list"]
    assert outcome(judge_content, html(f"{MENU}{start}{row * 3}<h1>{notice}</h1>")) == "failed"


@pytest.mark.parametrize(
    "ending",
    [
        "<div><span>© 2020",
        "<div class=box><p>One</p></div><div class=box><div class=box><p>Two</p>",
        "<table><tr><td>1<td>2<tr><td>3<td>4</table><div><p>One<p>Two",
        "<div><div class=toast>Something went wrong</div>",
        f"<div><script>{'x' * 9000}; a = '<li><span>1<br>'</script>",
    ],
    ids=count(),
)
def test_sloppy_markup_is_not_cut_off(ending):
    assert outcome(judge_content, listing("A", "B", after=ending)) is None


@pytest.mark.parametrize(
    ("notice", "expected"),
    [
        ('<header><p role="alert">Something went wrong</p></header><main>', "failed"),
        ('<main><p class="alert-danger">No products found</p>', None),
        ('<main><p class="error" hidden>Something went wrong</p>', None),
    ],
    ids=count(),
)
def test_an_error_is_told_from_an_empty_list(notice, expected):
    page = html(f"{notice}<h1>Kettles</h1><ul></ul>{PROSE}</main>")
    assert outcome(lambda page: diagnose(page, has_records=False), page) == expected
