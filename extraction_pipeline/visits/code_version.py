"""Identify the version of the code that reads pages.

An unchanged page reuses its last reading only if the same code made that reading. After an upgrade,
the digest differs, so every page is read again.
"""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# The folders whose code decides what is read from a page.
READERS = "common/lexicon common/values extraction markdown page sanitizing sources visits".split()


@cache
def code_digest() -> str:
    """Hash the readers' source files, since a version number would miss a checkout's edits."""
    digest = hashlib.sha256()
    for package in READERS:
        for file in sorted((PACKAGE / package).rglob("*")):
            if file.suffix in (".py", ".toml"):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
