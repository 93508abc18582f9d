"""The checks of the calibrated rule. Each measures today's change, and the same change on every earlier day."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from custodian_dagster.detectors.drift.model.counts import ColumnCounts, Floats, Tallies
from custodian_dagster.detectors.drift.model.verdicts import Check, FeatureKind
from custodian_dagster.detectors.drift.rules.statistics import (
    cdf_gaps,
    effective_size,
    g_test,
    kuiper_pvalue,
    share,
    shares,
    z_test,
)
from custodian_dagster.detectors.drift.settings import DriftOptions

_MIN_NONZERO = 5
_MIN_DAYS_FOR_BAR = 3


class Usual(NamedTuple):
    """A large but ordinary effect for a column: about one earlier day in nine reaches it."""

    overall: float = 0.0
    formerly: float = 0.0
    """Without the last days in a row that look like today. A fault that lasts makes itself usual."""


@dataclass(frozen=True, slots=True)
class Measurement:
    check: Check
    effect: float
    floor: float
    usual: Usual
    pvalue: float
    moved: str


@dataclass(frozen=True, slots=True)
class Comparison:
    counts: ColumnCounts
    reference: Tallies
    current: Tallies
    days: Tallies
    """The earlier days with enough rows to show the column's ordinary movement."""
    others: Tallies
    """For each of `days`, the rest of the history pooled."""
    options: DriftOptions

    @classmethod
    def of(cls, counts: ColumnCounts, history: Tallies, options: DriftOptions) -> "Comparison":
        pooled = history.pooled()
        full = history.rows >= options.min_rows
        days = history[full] if 2 * full.sum() >= len(history) else history
        return cls(counts, counts.separate_reference or pooled, counts.current, days, pooled - days, options)

    @property
    def has_enough_values(self) -> bool:
        return bool(min(self.reference.present[0], self.current.present[0]) >= self.options.min_rows)

    def effect_and_usual(
        self, effect: Callable[[Tallies, Tallies], Floats], size: Callable[[Tallies], Floats]
    ) -> tuple[float, Usual]:
        comparable = (size(self.days) > 0) & (size(self.others) > 0)
        days = self.days[comparable]
        today, daily = float(effect(self.reference, self.current)[0]), effect(self.others[comparable], days)
        overall = _usual(daily)
        # The days since the last one that lies nearer to the oldest days than to today.
        oldest = days[: len(days) // 2].pooled()
        former = int(np.flatnonzero(effect(oldest, days) <= effect(self.current, days)).max(initial=-1)) + 1
        if not max(_MIN_DAYS_FOR_BAR, len(days) // 2) <= former < len(days):
            return today, Usual(overall, overall)
        before = days[:former]
        return today, Usual(overall, _usual(effect(before.pooled() - before, before)))


def _usual(effects: Floats) -> float:
    if len(effects) < _MIN_DAYS_FOR_BAR:
        return 0.0
    return float(np.sort(effects)[-max(1, len(effects) // 9)])


def percent(fraction: float) -> str:
    return f"{fraction:.1%}".replace(".0%", "%")


def _share_change(
    pair: Comparison,
    check: Check,
    floor: float,
    part: Callable[[Tallies], Floats],
    whole: Callable[[Tallies], Floats],
    noun: str,
) -> Measurement:
    def rate(tallies: Tallies) -> Floats:
        return share(part(tallies), whole(tallies))

    effect, usual = pair.effect_and_usual(lambda before, after: np.abs(rate(after) - rate(before)), whole)
    pvalue = g_test(part(pair.reference), whole(pair.reference), part(pair.current), whole(pair.current))[0]
    moved = f"{noun} went from {percent(rate(pair.reference)[0])} to {percent(rate(pair.current)[0])}"
    return Measurement(check, effect, floor, usual, float(pvalue), moved)


def missing(pair: Comparison) -> Measurement:
    floor = pair.options.floors.missing
    return _share_change(pair, Check.MISSING, floor, lambda t: t.missing, lambda t: t.rows, "missing values")


def constant(pair: Comparison) -> Measurement:
    if not pair.current.constant[0]:
        return Measurement(Check.CONSTANT, 0.0, 0.5, Usual(), 1.0, "the values vary")
    was_constant = pair.days.constant.any() if len(pair.days) else pair.reference.constant[0]
    chance = shares(pair.reference.buckets)[0, pair.current.buckets[0].argmax()] ** pair.current.present[0]
    return Measurement(Check.CONSTANT, float(not was_constant), 0.5, Usual(), float(chance), "every value is the same")


def _nonzero(pair: Comparison) -> Callable[[Tallies], Floats] | None:
    """Counts the values that are not zero, if both sides have enough of them."""
    zero = pair.counts.edges.index(0.0)

    def count(tallies: Tallies) -> Floats:
        nonzero = tallies.present - tallies.buckets[:, zero]
        return np.where(nonzero >= _MIN_NONZERO, nonzero, 0)

    return count if count(pair.reference)[0] and count(pair.current)[0] else None


def sign(pair: Comparison) -> Measurement | None:
    if not (nonzero := _nonzero(pair)):
        return None
    zero, floor = pair.counts.edges.index(0.0), pair.options.floors.sign
    has_zeros = pair.reference.buckets[0, zero] or pair.current.buckets[0, zero]
    noun = "negative values, zeros aside," if has_zeros else "negative values"
    return _share_change(pair, Check.SIGN, floor, lambda t: t.buckets[:, :zero].sum(axis=1), nonzero, noun)


def scale(pair: Comparison) -> Measurement | None:
    if not (nonzero := _nonzero(pair)):
        return None

    def mean(tallies: Tallies) -> Floats:
        return share(tallies.log_sum, nonzero(tallies))

    def variance_of_mean(tallies: Tallies) -> float:
        return float(((tallies.log_squares / nonzero(tallies) - mean(tallies) ** 2) / nonzero(tallies))[0])

    effect, usual = pair.effect_and_usual(lambda before, after: np.abs(mean(after) - mean(before)), nonzero)
    pvalue = z_test(effect, variance_of_mean(pair.reference) + variance_of_mean(pair.current))
    factor = float(f"{math.exp(min(effect, 700)):.3g}")
    direction = "larger" if mean(pair.current)[0] > mean(pair.reference)[0] else "smaller"
    moved = f"values are typically {factor:,g} times {direction}"
    return Measurement(Check.SCALE, effect, math.log(pair.options.floors.scale), usual, pvalue, moved)


def shape(pair: Comparison) -> Measurement:
    effect, usual = pair.effect_and_usual(
        lambda before, after: np.add(*cdf_gaps(before.buckets, after.buckets)), lambda t: t.present
    )
    lower, higher = cdf_gaps(pair.reference.buckets[0], pair.current.buckets[0])
    how = "moved up" if higher > 3 * lower else "moved down" if lower > 3 * higher else "changed its spread"
    pvalue = kuiper_pvalue(effect, effective_size(pair.reference.present[0], pair.current.present[0]))
    moved = f"the distribution {how}, displacing {percent(effect)} of the values"
    return Measurement(Check.SHAPE, effect, pair.options.floors.shape, usual, pvalue, moved)


def mix(pair: Comparison) -> Measurement:
    effect, usual = pair.effect_and_usual(
        lambda before, after: np.abs(shares(after.buckets) - shares(before.buckets)).max(axis=1), lambda t: t.present
    )
    before, after = pair.reference.buckets[0], pair.current.buckets[0]
    pvalues = g_test(before, pair.reference.present, after, pair.current.present)
    pvalue = min(1.0, float(pvalues.min() * np.count_nonzero(before + after)))
    most = np.abs(shares(after) - shares(before)).argmax()
    moved = f"one category's share went from {percent(shares(before)[most])} to {percent(shares(after)[most])}"
    # The id of a load has a bucket of its own on earlier days, but is among the others on the day that it is new.
    expected = max(0.0, usually_new(pair) - float(shares(before)[-1]))
    return Measurement(Check.MIX, effect, pair.options.floors.mix + expected, usual, pvalue, moved)


def _later_days(pair: Comparison) -> Tallies:
    """On the first days every value is new, so the usual rate of new ones is taken from the later half."""
    later = pair.days[len(pair.days) // 2 :]
    return later[later.present > 0]


def usually_new(pair: Comparison) -> float:
    """The share of an ordinary day's values that the reference has no count for."""
    expected = pair.counts.separate_reference or _later_days(pair).pooled()
    return float(share(expected.novel, expected.present)[0])


def new_values(pair: Comparison) -> Measurement | None:
    """Identifiers bring new values every day, so only a rise above the column's own rate counts."""
    later = _later_days(pair)
    expected = pair.counts.separate_reference or later.pooled()
    if not expected.present[0]:
        return None
    rate, today = usually_new(pair), share(pair.current.novel, pair.current.present)[0]
    daily = share(later.novel, later.present)
    usual = _usual(daily - np.median(daily)) if len(daily) else 0.0
    pvalue = g_test(expected.novel, expected.present, pair.current.novel, pair.current.present)[0]
    moved = f"{percent(today)} of the values are new, against the usual {percent(rate)}"
    effect, floor = max(0.0, float(today - rate)), pair.options.floors.new_values
    return Measurement(Check.NEW_VALUES, effect, floor, Usual(usual, usual), float(pvalue) if effect else 1.0, moved)


_VALUE_CHECKS: dict[FeatureKind, tuple[Callable[[Comparison], Measurement | None], ...]] = {
    FeatureKind.NUMBER: (constant, sign, scale, shape),
    FeatureKind.CATEGORY: (constant, new_values, mix),
    FeatureKind.BOOLEAN: (constant, mix),
    FeatureKind.OPAQUE: (),
}


def measure(pair: Comparison) -> list[Measurement]:
    checks = _VALUE_CHECKS[pair.counts.kind] if pair.has_enough_values else ()
    return [missing(pair), *filter(None, (check(pair) for check in checks))]
