"""Pages that differ only in tokens and timestamps hardly add to the archive, and are not read."""

import shutil
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching import FetchedPage
from extraction_pipeline.fetching.archiving import put_body
from extraction_pipeline.fetching.pages import MAX_DELTA_BYTES
from extraction_pipeline.visits.archived import pages_listed_in
from extraction_pipeline.visits.stages import selector_records
from extraction_pipeline_tests.projects import CARD_FIELDS, product

PROSE = f"<p>{Random(0).randbytes(6000).hex(' ', 3)}</p>"


def test_new_tokens_add_no_file_and_hide_no_change(project, shop):
    def visit(price, token):
        shop.pages["/"] = product("Alder", price, f'<input name="csrf" value="{token}">{PROSE}')
        return project.visit()

    project.declare(urls=[f"{shop.url}/"], fields=CARD_FIELDS)
    visit(10, "a1")
    assert visit(10, "b22") == []
    assert visit(11, "c333") == [(f"{shop.url}/", "price", "10.00", "11.00")]
    archive = Archive(project.settings.archive)
    [kept] = archive.page_digests()
    assert pages_listed_in(archive, archive.walk("visits")[-1:]) == {kept}
    shutil.rmtree(project.data / "archive" / "pages")
    assert visit(12, "d4") == [(f"{shop.url}/", "price", "11.00", "12.00")]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, len(PROSE)), st.integers(0, 9000), st.sampled_from([0, 30, 900, 9000]))
def test_every_body_comes_back_as_it_was(tmp_path_factory, at, dropped, added):
    archive, old = Archive(str(tmp_path_factory.mktemp("archive"))), PROSE.encode()
    new = old[:at] + Random(at).randbytes(added) + old[at + dropped :] + b"."
    page = kept(archive, new, kept(archive, old, None))
    assert len(page.delta) <= MAX_DELTA_BYTES


def kept(archive, body, last):
    page = FetchedPage("https://shop.example/")
    put_body(archive, page, body, last)
    assert page.body_from(archive.get_page(page.stored)) == body
    return page


TOKENS = ["9f8a7b6c5d4e", "0a1b2c3d4e5f6a7b8c", "12:00:05", "2027-01-02T10:00:00Z", "1798886400"]
DATA = ["5", "0", "12.99", "InStock", "https://schema.org/OutOfStock", "", "a b", "<i>"]
FILLINGS = st.lists(st.sampled_from(TOKENS * 3 + DATA), min_size=3, max_size=3)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(FILLINGS, min_size=2, max_size=6))
def test_only_tokens_are_taken_for_tokens(tmp_path_factory, copies):
    archive, last, before = Archive(str(tmp_path_factory.mktemp("archive"))), None, None
    for fillings in copies:
        body = '{} <a nonce="{}">{prose}</a> {}'.format(*fillings, prose=PROSE).encode()
        page = kept(archive, body, last)
        pairs = zip(fillings, before or fillings, strict=True)
        differing = {text for pair in pairs if pair[0] != pair[1] for text in pair}
        if page.tokens:
            assert differing <= set(TOKENS)
        elif differing and not archive.has_page(page.digest):
            assert differing & set(DATA)
        last, before = page, fillings


class TestNewTokensOnEveryVisit:
    @pytest.fixture
    def visit(self, project, shop, monkeypatch):
        """Visit a page with a new nonce. Return the changes, and whether the page was read."""
        monkeypatch.setattr(selector_records, "CHECKED_ONE_IN", 2**300)
        random, self.url = Random(1), f"{shop.url}/"

        def visit(price, more=""):
            script = f'<script nonce="{random.randbytes(16).hex()}"></script>'
            shop.pages["/"] = product("Alder", price, script + more + PROSE)
            changes = project.visit()
            unchanged = project.sql("SELECT unchanged_pages FROM snapshots ORDER BY observed_at")
            return changes, unchanged[-1] == (0,)

        return visit

    def test_the_page_is_read_again_only_after_a_real_change(self, project, visit):
        project.declare(urls=[self.url], fields=CARD_FIELDS)
        visit(10)
        assert [visit(10), visit(10)] == [([], True), ([], False)]
        assert visit(11) == ([(self.url, "price", "10.00", "11.00")], True)
        assert [visit(11), visit(11)] == [([], True), ([], False)]

    def test_a_token_that_a_field_is_read_from_is_always_read(self, project, visit):
        fields = CARD_FIELDS | {"day": {"type": "date", "css": "time"}}
        project.declare(urls=[self.url], fields=fields)
        for hour in (10, 11, 12):
            assert visit(10, f"<time>2026-03-01T{hour}:00:00</time>")[1]
        changes, _ = visit(10, "<time>2026-03-02T01:00:00</time>")
        assert changes == [(self.url, "day", "2026-03-01", "2026-03-02")]

    def test_a_value_that_once_changed_along_with_them_is_not_lost(self, project, visit):
        project.declare(urls=[self.url], fields=CARD_FIELDS | {"code": {"css": "kbd"}})
        for code in ("a1b2c3d4e5", "f6a7b8c9d0", "f6a7b8c9d0", "f6a7b8c9d0"):
            visit(10, f"<kbd>{code}</kbd>")
        changes, _ = visit(10, "<kbd>0d9c8b7a6f</kbd>")
        assert changes == [(self.url, "code", "f6a7b8c9d0", "0d9c8b7a6f")]
