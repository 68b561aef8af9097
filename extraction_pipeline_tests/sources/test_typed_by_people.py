"""Source files and lists of addresses, as people type and save them."""

import json

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching.url_lists import read_link_table
from extraction_pipeline.sources import load_source, load_sources
from extraction_pipeline.sources.yaml_file import LenientLoader
from extraction_pipeline_tests.projects import listing

A, B = "https://shop.example/a?x=1,2&y=3", "https://shop.example/b"


@pytest.fixture
def load(project):
    def load_text(text, **files):
        for name, content in files.items():
            path = project.settings.sources / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(content)
        path = project.settings.sources / "shop.yaml"
        path.write_text(f"preset: product\n{text}\n")
        return load_source(path)

    return load_text


@pytest.mark.parametrize(
    "urls",
    [
        f"\n  {A}\n  {B}",
        f"\n  - {A}\n    {B}",
        f"\n  -{A}\n  -{B}",
        f" |\n  {A}\n  {B}",
        f" {A}, {B}",
        f"\n  • {A}\n  • {B}",
        f"\n  1. {A}\n  2. {B}",
        f"\n  - “{A}”\n  - <{B}>",
        f" '[Kettles]({A}), {B}'",
        f" [{A}, {B}]",
        f" [{A},{B}]",
        f" [\n  {A},\n  {B}\n]",
        f" [{A}, {B}]".replace("https://", ""),
    ],
)
def test_addresses_are_read_as_meant(load, urls):
    assert load(f"urls:{urls}").options.urls == [A, B]


@pytest.mark.parametrize(
    "entry",
    ["https://shop.example/steel kettle.html", "a.html", "old.site/a.html", "${BASE}/a/{page}"],
)
def test_other_entries_stay_as_they_are(load, entry):
    assert load(f"urls: [{entry}]", **{"old.site/a.html": ""}).options.urls == [entry]


@pytest.mark.parametrize(
    ("typed", "cron"),
    [("*/15 * * * *  # often", "*/15 * * * *"), ("* 6 * * *",) * 2, ("@daily", "0 0 * * *")],
)
def test_a_cron_line_needs_no_quotes(load, typed, cron):
    assert load(f"urls: {B}\nschedule: {typed}").options.schedule == cron


@pytest.mark.parametrize("css", ["#price", "#buy .now", "[itemprop=price]", "p[data-a='b, c']"])
@pytest.mark.parametrize("form", ["\n    css: {}  # today's", " {{css: {}, type: price}}"])
def test_a_selector_needs_no_quotes(load, css, form):
    assert load(f"urls: {B}\nfields:\n  price:{form.format(css)}").table.fields["price"].css == css


def test_an_id_within_a_selector_is_no_comment_but_a_comment_stays_one(load):
    fields = "  price:\n    css: main #price\n  next: #note\n    css: .a #the one below"
    found = load(f"urls: {B}\nfields:\n{fields}").table.fields
    assert (found["price"].css, found["next"].css) == ("main #price", ".a")


KEYS = st.sampled_from(["css", "next", "path", "schedule", "urls", "a"])
TEXTS = st.text("ab #*[]{}@?,:=/.'\"\\\n", max_size=12)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, TEXTS | st.dictionaries(KEYS, TEXTS)), st.booleans())
def test_yaml_that_a_program_wrote_keeps_its_meaning(data, flow):
    assert yaml.load(yaml.safe_dump(data, default_flow_style=flow), LenientLoader) == data


def test_a_comma_parts_two_addresses_but_not_a_query(load):
    assert load(f"urls: {B},{A},{B}").options.urls == [B, f"{A},{B}"]


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("urls: htps://shop.example", ":2: an address starts with https://"),
        ("urls: https:/shop.example", ":2: an address starts with https://"),
        (r"urls: \\office\pages\a.html", "a path on Windows"),
        (f"urls: {B}\ndelay: 2", ":3: unknown key `delay`. It belongs under `fetch`"),
        (f"urls: {B}\nfields: {{a: {{selector: h1}}}}", "Did you mean `css`"),
        (f"urls: {B}\nfields: {{a: .price}}", "{css: '.price'}"),
        (f"urls: {B}\nfields: [a, b]", "`name: type` pairs"),
    ],
)
def test_a_slip_is_told_with_its_mend(load, typed, said):
    with pytest.raises(SourceError) as raised:
        load(typed)
    assert said in str(raised.value)


@pytest.mark.parametrize(("file", "names"), [("a.txt", ["a"]), ("a", ["a"]), ("a.yaml.off", [])])
def test_a_source_saved_as_text_is_found(project, file, names):
    (project.settings.sources / file).write_text(f"urls: {B}\npreset: product\n")
    (project.settings.sources / "list.txt").write_text(f"urls:\n{B}\n")
    assert [source.name for source in load_sources(project.settings)[0]] == names


def test_text_pasted_from_a_page_reads_the_same(load):
    assert load(f"```yaml\nurls:\n\xa0\xa0-\xa0{B}\nkey:\xa0sku\n```").options.urls == [B]


def test_types_may_have_other_languages_names(load):
    fields = load(
        f"urls: {B}\nfields: {{a: string, b: {{type: float}}, c: Int, d: bool}}"
    ).table.fields
    assert [fields[name].type for name in "abcd"] == ["text", "number", "integer", "boolean"]


def test_a_request_s_body_keeps_its_numbers(load):
    body = load(f"urls: {B}\nfetch:\n  body: {{n: 50, all: true, id: '7', after: {{cursor}}}}")
    assert body.options.fetch.body == {"n": 50, "all": True, "id": "7", "after": "{cursor}"}


@pytest.mark.parametrize(
    ("file", "name"),
    [("my shop.yaml", "my_shop"), ("shop.yaml.txt", "shop"), ("shop.json", "shop")],
)
def test_a_file_s_name_is_read_as_meant(project, file, name):
    (project.settings.sources / file).write_text(json.dumps({"urls": [B], "preset": "product"}))
    (project.settings.sources / "saved.json").write_text(json.dumps({"urls": [B]}))
    sources, broken = load_sources(project.settings)
    assert ([source.name for source in sources], broken) == ([name], [])


def test_a_list_as_the_source_s_file_is_explained(project):
    (project.settings.sources / "shop.yaml").write_text(json.dumps([A, B]))
    assert "Put addresses under `urls:`" in load_sources(project.settings)[1][0].error


@pytest.mark.parametrize("typed", [r"pages\new.html", r'"pages\new.html"', r"pages\*.html"])
def test_a_relative_windows_path_finds_its_file(project, load, typed):
    load(f"urls: {typed}\nrecords: many\nkey: name", **{"pages/new.html": listing(A=1, B=2)})
    assert len(project.rows("preview")) == 2


def test_a_windows_drive_is_named_as_the_cause(load):
    with pytest.raises(SourceError, match=r"shop.yaml:2: C:\\Users\\a.html is a path on Windows"):
        load(r'urls: ["C:\Users\a.html"]')


@pytest.mark.parametrize(
    ("name", "content", "records", "is_list"),
    [
        ("a.txt", f"# mine\n{A}\n{B}\n", "many", True),
        ("a.json", json.dumps([A, B]), "one", True),
        ("a.csv", f"url\n{B}\n{B}2\n", "many", True),
        ("a.csv", f"name,url\nA,{B}\nB,{B}2\n", "one", True),
        ("a.csv", f"name,url\nA,{B}\nB,{B}2\n", "many", False),
        ("a.txt", f"Steel Kettle\nSee {B}\n$24.90\n", "one", False),
    ],
)
def test_a_list_of_addresses_under_urls_is_told_from_a_page(load, name, content, records, is_list):
    options = load(f"urls: {name}\nrecords: {records}", **{name: content}).options
    assert (options.url_lists, options.urls) == (([name], []) if is_list else ([], [name]))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([A, B]),
        json.dumps({"pages": [{"name": "A", "url": A}, {"url": B}]}, indent=2),
        f'Image URL;Product URL\n{B}.jpg;"{A}"\n{B}.png;{B}\n',
    ],
)
def test_a_list_is_json_or_has_a_heading_of_its_own(tmp_path, content):
    (tmp_path / "list.txt").write_text(content)
    assert [
        link.url for link in read_link_table(tmp_path / "list.txt", needs_columns=False).links
    ] == [A, B]


def test_a_workbook_gives_its_addresses_and_links(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Pages")
    for row in (["Watched"], [], ["No.", "Product URL"], [1, A], [2, "Glass Kettle"]):
        sheet.append(row)
    sheet["B5"].hyperlink = B
    book.save(tmp_path / "list.xlsx")
    assert [
        link.url for link in read_link_table(tmp_path / "list.xlsx", needs_columns=False).links
    ] == [A, B]


@pytest.mark.parametrize(
    ("head", "keys"),
    [(f'<link rel="canonical" href="{B}">', ""), ("", f"context: {{base_url: {B}}}")],
)
def test_a_saved_listing_s_links_resolve_against_its_site(project, load, head, keys):
    saved = listing(Steel=1, Glass=2).replace("<head>", f"<head>{head}")
    load(f"urls: a.html\nrecords: many\n{keys}", **{"a.html": saved})
    assert project.rows("preview")[0]["record"]["url"] == "https://shop.example/item/Steel"


def test_a_saved_listing_that_does_not_name_its_site_says_so(project, load):
    load("urls: a.html\nrecords: many", **{"a.html": listing(Steel=1, Glass=2)})
    assert "base_url" in project.cli("preview", exit_code=1).stderr
