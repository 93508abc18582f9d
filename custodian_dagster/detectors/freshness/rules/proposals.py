"""Which tables deserve a promise, which column is likely their clock, and what cadence their data shows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from custodian_dagster.detectors.freshness.model.promises import Deadline, MaxAge, Promise
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.lineage import strongly_connected
from custodian_dagster.model.settings_base import parse_duration

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_FEWEST_GAPS = 3
# The longest usual gap, what to call it, and a limit with room for a load that runs a little late.
_CADENCES = (
    (1 * _HOUR, "at least hourly", "2h"),
    (3 * _HOUR, "every few hours", "4h"),
    (6 * _HOUR, "about every 6 hours", "8h"),
    (12 * _HOUR, "about twice a day", "14h"),
    (1 * _DAY, "daily", "26h"),
    (2 * _DAY, "about every 2 days", "54h"),
    (4 * _DAY, "with gaps of up to 4 days", "5d"),
    (7 * _DAY, "weekly", "8d"),
    (14 * _DAY, "about every 2 weeks", "16d"),
    (31 * _DAY, "monthly", "35d"),
    (92 * _DAY, "quarterly", "100d"),
)
_LIKELY_NAMES = (
    r"load|ingest|sync|etl|extract|import|insert|batch|emitted|refresh",
    r"updat|modif|chang",
    r"creat|event|occur|record|receiv|scored|logged",
    r"(^|_)(at|on|ts|dt|ds|date|day|time|timestamp|epoch)(_(key|id|s|ms|us|ns|utc))?$|^(date|time)_",
)
_UNLIKELY_NAMES = (
    r"birth|(^|_)(dob|due|end|next|by|first|earliest)(_|$)|expir|valid_to|delet|cancel|schedul|planned|until|duration"
)
LIMITS = tuple(limit for *_, limit in _CADENCES)


@dataclass(frozen=True, slots=True)
class Cadence:
    words: str
    every: str | None = None
    due: str | None = None

    @property
    def promise(self) -> Promise:
        return Deadline(self.due) if self.due else MaxAge(parse_duration(self.every))

    def is_kept(self, newest: datetime, now: datetime) -> bool:
        return newest >= self.promise.needs(now)


def most_depended_on(estate: Estate, tables: Iterable[str], limit: int) -> list[tuple[str, int]]:
    """Tables with the number of assets downstream of each, the greatest first."""
    lineage, tables = estate.lineage, list(tables)
    # Counting paths takes one pass and never understates, so only its leaders need the exact count.
    paths: dict[str, int] = {}
    for component in strongly_connected(tables, lineage.consumers):
        reach = sum(1 + paths.get(consumer, 0) for urn in component for consumer in lineage.consumers(urn))
        paths.update(dict.fromkeys(component, min(reach, len(estate.rows))))
    leaders = sorted(tables, key=lambda urn: (-paths[urn], urn))[: 10 * limit]
    exact = [(urn, len({lineage.primary(other) for other in lineage.downstream(urn)})) for urn in leaders]
    return sorted(exact, key=lambda entry: (-entry[1], entry[0]))[:limit]


def likely_time_columns(columns: Iterable[tuple[str, bool]]) -> list[str]:
    """Of (name, has a time type) pairs, the likely clocks: load times first, then changes, then events."""
    ranked = []
    for name, has_time_type in columns:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()
        rank = next((rank for rank, likely in enumerate(_LIKELY_NAMES) if re.search(likely, words)), len(_LIKELY_NAMES))
        sounds_like_time = re.search(rf"{_LIKELY_NAMES[-1]}|(loaded|synced|updated|modified|created)$", words)
        if (has_time_type or sounds_like_time) and not re.search(_UNLIKELY_NAMES, words):
            # A customer's `last_ordered_at` is rewritten, so its history is not the table's.
            is_summary = rank > 1 and re.search("(^|_)(last|latest|recent)_", words)
            ranked.append((len(_LIKELY_NAMES) + 1 if is_summary else rank, not has_time_type, name))
    return [name for *_, name in sorted(ranked)]


def is_load_time(column: str) -> bool:
    """Whether the name says that its values are written by the load, and so show when rows arrived."""
    return bool(re.search(_LIKELY_NAMES[0], column.lower().replace("upload", "").replace("download", "")))


def cadence_of(arrivals: Sequence[datetime], *, in_days: bool) -> Cadence | None:
    """None when there are too few arrivals to show a rhythm."""
    for window in (14 * _DAY, 120 * _DAY, 400 * _DAY):
        recent = [time for time in arrivals if time >= arrivals[-1] - window]
        # Rows of one load are minutes apart, and tell nothing about the time between loads.
        hours = {time.replace(minute=0, second=0, microsecond=0) for time in recent}
        days = {time.date() for time in recent}
        if len(days) > _FEWEST_GAPS or (len(hours) > 4 * _FEWEST_GAPS and recent[0] == arrivals[0]):
            return _weekday_cadence(recent, in_days) or _steady_cadence(recent, in_days)
    return None


def _weekday_cadence(times: Sequence[datetime], in_days: bool) -> Cadence | None:
    days = {time.date() for time in times}
    if {day.weekday() for day in days} != set(range(5)) or len(days) < 8 or times[-1] - times[0] > 14 * _DAY:
        return None
    if in_days:
        return Cadence("on weekdays only", every="84h")
    first_of_day = {time.date(): time for time in reversed(times)}
    latest_start = sorted(time.hour for time in first_of_day.values())[-2]
    return Cadence("on weekdays only", due=f"0 {min(latest_start + 2, 23)} * * 1-5")


def _steady_cadence(times: Sequence[datetime], in_days: bool) -> Cadence | None:
    # The longest gap may have been an outage, and a promise should not allow for that.
    gap = sorted(later - earlier for earlier, later in pairwise(times))[-2]
    for longest, words, limit in _CADENCES:
        if gap <= longest * 1.05:
            # A day's rows are usually loaded the next morning, and its age counts from midnight.
            return Cadence(words, every="36h" if in_days and longest == _DAY else limit)
    return None
