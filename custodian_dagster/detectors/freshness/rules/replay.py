"""Holding a promise against a table's own history, so that none is proposed that ordinary days would break."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from statistics import mean, pvariance

from custodian_dagster.detectors.freshness.model.promises import MaxAge, Promise
from custodian_dagster.detectors.freshness.model.verdicts import Measurement
from custodian_dagster.detectors.freshness.rules.proposals import LIMITS, Cadence, cadence_of, is_load_time
from custodian_dagster.model.settings_base import parse_duration
from custodian_dagster.model.text import counted

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_LOADED_BY = _DAY + 12 * _HOUR
"""After a day's start, when a nightly load has brought its rows."""
_ROOM_BELOW_A_SOURCE = 12 * _HOUR
_DAYS_FOR_AN_OUTAGE = 60


@dataclass(frozen=True, slots=True)
class Replay:
    days: int
    fired: tuple[date, ...]
    """The day on which each alert would have gone out."""
    assumes_nightly_load: bool = False

    def __str__(self) -> str:
        when = f" ({', '.join(map(str, self.fired))})" if self.fired else ""
        return f"{counted(len(self.fired), 'time')} in {counted(self.days, 'day')}{when}"


@dataclass(frozen=True, slots=True)
class _Wait:
    """The newest row that the table had, until the next rows came."""

    newest: datetime
    until: datetime
    gap: timedelta
    """Between the rows' own times."""


def quiet_cadence(
    rows: Mapping[datetime, int], column: str, found: Measurement, as_of: datetime, *, is_copied: bool = False
) -> tuple[Cadence | None, Replay | None]:
    """The tightest promise that only an outage would have broken. `rows` are in the order of their times.

    `is_copied` says that the times are another table's, and so do not show when this one was built.
    """
    times, in_days = list(rows), found.day is not None
    is_by_day = in_days or all(each.time() == time.min for each in times)
    if (cadence := cadence_of(times, in_days=is_by_day)) is None:
        return None, None
    is_streaming = as_of - times[-1] <= _HOUR and times[-1].date() == as_of.date()
    if is_by_day or is_copied or not (is_load_time(column) or is_streaming):
        return _for_nightly_load(rows, cadence, in_days=in_days, is_by_day=is_by_day)
    limit = parse_duration(cadence.every) if cadence.every else 3 * _DAY
    looser = (Cadence("unevenly", every) for every in LIMITS if parse_duration(every) > limit)
    for each in (cadence, *looser):
        recent = _recent(times, each.promise)
        waits = [_Wait(earlier, later, later - earlier) for earlier, later in pairwise(recent)]
        if replay := _replay(each.promise, waits):
            return each, replay
    return None, None


def with_room(cadence: Cadence) -> Cadence:
    return replace(cadence, every=_text(parse_duration(cadence.every) + _ROOM_BELOW_A_SOURCE))


def _for_nightly_load(
    rows: Mapping[datetime, int], cadence: Cadence, *, in_days: bool, is_by_day: bool
) -> tuple[Cadence | None, Replay | None]:
    """Times of events say nothing of when they were loaded: a day's rows may all come the next morning."""
    recent = _recent(list(rows), MaxAge(max(_DAY, parse_duration(cadence.every or "1d"))))
    last_of_day = list({each.date(): each for each in recent}.values())
    waits = [
        _Wait(
            earlier + _DAY * in_days,
            later.replace(hour=0, minute=0, second=0, microsecond=0) + _LOADED_BY,
            later.date() - earlier.date(),
        )
        for earlier, later in pairwise(last_of_day)
    ]
    empty_days = _empty_by_chance({each: rows[each] for each in recent})
    ages = sorted({math.ceil((wait.until - wait.newest) / _HOUR) * _HOUR for wait in waits})
    # Where a day can be empty by chance, a long gap is no outage, and a longer one is still to come.
    for age in ages[-1:] if empty_days else ages:
        limit = age + empty_days * _DAY + (timedelta(0) if is_by_day else 2 * _HOUR)
        if _replay(MaxAge(age), waits) and (replay := _replay(MaxAge(limit), waits)):
            return Cadence(cadence.words, _text(limit)), replace(replay, assumes_nightly_load=True)
    return None, None


def _empty_by_chance(rows: Mapping[datetime, int]) -> int:
    """How many days in a row may have no event, with more than one chance in a thousand."""
    by_day: Counter[date] = Counter()
    for moment, count in rows.items():
        by_day[moment.date()] += count
    counts = [count for _, count in sorted(by_day.items())][-15:-1]
    if len(counts) < 2 or pvariance(counts) < mean(counts) / 10:
        return 0
    return math.ceil(math.log(1000) / mean(counts)) - 1


def _recent(times: Sequence[datetime], promise: Promise) -> list[datetime]:
    """As far back as the times are known finely enough for this promise."""
    limit = promise.limit if isinstance(promise, MaxAge) else _DAY
    window = 13 if limit < _DAY else 118 if limit < 14 * _DAY else 400
    return [each for each in times if each >= times[-1] - window * _DAY]


def _replay(promise: Promise, waits: Sequence[_Wait]) -> Replay | None:
    """None if it would have fired on ordinary days. An outage is rare, and far longer than any other gap."""
    if not waits:
        return None
    broken = [(wait, promise.broken_at(wait.newest)) for wait in waits]
    fired = [(wait, at) for wait, at in broken if at < wait.until]
    days = max(1, (waits[-1].until - waits[0].newest).days)
    usual = [wait.gap for wait, at in broken if at >= wait.until]
    if fired and (len(fired) > max(1, days // _DAYS_FOR_AN_OUTAGE) or len(usual) < 10 * len(fired)):
        return None
    if fired and isinstance(promise, MaxAge) and min(wait.gap for wait, _ in fired) < 1.8 * max(usual):
        return None
    return Replay(days, tuple(at.date() for _, at in fired))


def _text(limit: timedelta) -> str:
    return f"{math.ceil(limit / _HOUR)}h" if limit < 5 * _DAY else f"{math.ceil(limit / _DAY * 1.1)}d"
