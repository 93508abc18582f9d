"""The verdict on a table that is counted by day: which day can be judged, and how an anomaly begins and ends."""

from dataclasses import replace
from datetime import date, datetime, timedelta

from custodian_dagster.detectors.freshness.model.promises import Deadline
from custodian_dagster.detectors.volume.model.baselines import Baseline, Episode, Memory, Review
from custodian_dagster.detectors.volume.model.counts import HISTORY_DAYS, Counts
from custodian_dagster.detectors.volume.model.monitors import Monitor
from custodian_dagster.detectors.volume.model.verdicts import Anomaly, Fault, VolumeState
from custodian_dagster.detectors.volume.rules.expectation import LEARNING_DAYS, WEEK
from custodian_dagster.detectors.volume.rules.faults import KEPT_SHARE, Days
from custodian_dagster.model.closings import Ending
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.model.times import day_start

_DAY = timedelta(days=1)
_RUNS_REMEMBERED = 3


def filled_late(memory: Memory, counts: Counts) -> tuple[bool, ...]:
    """The memory's record of that, with what these counts show of the last run's newest day."""
    before = memory.counts
    if before is None or not counts.first <= before.last < counts.last:
        return memory.filled_late
    if not (now := counts.rows[counts.position(before.last)]):
        return memory.filled_late
    return (*memory.filled_late, before.rows[-1] < KEPT_SHARE * now)[-_RUNS_REMEMBERED:]


def review_days(
    monitor: Monitor, counts: Counts, baseline: Baseline, memory: Memory, as_of: datetime, is_stale: bool | None = None
) -> Review:
    """`is_stale` is freshness's verdict, if it has given one in this run."""
    if baseline.episode and baseline.episode.since > counts.last:
        # A past day is measured as it was then, and changes nothing.
        return replace(review_days(monitor, counts, Baseline(), memory, as_of, is_stale), baseline=baseline)
    days = Days(monitor, counts, baseline)
    if is_stale is None and monitor.promise and monitor.promise_is_on_column:
        is_stale = counts.newest is None or counts.newest < monitor.promise.needs(as_of)
    day = counts.last
    if is_stale and _may_be_unloaded(days, day):
        detail = "it is stale, which freshness reports"
        return _shown(days, Review(VolumeState.UNMEASURED, day, baseline, "stale", detail))
    late = filled_late(memory, counts)
    while (
        day > counts.last - WEEK * _DAY
        and _may_be_unloaded(days, day)
        and not (baseline.episode and day <= baseline.episode.last)
        and not _is_due(monitor, days, day, as_of, fills_late=2 * sum(late) > len(late))
    ):
        day -= _DAY
    review = _shown(days, _judged(days, day, baseline, memory))
    if day < counts.last:
        detail = "; ".join(filter(None, (review.detail, f"the rows of {day + _DAY} are not due yet")))
        return replace(review, detail=detail, waiting_for=day + _DAY)
    return review


def _shown(days: Days, review: Review) -> Review:
    last = max(review.day, days.counts.last) if review.state is VolumeState.UNMEASURED else review.day
    recent = map(days.counts.day, range(len(days.counts.rows))[-WEEK - 1 :])
    return replace(
        review,
        rows=days.rows(review.day),
        band=days.band(review.day),
        history=days.history(last),
        wrong_days=tuple(filter(None, map(days.fault, recent))),
    )


def _may_be_unloaded(days: Days, day: date) -> bool:
    """Whether the day lacks rows that a load could still bring. A later day's rows show that its load has run."""
    counts = days.counts
    if counts.later_rows or any(counts.rows[counts.position(day) + 1 :]):
        return False
    fault = days.fault(day)
    return fault.anomaly.is_shortfall if fault else not days.rows(day)


def _is_due(monitor: Monitor, days: Days, day: date, as_of: datetime, *, fills_late: bool) -> bool:
    end = day_start(day + _DAY, monitor.query.timezone)
    if monitor.delay:
        return as_of >= end + monitor.delay
    if not days.fault(day) and (band := days.band(day)) and not band.low:
        return True
    if isinstance(monitor.promise, Deadline):
        return monitor.promise.last_due(as_of) >= end
    if monitor.promise and not days.rows(day):
        # While the promise is kept, a day with nothing may still come. After that, the table is stale.
        return False
    return not fills_late or day < days.counts.last


def _judged(days: Days, day: date, baseline: Baseline, memory: Memory) -> Review:
    counts, episode = days.counts, baseline.episode
    fault = days.fault(day)
    changed = days.changed_since(memory.counts, day) if memory.counts and not episode else None
    if changed and (fault is None or fault.anomaly is changed.anomaly):
        fault = changed
    if fault is None and episode is None and memory.waiting_for:
        passed_over = range(max(0, counts.position(memory.waiting_for)), counts.position(day))
        fault = next(filter(None, (days.fault(counts.day(position)) for position in passed_over)), None)
    if fault:
        episode = _continued(days, episode, fault)
        return _anomalous(fault, replace(baseline, episode=episode, closing_reason=""))
    if episode:
        return _after(days, day, baseline, episode)
    if days.band(day):
        detail = "a holiday, on which any number of rows is right" if day in days.holidays else ""
        return Review(VolumeState.NORMAL, day, baseline, detail=detail)
    if not any(counts.rows) and not counts.later_rows:
        detail = f"no row has a time in the last {HISTORY_DAYS} days that can be read"
        return Review(VolumeState.UNMEASURED, day, baseline, "no_rows", detail)
    known = counted(max(0, counts.position(day) - days.forecast.start), "day")
    return Review(
        VolumeState.LEARNING, day, baseline, "short_history", f"{known} of history, of the {LEARNING_DAYS} needed"
    )


def _anomalous(fault: Fault, baseline: Baseline) -> Review:
    return Review(VolumeState.ANOMALOUS, fault.day, baseline, fault.anomaly.value, fault=fault)


def _continued(days: Days, episode: Episode | None, fault: Fault) -> Episode:
    """Another kind of fault is new evidence, and takes the place of the old."""
    if episode is None or episode.fault.anomaly is not fault.anomaly:
        return days.episode_of(fault)
    return replace(episode, last=max(episode.last, fault.day))


def _after(days: Days, day: date, baseline: Baseline, episode: Episode) -> Review:
    """The judged day is sound. That ends the episode if its own days are repaired, or this one is a later one."""
    wrong, anomaly = days.still_wrong(episode), episode.fault.anomaly
    if _went_uncounted(days.counts, anomaly):
        return Review(VolumeState.UNMEASURED, day, baseline, "partly_counted", days.counts.gaps[0])
    band = days.band(day)
    could_have_failed = bool(band and band.low) if anomaly.is_shortfall else days.rows(day) > 0
    if wrong and not (day > episode.last and could_have_failed):
        fault = episode.fault if episode.since >= days.counts.first else replace(episode.fault, day=day)
        return _anomalous(fault, baseline)
    if wrong:
        left = "hole" if anomaly.is_shortfall else "surplus"
        reason = f"later days are normal, but the {left} remains on {some_of([str(each) for each in wrong])}."
    elif episode.fault.earlier_days:
        reason = "the earlier days were repaired."
    else:
        span = f"{episode.since}" + (f" to {episode.last}" if episode.last > episode.since else "")
        reason = f"the rows of {span} were repaired."
    unrepaired = tuple(each for each in sorted({*baseline.unrepaired, *wrong}) if each >= days.counts.first)
    closed = replace(baseline, episode=None, closing_reason=reason, ending=Ending.RECOVERED, unrepaired=unrepaired)
    return Review(VolumeState.NORMAL, day, closed, detail=reason[:-1])


def _went_uncounted(counts: Counts, anomaly: Anomaly) -> bool:
    """Whether the query that found the anomaly has failed this time."""
    return bool(counts.gaps) and anomaly in (Anomaly.DUPLICATE_KEYS, Anomaly.SEGMENT_MISSING)
