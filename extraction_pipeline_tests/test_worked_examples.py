"""The worked examples of a nested schema and of a document give the tables that the docs show."""

import re

import yaml

from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer
from extraction_pipeline_tests.projects import page
from extraction_pipeline_tests.test_manual import ROOT, code_in


def play(project, shop, name, edit):
    """Visit the doc's page before and after an edit, and compare `changes` with the doc's table."""
    doc = ROOT / "docs" / name
    shop.pages["/"] = page(code_in(doc, "html")[0])
    project.declare(**yaml.safe_load(code_in(doc, "yaml")[0]) | {"urls": [shop.url]})
    project.visit()
    shop.pages["/"] = edit(shop.pages["/"])
    project.visit()
    table = re.search(r"\| field \| old \| new \|\n.*\n((?:\|.*\n)+)", doc.read_text())[1]
    printed = project.cli("changes").stdout.splitlines()[3:]
    for row, line in zip(table.splitlines(), printed, strict=True):
        assert " ".join(row.replace("|", " ").split()) in " ".join(line.split())
    return doc


def test_a_document(project, shop):
    def edit(markup):
        return markup.replace("5 euros", "7 euros").replace("<p>We pay for the postage.</p>", "")

    play(project, shop, "documents.md", edit)


def test_a_nested_schema_with_a_choice(project, shop, monkeypatch):
    def read(request):
        fixes = [
            {"id": name, "score": score, "severity": "high" if float(score) >= 7 else "low"}
            for name, score in re.findall(r"(CVE\S+).*: ([\d.]+)", request.page)
        ]
        return {"release": "17.2", "fixes": fixes}

    with ScriptedServer(read) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        doc = play(project, shop, "models.md", lambda markup: markup.replace("3.1", "9.8"))
    assert model.requests[-1].page == code_in(doc, "text")[0].strip()
