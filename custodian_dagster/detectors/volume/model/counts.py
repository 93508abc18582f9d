"""What leaves the warehouse: numbers of rows, and the values of the columns named in `by`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

HISTORY_DAYS = 63
"""Nine of each weekday, and the same day of two earlier months."""


@dataclass(frozen=True, slots=True)
class Counts:
    """Each series has a number for every day from `first` to the last that has ended."""

    first: date
    rows: tuple[int, ...]
    """Without a time column, one number: the total."""
    later_rows: int = 0
    """Those of the day that has not ended."""
    newest: datetime | None = None
    repeats: tuple[int, ...] = ()
    """Rows whose key an earlier row has. Empty when there is no key."""
    segments: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """By `column=value`."""
    gaps: tuple[str, ...] = ()
    """Why a key or a segment column could not be counted."""

    @property
    def last(self) -> date:
        return self.day(len(self.rows) - 1)

    def day(self, position: int) -> date:
        return self.first + timedelta(days=position)

    def position(self, day: date) -> int:
        return (day - self.first).days


@dataclass(frozen=True, slots=True)
class Uncounted:
    reason: str
    detail: str
    warehouse: str = ""
    """Set when the whole warehouse could not be read."""
