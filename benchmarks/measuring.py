"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

PIPELINE = [sys.executable, "-m", "extraction_pipeline"]
# No model, archive or cluster of the user's own may take part, and bytecode is cached as usual.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("EXTRACTION_", "DAGSTER_HOME", "PYTHONDONTWRITEBYTECODE"))
}


@dataclass
class Measured:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str

    def __str__(self) -> str:
        return (
            f"{self.seconds:.2f} s, {self.cpu_seconds:.1f} s of CPU, {self.peak_megabytes:.0f} MB"
        )


def timed(command: Sequence[object]) -> Measured:
    """Run a command to its end. Its memory is that of its largest process, as Linux counts it."""
    started = time.perf_counter()
    with subprocess.Popen(
        [str(part) for part in command], stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    seconds = time.perf_counter() - started
    return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def cpu_time(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def declare(data: Path, name: str, **keys: object) -> None:
    (data / "sources").mkdir(parents=True, exist_ok=True)
    (data / "sources" / f"{name}.yaml").write_text(json.dumps(keys))
