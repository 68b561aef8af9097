import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from extraction_pipeline.errors import NewerFormatError
from extraction_pipeline.extraction.llm import ModelUnavailable
from extraction_pipeline.extraction.llm.client import budget
from extraction_pipeline.extraction.llm.client.budget import Budget, Spend
from extraction_pipeline.sources.options import LlmOptions, parse_allowance
from extraction_pipeline_tests.extraction.llm.pages import KETTLE, PRODUCT, kettle
from extraction_pipeline_tests.extraction.llm.scripted_server import Fail, Say

SPENDER = """
import os, sys
from pathlib import Path
from extraction_pipeline.extraction.llm.client.budget import Budget, Spend
from extraction_pipeline.sources.options import LlmOptions

options = LlmOptions(budget_per_day="600 tokens")
budget = Budget(Path(sys.argv[1]), "shop", str(os.getpid()), options)
print("ready", flush=True)
while True:
    with budget.reserve(Spend(10)):
        print("call", flush=True)
        sys.stdin.readline()
"""


def spender(folder):
    command, pipe = [sys.executable, "-c", SPENDER, folder], subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    assert process.stdout.readline() == "ready\n"
    return process


def calls_allowed(folder, source="shop", run="run-1", **options):
    ledger = Budget(folder, source, run, LlmOptions(**options))
    for count in range(1000):
        try:
            with ledger.reserve(Spend(10)):
                pass
        except ModelUnavailable:
            return count
    return None


@pytest.mark.parametrize(
    ("text", "allowance"),
    [("$2.50", (2.5, "USD")), ("2 usd", (2, "USD")), ("500,000 tokens", (500_000, "tokens"))],
)
def test_a_budget_is_read_as_people_write_it(text, allowance):
    assert parse_allowance(text) == allowance


@pytest.mark.parametrize("text", [500, "2,50 USD", "1.5 tokens", "5 EUR", "-1 USD"])
def test_an_ambiguous_budget_is_refused(text):
    with pytest.raises(ValidationError, match="500000 tokens"):
        LlmOptions(budget_per_day=text)


def test_a_run_budget_starts_anew_with_each_run_and_a_day_budget_does_not(tmp_path):
    limits = {"budget_per_run": "30 tokens", "budget_per_day": "50 tokens"}
    assert [calls_allowed(tmp_path, run=run, **limits) for run in "aabc"] == [3, 0, 2, 0]
    assert calls_allowed(tmp_path, source="other", **limits) == 3


def test_a_day_budget_starts_anew_the_next_day(tmp_path, monkeypatch):
    class Tomorrow(datetime):
        @classmethod
        def now(cls, tz):
            return datetime.now(UTC) + timedelta(days=1)

    assert calls_allowed(tmp_path, budget_per_day="50 tokens") == 5
    monkeypatch.setattr(budget, "datetime", Tomorrow)
    assert calls_allowed(tmp_path, budget_per_day="50 tokens") == 5


def test_the_environments_budget_covers_all_sources(tmp_path, monkeypatch):
    monkeypatch.setenv("EXTRACTION_BUDGET_PER_DAY", "50 tokens")
    assert calls_allowed(tmp_path, "a", budget_per_run="30 tokens") == 3
    assert calls_allowed(tmp_path, "b") == 2


def test_a_budget_holds_across_processes(tmp_path):
    processes = [spender(tmp_path) for _ in range(3)]
    for process in processes:
        process.stdin.close()
    calls = 0
    for process in processes:
        with process:
            calls += process.stdout.read().count("call")
            assert "budget is spent" in process.stderr.read()
    assert calls == 60


def test_a_call_in_flight_stays_counted_after_kill_9(tmp_path):
    with spender(tmp_path) as process:
        assert process.stdout.readline() == "call\n"
        process.kill()
    assert calls_allowed(tmp_path, budget_per_day="600 tokens") == 59


def test_a_dollar_budget_holds_across_threads_and_is_mostly_used(server, extractor, monkeypatch):
    monkeypatch.setenv("EXTRACTION_MODEL_PRICES", "100/100")
    server.script(Say(KETTLE, input_tokens=990, delay=0.02))
    reader = extractor(budget_per_run="$2", concurrency=8)

    def read(number):
        with suppress(ModelUnavailable):
            reader.read(kettle(f"${number}"), PRODUCT)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(read, range(40)))
    assert 1.6 <= sum(call.cost for call in reader.calls) <= 2
    assert len(reader.calls) == len(server.requests)


def test_a_spent_budget_makes_no_call_but_cached_replies_still_serve(server, extractor):
    server.script(KETTLE)
    extractor().read(kettle(), PRODUCT)
    reader = extractor(budget_per_day="0 tokens")
    with pytest.raises(ModelUnavailable, match=r"llm\.budget_per_day is 0 tokens"):
        reader.read(kettle("$30"), PRODUCT)
    assert reader.read(kettle(), PRODUCT).whole
    assert len(server.requests) == 1


def test_an_error_costs_nothing_and_a_time_out_its_worst_case(server, extractor):
    server.script(Fail(500), Say(KETTLE, delay=30))
    reader = extractor(budget_per_run="5000 tokens", timeout=1)
    assert "no reply came" in reader.read(kettle(), PRODUCT).problem
    with pytest.raises(ModelUnavailable, match="budget is spent"):
        reader.read(kettle(), PRODUCT)
    assert len(reader.calls) == 2


def test_a_dollar_budget_without_a_price_makes_no_call(server, extractor):
    with pytest.raises(ModelUnavailable, match="EXTRACTION_MODEL_PRICES"):
        extractor(budget_per_day="5 USD").read(kettle(), PRODUCT)
    assert server.requests == []


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (json.dumps({"format_version": 2, "accounts": []}), NewerFormatError),
        ("{", ModelUnavailable),
    ],
)
def test_a_ledger_that_cannot_be_read_is_left_alone(tmp_path, content, error):
    (tmp_path / "budget.json").write_text(content)
    ledger = Budget(tmp_path, "shop", "run-1", LlmOptions(budget_per_day="50 tokens"))
    with pytest.raises(error, match=r"budget\.json"), ledger.reserve(Spend(10)):
        pass
    assert (tmp_path / "budget.json").read_text() == content
