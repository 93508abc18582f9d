"""Which days a column is compared with, and how incidents and acceptances change that."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta

from custodian_dagster.detectors.drift.model.verdicts import Check

Span = tuple[date, date]
"""A first and a last day."""


def days_between(first: date, last: date) -> tuple[date, ...]:
    return tuple(first + timedelta(days=offset) for offset in range((last - first).days + 1))


def days_of(periods: Iterable[Span]) -> tuple[date, ...]:
    return tuple(day for span in periods for day in days_between(*span))


def spans(days: Iterable[date]) -> tuple[Span, ...]:
    """Runs of consecutive days."""
    found: list[Span] = []
    for day in sorted(set(days)):
        if found and (day - found[-1][1]).days == 1:
            found[-1] = (found[-1][0], day)
        else:
            found.append((day, day))
    return tuple(found)


@dataclass(frozen=True, slots=True)
class Pin:
    """Holds a drifted column's reference still. A rolling one would take in the fault and call it normal in days."""

    since: date
    reference: tuple[Span, ...]
    reference_name: str
    checks: tuple[Check, ...]
    """Those that alarmed. All must be measured again before the column counts as recovered."""
    moved: str
    """What moved on the first day, in words."""


@dataclass(frozen=True, slots=True)
class ColumnBaseline:
    pin: Pin | None = None
    accepted_from: date | None = None
    """A person took the distribution from this day on as intended."""
    accepted_by: str = ""
    faulty: tuple[Span, ...] = ()
    """Days of past incidents. In the reference they would blind the column to the same fault for weeks."""


@dataclass(frozen=True, slots=True)
class TableBaselines:
    """What is kept about a table from its first drift on. Without it, no day can be called a recovery."""

    monitors: dict[str, dict[str, ColumnBaseline]] = field(default_factory=dict)
    """By monitor and column."""
    closing_reason: str = ""

    @property
    def pins(self) -> list[tuple[str, str, Pin]]:
        return [
            (monitor, column, baseline.pin)
            for monitor, columns in self.monitors.items()
            for column, baseline in sorted(columns.items())
            if baseline.pin
        ]
