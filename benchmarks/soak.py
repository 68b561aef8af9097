"""Visit unreliable shops many times, kill runs, and compare the history with what really happened.

    python benchmarks/soak.py [--sources 8] [--visits 30] [--kills 1000] [--seed 1] [--keep DIR]

Each run is the command `run`, forked from a process that has its imports done. A kill comes after
a random share of the CPU time that a whole run takes, so it can fall inside DuckDB or SQLite too.
"""

import argparse
import gc
import math
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import traceback
from collections import Counter
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from measuring import ENVIRONMENT, declare
from soak_shops import PASSING_FAULTS, ProductPages, Shop, Table, serve

from extraction_pipeline.cli import main as command_line
from extraction_pipeline.cli.maintenance.verifying import verify_data
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.alerts.delivery import open_service
from extraction_pipeline.settings import Settings

SHOWN_CASES = 2  # failures of one kind that are printed for one visit
FETCH = {"render": "never", "delay": 0, "retries": 0}
FAILURES = (
    "false changes",
    "missed changes",
    "lost snapshots",
    "lost or doubled alerts",
    "crashes",
    "faults that verify found",
)


class Run(NamedTuple):
    """Describe how one `run` command ended."""

    killed: bool
    cpu_seconds: float
    stderr: str


class Launcher:
    """Start runs by forking a helper process. Create it before any thread, as it forks too."""

    def __init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        if not os.fork():
            self._pipe.close()
            try:
                _launch(theirs)
            finally:
                os._exit(0)

    def run(self, data: Path, source: str, cpu_limit: float = 0) -> Run:
        """Run a source, and kill the run after `cpu_limit` seconds of CPU unless that is 0."""
        self._pipe.send((["--data", str(data), "run", source], cpu_limit))
        return self._pipe.recv()


def _launch(pipe: Connection) -> None:
    """Serve the launcher's requests in the helper process, forking a child for each run."""
    os.environ.clear()
    os.environ.update(ENVIRONMENT)
    for _ in range(2):  # a run of each kind of source, to fill the caches
        command_line(pipe.recv()[0], standalone_mode=False)
        pipe.send(Run(False, 0, ""))
    open_service("json://127.0.0.1")  # which loads Apprise, and sends nothing
    gc.freeze()
    while True:
        arguments, cpu_limit = pipe.recv()
        with tempfile.TemporaryFile("w+") as stderr:
            if not (child := os.fork()):
                os.dup2(stderr.fileno(), 2)
                # With no handler, this timer's signal ends a process at once, as SIGKILL does.
                signal.setitimer(signal.ITIMER_PROF, cpu_limit)
                try:
                    command_line(arguments)
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(0)
            _, status, usage = os.wait4(child, 0)
            stderr.seek(0)
            killed = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF
            crash = f"Traceback: none, but status {status}" if status and not killed else ""
            pipe.send(Run(killed, usage.ru_utime + usage.ru_stime, stderr.read() + crash))


def false_changes(changes: list[dict], truth: Table) -> list[dict]:
    """Return the logged changes that disagree with what the shop now has."""

    def is_true(change: dict) -> bool:
        real = truth.get(change["key"])
        if change["kind"] == "removed" or real is None:
            return change["kind"] == "removed" and real is None
        logged = {change["field"]: change["new"]} if change["field"] else change["new"]
        if change["kind"] == "added":  # a field that it lacks is missed, not false
            logged = {name: value for name, value in logged.items() if value is not None}
        currencies = {f"{name}_currency": real[name] and "USD" for name in ("price", "list_price")}
        known = real | currencies | {"url": change["key"]}
        return all(known.get(name) == value for name, value in logged.items())

    return [change for change in changes if not is_true(change)]


def missed_changes(stored: Table, truth: Table, held: set[tuple[str, str]]) -> list[object]:
    """Return where the table differs from the shop, except for the held (key, field) pairs."""
    return list(stored.keys() ^ truth.keys()) + [
        (key, name, stored[key][name], value)
        for key in stored.keys() & truth.keys()
        for name, value in truth[key].items()
        if stored[key][name] != value and (key, name) not in held
    ]


class Soak:
    """Run the shops and their visits. `tally` counts results, and `injected` the events."""

    def __init__(self, data: Path, sources: int, seed: int) -> None:
        self.data, self.random, self.launcher = data, random.Random(seed), Launcher()
        self.shops: dict[str, Shop] = {}
        self.alerts: list[dict] = []
        origin = serve(self.shops, self.alerts)
        alerts = {"to": origin.replace("http", "json"), "when": ["any change"]}
        for number in range(sources):
            name, kind = f"shop{number:02}", ProductPages if number % 4 == 1 else Shop
            self.shops[name] = kind(self.random.random(), f"{origin}/{name}")
            declare(data, name, fetch=FETCH, alerts=alerts, **self.shops[name].source())
        self.warehouse = Warehouse(Settings(data))
        self.tally, self.injected = Counter(dict.fromkeys(FAILURES, 0)), Counter[str]()
        self.committed: dict[str, set[str]] = {name: set() for name in self.shops}
        self.cost = dict.fromkeys(self.shops, 1.0)  # CPU seconds of each one's last whole run

    def visit(self, name: str, kills: int) -> None:
        """Kill `kills` runs of a source, let one more finish, and check what was stored."""
        shop, started, runs = self.shops[name], datetime.now(UTC), list[Run]()
        while shop.fault not in PASSING_FAULTS and sum(run.killed for run in runs) < kills:
            limit = self.random.uniform(0.001, self.cost[name])
            runs.append(self.launcher.run(self.data, name, limit))
        runs.append(self.launcher.run(self.data, name))
        self.cost[name] = runs[-1].cpu_seconds or self.cost[name]
        self.tally["kills"] += sum(run.killed for run in runs)
        self.fail("crashes", name, [run.stderr for run in runs if "Traceback" in run.stderr])
        self.check_snapshots(name, runs)
        changes = list(self.warehouse.changes(name, started))
        self.tally["changes"] += len(changes)
        self.fail("false changes", name, false_changes(changes, shop.truth()))
        self.check_alerts(name, changes)
        if not shop.fault:
            self.check_table(name, started)

    def check_snapshots(self, name: str, runs: list[Run]) -> None:
        """Check that each run that reported a visit stored it, and that no earlier one is lost."""
        before = self.committed[name]
        now = self.committed[name] = {row["visit"] for row in self.warehouse.snapshots(name)}
        reported = sum(not run.killed or f"{name}: " in run.stderr for run in runs)
        shortfall = max(0, reported - len(now - before))
        unstored = [run.stderr for run in runs if not run.killed][:shortfall]
        self.fail("lost snapshots", name, [*(before - now), *unstored])
        self.tally["snapshots"] += len(now - before)
        self.tally["kills after the commit"] += len(now - before) - sum(not r.killed for r in runs)

    def check_alerts(self, name: str, changes: list[dict]) -> None:
        """Check that a change raised an alert, and that a repeated alert kept its id."""
        ids = {alert["message"]: alert["id"] for alert in self.alerts}
        faults = [alert for alert in self.alerts if ids[alert["message"]] != alert["id"]]
        if not ids:
            faults += [each for each in changes if each["field"] and each["cause"] == "site"][:1]
        self.fail("lost or doubled alerts", name, faults)
        self.tally["alerts"] += len(ids)
        self.tally["alerts repeated under their id"] += len(self.alerts) - len(ids)
        self.alerts.clear()

    def check_table(self, name: str, started: datetime) -> None:
        """Check that the table equals a healthy shop, except for changes that were just held."""
        held = {
            (row["key"], field)
            for row in self.warehouse.held([name])
            for field in ("price", "list_price")
            if row["visits_awaited"] and row["first_seen"] >= started
        }
        is_by_address = isinstance(self.shops[name], ProductPages)
        stored = {
            row["url"] if is_by_address else row["record"]["name"].lower(): row["record"]
            for row in self.warehouse.records(name)
        }
        self.tally["healthy visits"] += 1
        self.fail("missed changes", name, missed_changes(stored, self.shops[name].truth(), held))

    def fail(self, failure: str, name: str, cases: list) -> None:
        """Count the cases of a failure, and print the first ones."""
        self.tally[failure] += len(cases)
        for case in cases[:SHOWN_CASES]:
            fault = self.shops[name].fault if name in self.shops else ""
            print(f"{failure}: {name} ({fault or 'healthy'}): {case}", file=sys.stderr)

    def run(self, visits: int, kills: int) -> None:
        """Visit every shop `visits` times, with `kills` killed runs in all."""
        left = (visits - 1) * len(self.shops)
        for visit in range(visits):
            for name, shop in self.shops.items():
                if visit:
                    self.injected += shop.next_day()
                    # Spread the remaining kills over the remaining visits.
                    self.visit(name, math.ceil((kills - self.tally["kills"]) / left))
                    left -= 1
                else:
                    self.visit(name, 0)
            print(f"visit {visit + 1}: {dict(self.tally)}", file=sys.stderr)
        self.fail("faults that verify found", "", verify_data(Settings(self.data)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=8, help="two or more")
    parser.add_argument("--visits", type=int, default=30)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the data in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        soak = Soak((args.keep or Path(scratch)).resolve(), args.sources, args.seed)
        soak.run(args.visits, args.kills)
    print(dict(soak.injected), dict(soak.tally), sep="\n")
    print(f"A run takes {min(soak.cost.values()):.2f} s of CPU or more.")
    sys.exit(any(soak.tally[name] for name in FAILURES))


if __name__ == "__main__":
    main()
