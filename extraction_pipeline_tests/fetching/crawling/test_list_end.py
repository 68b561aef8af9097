"""A list ends only at a sign of its end, and goes on however its site says so."""

import gzip
import json
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from extraction_pipeline_tests.fetching.crawling.test_data_paging import AUTO, ROWS, reply, rows_in
from extraction_pipeline_tests.fetching.crawling.test_sitemaps import urlset
from extraction_pipeline_tests.fetching.sites import Answer, html, listing


def asked(request):
    return dict(parse_qsl(urlsplit(request.path).query))


def to(number):
    return f'<a rel="next" href="/list?page={number}">Next</a>'


def linked_api(site):
    for number in (1, 2, 3):
        rows, link = ROWS[2 * number - 2 :][:2], f"/api?page={number + 1}" if number < 3 else None
        site.pages[f"/api?page={number}"] = reply({"status": "OK", "results": rows, "next": link})
    return f"{site.url}/api?page=1"


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize(
    "third",
    [{"code": 429, "results": []}, {"status": "OVER_QUERY_LIMIT", "results": []}, "page 2"],
    ids=str,
)
def test_a_linked_reply_without_new_rows_is_no_end(site, visit, third, has_history):
    url = linked_api(site)
    if has_history:
        assert visit(url, **AUTO).complete
    site.pages["/api?page=3"] = site.pages["/api?page=2"] if third == "page 2" else reply(third)
    assert not any(visit(url, **AUTO).complete for _ in range(3))


def test_an_api_may_always_end_in_an_empty_page(site, visit):
    url = linked_api(site)
    site.pages["/api?page=3"] = reply({"status": "OK", "results": [], "previous": "?page=2"})
    assert all(visit(url, **AUTO).complete for _ in range(2))


@pytest.mark.parametrize("paginate", ["auto", {"next": "a[rel=next]"}])
def test_a_page_that_lost_its_pager_is_no_end(site, visit, paginate):
    site.pages = {"/list": listing("A", after=to(2)), "/list?page=2": listing("B", after=to(3))}
    site.pages["/list?page=3"] = listing("C")
    visit(f"{site.url}/list", records="many", paginate=paginate)
    site.pages["/list?page=2"] = listing("B")
    crawled = visit(f"{site.url}/list", records="many", paginate=paginate)
    assert (visit.names(crawled), crawled.complete) == (["A", "B", "C"], True)

    site.pages["/list?page=3"] = Answer(status=404)
    crawled = visit(f"{site.url}/list", records="many", paginate=paginate)
    assert (visit.names(crawled), crawled.complete) == (["A", "B"], True)
    site.requests.clear()
    visit(f"{site.url}/list", records="many", paginate=paginate)
    assert site.paths == ["/list", "/list?page=2"]


def test_an_error_that_once_ended_a_list_does_not_become_its_usual_end(site, visit):
    pages = {"/list": listing("A", after=to(2)), "/list?page=2": listing("B")}
    for _ in range(2):
        site.pages = pages
        assert visit(f"{site.url}/list", **AUTO).complete
        site.pages = {"/list": listing("A"), "/list?page=2": Answer(status=500)}
        assert [visit(f"{site.url}/list", **AUTO).complete for _ in range(2)] == [False, True]


def test_a_list_that_grows_while_it_has_no_pagers_is_counted_on(site, visit):
    site.pages = {"/list?page=1": listing("A", after=to(2)), "/list?page=2": listing("B")}
    visit(f"{site.url}/list?page=1", records="many", paginate={"next": "a[rel=next]"})
    site.pages = {f"/list?page={n}": listing(name) for n, name in enumerate("ABC", 1)}
    crawled = visit(f"{site.url}/list?page=1", records="many", paginate={"next": "a[rel=next]"})
    assert (visit.names(crawled), crawled.complete) == (["A", "B", "C"], True)


def test_a_numbered_page_that_is_linked_and_missing_is_no_end(site, visit):
    site.pages = {"/list?page=1": listing("A", after=to(2)), "/list?page=2": listing("B")}
    visit(site.url + "/list?page={page}", records="many")
    del site.pages["/list?page=2"]
    assert not any(visit(site.url + "/list?page={page}", records="many").complete for _ in range(3))


def test_a_notice_ends_a_list_only_if_the_list_is_known_to_end_so(site, visit):
    site.pages = {"/list": listing(after="<p>Ei tuotteita</p>"), "/list?p=1": listing("A")}
    site.pages["/list?p=2"] = listing("B")
    url = site.url + "/list?p={page}"
    assert visit(url, records="many").complete
    site.pages["/list?p=2"] = listing(after="<p>Hidasta vauhtia</p>")
    assert not any(visit(url, records="many").complete for _ in range(3))
    del site.pages["/list?p=2"]
    assert visit(url, records="many").complete


def test_pages_whose_rows_differ_only_in_their_pictures_are_no_repeats(site, visit):
    def gallery(start, after=""):
        rows = (f"<li><a href='/{n}'><img src='/{n}.jpg'>View</a>" for n in range(start, start + 5))
        return html(f"<h1>Prints</h1><ul>{''.join(rows)}</ul>{after}")

    site.pages = {"/list": gallery(0, to(2)), "/list?page=2": gallery(5)}
    assert len(visit(f"{site.url}/list", paginate={"next": "a[rel=next]"}).pages) == 2


LINKS = {
    "OData": lambda link: {"@odata.nextLink": link},
    "HAL": lambda link: {"_links": {"next": {"href": link}}},
    "JSON:API": lambda link: {"links": {"next": link}},
    "Hydra": lambda link: {"hydra:view": {"hydra:next": link}},
}


@pytest.mark.parametrize("envelope", LINKS.values(), ids=LINKS)
def test_a_relative_next_link_is_followed(site, visit, envelope):
    site.pages["/v1/Products"] = reply({"value": ROWS[:3]} | envelope("Products?$skiptoken=3"))
    site.pages["/v1/Products?$skiptoken=3"] = reply({"value": ROWS[3:]})
    assert rows_in(visit, visit(f"{site.url}/v1/Products", **AUTO)) == 5


def test_a_token_goes_back_in_the_style_of_its_name(site, visit):
    site.pages["/api"] = reply({"items": ROWS[:3], "next_page_token": "abc"})
    assert not visit(f"{site.url}/api", **AUTO).complete, "the server ignored the token"
    site.pages["/api?page_token=abc"] = reply({"items": ROWS[3:]})
    crawled = visit(f"{site.url}/api", **AUTO)
    assert (rows_in(visit, crawled), crawled.complete) == (5, True)


@pytest.mark.parametrize(
    "headers",
    [
        {"Link": '</wp-json/>; rel="https://api.w.org/"', "link": '<?a=1&b=2>; rel="next"'},
        {"Link": '<?a=0>; rel="first", <?a=1&b=2>; title="x"; rel="last next"'},
        {"Link": "<?a=1&#038;b=2>; rel=next"},
    ],
    ids=["two fields", "two relations", "escaped"],
)
def test_a_link_header_is_followed_with_all_its_parameters(site, visit, headers):
    site.pages = {"/api": reply(ROWS[:3], **headers), "/api?a=1&b=2": reply(ROWS[3:])}
    assert rows_in(visit, visit(f"{site.url}/api", **AUTO)) == 5


def test_an_empty_parameter_is_not_taken_for_the_offset(site, visit):
    site.pages["/api"] = lambda request: reply({"items": ROWS[int(asked(request)["skip"]) :][:2]})
    assert rows_in(visit, visit(f"{site.url}/api?q=&limit=2&skip=0", **AUTO)) == 5


@pytest.mark.parametrize("address", ["/list?page={}", "/list/{}/"])
def test_of_two_arrows_the_forward_one_is_followed(site, visit, address):
    for number in (1, 2, 3, 4):
        near = (address.format(n) for n in (number - 1, number + 1) if 0 < n < 5)
        arrows = "".join(f'<a class="arrow" href="{link}"><svg></svg></a>' for link in near)
        site.pages[address.format(number)] = listing("ABCD"[number - 1], after=arrows)
    crawled = visit(site.url + address.format(1), records="many", paginate={"next": "a.arrow"})
    assert (visit.names(crawled), crawled.complete) == (list("ABCD"), True)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("has_both_arrows", [False, True])
def test_a_first_page_with_no_number_leads_on_wherever_the_site_counts_from(
    site, visit, first, has_both_arrows
):
    for number, name in enumerate("ABC", first):
        near = [max(number - 1, first)] if has_both_arrows else []
        near += [number + 1] if name != "C" else []
        arrows = "".join(f'<a class="arrow" href="?page={n}"><svg></svg></a>' for n in near)
        site.pages[f"/list?page={number}"] = listing(name, after=arrows)
    site.pages["/list"] = site.pages[f"/list?page={first}"]
    crawled = visit(f"{site.url}/list", records="many", paginate={"next": "a.arrow"})
    assert (visit.names(crawled), crawled.complete) == (list("ABC"), True)


def test_the_count_of_pages_outranks_a_total_that_counts_hidden_posts(project, site):
    def posts(request):
        rows = ROWS[3 * int(asked(request)["page"]) - 3 :][:3]
        counts = {"X-WP-Total": 6, "X-WP-TotalPages": 2}
        return reply(rows, **counts) if rows else Answer(json.dumps({"code": "no"}), 400)

    site.pages["/posts"] = posts
    fields = {"id": "integer", "name": "text"}
    project.declare(urls=site.url + "/posts?page={page}", records="many", fields=fields)
    project.visit()
    assert project.sql("SELECT status, records FROM snapshots") == [("complete", 5)]


def test_a_refusal_past_some_page_names_the_cap(site, visit):
    site.pages = {"/api": Answer(status=400), "/api?page=1": reply({"products": ROWS})}
    [problem] = visit(site.url + "/api?page={page}", records="many").problems
    assert "after 5 records" in problem
    assert "25,000" in problem


def test_any_error_with_retry_after_is_a_pause(site, visit):
    site.pages["/list"] = [Answer(status=430, headers={"Retry-After": "1"}), listing("A")]
    began = time.time()
    assert visit(f"{site.url}/list", {"retries": 1}).complete
    assert site.visits[1].at >= began + 1


def test_switching_the_total_off_does_not_switch_the_paging_off(site, visit):
    site.pages = {"/list": listing("A", after=to(2)), "/list?page=2": listing("B")}
    assert len(visit(f"{site.url}/list", records="many", paginate={"total": False}).pages) == 2


def test_every_member_of_a_gzip_sitemap_is_read(site, visit):
    text = urlset("/a", "/b").encode()
    site.pages = {"/map": Answer(gzip.compress(text[:200]) + gzip.compress(text[200:]))}
    assert len(visit(sitemaps=f"{site.url}/map").pages) == 2
