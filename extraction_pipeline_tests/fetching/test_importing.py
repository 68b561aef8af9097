import gzip
import io
import os
import re
from datetime import UTC, datetime

import brotli
import pytest
import zstandard
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import import_pages
from extraction_pipeline_tests.fetching.sites import Answer, listing, redirect

SHOP = "https://shop.example"
NEXT = '<a class="next" href="/2">Next</a>'


def day(number):
    return datetime(2020, 1, number, tzinfo=UTC)


def write_warc(path, *captures):
    """Each capture is a day, an address and an answer; None revisits the last answer."""
    with path.open("wb") as stream:
        writer = WARCWriter(stream, gzip=path.suffix == ".gz")
        for number, url, answer in captures:
            url = url if "://" in url else SHOP + url
            stamp = {"WARC-Date": f"{day(number):%Y-%m-%dT%H:%M:%SZ}"}
            reply = answer if isinstance(answer, Answer) else Answer(answer or "")
            headers = {"Content-Type": "text/html; charset=utf-8", **reply.headers}
            http = StatusAndHeaders(f"{reply.status} X", list(headers.items()), protocol="HTTP/1.1")
            body = reply.body.encode() if isinstance(reply.body, str) else reply.body
            if answer is not None:
                record = writer.create_warc_record(
                    url, "response", io.BytesIO(body), http_headers=http, warc_headers_dict=stamp
                )
                digest = record.rec_headers["WARC-Payload-Digest"]
            else:
                record = writer.create_revisit_record(url, digest, url, "", http, stamp)
            writer.write_record(record)
    return path


def load(visit, paths, urls, at=None, **keys):
    return list(import_pages(visit.source(urls, **keys), visit.archive, paths, at))


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
def test_a_warc_gives_its_visits_under_their_own_times(visit, tmp_path, name):
    packed = Answer(gzip.compress(listing("B").encode()), headers={"Content-Encoding": "gzip"})
    warc = write_warc(
        tmp_path / name,
        (2, "/1", packed),
        (3, "/1", None),
        (1, "/1?utm_source=x", listing("A")),
        (1, "/style.css", Answer("a {}", headers={"Content-Type": "text/css"})),
        (1, "https://other.example/1", listing("Z")),
        (4, "/1", Answer("No", 403)),
    )
    visits = load(visit, [warc], f"{SHOP}/1")
    assert [(at, visit.names(crawled), crawled.complete) for at, crawled in visits] == [
        (day(1), ["A"], True),
        (day(2), ["B"], True),
        (day(3), ["B"], True),
        (day(4), [], False),
    ]
    assert visits[0][1].pages[0].url == f"{SHOP}/1"


@pytest.mark.parametrize(
    ("encoding", "pack", "names"),
    [
        ("br", brotli.compress, ["A"]),
        ("zstd", zstandard.compress, ["A"]),
        ("br", bytes, ["A"]),
        ("br", lambda body: brotli.compress(body)[:-9], []),
        ("br", lambda body: brotli.compress(body + b" " * 31_000_000, quality=1), []),
    ],
    ids=["brotli", "zstd", "stored decoded", "cut", "too large"],
)
def test_compressed_bodies_are_read(visit, tmp_path, encoding, pack, names):
    answer = Answer(pack(listing("A").encode()), headers={"Content-Encoding": encoding})
    [(_, crawled)] = load(visit, [write_warc(tmp_path / "a.warc", (1, "/1", answer))], f"{SHOP}/1")
    assert (visit.names(crawled), crawled.complete) == (names, bool(names))


@pytest.mark.parametrize("profile", ["identical-payload-digest", "server-not-modified"])
def test_a_bare_revisit_record_finds_its_body_in_a_later_file(visit, tmp_path, profile):
    first = write_warc(tmp_path / "b.warc", (1, "/1", listing("A")), (2, "/1", listing("B")))
    digest = re.findall(r"Payload-Digest: (\S+)", first.read_text())[-1]
    with (tmp_path / "a.warc").open("wb") as stream:
        writer = WARCWriter(stream, gzip=False)
        record = writer.create_revisit_record(f"{SHOP}/1", digest, f"{SHOP}/1", "2020-01-02")
        record.rec_headers.replace_header("WARC-Date", "2020-01-03T00:00:00Z")
        record.rec_headers.replace_header("WARC-Profile", f"http://netpreserve.org/{profile}")
        writer.write_record(record)
    visits = load(visit, [tmp_path / "a.warc", first], f"{SHOP}/1")
    assert [visit.names(crawled) for _, crawled in visits] == [["A"], ["B"], ["B"]]


def test_next_pages_redirects_and_detail_pages_take_their_places(visit, tmp_path):
    warc = write_warc(
        tmp_path / "a.warc",
        (1, "/list", redirect("/1")),
        (1, "/1", listing("A", after=NEXT)),
        (1, "/2", listing("B")),
        (1, "/item/A", redirect("/item/steel")),
        (1, "/item/steel", "<p>Steel</p>"),
        (2, "/list", listing("A", after=NEXT)),
    )
    keys = {"paginate": {"next": ".next"}, "follow": {"fields": {"colour": "text"}}}
    (_, whole), (_, partial) = load(visit, [warc], f"{SHOP}/list", records="many", **keys)
    assert [(page.url.removeprefix(SHOP), page.role) for page in whole.pages] == [
        ("/list", "main"),
        ("/2", "main"),
        ("/item/A", "detail"),
    ]
    assert (whole.complete, partial.complete) == (True, False)


def test_a_warc_that_is_cut_off_gives_no_half_page(visit, tmp_path):
    warc = write_warc(tmp_path / "a.warc", (1, "/1", listing(*range(50))))
    warc.write_bytes(warc.read_bytes()[:-500])
    [(_, crawled)] = load(visit, [warc], f"{SHOP}/1")
    assert "cut off" in crawled.problems[0]


def test_saved_versions_of_the_one_page_are_filed_under_their_times(visit, tmp_path):
    paths = [tmp_path / "new.html", tmp_path / "old.html"]
    for path, name, number in zip(paths, "BA", (2, 1), strict=True):
        path.write_text(listing(name))
        os.utime(path, (0, day(number).timestamp()))
    visits = load(visit, paths, f"{SHOP}/1")
    assert [(at, visit.names(crawled)) for at, crawled in visits] == [
        (day(1), ["A"]),
        (day(2), ["B"]),
    ]
    assert load(visit, paths[:1], f"{SHOP}/1", at=day(9))[0][0] == day(9)
    with pytest.raises(PipelineError, match="the same time"):
        load(visit, paths, f"{SHOP}/1", at=day(9))


def test_a_saved_page_is_placed_by_its_canonical_link(visit, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(f'<link rel="canonical" href="{SHOP}/2">{listing("B")}')
    [(_, crawled)] = load(visit, [path], [f"{SHOP}/1", f"{SHOP}/2"], at=day(1))
    assert [page.url for page in crawled.pages] == [f"{SHOP}/2"]
    assert not crawled.complete


@pytest.mark.parametrize(
    ("name", "content", "at", "words"),
    [
        ("a.html", listing("A"), None, "does not tell which page"),
        ("a.html", "<!-- saved from url=(0009)https://other.example/ -->A", None, "does not list"),
        ("a.html", f"<!-- saved from url=(0009){SHOP}/9 -->A", day(1), "No page of the source"),
        ("a.html", f"<!-- saved from url=(0009){SHOP}/1 -->A", None, "when it was copied"),
        ("a.html", f"<!-- saved from url=(0009){SHOP}/1 -->A", datetime(2999, 1, 1), "future"),
        ("a.warc", "Just some text\n", None, "not a whole WARC"),
        ("missing.html", None, None, "cannot be read"),
    ],
    ids=range(7),
)
def test_what_cannot_be_placed_is_an_error(visit, tmp_path, name, content, at, words):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(PipelineError, match=words):
        load(visit, [tmp_path / name], [f"{SHOP}/1", f"{SHOP}/2"], at=at)
