"""What `custodian diff` answers. Plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from custodian_dagster.detectors.schema.model import Change as ColumnEdit
from custodian_dagster.metrics import Difference, Pattern, Unknown, Verdict
from custodian_dagster.metrics.counterexamples.results import Search
from custodian_dagster.metrics.disputes import by_cause
from custodian_dagster.model.findings import Severity


class Change(StrEnum):
    """The gravest first."""

    CHANGED = "changed"
    UNKNOWN = "unknown"
    REMOVED = "removed"
    ADDED = "added"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Rivalry:
    """How a new column stands to the declared metric that it claims to be."""

    canonical: str
    verdict: Verdict


@dataclass(frozen=True)
class MetricChange:
    metric: str
    """The declared metric that the column computes, or else the column's name."""
    asset: str
    column: str
    change: Change
    declared: bool = False
    patterns: tuple[Pattern, ...] = ()
    differences: tuple[Difference, ...] = ()
    """`canonical` is the old version and `candidate` the new. For a rival they are the canonical column and itself."""
    unknowns: tuple[Unknown, ...] = ()
    edited: tuple[str, ...] = ()
    """The edited models that it is computed through."""
    was: str | None = None
    """Where it stood before, if it has moved."""
    rival_of: Rivalry | None = None
    counterexample: Search | None = None
    shows: tuple[int, ...] = ()
    """The positions in `differences` of those that are at work in the counterexample's rows."""
    by_period: bool = False
    """It is a dbt metric, and was judged by its figure for each period."""

    @property
    def place(self) -> str:
        return f"{self.asset}.{self.column}"

    @property
    def is_rival(self) -> bool:
        return self.rival_of is not None and self.rival_of.verdict is Verdict.DIVERGENT

    @property
    def severity(self) -> Severity | None:
        if self.change is Change.CHANGED or (self.change is Change.REMOVED and self.declared):
            return Severity.WARNING
        if self.is_rival:
            return Severity.INFO if all(each.minor for each in self.differences) else Severity.WARNING
        is_open = self.change in (Change.UNKNOWN, Change.REMOVED) or bool(self.rival_of and self.unknowns)
        return Severity.INFO if is_open else None


class Consumer(NamedTuple):
    name: str
    kind: str
    """Such as model, exposure, metric, chart or feature."""


@dataclass(frozen=True)
class ColumnChange:
    asset: str
    column: str
    change: ColumnEdit
    consumers: tuple[Consumer, ...] = ()
    before: str | None = None
    after: str | None = None
    """The new name, or the new type."""
    through: str | None = None
    """The column upstream where the change began, if this one only passes it on."""

    @property
    def place(self) -> str:
        return f"{self.asset}.{self.column}"

    @property
    def severity(self) -> Severity:
        return Severity.CRITICAL if self.consumers else Severity.INFO


@dataclass(frozen=True)
class ProjectDiff:
    metrics: tuple[MetricChange, ...]
    columns: tuple[ColumnChange, ...]
    edits: Mapping[str, str] = field(default_factory=dict)
    """For each model that was edited, added or removed, the lines of its compiled SQL that differ."""
    notes: tuple[str, ...] = ()
    """What could not be judged."""
    catalogue_is_partial: bool = False

    def reaches(self, level: Severity) -> bool:
        severities = [*(row.severity for row in self.metrics), *(row.severity for row in self.columns)]
        return any(each and each.rank >= level.rank for each in severities)


def causes(rows: Sequence[MetricChange]) -> list[tuple[list[MetricChange], Difference]]:
    """Changed metrics by the edit that changes them, each group with the difference that its first row has."""
    rows = sorted(rows, key=lambda row: row.by_period)  # Rows can be found only for a total, so one leads.
    direct = {row: [each for each in row.differences if quotes_the_edit(row, each)] for row in rows}
    quoted = [row for row in rows if direct[row]]
    groups = [([quoted[at] for at, _ in group], group[0][1]) for group in by_cause([direct[row] for row in quoted])]
    for row in (row for row in rows if not direct[row]):
        # It meets the edit further down, as a filter does whose flag is now worked out differently.
        group = next((members for members, _ in groups if members[0].edited == row.edited), None)
        if group is None:
            groups.append(([row], row.differences[0]))
        else:
            group.append(row)
    return groups


def quotes_the_edit(row: MetricChange, difference: Difference) -> bool:
    old, new = difference.canonical, difference.candidate
    if old and new and old.sql == new.sql:
        return False
    is_in_yaml = row.by_period and row.edited == (f"metric.{row.metric}",)
    return bool(row.was) or is_in_yaml or all(side.model in row.edited for side in (old, new) if side)
