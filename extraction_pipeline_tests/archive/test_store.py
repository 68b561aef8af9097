import pytest

from extraction_pipeline.archive import FORMAT_VERSION, Archive, ScratchArchive
from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.records import Record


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
