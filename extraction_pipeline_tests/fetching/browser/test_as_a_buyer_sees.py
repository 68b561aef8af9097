"""Pages with scripts and styles, read in a real Chromium as a buyer sees them."""

import json
from importlib.resources import files
from urllib.parse import parse_qsl, urlsplit

import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import FETCH, page

AUTO = FETCH | {"render": "auto"}
BUY = "<button>Add to cart</button>"
SCRIPT, SHEET = {"Content-Type": "text/javascript"}, {"Content-Type": "text/css"}
KETTLES = [
    {"id": n, "name": f"Kettle {chr(65 + n)}{chr(97 + n)}", "price": 20.5 + n, "watts": 900 + n}
    for n in range(24)
]


@pytest.fixture(autouse=True)
def shared_browser(cdp_endpoint, monkeypatch, no_settings_from_outside):
    monkeypatch.setenv("EXTRACTION_BROWSER", cdp_endpoint)


def as_json(value, **more):
    return Answer(json.dumps(value), headers={"Content-Type": "application/json"}, **more)


def kettle(body, name="Steel Kettle"):
    return page(f"<h1>{name}</h1>{body}", name)


def read(project, site, markup, fetch=AUTO, **keys):
    site.pages["/kettle"] = markup
    keys = keys if "fields" in keys else keys | {"preset": "product"}
    project.declare(urls=f"{site.url}/kettle", fetch=fetch, **keys)
    project.visit()
    [record] = project.records()
    return record


def endless(card):
    return page(
        f"""<h1>Kettles</h1><ul id="rows"></ul><div id="end">Loading</div><script>
        let number = 0, busy = false;
        async function load() {{
          if (busy || end.getBoundingClientRect().top > innerHeight + 200) return;
          busy = true;
          const reply = await fetch(`/api?page=${{++number}}&csrf_token=9f8e7d6c5b4a`);
          const batch = await reply.json();
          for (const k of batch.items) rows.insertAdjacentHTML("beforeend", `{card}`);
          busy = end.hidden = !batch.has_more;
          load();
        }}
        onscroll = load; load();</script>"""
    )


CARD = '<li style="height:250px"><h3>${k.name}</h3><span class=price>$${k.price}0</span></li>'


def slow_api(request):
    start = 4 * int(dict(parse_qsl(urlsplit(request.path).query))["page"]) - 4
    return as_json({"items": KETTLES[start : start + 4], "has_more": start < 20}, wait=0.1)


def test_endless_scroll_with_a_slow_api_gives_every_row(project, site):
    site.pages = {"/": endless(CARD), "/api": slow_api}
    fields = {"name": {"css": "h3"}}
    keys = {"records": "many", "fields": fields, "paginate": {"scroll": True}}
    project.declare(urls=f"{site.url}/", fetch=AUTO, **keys)
    assert len(project.visit()) == 24
    assert project.sql("SELECT status FROM snapshots") == [("complete",)]


def test_add_gives_cards_with_no_link_a_key_that_exists(project, site):
    site.pages = {"/": endless(CARD), "/api": slow_api}
    project.cli("add", f"{site.url}/", "--delay", 0)
    project.visit()
    assert sorted(row["name"] for row in project.records()) == [k["name"] for k in KETTLES]


def test_add_takes_the_api_that_a_page_calls_with_its_paging_and_no_token(project, site):
    site.pages = {"/": endless(CARD) + "<script>fetch('/menu')</script>", "/api": slow_api}
    site.pages["/menu"] = as_json([{"id": n, "label": f"Hidden {n}"} for n in range(40)])
    project.cli("add", f"{site.url}/", "--api", "--delay", 0, "--name", "shop")
    assert "9f8e7d" not in (project.settings.sources / "shop.yaml").read_text()
    site.requests.clear()
    project.visit()
    assert sorted(row["watts"] for row in project.records()) == [k["watts"] for k in KETTLES]
    assert all(path.startswith("/api?") for path in site.paths)


def test_add_declines_an_api_that_needs_a_token(project, site):
    site.pages["/"] = endless(CARD)
    site.pages["/api"] = lambda r: slow_api(r) if "csrf" in r.path else Answer(status=403)
    said = project.cli("add", f"{site.url}/", "--api", "--delay", 0, exit_code=1).output
    assert "no cookie or token" in " ".join(said.split())


def test_a_template_is_rendered_if_a_script_writes_its_price(project, site):
    def scripted(name, price):
        script = f"<script>setTimeout(() => (cost.textContent = '${price}'), 400)</script>"
        return kettle(f"<p class=price id=cost></p><p>Orders over $50.00</p>{BUY}{script}", name)

    def plain(name, price):
        return kettle(f"<p class=price>${price}</p>{BUY}<script src=/count.js></script>", name)

    site.pages = {f"/new/{n}": scripted(f"New Kettle {n}", f"2{n}.00") for n in range(3)}
    site.pages |= {f"/old/{n}": plain(f"Old Kettle {n}", f"3{n}.00") for n in range(3)}
    project.declare(urls=[site.url + path for path in site.pages], preset="product", fetch=AUTO)
    project.visit()
    prices = sorted(record["price"] for record in project.records())
    assert prices == ["20.00", "21.00", "22.00", "30.00", "31.00", "32.00"]
    assert site.paths.count("/count.js") == 1, "the plain template is rendered once"

    site.requests.clear()
    assert project.visit() == []
    assert sorted(path for path in site.paths if path in site.pages) == sorted(site.pages)
    assert "/count.js" not in site.paths


@pytest.mark.parametrize(
    ("rule", "list_price"), [("text-decoration: line-through", "30.00"), ("display: none", None)]
)
def test_a_linked_style_sheet_strikes_a_price_out_or_hides_it(project, site, rule, list_price):
    site.pages["/a.css"] = Answer(f".a1 {{ {rule} }}", headers={"Content-Type": "text/css"})
    prices = "<p><span class=a1>$30.00</span> <span class=b2>$24.00</span></p>"
    record = read(project, site, kettle(f"<link rel=stylesheet href=/a.css>{prices}{BUY}"))
    assert (record["price"], record["list_price"]) == ("24.00", list_price)

    [(day,)] = project.sql("SELECT observed_at::DATE FROM snapshots")
    project.declare(urls=f"{site.url}/kettle", preset="product", fetch=FETCH)
    project.cli("backfill", "shop", "--from", day, "--to", day)
    assert project.records() == [record]


def test_cents_that_a_style_raises_are_cents(project, site):
    style = "<style>.c { font-size: 60%; position: relative; top: -4px }</style>"
    markup = kettle(f"{style}<p class=price>$24<span class=c>99</span></p>{BUY}")
    assert read(project, site, markup, FETCH | {"render": "always"})["price"] == "24.99"


def test_a_price_in_an_open_shadow_root_is_read(project, site):
    script = """<script>customElements.define("shop-price", class extends HTMLElement {
      connectedCallback() {
        this.attachShadow({mode: "open"}).innerHTML = "<p class=price>$24.<slot></slot></p>";
      }})</script>"""
    markup = kettle(f"<shop-price>90</shop-price>{BUY}{script}")
    assert read(project, site, markup)["price"] == "24.90"


def test_a_table_in_a_frame_of_the_same_site_is_read(project, site):
    rows = "".join(f"<tr><td><a href='{k['id']}'>{k['name']}</a><td>{k['watts']}" for k in KETTLES)
    site.pages["/in/table"] = page(f"<table><tr><th>Name<th>Watts{rows}</table>")
    site.pages["/"] = page("<h1>Register</h1><iframe src=/in/table></iframe>")
    project.cli("add", f"{site.url}/", "--delay", 0)
    project.visit()
    assert {row["watts"] for row in project.records()} == {k["watts"] for k in KETTLES}
    assert f"{site.url}/in/0" in str(project.records())


def test_a_working_buy_button_brings_an_item_back_in_stock(project, site):
    sold_out = "<p class=price>$24.00</p><p>Sold out</p><button disabled>Add to cart</button>"
    assert read(project, site, kettle(sold_out))["in_stock"] is False
    assert read(project, site, kettle(f"<p class=price>$24.00</p>{BUY}"))["in_stock"] is True


@pytest.mark.parametrize("has_sitemap", [False, True])
def test_a_whole_site_follows_a_pager_that_only_a_script_works(project, site, has_sitemap):
    script = """<script>function go(at) {
      rows.innerHTML = [0, 1, 2].map((n) => 3 * at + n)
        .map((n) => `<li><a href="/p/${n}">Kettle ${n}</a> $2${n}.00</li>`).join("");
      on.onclick = () => go(at + 1);
      on.disabled = at == 1;
    }</script>"""
    first = "".join(f'<li><a href="/p/{n}">Kettle {n}</a> $2{n}.00</li>' for n in range(3))
    pager = "<nav class=pager><button id=on onclick='go(1)'>Next page</button></nav>"
    site.pages = {
        "/": page("<h1>Welcome</h1><a href=/kettles>Kettles</a>"),
        "/kettles": page(f"<h1>Kettles</h1><ul id=rows>{first}</ul>{pager}{script}"),
    }
    for n in range(6):
        site.pages[f"/p/{n}"] = kettle(f"<p class=price>$2{n}.00</p>{BUY}", f"Kettle {n}")
    if has_sitemap:
        site.pages["/sitemap.xml"] = "<urlset><url><loc>/kettles</loc></url></urlset>"
    project.declare(urls=f"{site.url}/", whole_site=True, preset="product", fetch=AUTO)
    assert len(project.visit()) == 6


@pytest.mark.parametrize("option", ["EUR", "Euro"], ids=["by value", "by label"])
def test_a_step_chooses_in_a_menu(project, site, option):
    menu = """<select id=money hidden onchange="cost.textContent = '€22.00'">
      <option value=USD>Dollar<option value=EUR>Euro</select>"""
    fetch = AUTO | {"steps": [{"select": {"#money": option}}]}
    record = read(project, site, kettle(f"<p class=price id=cost>$24.00</p>{menu}{BUY}"), fetch)
    assert (record["price"], record["price_currency"]) == ("22.00", "EUR")


@pytest.mark.parametrize(
    ("context", "shown"),
    [({}, "12:00 en-US"), ({"country": "JP", "language": "ja"}, "21:00 ja")],
)
def test_the_zone_and_language_come_from_the_source(project, site, monkeypatch, context, shown):
    monkeypatch.delenv("EXTRACTION_BROWSER")
    monkeypatch.setenv("TZ", "America/New_York")
    script = """<p id=at></p><script>const time = new Date("2026-07-01T12:00Z").toTimeString();
      at.textContent = `${time.slice(0, 5)} ${navigator.language}`</script>"""
    fields = {"at": {"css": "#at"}}
    assert read(project, site, kettle(script), fields=fields, context=context) == {"at": shown}


def test_a_picture_does_not_give_way_to_its_fallback(project, site):
    image = "<img src=/steel.jpg onerror=\"this.src = '/none.png'\">"
    fields = {"image": {"type": "url", "css": "img"}}
    record = read(project, site, kettle(image), FETCH | {"render": "always"}, fields=fields)
    assert record == {"image": f"{site.url}/steel.jpg"}
    assert "/steel.jpg" not in site.paths


@pytest.mark.parametrize("status", [200, 203])
def test_a_rendered_page_calls_nothing_that_robots_txt_forbids(project, site, status):
    site.pages = {"/": endless(CARD), "/api": slow_api}
    site.pages["/robots.txt"] = Answer("User-agent: *\nDisallow: /api", status)
    project.declare(urls=f"{site.url}/", records="many", preset="product", fetch=AUTO)
    project.visit(exit_code=1)
    assert not any(path.startswith("/api") for path in site.paths)
    assert "robots.txt forbids" in " ".join(project.said.split())


@pytest.mark.parametrize("flags", [[], ["--api"]], ids=["rendered", "by its API"])
def test_a_datatables_application_is_read_whole(project, site, flags):
    """DataTables draws its rows and its pager by script, from JSON that it asks for."""
    bundle = files("itables") / "html"
    site.pages = {
        "/app.js": Answer(bundle.joinpath("dt_bundle.js").read_bytes(), headers=SCRIPT),
        "/app.css": Answer(bundle.joinpath("dt_bundle.css").read_bytes(), headers=SHEET),
        "/rows.json": as_json({"data": KETTLES}),
        "/": page(
            """<link rel=stylesheet href=/app.css><h1>Kettles</h1><table id=register></table>
            <script type=module>import DataTable from "/app.js";
            const columns = ["name", "watts"].map((name) => ({ data: name, title: name }));
            new DataTable("#register", { ajax: "/rows.json", columns });</script>"""
        ),
    }
    project.cli("add", f"{site.url}/", "--delay", 0, *flags)
    project.visit()
    assert sorted(row["watts"] for row in project.records()) == [k["watts"] for k in KETTLES]
