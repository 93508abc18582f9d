"""How many rows a day should have, from the days before it.

In logarithms, a day is the median of the last seven plus what its weekday usually adds to that, which takes in a
trend too. Each day is predicted from earlier ones alone, so the spread of past errors is that of real forecasts.
"""

import math
from bisect import insort
from collections.abc import Container, Sequence
from datetime import date, timedelta
from statistics import median

from custodian_dagster.detectors.volume.model.verdicts import UNBOUNDED, Band

LEARNING_DAYS = 14
WEEK = 7
_DEVIATIONS = 4
_MAD_TO_DEVIATION = 1.4826
_NARROWEST = math.log(1 / 0.7)
_WIDEST_BELOW = math.log(5)
"""A fifth of its rows is too few for any table that does not come near that every week."""


class Forecast:
    """The band of each day of a series, where it has enough history, and of the week that would follow any of them.

    A day outside its band is replaced by its expectation, so that it bends no later one. A whole week outside is a
    new level. Days in `skipped` teach nothing, and those in `trusted` are never replaced.
    """

    def __init__(
        self, rows: Sequence[int], first: date, skipped: Container[date] = (), trusted: Container[date] = ()
    ) -> None:
        self._first, self._rows = first, rows
        self.start = next(
            (at for at, count in enumerate(rows) if count and first + timedelta(days=at) not in skipped), len(rows)
        )
        """The first day with rows. Before it the table did not exist, or kept none."""
        if 0 < self.start < len(rows) - WEEK and 2 * rows[self.start] < rows[self.start + WEEK]:
            self.start += 1  # It began in the middle of that day.
        self._levels = [0.0] * len(rows)
        self._effects: list[list[tuple[int, float]]] = [[] for _ in range(WEEK)]
        self._errors: list[tuple[int, float]] = []
        self.bands: list[Band | None] = [None] * len(rows)
        self._walk(skipped, trusted)

    def _walk(self, skipped: Container[date], trusted: Container[date]) -> None:
        logs = [math.log1p(count) for count in self._rows]
        sound, errors = list(logs), list[float]()
        effects: list[list[float]] = [[] for _ in range(WEEK)]
        run = 0
        for position in range(self.start, len(logs)):
            day, age = self._first + timedelta(days=position), position - self.start
            since = max(self.start, position - WEEK)
            level = self._levels[position] = median(sound[since : since + WEEK])
            own = effects[position % WEEK]
            predicted = level + (median(own) if own else 0)
            if age >= LEARNING_DAYS and errors:
                self.bands[position] = _band(predicted, errors)
            if day in skipped:
                sound[position] = predicted
                continue
            band = self.bands[position]
            if band and day not in trusted and not band.holds(self._rows[position]):
                side = 1 if logs[position] > predicted else -1
                run = run + side if run * side > 0 else side
                sound[position] = predicted
            elif band and band.low > 0:
                run = 0
            if own:
                insort(errors, abs(logs[position] - predicted))
                self._errors.append((position, abs(logs[position] - predicted)))
            own.append(logs[position] - level)
            self._effects[position % WEEK].append((position, own[-1]))
            if abs(run) >= WEEK and self._rows[position]:
                self._take_as_level(position, logs, sound, effects)
                run = 0

    def _take_as_level(self, last: int, logs: list[float], sound: list[float], effects: list[list[float]]) -> None:
        week = range(last - WEEK + 1, last + 1)
        level = median(logs[position] for position in week)
        for position in week:
            sound[position] = logs[position]
            if own := effects[position % WEEK]:
                own[-1] = logs[position] - level

    def week_from(self, position: int) -> tuple[Band, ...]:
        """By weekday, Monday's first: the bands as they stood before this day was seen."""
        if (band := self.bands[position]) is None:
            return ()
        errors = sorted(error for seen, error in self._errors if seen < position)
        weekday, bands = (self._first + timedelta(days=position)).weekday(), [band] * WEEK
        for ahead in range(1, WEEK):
            own = [effect for seen, effect in self._effects[(position + ahead) % WEEK] if seen < position]
            bands[(weekday + ahead) % WEEK] = _band(self._levels[position] + (median(own) if own else 0), errors)
        return tuple(bands)

    def recurs_monthly(self, position: int) -> bool:
        """Whether this day of the month, or this many days before its end, was as far out in the months before."""
        day, band = self._first + timedelta(days=position), self.bands[position]
        if band is None:
            return False
        ratio = (self._rows[position] + 1) / (band.expected + 1)
        end = day.replace(day=1) - timedelta(days=1)
        ends = (end, end.replace(day=1) - timedelta(days=1))
        days_left = ((day.replace(day=28) + timedelta(days=4)).replace(day=1) - day).days - 1
        from_start = [each.replace(day=min(day.day, each.day)) for each in ends]
        from_end = [each - timedelta(days=days_left) for each in ends]
        return any(all(self._was_as_far_out(each, ratio) for each in days) for days in (from_start, from_end))

    def _was_as_far_out(self, day: date, ratio: float) -> bool:
        if (position := (day - self._first).days) < self.start:
            return False
        usual = median(self._rows[position % WEEK :: WEEK])
        then = math.log((self._rows[position] + 1) / (usual + 1))
        return 0.6 < then / math.log(ratio) < 1.6 if ratio != 1 else False


def _band(predicted: float, errors: Sequence[float]) -> Band:
    """`errors` are sorted. The band is the wider of what the table's own errors and what chance allow."""
    expected = max(0.0, math.expm1(predicted))
    # A spread that rests on few days is itself uncertain.
    spread = _DEVIATIONS * _MAD_TO_DEVIATION * errors[len(errors) // 2] * (1 + 4 / len(errors))
    width = max(_NARROWEST, spread)
    below = min(width, max(_WIDEST_BELOW, 2 * errors[len(errors) * 4 // 5]))
    low, high = expected * math.exp(-below), expected * math.exp(min(width, 20))
    # One row for each store and day is no draw of chance.
    if errors[len(errors) * 4 // 5] > 1e-9:
        # The root of a Poisson count has a standard deviation of a half.
        root = math.sqrt(expected + 3 / 8)
        low = min(low, max(0.0, root - _DEVIATIONS / 2) ** 2 - 3 / 8)
        high = max(high, (root + _DEVIATIONS / 2) ** 2)
    # Where there is usually nothing, nothing says how much is too much.
    return Band(expected, max(0.0, low), high if expected >= 0.5 else UNBOUNDED)
