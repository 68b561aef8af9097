"""Each kind of source in the manual gives the table that stands under it."""

import json
import re
from pathlib import Path

import pytest

from extraction_pipeline_tests.extraction.paths.documents import pdf

MANUAL = (Path(__file__).parents[3] / "docs" / "kinds.md").read_text(encoding="utf-8")
KINDS = re.findall(r"## (.+)\n\n```(\w+)\n([^`]+)```\n\n((?:\|.+\n)+)", MANUAL)


@pytest.mark.parametrize(("kind", "form", "content", "table"), KINDS, ids=[k[0] for k in KINDS])
def test_an_address_gives_its_table(project, shop, kind, form, content, table):
    if form == "pdf":
        cells = [re.split("  +", line) for line in content.replace("€", "EUR ").splitlines()]
        content = pdf(table=cells, borders_layout="NONE")
    shop.pages["/"] = content
    project.cli("add", f"{shop.url}/", "--delay", "0", "--render", "never")

    def shown(value):
        text = value if isinstance(value, str) else json.dumps(value)
        return text.replace(shop.url, "https://shop.example")

    names, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    found = [row["record"] for row in project.rows("preview")]
    assert [[shown(record[name]) for name in names] for record in found] == rows
