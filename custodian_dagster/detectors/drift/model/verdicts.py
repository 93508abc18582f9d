"""What a drift monitor concludes about a column."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import ClassVar

from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.findings import Judgement


class NotMeasurable(CustodianError):
    """Why a monitor or one of its columns cannot be counted."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return self.detail


@dataclass(frozen=True, slots=True)
class ReferenceChoice:
    """What a column's day is compared with."""

    days: tuple[date, ...]
    """The earlier days of the monitor's own source, in order."""
    separate: bool = False
    """Whether the reference is the rule's other data, so that `days` only show the column's ordinary movement."""
    fixed: bool = False
    """Whether it will never grow, so that there is nothing to wait for."""


class FeatureKind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    BOOLEAN = "boolean"
    OPAQUE = "opaque"
    """Times, arrays, documents and bytes, of which only the missing share is watched."""


class DriftState(StrEnum):
    STABLE = "STABLE"
    DRIFTED = "DRIFTED"
    LEARNING = "LEARNING"
    UNMEASURED = "UNMEASURED"


class Check(StrEnum):
    """In the order in which they best explain a change: a sign flip also moves the shape."""

    MISSING = "missing"
    CONSTANT = "constant"
    SIGN = "sign"
    SCALE = "scale"
    NEW_VALUES = "new_values"
    MIX = "mix"
    SHAPE = "shape"
    PSI = "psi"
    KS = "ks"


class Outcome(StrEnum):
    PASSED = "passed"
    ALARM = "alarm"
    TOO_VOLATILE = "too_volatile"
    CHANGED_EARLIER = "changed_earlier"
    """It would alarm, had the same change in the last days of the reference not raised the bar."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    check: Check
    outcome: Outcome
    effect: float
    threshold: float
    """What the effect had to exceed: the floor, or the bar set by the column's history if that is higher."""
    pvalue: float | None
    moved: str
    """The change in words, such as "missing 0% to 60%"."""


@dataclass(frozen=True, slots=True)
class Bar:
    """One bar of the picture: the share of rows on each side."""

    label: str
    reference: float
    current: float


@dataclass(frozen=True, slots=True)
class ColumnVerdict:
    column: str
    state: DriftState
    reason: str = ""
    """A code, for a state other than STABLE."""
    detail: str = ""
    """The reason in words. It holds no value of the column, so that it may go into an alert."""
    values: str = ""
    """The categories or quantiles that moved. These are real values, and empty when masked."""
    kind: FeatureKind | None = None
    psi: float | None = None
    ks_statistic: float | None = None
    ks_pvalue: float | None = None
    ks_bound: float | None = None
    """The most by which the statistic of the raw values can exceed `ks_statistic`."""
    checks: tuple[CheckResult, ...] = ()
    reference_rows: int | None = None
    current_rows: int | None = None
    history_days: int | None = None
    bars: tuple[Bar, ...] = ()
    weekdays: tuple[int, ...] = ()
    """Those that its reference was limited to, Monday being 0. Empty if it has no weekly pattern."""

    @property
    def alarms(self) -> tuple[CheckResult, ...]:
        return tuple(result for result in self.checks if result.outcome is Outcome.ALARM)


@dataclass(frozen=True, slots=True)
class Cause:
    """A stale or broken table, and the incident about it."""

    urn: str
    title: str
    incident: str


@dataclass(frozen=True, slots=True)
class DriftRow:
    """The verdict on one column of one monitor. The fields that it shares with `ColumnVerdict` mean the same."""

    urn: str | None
    """None for a rule that matches no dataset."""
    target: str
    column: str | None
    """None when not even the columns could be listed."""
    state: DriftState
    day: date
    monitor: str = "table"
    """Where the rows came from: the `table` itself, or the rule's `query`, `path` or `adapter`."""
    reference: str = ""
    reason: str = ""
    detail: str = ""
    values: str = ""
    psi: float | None = None
    ks_statistic: float | None = None
    ks_pvalue: float | None = None
    ks_bound: float | None = None
    checks: tuple[CheckResult, ...] = ()
    reference_rows: int | None = None
    current_rows: int | None = None
    history_days: int | None = None
    since: date | None = None
    """The first day of a drift that has not been seen to end."""
    cause: str | None = None
    """A stale or broken table, here or upstream, that may explain the drift or the lack of rows."""
    cause_title: str = ""
    features: tuple[str, ...] = ()
    bars: tuple[Bar, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.target}.{self.column}" if self.column else self.target


class Health(StrEnum):
    FAILING = "FAILING"
    UNKNOWN = "UNKNOWN"
    HEALTHY = "HEALTHY"


@dataclass(frozen=True, slots=True)
class ModelHealth:
    """The state of everything that one model reads. UNKNOWN is anything short of a measured all-clear."""

    urn: str
    name: str
    state: Health
    freshness: Health
    schema: Health
    drift: Health
    inputs: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """What could not be judged, and why."""


@dataclass(frozen=True)
class DriftResult:
    stored_as: ClassVar[str] = "drift"

    rows: tuple[DriftRow, ...]
    judgement: Judgement
    models: tuple[ModelHealth, ...] = ()
