from extraction_pipeline.visits.code_version import PACKAGE, READERS


def test_every_hashed_folder_exists():
    # A renamed folder would drop out of the digest, and stale readings would stay in use.
    assert [name for name in READERS if not (PACKAGE / name / "__init__.py").exists()] == []
