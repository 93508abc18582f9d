"""The result of reconciling metrics, as it is stored and shown. Loads neither sqlglot nor DuckDB."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from custodian_dagster.metrics import Difference, Fact, Fragment, Pattern, Unknown, Verdict
from custodian_dagster.metrics.counterexamples.results import Search, number_text
from custodian_dagster.metrics.doubts import Weighed
from custodian_dagster.model.findings import Judgement


@dataclass(frozen=True)
class Acceptance:
    """A person's word that a difference is intended."""

    by: str
    at: str
    why: str = ""
    lapsed: bool = False
    """One of the two definitions has changed since."""

    @property
    def sentence(self) -> str:
        if self.lapsed:
            return f"{self.by} accepted the difference at {self.at}, but a definition has changed since."
        return f"Accepted by {self.by} at {self.at}{f': {self.why}' if self.why else '.'}"


@dataclass(frozen=True)
class RealGap:
    """Both definitions, run on the warehouse."""

    canonical: float | None = None
    candidate: float | None = None
    warehouse: str = ""
    why_not: str | None = None

    @property
    def share(self) -> float | None:
        if self.candidate is None or not self.canonical:
            return None
        return (self.candidate - self.canonical) / abs(self.canonical)

    @property
    def sentence(self) -> str:
        if self.why_not:
            return f"The real gap was not measured: {self.why_not}."
        numbers = (
            f"On {self.warehouse}, {number_text(self.candidate)} against the canonical {number_text(self.canonical)}"
        )
        return f"{numbers}." if self.share is None else f"{numbers} ({self.share:+.1%})."


@dataclass(frozen=True)
class MetricRow:
    """One column that computes a metric."""

    metric: str
    declared: bool
    asset: str
    column: str
    urn: str | None
    canonical: bool
    verdict: Verdict
    patterns: tuple[Pattern, ...] = ()
    model: str = ""
    """The asset's name, made unique where two share one."""
    urns: tuple[str, ...] = ()
    found_by: str = ""
    copy_of: str | None = None
    expression: Fragment | None = None
    differences: tuple[Difference, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    counterexample: Search | None = None
    real_gap: RealGap | None = None
    acceptance: Acceptance | None = None
    facts: tuple[Fact, ...] = ()
    """What the verdict rests on."""
    filters: tuple[Fragment, ...] = ()
    """For a canonical column, the conditions that choose its rows."""
    shows: tuple[int, ...] = ()
    """The positions in `differences` of those that are at work in the counterexample's rows."""
    weighed: Weighed | None = None
    """For a divergence in a discovered metric."""

    @property
    def place(self) -> str:
        return f"{self.model}.{self.column}"

    @property
    def seen_in(self) -> tuple[str, ...]:
        """Last the column in which readers meet it, and before that the one that they would set against it."""
        return (self.weighed and self.weighed.seen_in) or (self.place,)

    @property
    def accepted(self) -> bool:
        return self.acceptance is not None and not self.acceptance.lapsed

    @property
    def conflicts(self) -> bool:
        return self.verdict is Verdict.DIVERGENT and not self.accepted

    @property
    def only_minor(self) -> bool:
        return bool(self.differences) and all(difference.minor for difference in self.differences)

    @property
    def grounds(self) -> str:
        return f"Given that {'; '.join(map(str, self.facts))}." if self.facts else ""

    @property
    def standing(self) -> str:
        if self.canonical and self.verdict is Verdict.CONFORMING:
            return "canonical" if self.declared else "proposed canonical"
        notes = [*self.patterns, *["minor"] * self.only_minor, *["accepted"] * self.accepted]
        return f"{self.verdict} ({', '.join(notes)})" if notes else self.verdict


@dataclass(frozen=True)
class Unread:
    """An asset whose definition could not be used."""

    asset: str
    reason: str


@dataclass(frozen=True)
class MetricsResult:
    stored_as: ClassVar[str] = "metrics"

    rows: tuple[MetricRow, ...]
    """Declared metrics first, then discovered ones by how likely they are to be a conflict."""
    judgement: Judgement
    definitions: int = 0
    """How many models, views and queries there are, read or not."""
    unread: tuple[Unread, ...] = field(default=())

    @property
    def conflicts(self) -> list[MetricRow]:
        """Columns that claim a declared metric and compute something else."""
        return [row for row in self.rows if row.declared and row.conflicts]

    @property
    def without_canonical(self) -> list[MetricRow]:
        """Declared metrics whose own definition is missing or unreadable."""
        return [row for row in self.rows if row.declared and row.canonical and row.verdict is Verdict.UNKNOWN]


def by_metric(rows: Iterable[MetricRow]) -> dict[str, list[MetricRow]]:
    grouped: dict[str, list[MetricRow]] = {}
    for row in rows:
        grouped.setdefault(row.metric, []).append(row)
    return grouped
