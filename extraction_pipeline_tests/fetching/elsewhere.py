"""Crawls a data folder's source in a process of its own."""

import os
import subprocess
import sys
import tempfile

PROGRAM = """
import signal
import sys
from types import SimpleNamespace
from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching import crawl
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import load_source

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
settings = Settings.from_env(sys.argv[1])
source = load_source(settings.sources / "shop.yaml")
archive = Archive(settings.archive)
probe = SimpleNamespace(has_data=lambda *_: None, values=lambda *_: None)
sys.exit(not crawl(source, settings, archive, previous=None, probe=probe).complete)
"""


def start_crawl(visit):
    environment = {**os.environ, "TMPDIR": tempfile.gettempdir(), "EXTRACTION_BROWSER": ""}
    command = [sys.executable, "-c", PROGRAM, str(visit.settings.data)]
    return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
