"""The verdict on a table with no time column, from its total on earlier days."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from statistics import median

from custodian_dagster.detectors.volume.model.baselines import Baseline, Episode, Review
from custodian_dagster.detectors.volume.model.verdicts import Anomaly, Band, Fault, Point, VolumeState
from custodian_dagster.model.closings import Ending
from custodian_dagster.model.text import counted

LEARNING_TOTALS = 5
_MOST_LOST, _MOST_GAINED = 0.2, 0.4


def review_total(totals: Mapping[date, int], day: date, repeats: int, had_repeats: int, baseline: Baseline) -> Review:
    """`totals` has this day's. `had_repeats` is the number of repeated keys when it was last counted."""
    if baseline.episode and baseline.episode.since > day:
        return replace(review_total(totals, day, repeats, had_repeats, Baseline()), baseline=baseline)
    episode, rows = baseline.episode, totals[day]
    history = _history(totals, day, baseline)
    band = history[-1].band
    if episode and band is None:
        band = episode.fault.band
    review = Review(VolumeState.NORMAL, day, baseline, rows=rows, band=band, history=history)
    usual = episode.usual_repeats if episode else had_repeats
    fault = None
    if repeats > 1.5 * usual + 4 * math.sqrt(usual):
        fault = Fault(Anomaly.DUPLICATE_KEYS, day, rows, band, repeats)
    elif band and not band.holds(rows):
        fault = Fault(Anomaly.TOO_FEW if rows < band.low else Anomaly.TOO_MANY, day, rows, band)
    if fault and not (baseline.accepted and baseline.accepted.since <= day <= baseline.accepted.last):
        is_same = episode and episode.fault.anomaly is fault.anomaly
        episode = Episode(episode.fault if episode and is_same else fault, day, usual_repeats=usual)
        baseline = replace(baseline, episode=episode, closing_reason="")
        return replace(review, state=VolumeState.ANOMALOUS, baseline=baseline, reason=fault.anomaly.value, fault=fault)
    if episode:
        had_duplicates = episode.fault.anomaly is Anomaly.DUPLICATE_KEYS
        reason = "the copies are gone." if had_duplicates else f"it has {counted(rows, 'row')} again, as expected."
        return replace(review, baseline=replace(baseline, episode=None, closing_reason=reason, ending=Ending.RECOVERED))
    if band is None:
        detail = f"{counted(len(history) - 1, 'earlier total')}, of the {LEARNING_TOTALS} needed"
        return replace(review, state=VolumeState.LEARNING, reason="short_history", detail=detail)
    return review


def _history(totals: Mapping[date, int], last: date, baseline: Baseline) -> tuple[Point, ...]:
    """A total outside its band is not built on, unless a person accepted it, or it lasted with no incident open."""
    episode, accepted = baseline.episode, baseline.accepted
    points: list[Point] = []
    steps: list[float] = []
    sound: Point | None = None
    outside = 0
    for day, rows in sorted(each for each in totals.items() if each[0] <= last):
        is_learnt = sound and len(points) >= LEARNING_TOTALS
        point = Point(day, rows, _band(sound, day, steps) if sound and is_learnt else None)
        is_accepted = accepted and accepted.since <= day <= accepted.last
        is_pinned = episode and day >= episode.since
        points.append(point._replace(band=Band(rows, rows, rows)) if is_accepted else point)
        if point.band is None or point.band.holds(rows):
            if is_pinned and point.band is None:
                continue
            steps += [(rows - sound.rows) / (day - sound.day).days] if sound else []
            sound, outside = point, 0
        elif is_accepted or ((outside := outside + 1) >= 3 and not is_pinned):
            sound, outside = point, 0
    return tuple(points)


def _band(sound: Point, day: date, steps: list[float]) -> Band:
    days, step = (day - sound.day).days, median(steps) if steps else 0
    expected = max(0, sound.rows + step * days)
    deviations = [abs(each - step) for each in steps] or [0]
    noise = max(6 * median(deviations), 1.5 * sorted(deviations)[len(deviations) * 9 // 10]) * math.sqrt(days)
    low = min(sound.rows, expected) - max(_MOST_LOST * sound.rows, noise, min(5, sound.rows - 1))
    return Band(expected, max(0, low), max(sound.rows, expected) + max(_MOST_GAINED * sound.rows, noise, 5))
