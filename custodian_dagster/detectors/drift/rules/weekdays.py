"""Finding a column's weekly pattern. One reference for all days would alarm at weekends, or be blind on weekdays."""

import numpy as np

from custodian_dagster.detectors.drift.model.counts import ColumnCounts, Floats, Tallies
from custodian_dagster.detectors.drift.model.verdicts import FeatureKind
from custodian_dagster.detectors.drift.rules.statistics import cdf_gaps, shares
from custodian_dagster.detectors.drift.settings import DriftOptions

_FEWEST_LIKE_DAYS = 3
_TIMES_ITS_OWN_NOISE = 3


def like_weekdays(counts: ColumnCounts, options: DriftOptions) -> tuple[int, ...]:
    """The weekdays that resemble the judged one, or none if all do. The judged day's own values play no part.

    A weekday is unlike it when every one of its days is much further from it than days of one weekday are from each
    other. A fault or a trend moves whole runs of days, and so makes no pattern.
    """
    if options.rule != "calibrated" or counts.separate_reference or len(counts.days) <= 1:
        return ()
    usable = (counts.history.rows >= options.min_rows) & (np.cumsum(counts.history.present) > 0)
    weekdays = np.array([day.weekday() for day in counts.days[:-1]])[usable]
    days = np.column_stack([counts.history.buckets, counts.history.missing])[usable]
    by_weekday = {int(each): days[weekdays == each] for each in np.unique(weekdays) if (weekdays == each).sum() > 1}
    if (today := counts.days[-1].weekday()) not in by_weekday:
        return ()

    def distance(left: Floats, right: Floats) -> Floats:
        if counts.kind is FeatureKind.NUMBER:
            return np.asarray(np.add(*cdf_gaps(left, right)))
        return np.asarray(np.abs(shares(left) - shares(right)).max(axis=-1))

    noise = {weekday: distance(own.sum(axis=0) - own, own) for weekday, own in by_weekday.items()}
    usual = max(np.median(np.concatenate(list(noise.values()))), np.median(noise[today]))
    floor = options.floors.shape if counts.kind is FeatureKind.NUMBER else options.floors.mix
    pooled = by_weekday[today].sum(axis=0, keepdims=True)
    apart = {weekday: distance(pooled, own).min() for weekday, own in by_weekday.items() if weekday != today}
    unlike = {weekday for weekday, gap in apart.items() if gap > max(floor, _TIMES_ITS_OWN_NOISE * usual)}
    alike = tuple(weekday for weekday in range(7) if weekday not in unlike)
    return alike if unlike and np.isin(weekdays, alike).sum() >= _FEWEST_LIKE_DAYS else ()


def history_on(counts: ColumnCounts, weekdays: tuple[int, ...]) -> Tallies:
    return (
        counts.history[np.isin([day.weekday() for day in counts.days[:-1]], weekdays)] if weekdays else counts.history
    )
