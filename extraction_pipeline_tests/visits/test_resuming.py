"""The run after a killed one fetches only what is left."""

import subprocess

import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import CARD_FIELDS, FETCH, eventually, product

PAGES = 130


@pytest.mark.parametrize(("minutes", "fetched_again"), [(60, PAGES - 100), (0.001, PAGES)])
def test_a_killed_visit_resumes_once_within_its_age(project, shop, minutes, fetched_again):
    shop.pages = {f"/{n}": product(f"Kettle {n}", 10 + n) for n in range(PAGES)}
    urls = [shop.url + path for path in shop.pages]
    project.declare(urls=urls, fields=CARD_FIELDS, fetch=FETCH | {"resume_minutes": minutes})
    last = f"/{PAGES - 1}"
    shop.pages[last] = [Answer(wait=60), shop.pages[last]]
    with subprocess.Popen([*project.command, "run"], stderr=subprocess.DEVNULL) as run:
        try:
            eventually(lambda: last in shop.paths and list(project.data.rglob("journal-*/[!.]*")))
        finally:
            run.kill()
    shop.requests.clear()
    assert len(project.visit()) == PAGES
    assert len(shop.paths) == fetched_again
    assert project.sql("SELECT status FROM snapshots") == [("complete",)]
    shop.pages["/0"] = product("Kettle 0", 11)
    assert project.visit() == [(f"{shop.url}/0", "price", "10.00", "11.00")]
