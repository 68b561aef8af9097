import pytest

from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline_tests.projects import listing


@pytest.fixture
def declared(project, shop):
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/", schedule="0 */6 * * *")
    return project


@pytest.fixture
def instance(project):
    with open_instance(project.settings) as opened:
        yield opened
