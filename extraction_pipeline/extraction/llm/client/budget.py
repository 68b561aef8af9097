"""Enforce limits on spending, with a ledger that threads and processes share.

The most that a call can cost is written down before it is made, and corrected afterwards. A process
that dies in between leaves the larger figure standing, so the limit still holds.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock

from extraction_pipeline.errors import NewerFormatError
from extraction_pipeline.extraction.llm.client.failures import ModelUnavailable
from extraction_pipeline.sources.options import Allowance, LlmOptions, parse_allowance

FORMAT_VERSION = 1
SHARED_BUDGET = "EXTRACTION_BUDGET_PER_DAY"
# How long an account stays in the ledger after its last use. It is longer than any run.
KEPT = timedelta(days=7)


class Spend(NamedTuple):
    """Hold what a call costs, in tokens and in dollars."""

    tokens: int = 0
    dollars: float | None = 0.0  # None: the model has no known price


@dataclass
class Reservation:
    """Hold the amount that one call will be charged to the budget."""

    spent: Spend  # the worst case, until the caller knows better


class _Limit(NamedTuple):
    setting: str  # as the user wrote it
    account: str  # the ledger key, which may contain the placeholder {day}
    allowance: Allowance


class _Account(msgspec.Struct):
    used_on: date
    tokens: int = 0
    dollars: float = 0.0


class _Ledger(msgspec.Struct):
    format_version: int
    accounts: dict[str, _Account] = {}  # by the name of a limit's account


class Budget:
    """Apply a source's limits per run and per day, and the daily limit of all sources."""

    def __init__(self, state: Path, source: str, run: str, options: LlmOptions) -> None:
        self._path = state / "budget.json"
        self._settled = threading.Condition()
        self._in_flight = 0
        self._limits = []
        for setting, account, text in (
            ("llm.budget_per_run", f"run {run} {source}", options.budget_per_run),
            ("llm.budget_per_day", f"day {{day}} {source}", options.budget_per_day),
            (SHARED_BUDGET, "day {day}", os.environ.get(SHARED_BUDGET)),
        ):
            try:
                if text:
                    self._limits.append(_Limit(setting, account, parse_allowance(text)))
            except ValueError as error:
                raise ModelUnavailable(f"{setting}: {error}.") from None

    @contextmanager
    def reserve(self, worst: Spend) -> Iterator[Reservation]:
        """Set aside a call's highest possible cost, and charge `spent` instead when it ends.

        Raises ModelUnavailable if that cost could pass a limit.
        """
        reservation = Reservation(worst)
        if not self._limits:
            yield reservation
            return
        today = datetime.now(UTC).date()
        with self._settled:
            # Running calls have reserved their highest possible cost and will usually refund most
            # of it, so wait for them before giving up.
            while shortfall := self._take(worst, today):
                if not self._in_flight:
                    raise ModelUnavailable(shortfall)
                self._settled.wait()
            self._in_flight += 1
        try:
            yield reservation
        finally:
            with self._settled:
                self._in_flight -= 1
                self._settled.notify_all()
                with self._accounts(today) as accounts:
                    _add(accounts, worst, -1)
                    _add(accounts, reservation.spent, 1)

    def _take(self, worst: Spend, today: date) -> str | None:
        """Charge every account, or charge none and return why a limit forbids it."""
        with self._accounts(today) as accounts:
            for limit, account in zip(self._limits, accounts, strict=True):
                if shortfall := _shortfall(limit, account, worst):
                    return shortfall
            _add(accounts, worst, 1)
        return None

    @contextmanager
    def _accounts(self, today: date) -> Iterator[list[_Account]]:
        """Yield each limit's account under the lock, and save any changes to them."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock")):
                kept = {n: a for n, a in self._load().items() if a.used_on >= today - KEPT}
                names = [limit.account.replace("{day}", str(today)) for limit in self._limits]
                for name in names:
                    kept.setdefault(name, _Account(today)).used_on = today
                yield [kept[name] for name in names]
                self._save(_Ledger(FORMAT_VERSION, kept))
        except OSError as error:
            raise ModelUnavailable(
                f"Cannot keep the budget in {self._path}: {error.strerror or error}. "
                "Free some space or mend its permissions, then run again."
            ) from error

    def _load(self) -> dict[str, _Account]:
        if not self._path.exists():
            return {}
        try:
            stored = msgspec.json.decode(self._path.read_bytes(), type=dict)
            if (found := stored.get("format_version", 0)) > FORMAT_VERSION:
                raise NewerFormatError(self._path, found, FORMAT_VERSION)
            return msgspec.convert(stored, _Ledger).accounts
        except msgspec.DecodeError as error:
            raise ModelUnavailable(
                f"{self._path} is damaged ({error}). Delete it to start the budgets afresh."
            ) from None

    def _save(self, ledger: _Ledger) -> None:
        partial = self._path.with_suffix(".partial")
        with partial.open("wb") as file:
            file.write(msgspec.json.encode(ledger))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path)


def _add(accounts: list[_Account], spend: Spend, sign: int) -> None:
    for account in accounts:
        account.tokens += sign * spend.tokens
        account.dollars += sign * (spend.dollars or 0)


def _shortfall(limit: _Limit, account: _Account, worst: Spend) -> str | None:
    """Return a message if a call could pass the limit, or else None."""
    amount, unit = limit.allowance
    if unit == "tokens":
        used = float(account.tokens)
        needed = float(worst.tokens)
        digits = 0
    elif worst.dollars is None:
        return (
            f"{limit.setting} is in dollars, but the model's price is not known. "
            "Set EXTRACTION_MODEL_PRICES, or give the budget in tokens."
        )
    else:
        used, needed, digits = account.dollars, worst.dollars, 4
    if used + needed <= amount:
        return None
    return (
        f"The model's budget is spent: {limit.setting} is {amount:,.{digits}f} {unit}, "
        f"{used:,.{digits}f} are used, and the next call could take {needed:,.{digits}f}. "
        "Raise it, or let a later run go on; replies already paid for are kept."
    )
