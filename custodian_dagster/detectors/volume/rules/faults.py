"""What is wrong with one day of a table's counts, if anything."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property
from statistics import median

from custodian_dagster.detectors.volume.model.baselines import Baseline, Episode
from custodian_dagster.detectors.volume.model.counts import Counts
from custodian_dagster.detectors.volume.model.monitors import Monitor
from custodian_dagster.detectors.volume.model.verdicts import UNBOUNDED, Anomaly, Band, Fault, Part, Point
from custodian_dagster.detectors.volume.rules.expectation import WEEK, Forecast
from custodian_dagster.model.days_off import is_holiday

KEPT_SHARE = 0.7
"""A day that is counted again and has less than this share of its rows has lost some."""
_GONE_SHARE = 0.05
_SEGMENT_ABSENCES = 0.05


class Days:
    """A table's counts, held against its own history, its open episode and what a person has accepted."""

    def __init__(self, monitor: Monitor, counts: Counts, baseline: Baseline) -> None:
        self._monitor, self.counts = monitor, counts
        self._episode, self._accepted = baseline.episode, baseline.accepted
        days = [counts.day(position) for position in range(len(counts.rows))]
        self.holidays = {day for day in days if is_holiday(day, monitor.holidays)} if monitor.holidays else set()
        accepted = self._accepted
        self._settling = {day for day in days if accepted and accepted.since <= day <= accepted.last + timedelta(WEEK)}
        self.forecast = Forecast(counts.rows, counts.first, {*self.holidays, *baseline.unrepaired}, self._settling)
        self._segment_forecasts: dict[str, Forecast] = {}

    def rows(self, day: date) -> int:
        return self.counts.rows[self.counts.position(day)]

    def repeats(self, day: date) -> int:
        return self.counts.repeats[self.counts.position(day)] if self.counts.repeats else 0

    def band(self, day: date) -> Band | None:
        if self._episode and self._episode.bands and day >= self._episode.since:
            band: Band | None = self._episode.bands[day.weekday()]
        elif day in self._settling and self._accepted and self._accepted.bands:
            band = self._old_or_accepted(day, self._accepted)
        else:
            band = self.forecast.bands[self.counts.position(day)]
        if band and day in self.holidays:
            return Band(band.expected, 0, UNBOUNDED)
        return band._replace(high=UNBOUNDED) if band and self._monitor.rows_move else band

    def _old_or_accepted(self, day: date, accepted: Episode) -> Band:
        """For a week it is not known whether what was accepted goes on, so both levels are right."""
        old, fault = accepted.bands[day.weekday()], accepted.fault
        ratio = fault.rows / fault.band.expected if fault.band and fault.band.expected else 1
        new = Band(old.expected * ratio, max(0, old.low * ratio - 2 * math.sqrt(old.low * ratio)), old.high * ratio)
        nearer = min(old, new, key=lambda band: abs(band.expected - self.rows(day)))
        return Band(nearer.expected, min(old.low, new.low), max(old.high, new.high))

    def history(self, last: date) -> tuple[Point, ...]:
        days = map(self.counts.day, range(self.forecast.start, self.counts.position(last) + 1))
        return tuple(Point(day, self.rows(day), self.band(day)) for day in days)

    def fault(self, day: date) -> Fault | None:
        """The most telling one: duplicates explain a surplus, and a missing segment may explain a shortfall."""
        if self._accepted and self._accepted.since <= day <= self._accepted.last:
            return None
        rows, band = self.rows(day), self.band(day)
        if self.has_duplicates(day):
            return Fault(Anomaly.DUPLICATE_KEYS, day, rows, band, self.repeats(day))
        if band is None or day in self.holidays:
            return None
        if rows and (gone := self._missing_segments(day)) and rows + _rows_missing(gone) >= band.low:
            return Fault(Anomaly.SEGMENT_MISSING, day, rows, band, segments=gone)
        if band.holds(rows) or self.forecast.recurs_monthly(self.counts.position(day)):
            return None
        if rows < band.low:
            return Fault(Anomaly.TOO_FEW, day, rows, band)
        return Fault(Anomaly.TOO_MANY, day, rows, band) if rows > band.high + self._backlog(day) else None

    def _backlog(self, day: date) -> float:
        """The rows that the days just before it lack, where a late load would be counted on this one."""
        missing = 0.0
        while self._monitor.counts_by_load_time and (day := day - timedelta(days=1)) >= self.counts.first:
            if (band := self.band(day)) is None or (band.low and self.rows(day) >= band.low):
                break
            missing += max(0.0, band.expected - self.rows(day))
        return missing

    def has_duplicates(self, day: date) -> bool:
        if not (repeats := self.repeats(day)):
            return False
        usual = self.usual_repeats(day)
        expected = usual * (self.rows(day) - repeats)
        return not usual or repeats > min(2 * expected, expected + 0.5 * (self.rows(day) - repeats)) + 4 * expected**0.5

    def usual_repeats(self, day: date) -> float:
        """Repeated keys for each first one, on a bad but ordinary day. A key that always repeats is no news."""
        if self._episode and day >= self._episode.since:
            return self._episode.usual_repeats
        earlier = [
            repeats / max(1, rows - repeats)
            for rows, repeats in zip(self.counts.rows[: self.counts.position(day)], self.counts.repeats, strict=False)
            if rows
        ]
        # A few days with a fault do not make it usual. Keys that recur over weeks do so more as the window fills.
        ranked = sorted(earlier[-4 * WEEK :])
        usual = ranked[min(len(ranked) * 3 // 4, max(0, len(ranked) - 2))] if ranked else 0.0
        # Stray repeats now and then are the table's way too.
        strays = [share for share in earlier if 0 < share < 0.05]
        if len(strays) >= max(2, len(earlier) / 20):
            usual = max(usual, median(strays))
        if self._accepted and (fault := self._accepted.fault).repeats and day in self._settling:
            usual = max(usual, fault.repeats / max(1, fault.rows - fault.repeats))
        return usual

    def _missing_segments(self, day: date) -> tuple[Part, ...]:
        """Of the column that explains most rows, the largest first."""
        position, gone = self.counts.position(day), dict[str, list[Part]]()
        pinned = self._pinned_segments if self._episode and day >= self._episode.since else {}
        for name in dict.fromkeys([*self.counts.segments, *pinned]):
            series = self.counts.segments.get(name, ())
            rows = series[position] if series else 0
            if name in self._accepted_segments or rows > _GONE_SHARE * max(series, default=0):
                continue
            # One that went missing stays so until it has rows again.
            expected = pinned[name].expected if name in pinned else self._reliable_rows(name, position)
            if expected and rows <= _GONE_SHARE * expected:
                gone.setdefault(name.partition("=")[0], []).append(Part(name, rows, round(expected)))
        worst = max(gone.values(), key=_rows_missing, default=[])
        return tuple(sorted(worst, key=lambda part: (-part.expected, part.name)))

    @cached_property
    def _pinned_segments(self) -> dict[str, Part]:
        return {part.name: part for part in self._episode.fault.segments} if self._episode else {}

    @cached_property
    def _accepted_segments(self) -> set[str]:
        is_recent = self._accepted and self._accepted.last >= self.counts.first
        return {part.name for part in self._accepted.fault.segments} if self._accepted and is_recent else set()

    def would_be_missed(self, segment: str) -> bool:
        """Whether its absence would have been an anomaly on some day of the last week."""
        return any(self._reliable_rows(segment, at) for at in range(len(self.counts.rows))[-WEEK:])

    def _reliable_rows(self, name: str, position: int) -> float:
        """What a segment should have, or 0 if it could be empty on this day by chance or by habit."""
        series = self.counts.segments[name]
        if name not in self._segment_forecasts:
            self._segment_forecasts[name] = Forecast(series, self.counts.first, self.holidays)
        bands = self._segment_forecasts[name].bands
        if (band := bands[position]) is None or not band.low:
            return 0
        # The absence that leads up to this day is the fault itself, and days that were short for all say nothing.
        end = next((at for at in range(position, 0, -1) if series[at - 1]), 0)
        due = [at for at in range(end) if (earlier := bands[at]) and earlier.low and not self._was_short(at)]
        absences = sum(not series[at] for at in due)
        is_recent = position - end < 2 * WEEK
        return band.expected if is_recent and absences <= max(1, _SEGMENT_ABSENCES * len(due)) else 0

    def _was_short(self, position: int) -> bool:
        band = self.forecast.bands[position]
        is_holiday = self.counts.day(position) in self.holidays
        return is_holiday or (band is not None and self.counts.rows[position] < band.expected / 4)

    def changed_since(self, before: Counts, day: date) -> Fault | None:
        """Earlier days that have lost rows, or gained duplicates, since they were last counted."""
        common = [each for each in map(before.day, range(len(before.rows))) if self.counts.first <= each < day]
        had = {each: before.rows[before.position(each)] for each in common}
        repeated = {each: before.repeats[before.position(each)] for each in common} if before.repeats else {}
        blank = Fault(Anomaly.TOO_FEW, day, self.rows(day), self.band(day))
        doubled = [each for each in repeated if self.repeats(each) > repeated[each] and self.has_duplicates(each)]
        if doubled:
            parts = tuple(Part(str(each), self.rows(each), self.rows(each) - self.repeats(each)) for each in doubled)
            repeats = sum(map(self.repeats, doubled))
            return replace(blank, anomaly=Anomaly.DUPLICATE_KEYS, repeats=repeats, earlier_days=parts)
        if self._monitor.rows_move:
            return None
        shrunk = [each for each in common if self.rows(each) < KEPT_SHARE * (had[each] - repeated.get(each, 0))]
        if not shrunk:
            return None
        # Taking out a second load is a repair, and dropping the oldest days is retention.
        bands = Forecast(before.rows, before.first, self.holidays).bands
        expired = [each for each in common if had[each]][: (self.counts.last - before.last).days + 1]
        lost = [
            Part(str(each), self.rows(each), had[each])
            for each in shrunk
            if not ((band := bands[before.position(each)]) and had[each] > band.high and self.rows(each) >= band.low)
        ]
        if {part.name for part in lost} <= set(map(str, expired)):
            return None
        missing = _rows_missing(lost)
        # Rows that were written again under a later time have only moved.
        usual = median(had.values())
        moved = sum(self.counts.rows[self.counts.position(before.last) + 1 :]) + self.counts.later_rows
        moved -= before.later_rows + round(usual * (self.counts.last - before.last).days)
        is_notable = missing >= max(5, (1 - KEPT_SHARE) * usual)
        return replace(blank, earlier_days=tuple(lost)) if is_notable and moved < missing / 2 else None

    def still_wrong(self, episode: Episode) -> list[date]:
        """The days of an episode that nobody has repaired, as far as the counts reach back."""
        counts, fault = self.counts, episode.fault
        span = range(counts.position(episode.since), min(counts.position(episode.last) + 1, len(counts.rows)))
        wrong = [counts.day(at) for at in span if at < 0 or self.fault(counts.day(at))]
        for part in fault.earlier_days:
            if (day := date.fromisoformat(part.name)) >= counts.first and (
                self.rows(day) < KEPT_SHARE * part.expected if fault.anomaly.is_shortfall else self.repeats(day)
            ):
                wrong.append(day)
        return sorted(set(wrong))

    def episode_of(self, fault: Fault) -> Episode:
        if self._episode:
            return replace(self._episode, fault=fault, last=fault.day)
        bands = self.forecast.week_from(self.counts.position(fault.day))
        if fault.day in self._settling:
            week = [fault.day - timedelta(days=back) for back in range(WEEK)]
            known = {day.weekday(): band for day in week if day >= self.counts.first and (band := self.band(day))}
            bands = tuple(known[weekday] for weekday in range(WEEK)) if len(known) == WEEK else bands
        return Episode(fault, fault.day, bands, self.usual_repeats(fault.day))


def _rows_missing(parts: Sequence[Part]) -> int:
    return sum(part.expected - part.rows for part in parts)
