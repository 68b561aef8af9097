"""Measure the time and memory of a command, and write source files, for the benchmarks."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

PIPELINE = [sys.executable, "-m", "extraction_pipeline"]
# Leave out the user's own model, archive and cluster, and let Python cache its bytecode.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("EXTRACTION_", "DAGSTER_HOME", "PYTHONDONTWRITEBYTECODE"))
}

# Linux counts a parent's memory towards its child's peak, so this small program starts the command.
# Its arguments are the memory cap and the command. It prints the usage after a NUL character.
LAUNCHER = """
import os, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]), int(sys.argv[1])))
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
cpu = usage.ru_utime + usage.ru_stime
print("\\0", time.perf_counter() - started, cpu, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


@dataclass
class Measured:
    """Hold what a command cost, and what it printed."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str

    def __str__(self) -> str:
        return (
            f"{self.seconds:.2f} s, {self.cpu_seconds:.1f} s of CPU, {self.peak_megabytes:.0f} MB"
        )


def timed(command: Sequence[object], cap: int | None = None) -> Measured:
    """Run a command to its end. Its memory is that of its largest process, as Linux counts it.

    With `cap`, the kernel refuses each of its processes more bytes of data than that.
    """
    launcher = [sys.executable, "-S", "-c", LAUNCHER, str(cap or resource.RLIM_INFINITY)]
    result = subprocess.run(
        [*launcher, *map(str, command)], stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
    )
    if result.returncode:
        sys.exit(f"{command} failed.")
    output, _, usage = result.stdout.rpartition("\0")
    return Measured(*map(float, usage.split()), output)


def cpu_time(work: Callable[[], object]) -> float:
    """Return the CPU seconds that a function takes in this process."""
    started = time.process_time()
    work()
    return time.process_time() - started


def declare(data: Path, name: str, **keys: object) -> None:
    """Write a source file with these keys into a data folder."""
    (data / "sources").mkdir(parents=True, exist_ok=True)
    (data / "sources" / f"{name}.yaml").write_text(json.dumps(keys))
