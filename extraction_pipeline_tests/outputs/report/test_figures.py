"""The report, `status` and `changes` give the same numbers under the same words."""

import re
import shlex

import pytest
from click.testing import CliRunner

from extraction_pipeline.cli import main
from extraction_pipeline.common.records import LlmCall, Repair
from extraction_pipeline_tests.outputs.alerts.watched import PAGE, REPAIR, kettle
from extraction_pipeline_tests.outputs.report.pages import ago, texts


def figures(page):
    return dict(zip(texts(page, ".figures dt"), texts(page, ".figures dd"), strict=True))


def table(text):
    names, _, cells = (re.split(r" {2,}", line) for line in text.splitlines())
    return names, cells


def call(name, cost, days=0, cached=False):
    return LlmCall(name, ago(days), PAGE, "a/b", "extract", 900, 100, cost, cached)


def test_the_commands_that_the_report_quotes_give_its_counts(project, shop, report):
    elsewhere = Repair("price", PAGE + "/2", "", "", [], [".c"], [], [])
    shop.commit(kettle(), kettle(sku="gone"), at=ago(20))
    shop.commit(kettle("90.00"), kettle(sku="gone"), at=ago(10), repairs=[REPAIR])
    shop.commit(kettle(None), kettle(sku="new"), at=ago(3), repairs=[REPAIR, elsewhere])
    shop.commit(kettle("80.00"), kettle(sku="new"), at=ago(2))
    shop.commit(kettle("70.00"), kettle(sku="new"), at=ago(1), correction=True)
    page = report()
    status, changes = map(shlex.split, texts(page, "footer code")[:2])
    [row], log = project.rows(*status), project.rows(*changes)
    assert (row["changes"], len(log), row["repairs"], row["records"]) == (7, 7, 1, 2)
    assert [figures(page)[name] for name in ("Changes", "Repairs", "Records")] == ["7", "1", "2"]
    assert page.locator(".repair").count() == 1
    words = "7 changes: 1 added, 5 changed, 1 removed."
    assert texts(page, ".lede, .counts")[0].startswith(words)
    assert project.cli(*changes).stderr.strip() == texts(page, ".counts")[0]


def test_status_names_the_periods_that_are_not_the_report_s(project, shop):
    shop.commit(kettle())
    usual, _ = table(project.cli("status").stdout)
    chosen, _ = table(project.cli("status", "--since", "7d").stdout)
    assert {"last_changes", "repairs_30d", "spend_30d"} <= set(usual)
    assert {"changes", "repairs", "spend"} <= set(chosen) - set(usual)


@pytest.mark.parametrize(
    ("calls", "shown", "note"),
    [
        ([], "$0.00", ""),
        ([(1000.25,), (234.5, 6), (9, 8), (7, 0, True)], "$1,234.75", ""),
        ([(0.004,)], "< $0.01", ""),
        ([(None,), (None,), (None, 0, True)], "2,000 tokens", ""),
        ([(0.5,), (None,)], "$0.50", "The spend leaves out 1,000 tokens whose price is unknown."),
    ],
    ids=["none", "not cached or earlier", "tiny", "unknown price", "partly unknown"],
)
def test_spend_is_what_the_period_s_calls_cost(project, shop, report, calls, shown, note):
    made = [call(f"{number}", *each) for number, each in enumerate(calls)]
    shop.commit(kettle(), llm_calls=made[:1])
    shop.commit(kettle(), llm_calls=made[1:2], status="failed")  # it was paid for all the same
    shop.commit(kettle(), llm_calls=made[2:])
    page, status = report(), project.cli("status", "--since", "7d")
    assert figures(page).get("Spent on the model") == (shown if calls else None)
    assert shown in table(status.stdout)[1]
    assert "".join(texts(page, ".notes")) == status.stderr.removeprefix("shop: ").strip() == note


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "report",
        "report --browse",
        "records",
        "changes",
        "explain shop k",
        "compare",
        "held show",
        "selectors show",
        "selectors history",
        "export records -o out.csv",
        "export changes -o out.csv",
        "preview",
        "preview shop",
        "verify",
        "backup out",
        "doctor",
    ],
)
def test_a_mistyped_data_folder_is_an_error_and_is_not_made(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["--data", "dtaa", *command.split()])
    assert result.exit_code == 2, result.output
    assert str(tmp_path / "dtaa") in result.output
    assert list(tmp_path.iterdir()) == []
