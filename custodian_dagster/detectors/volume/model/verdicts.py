"""What was expected of a table's rows, and what was wrong with them."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import ClassVar, NamedTuple

from custodian_dagster.model.findings import Judgement

UNBOUNDED = 1e18
"""The top of a band that has none. JSON has no infinity."""


class VolumeState(StrEnum):
    ANOMALOUS = "ANOMALOUS"
    UNMEASURED = "UNMEASURED"
    LEARNING = "LEARNING"
    NORMAL = "NORMAL"


class Anomaly(StrEnum):
    TOO_FEW = "too_few"
    TOO_MANY = "too_many"
    DUPLICATE_KEYS = "duplicate_keys"
    SEGMENT_MISSING = "segment_missing"

    @property
    def is_shortfall(self) -> bool:
        return self in (Anomaly.TOO_FEW, Anomaly.SEGMENT_MISSING)


class Band(NamedTuple):
    """The rows expected, and the fewest and the most that are still ordinary."""

    expected: float
    low: float
    high: float

    def holds(self, rows: float) -> bool:
        return self.low <= rows <= self.high


class Part(NamedTuple):
    """A segment that is missing, or an earlier day that has changed, with the rows that it has and should have."""

    name: str
    rows: int
    expected: int


@dataclass(frozen=True, slots=True)
class Fault:
    anomaly: Anomaly
    day: date
    rows: int
    band: Band | None
    """None for duplicates in a table that is too young to have one."""
    repeats: int = 0
    segments: tuple[Part, ...] = ()
    earlier_days: tuple[Part, ...] = ()
    """Set when the fault lies in days that were sound when they were last counted."""

    @property
    def share_lost(self) -> float:
        parts = self.earlier_days or (Part("", self.rows, round(self.band.expected) if self.band else 0),)
        return 1 - sum(part.rows for part in parts) / max(1, sum(part.expected for part in parts))


class Point(NamedTuple):
    """One day of the chart."""

    day: date
    rows: int
    band: Band | None = None


@dataclass(frozen=True, slots=True)
class VolumeRow:
    """The verdict on one table, or on a rule that fits none."""

    urn: str | None
    target: str
    state: VolumeState
    day: date
    reason: str | None = None
    """An `Anomaly`, or why there is no verdict."""
    detail: str = ""
    rows: int | None = None
    expected: int | None = None
    low: int | None = None
    high: int | None = None
    segment: str | None = None
    duplicates: int | None = None
    root: str | None = None
    """The table upstream where this anomaly began. None on that table."""
    since: date | None = None
    time_column: str | None = None
    """None where the total is followed."""
    caveats: tuple[str, ...] = ()
    history: tuple[Point, ...] = ()


@dataclass(frozen=True)
class VolumeResult:
    stored_as: ClassVar[str] = "volume"

    rows: tuple[VolumeRow, ...]
    judgement: Judgement
