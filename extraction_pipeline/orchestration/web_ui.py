"""The Dagster UI and its daemon, on loopback."""

import os
import signal
import subprocess
import sys

from extraction_pipeline.orchestration.instance import dagster_home, open_instance
from extraction_pipeline.settings import Settings

CODE_LOCATION = "extraction_pipeline.orchestration.definitions"


def serve_ui(settings: Settings, port: int) -> int:
    """Runs until interrupted, and returns Dagster's exit code."""
    with open_instance(settings):
        pass  # sets up the home
    command = [sys.executable, "-m", "dagster", "dev", "--module-name", CODE_LOCATION]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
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
