"""What is carried from one run to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime

from custodian_dagster.detectors.volume.model.counts import Counts
from custodian_dagster.detectors.volume.model.verdicts import Band, Fault, Point, VolumeState
from custodian_dagster.model.closings import Ending

RECORD = "volume_baseline"


@dataclass(frozen=True, slots=True)
class Episode:
    """An anomaly that lasts. It holds its expectation still: a rolling one would soon call the fault normal."""

    fault: Fault
    """As it was first seen."""
    last: date
    """The latest day that was wrong."""
    bands: tuple[Band, ...] = ()
    """By weekday, Monday's first."""
    usual_repeats: float = 0.0
    """The share of rows that repeated a key on ordinary days."""

    @property
    def since(self) -> date:
        return self.fault.day


@dataclass(frozen=True, slots=True)
class Baseline:
    """Kept in the catalogue from a table's first anomaly on. Without it, no day can be called a recovery."""

    episode: Episode | None = None
    accepted: Episode | None = None
    """The last one that a person took as intended."""
    closing_reason: str = ""
    ending: Ending = Ending.RECOVERED
    unrepaired: tuple[date, ...] = ()
    """Days of past episodes that are still wrong. They teach the expectation nothing."""
    root: str | None = None
    """For an echo, the table where its episode began."""


@dataclass(frozen=True, slots=True)
class Memory:
    """What the last run counted. Losing it loses a comparison, and makes no verdict less safe."""

    as_of: datetime
    counted_by: str = ""
    """The time column and the zone. Counts by another cannot be compared."""
    counts: Counts | None = None
    filled_late: tuple[bool, ...] = ()
    """For each of the last few runs, whether its newest day went on to gain most of its rows."""
    waiting_for: date | None = None
    """The first day that was passed over because its load was not due."""
    totals: Mapping[date, int] = field(default_factory=dict)
    recorded: Baseline = Baseline()
    unwritten: Baseline = Baseline()
    """What the run made of `recorded`. It counts while that record stands, as after a dry run or a failed write."""


@dataclass(frozen=True, slots=True)
class Review:
    """One table's verdict, and what is kept of it."""

    state: VolumeState
    day: date
    baseline: Baseline
    reason: str | None = None
    detail: str = ""
    rows: int | None = None
    band: Band | None = None
    fault: Fault | None = None
    history: tuple[Point, ...] = ()
    waiting_for: date | None = None
    wrong_days: tuple[Fault, ...] = ()
    """Of the last week, also those that are no anomaly: not due yet, told as stale, or left when an incident closed."""
