import tempfile


def test_the_demo_shows_changes_then_a_repair_with_one_change(project, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("EXTRACTION_MODEL", "no/model")
    rows = project.rows("demo")
    assert len([row for row in rows if "record" in row]) == 6
    changes = [(r["key"], r["kind"], r["field"] and r["new"]) for r in rows if "kind" in r]
    assert changes == [
        ("copper kettle", "changed", True),
        ("enamel kettle", "added", None),
        ("steel kettle", "changed", "19.90"),
        ("travel kettle", "removed", None),
        ("glass kettle", "changed", "35.00"),
    ]
    assert list(project.data.iterdir()) == [project.settings.sources]
