import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing


@pytest.fixture
def sell(shop):
    """Sets the price of Steel, on a page that answers conditional requests."""

    def sell(price):
        def answer(request):
            if request.headers["If-None-Match"] == f'"{price}"':
                return Answer(status=304)
            return Answer(listing(Steel=price, Glass="39.00"), headers={"ETag": f'"{price}"'})

        shop.pages["/"] = answer

    return sell


@pytest.fixture
def watched(project, shop, sell):
    project.declare_listing(f"{shop.url}/")
    for price in ("24.90", "19.90"):
        sell(price)
        project.cli("run")
    return project
