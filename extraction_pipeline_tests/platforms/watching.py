"""Visits a site through the command line, and holds each result against the site's own database."""

import json
from datetime import date, datetime

from click.testing import CliRunner

from extraction_pipeline.cli import main
from extraction_pipeline_tests.projects import Project


class Watcher:
    """Sources that watch one site. Faults are kept by source, so one hides none of the others."""

    def __init__(self, folder, site):
        self.project, self.site = Project(folder), site
        self._columns, self._faults, self._truth, self._sequence = {}, {}, {}, 0

    def declare(self, name, columns, **keys):
        self.project.declare(name, **keys)
        self._columns[name] = columns

    def add(self, name, columns, address, *flags):
        """Has the product write the source, from an address alone."""
        self.project.cli("add", address, "--name", name, "--delay", 0, "--render", "never", *flags)
        self._columns[name] = columns

    def visit(self, step, *, events):
        """`events` is how many the step made in the database, lest a step pass by doing nothing."""
        before, self._truth = self._truth, self.site.table()
        assert len(_differences(before, self._truth)) == events, step
        # A source that fails sets the exit code, and is reported below with its cause.
        CliRunner().invoke(main, ["--data", str(self.project.data), "run"], catch_exceptions=False)
        for name, columns in self._columns.items():
            old, new = (_only(columns, table) for table in (before, self._truth))
            faults = self._compare(name, old, new)
            self._faults.setdefault(name, []).extend(f"{step}: {fault}" for fault in faults)
        [(self._sequence,)] = self.project.sql("SELECT coalesce(max(sequence), 0) FROM feed")

    def check(self, name):
        assert not self._faults[name], "\n".join(self._faults[name])

    def _compare(self, name, old, new):
        [(status, message)] = self.project.sql(
            f"SELECT status, message FROM snapshots WHERE source = '{name}'"
            " ORDER BY observed_at DESC LIMIT 1"
        )
        if status != "complete":
            yield f"the visit is {status}: {message}"
        if status != "failed":
            for difference in _differences(new, self._table(name)):
                yield f"from the site's table to ours: {difference[:-1]}"
            logged, happened = self._changes(name), _differences(old, new)
            yield from (f"missed change: {each}" for each in happened if each not in logged)
            yield from (f"false change: {each}" for each in logged if each not in happened)
            if len(logged) != len(happened):
                yield f"{len(logged)} changes for {len(happened)} events"

    def _table(self, name):
        columns = self._columns[name]
        rows = self.project.sql(f"SELECT record_key, {', '.join(columns)} FROM latest.{name}")
        return {key: dict(zip(columns, values, strict=True)) for key, *values in rows}

    def _changes(self, name):
        """All of them, also in the columns that the site's database does not have."""
        rows = self.project.sql(
            "SELECT key, kind, field, old, new, cause FROM changes"
            f" WHERE source = '{name}' AND sequence > {self._sequence}"
        )
        return [
            (key, field, _logged(old), _logged(new), cause) if field else (key, kind, cause)
            for key, kind, field, old, new, cause in rows
        ]


def _differences(old, new):
    found = [(key, "added", "site") for key in new.keys() - old.keys()]
    found += [(key, "removed", "site") for key in old.keys() - new.keys()]
    for key in old.keys() & new.keys():
        found += [
            (key, field, _plain(old[key][field]), _plain(value), "site")
            for field, value in new[key].items()
            if value != old[key][field]
        ]
    return sorted(found)


def _only(columns, table):
    return {key: {name: row[name] for name in columns} for key, row in table.items()}


def _logged(text):
    return _plain(json.loads(text or "null"))


def _plain(value):
    """A value as both sides can write it: the log has 24.90 as "24.9" or "24.90"."""
    if isinstance(value, date | datetime):
        return value.isoformat()
    try:
        return float(str(value))
    except ValueError:
        return value
