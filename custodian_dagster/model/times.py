"""Times as DataHub stores them and as people type them."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from custodian_dagster.model.errors import UsageError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_YEAR_9000_MS = 221_845_392_000_000
CLOCK_SKEW = timedelta(minutes=5)
"""How far the clocks of a deployment's machines may differ."""


def is_in_seconds(stamp: int | float) -> bool:
    """Scripts put `time.time()` where milliseconds belong. Read as those, it would be a day in January 1970."""
    return 1_000_000_000 <= stamp < 2_500_000_000


# Usage rows and ingestions stamp many tables with one time.
@lru_cache(4096)
def from_millis(millis: int | float | None) -> datetime | None:
    """None for 0, which connectors write when they do not know, and for what cannot be a time."""
    if millis and is_in_seconds(millis):
        millis *= 1000
    return _EPOCH + _MILLISECOND * millis if millis and 0 < millis < _YEAR_9000_MS else None


def to_millis(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)


def is_ahead(time: datetime | None, now: datetime | None = None) -> bool:
    """Whether a time that we stored has not come yet, which shows that a wrong clock gave it."""
    return time is not None and time - (now or datetime.now(UTC)) > CLOCK_SKEW


def day(time: datetime) -> str:
    return time.astimezone(UTC).date().isoformat()


def day_start(day: date, timezone: str) -> datetime:
    return datetime.combine(day, datetime.min.time(), ZoneInfo(timezone)).astimezone(UTC)


def day_end(day: date, timezone: str) -> datetime:
    return day_start(day + timedelta(days=1), timezone)


def parse_time(text: str, what: str) -> datetime:
    """An ISO date or time. Without an offset it is UTC, and a bare date is the start of that day."""
    try:
        time = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{what} {text!r} is not a time. Write it as 2026-03-10 or 2026-03-10T12:00Z.") from None


def parse_as_of(text: str, now: datetime) -> datetime:
    time = parse_time(text, "The as-of time")
    if time > now:
        raise UsageError(
            f"The as-of time {text} is in the future; it is now {now:%Y-%m-%d %H:%M}Z. Give an earlier one."
        )
    if time.year < 1990:
        raise UsageError(f"The as-of time {text} is before 1990. Check the year.")
    return time
