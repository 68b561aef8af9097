import duckdb
import pytest

from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings


@pytest.fixture
def settings(tmp_path):
    return Settings(tmp_path / "data")


@pytest.fixture
def warehouse(settings):
    return Warehouse(settings)


@pytest.fixture
def published(warehouse, settings):
    """Publish, then run SQL as a user would."""

    def run(sql):
        warehouse.publish()
        with duckdb.connect(settings.published, read_only=True) as db:
            return db.execute(sql).fetchall()

    return run
