"""Declarations, measurements and verdicts about how new a table's data is."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar

import msgspec

from custodian_dagster.detectors.freshness.model.promises import Promise
from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.time_spec import TimeSpec

if TYPE_CHECKING:
    pass


class State(StrEnum):
    FRESH = "FRESH"
    STALE = "STALE"
    UNMEASURED = "UNMEASURED"
    UNCOVERED = "UNCOVERED"


class Reason(StrEnum):
    ON_TIME = "on_time"
    PARTITION = "partition"

    TOO_OLD = "too_old"
    MISSED_DEADLINE = "missed_deadline"
    OLDER_THAN_LOOKBACK = "older_than_lookback"
    FILTERED_OUT = "filtered_out"
    EMPTIED = "emptied"

    NO_PROMISE = "no_promise"
    UNREADABLE_PROMISE = "unreadable_promise"
    NO_CLOCK = "no_clock"
    EMPTY = "empty"
    NO_TIMESTAMPS = "no_timestamps"
    ONLY_LATER_ROWS = "only_later_rows"
    UNREADABLE = "unreadable"
    TIMED_OUT = "timed_out"
    OVER_BUDGET = "over_budget"
    ROWS_HIDDEN = "rows_hidden"
    NO_WAREHOUSE = "no_warehouse"
    AMBIGUOUS = "ambiguous"
    WAREHOUSE_DOWN = "warehouse_down"
    SHARD_FAILED = "shard_failed"
    CATALOGUE_DOWN = "catalogue_down"

    NOT_IN_CATALOGUE = "not_in_catalogue"
    NOT_IN_WAREHOUSE = "not_in_warehouse"


NOTHING_YET = (Reason.EMPTY, Reason.ONLY_LATER_ROWS)
"""Reasons that pass when rows arrive, with nothing for a person to do."""
OUTAGES = (Reason.WAREHOUSE_DOWN, Reason.SHARD_FAILED)
"""Reasons that strike many tables at once, and make one finding for them all."""
PASSING_TROUBLE = (*OUTAGES, Reason.CATALOGUE_DOWN, Reason.TIMED_OUT)
"""Reasons that say nothing about the table, and so change nothing on it."""


@dataclass(frozen=True, slots=True)
class ColumnClock:
    """The newest value of a column in the data."""

    column: str
    spec: TimeSpec = field(default_factory=TimeSpec)
    lookback: timedelta | None = None
    partition_column: str | None = None
    where: str | None = None
    may_be_expression: bool = False
    """Whether `column` may be SQL, as in a dbt project. A name from the catalogue never is."""

    def __str__(self) -> str:
        return f"column {self.column}"


class CatalogueClock(StrEnum):
    """The catalogue's record of the last write, which says that something was written but not what."""

    OPERATION = "operation"
    LAST_MODIFIED = "lastModified"


@dataclass(frozen=True, slots=True)
class Declaration:
    source: str
    """Where it was declared, in words."""
    promise: Promise | None
    clock: ColumnClock | CatalogueClock | None
    fault: str = ""
    """Why a promise that somebody wrote down cannot be read."""


class Measurement(msgspec.Struct, frozen=True, tag=True):
    """What a clock showed. Counts cover the rows that were read, which a look-back or a filter narrows."""

    newest: datetime | None = None
    """In UTC. For a column of dates, the end of the newest day."""
    day: date | None = None
    """The newest day, when the values have no time of day."""
    rows: int | None = None
    missing_rows: int = 0
    """NULL, or a placeholder such as an empty string."""
    unreadable_rows: int = 0
    """Values that may well be times, in a form that was not declared."""
    future_rows: int = 0
    older_than: datetime | None = None
    """Set in place of `newest` when every row lies before the look-back bound."""
    filtered_out: bool = False
    notes: tuple[str, ...] = ()
    """What was inferred or assumed."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """The last time that a table was seen to hold rows, which tells an emptied table from one never filled."""

    at: datetime | None = None
    rows: int | None = None
    newest: datetime | None = None


class Obstacle(msgspec.Struct, frozen=True, tag=True):
    """Why there is no measurement."""

    reason: Reason
    detail: str
    warehouse: str = ""
    next_step: str = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    state: State
    reason: Reason
    evidence: str
    """Names moments and never ages, so that it stays the same while the data does."""
    next_step: str = ""
    critical: bool = False
    newest: datetime | None = None
    age: timedelta | None = None
    at_most: datetime | None = None
    """The data is no newer than this, where only a bound is known."""


@dataclass(frozen=True, slots=True)
class FreshnessRow:
    """The verdict on one dataset, or on one declared target that is not in the catalogue."""

    urn: str | None
    target: str
    state: State
    reason: Reason
    evidence: str = ""
    next_step: str = ""
    promise: str | None = None
    declared_by: str | None = None
    clock: str | None = None
    measured_in: str | None = None
    """The table and warehouse that were read."""
    newest: datetime | None = None
    age_hours: float | None = None
    severity: str | None = None
    root: str | None = None
    """The stale table upstream that explains this one. None on a root."""
    attribution: str | None = None
    caveats: tuple[str, ...] = ()
    future_rows: int = 0
    was_stale: bool = False
    """Whether it cannot be measured now, and was stale when it last could."""
    table: str | None = None
    """The urn that stands for this dataset and its siblings."""

    @property
    def stands_for_table(self) -> bool:
        return self.urn == self.table


@dataclass(frozen=True)
class FreshnessResult:
    stored_as: ClassVar[str] = "freshness"

    rows: tuple[FreshnessRow, ...]
    judgement: Judgement
