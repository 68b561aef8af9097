"""Commands that are given no source, in a folder that has several."""

import subprocess

from extraction_pipeline.cli.batches import SOURCES_PER_PROCESS
from extraction_pipeline_tests.projects import listing, product


def declare_saved_listing(project, name, **prices):
    page = project.data / f"{name}.html"
    page.write_text(listing(**prices))
    project.declare_listing(str(page), name=name)


def test_processes_share_the_sources_and_one_failure_is_reported(project):
    names = [f"shop_{number:02}" for number in range(2 * SOURCES_PER_PROCESS)]
    for price, name in enumerate(names, 10):
        declare_saved_listing(project, name, Steel=price, Glass=99)
    failing = names.pop(1)  # of the second process's share
    (project.data / f"{failing}.html").write_text("")

    run = subprocess.run([*project.command, "run"], capture_output=True, text=True)

    assert run.returncode == 1, run.stderr
    assert "Traceback" not in run.stderr
    published = project.sql("SELECT source FROM snapshots WHERE records = 2 ORDER BY source")
    assert published == [(name,) for name in names]
    assert [row["source"] for row in project.rows("records")] == sorted(names * 2)
    assert [row["source"] for row in project.rows("changes")] == sorted(names * 2)


def test_each_source_keeps_its_own_columns(project):
    declare_saved_listing(project, "kettles", Steel=20)
    page = project.data / "lamp.html"
    page.write_text(product("Lamp", 5))
    project.declare("lamps", urls=[str(page)], fields={"title": {"css": "h1"}})
    project.cli("run")

    header, *rows = project.cli("records", "--format", "csv").stdout.splitlines()
    kettles, lamps = project.cli("records").stdout.split("\n\n")

    assert header == "source,page_url,name,price,price_currency,title"
    assert [row.split(",")[2:] for row in rows] == [
        ["Steel", "20.00", "USD", ""],
        ["", "", "", "Lamp"],
    ]
    assert kettles.split()[:5] == ["source", "page_url", "name", "price", "price_currency"]
    assert lamps.splitlines()[0].split() == ["source", "page_url", "title"]
