"""Pages that differ only in tokens and timestamps hardly add to the archive."""

import shutil
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.archive import Archive
from extraction_pipeline.fetching.deltas import MAX_DELTA_BYTES, apply_delta, put_body
from extraction_pipeline.visits.archived import pages_listed_in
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
    digest, base, delta = put_body(archive, new, archive.put_page(old))
    assert apply_delta(archive.get_page(base or digest), delta) == new
    assert len(delta) <= MAX_DELTA_BYTES
