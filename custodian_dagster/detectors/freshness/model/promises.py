"""What a table's owner has promised about its data: a greatest age, or a deadline."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim

from custodian_dagster.model.days_off import is_holiday

_LATE_DELIVERY = timedelta(hours=12)
_DAY_NAMES = {"*": "every day", "1-5": "on weekdays", "mon-fri": "on weekdays"}


def span(length: timedelta) -> str:
    """`90 min`, `26 h`, `9 d`: the largest unit that keeps the figure useful."""
    seconds = length.total_seconds()
    for unit, size, start in (("d", 86400, 2 * 86400), ("h", 3600, 3600), ("min", 60, 60)):
        if seconds >= start:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.0f} s"


class MaxAge(msgspec.Struct, frozen=True, tag=True):
    limit: timedelta
    critical_after: timedelta | None = None
    """Twice the limit unless the declaration says otherwise."""

    def __str__(self) -> str:
        return f"at most {span(self.limit)} old"

    def needs(self, now: datetime) -> datetime:
        """The oldest that the newest row may be at this time."""
        return now - self.limit

    def critical_before(self, now: datetime) -> datetime:
        return now - (self.critical_after or 2 * self.limit)

    def broken_at(self, newest: datetime) -> datetime:
        """When data that ends at `newest` stops keeping the promise."""
        return newest + self.limit


class Deadline(msgspec.Struct, frozen=True, tag=True):
    cron: str
    timezone: str = "UTC"
    holidays: tuple[str, ...] = ()
    within: timedelta | None = None

    def __str__(self) -> str:
        plain = re.fullmatch(r"(\d+) (\d+) \* \* (\S+)", self.cron)
        if plain and plain[3] in _DAY_NAMES:
            when = f"{int(plain[2]):02}:{int(plain[1]):02} {self.timezone} {_DAY_NAMES[plain[3]]}"
        else:
            when = f"on the schedule {self.cron} ({self.timezone})"
        calendars = [entry for entry in self.holidays if not entry[0].isdigit()]
        days_off = f", except {' and '.join(calendars) or 'listed'} holidays" if self.holidays else ""
        return f"due {when}{days_off}"

    def last_due(self, now: datetime) -> datetime:
        """The latest deadline that has passed. At the deadline itself there is still time."""
        return next(self._deadlines(now, reverse=True))

    def needs(self, now: datetime) -> datetime:
        return self._opens(*islice(self._deadlines(now, reverse=True), 2))

    def critical_before(self, now: datetime) -> datetime:
        """Data older than this has missed two deadlines."""
        return self._opens(*islice(self._deadlines(now, reverse=True), 1, 3))

    def broken_at(self, newest: datetime) -> datetime:
        previous = self.last_due(newest)
        for deadline in self._deadlines(previous, reverse=False):
            if newest < self._opens(deadline, previous):
                return deadline
            previous = deadline
        return previous

    def _opens(self, deadline: datetime, previous: datetime) -> datetime:
        """From when data counts for a deadline. What came soon after the one before was that one's, late."""
        if self.within:
            return deadline - self.within
        zone = ZoneInfo(self.timezone)
        midnight = datetime.combine(deadline.astimezone(zone).date(), time.min, zone).astimezone(UTC)
        return max(previous + timedelta(microseconds=1), min(previous + _LATE_DELIVERY, midnight))

    def _deadlines(self, start: datetime, *, reverse: bool) -> Iterator[datetime]:
        # The iterator drops fractions of a second, which would hide a deadline that has only just passed.
        if reverse and start.microsecond:
            start += timedelta(seconds=1)
        for deadline in CronSim(self.cron, start.astimezone(ZoneInfo(self.timezone)), reverse=reverse):
            if not is_holiday(deadline.date(), self.holidays):
                yield deadline.astimezone(UTC)


Promise = MaxAge | Deadline
