import os
import signal
import sys

import pytest

from extraction_pipeline.extraction.pages import BLOCK, map_pages

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

URLS = [f"/{number}" for number in range(2 * BLOCK + 7)]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


@pytest.mark.parametrize(("may_fork", "processes"), [(True, 2), (False, 1)])
def test_every_page_is_read_and_keeps_its_place(may_fork, processes):
    found = map_pages(lambda url: (url, os.getpid()), URLS, may_fork=may_fork)
    assert [url for url, _ in found.values()] == list(found) == URLS
    assert len({process for _, process in found.values()}) == processes


def test_the_pages_of_a_process_that_dies_are_still_read():
    parent = os.getpid()

    def read(url):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return url

    assert list(map_pages(read, URLS, may_fork=True).values()) == URLS


def test_an_error_in_another_process_is_raised():
    with pytest.raises(ZeroDivisionError):
        map_pages(lambda url: 1 / (url != URLS[BLOCK]), URLS, may_fork=True)
