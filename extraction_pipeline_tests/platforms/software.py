"""Where scripts/get-platforms puts the site software, and how it is run."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from extraction_pipeline_tests.cluster.conftest import listens, running

HERE = Path(__file__).parent
INSTALLED = HERE.parents[1] / ".platforms"
PYTHON = INSTALLED / "venv/bin/python"


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def serving(port, folder, *command, **options):
    with (
        (folder / f"server-{port}.log").open("w") as log,
        running(command, lambda: listens(port), stderr=log, cwd=folder, **options),
    ):
        yield


def in_sqlite(file, statement, *parameters):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement, parameters).fetchall()
