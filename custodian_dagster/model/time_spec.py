"""How the values of a time column are read."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TimeSpec:
    """How a column's values become moments."""

    timezone: str | None = None
    """The zone of values that carry none. UTC is assumed without it."""
    unit: str | None = None
    format: str | None = None
