"""JSON replies and feeds that go on over several pages."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from extraction_pipeline_tests.fetching.sites import Answer

ROWS = [{"id": n, "name": f"Kettle {n}"} for n in range(5)]
AUTO = {"records": "many", "paginate": "auto"}


def reply(document, **headers):
    return Answer(json.dumps(document), headers={"Content-Type": "application/json", **headers})


def start_of(request):
    asked = dict(parse_qsl(urlsplit(request.path).query))
    if "page" in asked:
        return 2 * int(asked["page"]) - 2
    return int(next(iter(asked.values()), 0))


def api(envelope):
    def answer(request):
        start = start_of(request)
        following = start + 2 if start + 2 < len(ROWS) else None
        found = envelope(ROWS[start : start + 2], start, following)
        return found if isinstance(found, Answer) else reply(found)

    return answer


def rows_in(visit, crawled):
    return sum(visit.open(page).text.count("Kettle") for page in crawled.pages)


STYLES = {
    "next link": ("", lambda rows, at, to: {"results": rows, "next": to and f"?o={to}"}),
    "HAL": (
        "",
        lambda rows, at, to: {
            "items": rows,
            "_links": {"next": {"href": f"?o={to}"}} if to else {},
        },
    ),
    "token": ("", lambda rows, at, to: {"items": rows, "nextPageToken": to and str(to)}),
    "Link header": (
        "",
        lambda rows, at, to: reply(rows, Link=f'<?o={to}>; rel="next"' if to else ""),
    ),
    "skip and total": ("", lambda rows, at, to: {"items": rows, "skip": at, "total": 5}),
    "page count": ("", lambda rows, at, to: {"data": rows, "page": at // 2 + 1, "total_pages": 3}),
    "page in the URL": ("?page=1", lambda rows, at, to: rows),
    "offset in the URL": ("?offset=0", lambda rows, at, to: {"items": rows}),
    "total in a header": (
        "?page={page}",
        lambda rows, at, to: reply(rows, **{"X-WP-Total": 5}) if rows else Answer(status=400),
    ),
    "cursor slot": ("?from={cursor}", lambda rows, at, to: {"items": rows, "endCursor": to}),
}


@pytest.mark.parametrize(("query", "envelope"), STYLES.values(), ids=STYLES)
def test_each_usual_style_is_followed_with_no_keys(site, visit, query, envelope):
    site.pages["/api"] = api(envelope)
    for _ in range(2):
        crawled = visit(f"{site.url}/api{query}", **AUTO)
        assert (len(crawled.pages), rows_in(visit, crawled), crawled.problems) == (3, 5, [])


# The parameter that the server heeds, its first page (None: it counts rows), the address's query,
# and what it says beside the rows of page n.
PARAMETERS = [
    ("page", 0, "", lambda n, more: {"number": n, "totalPages": 3, "totalElements": 5}),
    ("page", 1, "", lambda n, more: {"nextPage": n + 2 if more else None}),
    ("page", 1, "?per_page=2", lambda n, more: {}),
    ("pageNo", 1, "", lambda n, more: {"pageNo": n + 1, "total": 5}),
    ("offset", None, "", lambda n, more: {"next_offset": 2 * n + 2 if more else None}),
    ("offset", None, "", lambda n, more: {"offset": f"itr{2 * n + 2}"} if more else {}),
    ("offset", None, "", lambda n, more: {"offset": 2 * n, "limit": 2, "count": 5}),
    ("offset", None, "?limit=2", lambda n, more: {}),
    ("startAt", None, "", lambda n, more: {"startAt": 2 * n, "total": 5}),
    ("NextToken", None, "", lambda n, more: {"NextToken": f"itr{2 * n + 2}" if more else None}),
    ("from", None, "", lambda n, more: {"continue": {"from": f"itr{2 * n + 2}"}} if more else {}),
]


@pytest.mark.parametrize(("parameter", "first_page", "query", "envelope"), PARAMETERS)
def test_the_reply_shows_which_parameter_leads_on(
    site, visit, parameter, first_page, query, envelope
):
    def answer(request):
        asked = dict(parse_qsl(urlsplit(request.path).query)).get(parameter, str(first_page or 0))
        at = int(asked.removeprefix("itr"))
        number = at // 2 if first_page is None else at - first_page
        return reply({"items": ROWS[2 * number :][:2], **envelope(number, number < 2)})

    site.pages["/api"] = answer
    crawled = visit(f"{site.url}/api{query}", **AUTO)
    assert (len(crawled.pages), rows_in(visit, crawled), crawled.problems) == (3, 5, [])


def test_a_source_that_does_not_ask_keeps_to_its_page(site, visit):
    site.pages["/api"] = api(STYLES["next link"][1])
    assert len(visit(f"{site.url}/api", records="many").pages) == 1


def test_a_path_names_an_unusual_link(site, visit):
    site.pages["/api"] = api(lambda rows, at, to: {"r": rows, "go": {"on": to and f"?o={to}"}})
    assert rows_in(visit, visit(f"{site.url}/api", records="many", paginate={"next": "go.on"})) == 5


def test_graphql_is_posted_with_its_cursor_and_secret(site, visit, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", 'a "quoted" key')

    def answer(request):
        variables = json.loads(request.body)["variables"]
        assert variables["key"] == 'a "quoted" key'
        start = int(variables["after"] or 0)
        info = {"endCursor": str(start + 2), "hasNextPage": start < 3}
        return reply(
            {"data": {"nodes": ROWS[start : start + 2], "pageInfo": info}, "echo": variables}
        )

    site.pages["/graphql"] = answer
    body = {
        "query": "{ nodes }",
        "variables": {"after": "{cursor}", "key": "${SHOP_KEY}"},
    }
    crawled = visit(f"{site.url}/graphql", {"body": body}, records="many")
    assert (rows_in(visit, crawled), crawled.complete) == (5, True)
    assert len({page.url for page in crawled.pages}) == len(site.visits) == 3
    assert json.loads(site.visits[0].body)["variables"]["after"] is None
    assert "quoted" not in visit.open(crawled.pages[0]).text


def test_a_form_is_posted_with_offsets(site, visit):
    site.pages["/find"] = lambda request: reply(ROWS[int(request.body.partition(b"=")[2]) :][:2])
    paginate = {"first": 0, "step": 2}
    crawled = visit(f"{site.url}/find", {"body": "from={page}"}, records="many", paginate=paginate)
    assert (rows_in(visit, crawled), crawled.complete) == (5, True)
    assert site.visits[0].headers["Content-Type"] == "application/x-www-form-urlencoded"


def test_a_body_follows_no_redirect_to_another_host(site, new_site, visit):
    other = new_site()
    site.pages["/api"] = Answer(status=307, headers={"Location": f"{other.url}/api"})
    assert visit(f"{site.url}/api", {"body": {"q": 1}}).pages[0].outcome == "refused"
    assert other.paths == []


@pytest.mark.parametrize(
    "second",
    [
        reply({"error": "busy"}),
        Answer('{"items": [{"id": 2'),
        reply({"items": ROWS[:2], "has_more": True}),
    ],
    ids=["an error", "cut off", "the first again"],
)
def test_a_bad_further_reply_is_not_the_end(site, visit, second):
    site.pages = {"/api": reply({"items": ROWS[:2], "has_more": True}), "/api?page=2": second}
    assert not visit(f"{site.url}/api", **AUTO).complete


def test_a_paged_feed_is_followed(site, visit):
    atom = '<feed xmlns="http://www.w3.org/2005/Atom">{}<entry><title>{}</title></entry></feed>'
    site.pages = {
        "/new": atom.format('<link rel="next" href="/old"/>', "A"),
        "/old": atom.format("", "B"),
    }
    assert [page.feed for page in visit(f"{site.url}/new", **AUTO).pages] == [True, True]
