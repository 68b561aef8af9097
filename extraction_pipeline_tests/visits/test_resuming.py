"""The run after a killed one fetches only what is left."""

import subprocess

import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import CARD_FIELDS, FETCH, eventually, listing, product

PAGES = 130


def kill_at(project, shop, path):
    shop.pages[path] = [Answer(wait=60), shop.pages[path]]
    with subprocess.Popen([*project.command, "run"], stderr=subprocess.DEVNULL) as run:
        try:
            eventually(lambda: path in shop.paths and list(project.data.rglob("journal-*/[!.]*")))
        finally:
            run.kill()
    shop.requests.clear()


@pytest.mark.parametrize(("minutes", "fetched_again"), [(60, PAGES - 100), (0.001, PAGES)])
def test_a_killed_visit_resumes_once_within_its_age(project, shop, minutes, fetched_again):
    shop.pages = {f"/{n}": product(f"Kettle {n}", 10 + n) for n in range(PAGES)}
    urls = [shop.url + path for path in shop.pages]
    project.declare(urls=urls, fields=CARD_FIELDS, fetch=FETCH | {"resume_minutes": minutes})
    kill_at(project, shop, f"/{PAGES - 1}")
    assert len(project.visit()) == PAGES
    assert len(shop.paths) == fetched_again
    assert project.sql("SELECT status FROM snapshots") == [("complete",)]
    shop.pages["/0"] = product("Kettle 0", 11)
    assert project.visit() == [(f"{shop.url}/0", "price", "10.00", "11.00")]


@pytest.mark.parametrize(("sold", "fetched_again"), [(0, 1 + 5), (1, 1 + 105)])
def test_a_listing_resumes_only_if_its_rows_have_not_moved(project, shop, sold, fetched_again):
    def serve(first, token):
        for page in range(1, 106):
            rows = {f"Kettle {n}": 10 + n for n in range(first + 3 * page - 3, first + 3 * page)}
            onwards = f'<a rel="next" href="/{page + 1}">Next page</a>' if page < 105 else ""
            shop.pages[f"/{page}"] = listing(**rows, after=f"{onwards}<p>{token}</p>")

    serve(0, "before")
    project.declare_listing(f"{shop.url}/1", paginate={"next": "[rel=next]"})
    kill_at(project, shop, "/105")
    serve(sold, "after")
    assert len(project.visit()) == 315
    assert len(shop.paths) == fetched_again
