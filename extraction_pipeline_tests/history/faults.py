"""Commit and publish a visit in a process that is killed, or whose disk fills up.

Usage: python -m extraction_pipeline_tests.history.faults FAULT SEED_FOLDER TRIALS_FOLDER STRIDE
Each trial gets a copy of the seed folder and a fault that strikes later, until one gets through.
"""

import importlib
import itertools
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings

from .shop import priced, visit

VISIT = visit(2, priced(A="2.00", C="3.00"), selectors={"price": ".b"})
WRITERS = (
    *("warehouse.py", "database.py", "database/files.py", "publishing.py"),
    *("heads.py", "committing.py", "states.py"),
)
REFUSED = 3


def kill(after_lines):
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.endswith(WRITERS):
            return None
        if event == "line" and next(lines) == after_lines:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)


def fill_disk(step):
    """No file can grow past a size. The steps are fine at first, to stop each file in turn."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (step**3, step**3))


def trial(fault, step, folder):
    """Forked, which saves each trial the imports."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    warehouse = Warehouse(Settings(folder))
    fault(step)
    try:
        warehouse.commit(VISIT)
        (folder / "acknowledged").touch()
        warehouse.publish()
    except PipelineError:
        os._exit(REFUSED)
    os._exit(0)


def main(fault, seed, trials, stride):
    for library in ("duckdb", "filelock"):
        importlib.import_module(library)
    for step in itertools.count(0, int(stride)):
        folder = shutil.copytree(seed, Path(trials, str(step)))
        code = trial({"kill": kill, "fill_disk": fill_disk}[fault], step, folder)
        if code == 0:
            return
        assert code in (REFUSED, -signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
