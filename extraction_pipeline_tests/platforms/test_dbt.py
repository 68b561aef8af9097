"""The worked example of docs/sheets.md, on real PostgreSQL and dbt."""

import io
import re
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
import yaml

from extraction_pipeline.cli.demo.shop import Shop, rival_stock, serve
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline_tests.cluster.conftest import postgres
from extraction_pipeline_tests.outputs.export.conftest import Target
from extraction_pipeline_tests.platforms.software import INSTALLED, call
from extraction_pipeline_tests.test_manual import ROOT, code_in, commands_in

pytestmark = pytest.mark.platforms
PAGE = ROOT / "docs" / "sheets.md"


def words(table):
    return [line.split() for line in table.splitlines() if not line.startswith("--")]


def run_dbt(folder, url):
    server = sa.make_url(url)
    output = {"type": "postgres", "host": server.host, "port": server.port, "user": server.username}
    output |= {"password": "", "dbname": server.database, "schema": "public"}
    files = {
        "profiles.yml": yaml.safe_dump({"pricing": {"target": "a", "outputs": {"a": output}}}),
        "dbt_project.yml": "name: pricing\nprofile: pricing\n"
        "flags: {send_anonymous_usage_stats: false}",
        "models/sources.yml": code_in(PAGE, "yml")[0],
        "models/price_gaps.sql": code_in(PAGE, "jinja")[0],
    }
    (folder / "models").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    call(INSTALLED / "dbt/bin/dbt", "run", cwd=folder)


def test_a_sheet_of_links_becomes_a_dbt_model(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (add, run, compare), (sync,) = map(commands_in, code_in(PAGE, "sh"))
    compared, gaps = code_in(PAGE, "text")
    rival = Shop(rival_stock())
    with serve(Shop()) as north, serve(rival) as south, postgres() as url:

        def localized(text):
            for name, origin in ("north", north), ("south", south):
                text = text.replace(f"{name}.example", origin.removeprefix("http://"))
            today = f"{datetime.now(UTC):%Y-%m-%d}"
            return re.sub(r"\d{4}-\d\d-\d\d", today, text.replace("https://", "http://"))

        def modelled():
            out = io.StringIO()
            rows = Target(url).rows("price_gaps")
            write_rows([sorted(rows, key=lambda row: row["our_code"])], "table", out)
            return out.getvalue()

        monkeypatch.setenv("PRICING_DB", url)
        (tmp_path / "rivals.csv").write_text(localized(code_in(PAGE, "csv")[0]))
        project.cli(*add, "--delay", 0)
        project.cli(*run)
        assert words(project.cli(*compare).stdout) == words(localized(compared))
        project.cli(*sync)
        run_dbt(tmp_path, url)
        assert modelled() == gaps

        # The cheaper shop can no longer be read, so the model takes the other's prices.
        monkeypatch.setattr(rival, "page", lambda path: "<h1>Access denied</h1>")
        project.cli(*run)
        project.cli(*sync)
        assert [row[2] for row in words(modelled())[1:]] == ["24.90", "39.00"]
