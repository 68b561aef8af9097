"""Real Redis, PostgreSQL and S3 servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from extraction_pipeline_tests.projects import eventually, free_port


@contextmanager
def running(command, is_up, stop=signal.SIGTERM, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as server:
        try:
            eventually(lambda: server.poll() is not None or is_up())
            assert server.poll() is None, f"{command[0]} did not start"
            yield
        finally:
            server.send_signal(stop)
            try:
                server.wait(60)
            finally:
                server.kill()  # or Popen would wait for ever


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def redis():
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with running(command, lambda: listens(port)):
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgres():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "postgres")
            options["user"] = "postgres"
        setup = [initdb, "-D", "db", "-U", "dagster", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, **options)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        with running(
            [programs / "postgres", "-D", "db", "-k", folder, *address],
            lambda: (
                subprocess.call(
                    [programs / "pg_isready", "-q", "-U", "dagster", "-d", "postgres", *address]
                )
                == 0
            ),
            stop=signal.SIGINT,  # does not wait for clients to leave
            **options,
        ):
            yield f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres"


@contextmanager
def s3():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with running(command, lambda: listens(port), stderr=subprocess.DEVNULL):
        endpoint = f"http://127.0.0.1:{port}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{endpoint}/pages", method="PUT")).close()
        yield endpoint


@pytest.fixture
def cluster_environment():
    with ExitStack() as servers:
        yield {
            "EXTRACTION_BROKER": servers.enter_context(redis()),
            "DAGSTER_POSTGRES_URL": servers.enter_context(postgres()),
            "EXTRACTION_ARCHIVE": "s3://pages/archive",
            "FSSPEC_S3_ENDPOINT_URL": servers.enter_context(s3()),
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
