"""The databases that `sync` writes to. PostgreSQL is a real server, so it runs with the cluster."""

import uuid

import pytest
import sqlalchemy as sa

from extraction_pipeline_tests.cluster.conftest import postgres


class Target:
    def __init__(self, url):
        self.url = url
        driver = url.replace("postgresql:", "postgresql+psycopg2:")
        self.engine = sa.create_engine(driver, poolclass=sa.NullPool)

    def sql(self, statement):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement))
            return [tuple(row) for row in result] if result.returns_rows else None

    def rows(self, name):
        table = sa.Table(name, sa.MetaData(), autoload_with=self.engine)
        with self.engine.connect() as connection:
            return [dict(row) for row in connection.execute(table.select()).mappings()]


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as url:
        yield url


@pytest.fixture
def new_postgres(postgres_server):
    name = f"pricing_{uuid.uuid4().hex}"
    engine = sa.create_engine(postgres_server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return Target(str(engine.url.set(drivername="postgresql", database=name)))


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)])
def target(request, tmp_path):
    if request.param == "sqlite":
        return Target(f"sqlite:///{tmp_path}/prices.db")
    return request.getfixturevalue("new_postgres")
