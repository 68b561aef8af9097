import tempfile

from selectolax.lexbor import LexborHTMLParser


def test_the_demo_shows_changes_a_repair_and_a_comparison(project, monkeypatch, tmp_path):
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
    [folder] = tmp_path.glob("extraction-demo-*")
    page = LexborHTMLParser((folder / "report.html").read_text(encoding="utf-8"))
    movers = [node.text() for node in page.css("#movers .percent")]
    assert movers == ["−20.1%", "−16.8%", "−10.3%", "+6.2%"]
    cheapest = [node.text() for node in page.css("#comparison .cheapest")]
    assert cheapest == [
        "rival cheapest 29.95 GBP",
        "kettles cheapest 19.90 GBP",
        "rival cheapest 49.90 GBP",
    ]
    assert "Glass Kettle 39.00 35.00" in [node.text() for node in page.css(".sample")]
    assert (folder / "browse.html").exists()
    assert list(project.data.iterdir()) == [project.settings.sources]
