from datetime import UTC, datetime

import pytest

from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.sources import schedules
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


@pytest.fixture
def lapse(monkeypatch):
    """Call it, and every visit so far is older than two of its schedule's times."""
    real = schedules.next_tick

    def lapse_now():
        moment = datetime.now(UTC)
        monkeypatch.setattr(
            schedules, "next_tick", lambda cron, at: at if at < moment else real(cron, at)
        )

    return lapse_now
