"""Serve the Dagster UI and its daemon, on loopback."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.orchestration.cluster import require_cluster
from extraction_pipeline.orchestration.instance import dagster_home, open_instance
from extraction_pipeline.orchestration.supervision import CODE_LOCATION, locate_earlier_runs
from extraction_pipeline.settings import Settings

HOST = "127.0.0.1"


@contextmanager
def lock_ui(settings: Settings, port: int) -> Iterator[None]:
    """Refuse a port that is taken, and a second daemon, which would fire each schedule twice."""
    settings.state.mkdir(parents=True, exist_ok=True)
    lock = FileLock(settings.state / "ui.lock")
    note = settings.state / "ui.port"
    try:
        holding = lock.acquire(timeout=0)
    except Timeout:
        where = f" on http://{HOST}:{note.read_text(encoding='ascii')}" if note.exists() else ""
        raise PipelineError(
            f"`ui` is already serving {settings.data}{where}. Open that, or stop it first. "
            "For a second data folder, give --data and another --port."
        ) from None
    with holding:
        try:
            socket.create_server((HOST, port)).close()
        except OSError as error:
            raise PipelineError(
                f"Cannot serve on port {port}: {os.strerror(error.errno or 0).lower()}. "
                "Stop the program that has it, or choose another with --port."
            ) from None
        note.write_text(str(port), encoding="ascii")
        yield


def serve_ui(settings: Settings, port: int) -> int:
    """Run `dagster dev` until it is interrupted, and return its exit code."""
    if settings.broker:
        require_cluster(settings)
    with open_instance(settings) as instance:
        # Move the runs that an earlier release stored to today's Dagster code location.
        locate_earlier_runs(instance)
    command = [sys.executable, "-m", "dagster", "dev", "--module-name", CODE_LOCATION]
    command += ["--host", HOST, "--port", str(port), "--log-level", "warning"]
    environment = os.environ | settings.as_env() | {"DAGSTER_HOME": str(dagster_home(settings))}
    environment.setdefault("PYTHONWARNINGS", "ignore")
    # A background job ignores interrupts, and Dagster would inherit that and never stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as server:
        # Dagster stops its own children when it is interrupted.
        signal.signal(signal.SIGINT, lambda *_: server.send_signal(signal.SIGINT))
        signal.signal(signal.SIGTERM, lambda *_: server.send_signal(signal.SIGINT))
        for line in server.stdout or ():
            # Each run prints its whole log, which the UI shows better.
            if " - DEBUG - " not in line:
                sys.stderr.write(line)
        return server.wait()
