from datetime import date

import pytest

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching import Crawl, FetchedPage
from extraction_pipeline.visits import prune_archive
from extraction_pipeline.visits.job import close_folder, open_folder


@pytest.mark.parametrize("location", ["{}", "memory://{}"])
def test_prune_takes_nothing_from_under_a_run(tmp_path, location):
    archive = Archive(location.format(tmp_path))

    def file(day, *digests):
        pages = [FetchedPage("https://shop.example/", digest=digest) for digest in digests]
        archive.save(f"visits/shop/2026-01-0{day}/visit", Crawl(pages))

    back, gone, newest = map(archive.put_page, (b"back", b"gone", b"newest"))
    file(1, back, gone)
    file(2, newest)
    open_folder(archive, "shop", "run")
    archive.put_page(b"back")  # the run gets an old page again, and so writes nothing

    assert prune_archive(archive, [], date(2026, 2, 1)) == (1, 2)
    assert archive.get_page(back) == b"back"
    assert archive.load("visits/shop/2026-01-01/visit", Crawl).pages  # as a backfill would
    file(3, back)
    close_folder(archive, "shop", "run", list)
    open_folder(archive, "shop", "a later run")

    prune_archive(archive, [], date(2026, 1, 2))
    assert (set(archive.page_digests()), archive.walk("pruned")) == ({back, newest}, [])
