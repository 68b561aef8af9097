import os
import random

import pytest
import zstandard

from extraction_pipeline.common.archive import FORMAT_VERSION, Archive, ScratchArchive, page_path
from extraction_pipeline.common.records import Record
from extraction_pipeline.errors import NewerFormatError, PipelineError


@pytest.fixture(params=["folder", "fsspec"])
def archive(request, tmp_path):
    if request.param == "fsspec":
        return Archive(f"memory://{tmp_path.name}")
    return Archive(str(tmp_path / "archive"))


def test_a_page_is_kept_once_under_its_content(archive):
    digest = archive.put_page(b"<p>kettle</p>")
    assert archive.put_page(b"<p>kettle</p>") == digest
    assert archive.get_page(digest) == b"<p>kettle</p>"
    assert archive.names(f"pages/{digest[:2]}") == [f"{digest}.zst"]


def test_structs_come_back_whole_and_can_be_deleted(archive):
    records = [Record("https://shop.example/", {"price": "1.50", "sku": None})]
    archive.save("visits/a/records", records)
    assert archive.load("visits/a/records", list[Record]) == records
    archive.delete("visits/a/records")
    assert archive.names("visits/a") == []


def test_a_newer_format_is_refused(archive):
    archive.write("format.json", b'{"format_version": %d}' % (FORMAT_VERSION + 1))
    with pytest.raises(NewerFormatError, match="Upgrade"):
        Archive(archive.location)


def test_a_scratch_archive_leaves_its_base_untouched(tmp_path):
    base = Archive(str(tmp_path / "base"))
    kept = base.put_page(b"old")
    scratch = ScratchArchive(base, tmp_path / "scratch")
    added = scratch.put_page(b"new")
    assert (scratch.get_page(kept), scratch.get_page(added)) == (b"old", b"new")
    assert not base.has_page(added)


def test_an_unwritable_archive_says_so(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(PipelineError, match="Cannot write to the archive"):
        Archive(str(tmp_path / "taken")).put_page(b"page")


@pytest.mark.parametrize(
    "body", [b"a" * 400_000, random.Random(1).randbytes(300_000), b"short"], ids=len
)
def test_a_page_that_was_cut_anywhere_is_discarded_and_noted_once(tmp_path, body):
    archive = Archive(str(tmp_path))
    digest = archive.put_page(body)
    file = tmp_path / page_path(digest)
    whole = file.read_bytes()
    for damaged in (b"", whole[:5], whole[: len(whole) // 2], whole[:-1], bytes(len(whole))):
        file.write_bytes(damaged)
        assert not archive.has_page(digest)
        archive.put_page(body)
        assert archive.has_page(digest)
        assert (archive.take_damaged(), archive.take_damaged()) == ([page_path(digest)], [])
    file.write_bytes(zstandard.compress(body, 1))  # as earlier releases wrote it
    assert archive.has_page(digest)


def test_pages_are_on_the_disk_once_the_visit_that_lists_them_is(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    archive = Archive(str(tmp_path / "archive"))
    archive.save("visits/shop/day/visit", [archive.put_page(b"one"), archive.put_page(b"two")])
    assert {path.stat().st_ino for path in tmp_path.rglob("*")} <= synced
