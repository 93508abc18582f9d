"""Turns each table's counts into its verdict, and into what the next run should remember."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.freshness.model.verdicts import Reason, State
from custodian_dagster.detectors.volume.findings import Case
from custodian_dagster.detectors.volume.measure.memory import VolumeMemory
from custodian_dagster.detectors.volume.measure.profiles import profiled_totals
from custodian_dagster.detectors.volume.model.baselines import Baseline, Memory, Review
from custodian_dagster.detectors.volume.model.counts import HISTORY_DAYS, Counts, Uncounted
from custodian_dagster.detectors.volume.model.monitors import Monitor
from custodian_dagster.detectors.volume.model.verdicts import VolumeState
from custodian_dagster.detectors.volume.rules.daily import filled_late, review_days
from custodian_dagster.detectors.volume.rules.episodes import ended, no_longer_counted, without_future
from custodian_dagster.detectors.volume.rules.totals import LEARNING_TOTALS, review_total
from custodian_dagster.model.closings import Ending
from custodian_dagster.model.estate import Estate

_DAY = timedelta(days=1)


class Reviewer:
    def __init__(self, run: Run, memory: VolumeMemory, saw_all_rules: bool) -> None:
        self._run, self._memory, self._saw_all_rules = run, memory, saw_all_rules
        freshness = run.earlier.get("freshness")
        self._stale = {
            row.table: row.state is State.STALE
            for row in (freshness.rows if freshness else ())
            if row.state in (State.STALE, State.FRESH)
        }
        self.seen: dict[str, Memory] = {}

    def cases(
        self, monitors: Mapping[str, Monitor], outcomes: Mapping[str, Counts | Uncounted], estate: Estate
    ) -> dict[str, Case]:
        # A history of profiles costs a request for each table.
        wanting = [
            urn
            for urn, monitor in monitors.items()
            if not monitor.query.time_column
            and (isinstance(outcomes[urn], Uncounted) or len(self._recall(monitor).totals) <= LEARNING_TOTALS)
        ]
        profiles = profiled_totals(wanting, estate, self._run.catalog, self._run.as_of)
        return {urn: self._case(monitor, outcomes[urn], profiles.get(urn, {})) for urn, monitor in monitors.items()}

    def _recall(self, monitor: Monitor) -> Memory:
        query = monitor.query
        return self._memory.recall(monitor.table, f"{query.time_column} {query.timezone} {','.join(query.key)}")

    def _baseline(self, monitor: Monitor) -> Baseline:
        """To hold today's counts against."""
        baseline = without_future(self._memory.baseline(monitor.table), self._today(monitor))
        lost = no_longer_counted(baseline.episode, monitor.query)
        return ended(baseline, Ending.RULE_REMOVED, lost) if lost else baseline

    def _today(self, monitor: Monitor) -> date:
        return max(self._run.now, self._run.as_of).astimezone(ZoneInfo(monitor.query.timezone)).date()

    def _doubting_the_clock(self, monitor: Monitor, review: Review) -> Review:
        """An episode in the future stands if nothing could be judged, since this run's clock may be behind."""
        stored = self._memory.baseline(monitor.table)
        is_future = stored.episode and stored.episode.last >= self._today(monitor)
        is_judged = review.state in (VolumeState.NORMAL, VolumeState.ANOMALOUS)
        return replace(review, baseline=stored) if is_future and not is_judged else review

    def _case(self, monitor: Monitor, outcome: Counts | Uncounted, profiles: dict[date, int]) -> Case:
        lost = no_longer_counted(self._memory.baseline(monitor.table).episode, monitor.query)
        if lost and isinstance(outcome, Counts) and not self._saw_all_rules:
            outcome = Uncounted("partly_counted", f"{lost}, as far as the catalogue and dbt's files could be read")
        if isinstance(outcome, Counts):
            review = (
                self._days(monitor, outcome) if monitor.query.time_column else self._total(monitor, outcome, profiles)
            )
            return Case(monitor, review, outcome.gaps)
        if outcome.reason == Reason.NO_WAREHOUSE and profiles and max(profiles) >= self._last_day(monitor) - 2 * _DAY:
            review = review_total(profiles, max(profiles), 0, 0, self._baseline(monitor))
            self.seen[monitor.table] = replace(self._recall(monitor), unwritten=review.baseline)
            return Case(monitor, review, ("taken from DataHub's profiles, which may be estimates",))
        return Case(monitor, self._unmeasured(monitor, outcome), unread_warehouse=outcome.warehouse)

    def _last_day(self, monitor: Monitor) -> date:
        return self._run.as_of.astimezone(ZoneInfo(monitor.query.timezone)).date() - _DAY

    def _unmeasured(self, monitor: Monitor, why: Uncounted) -> Review:
        baseline = self._memory.baseline(monitor.table)
        return Review(VolumeState.UNMEASURED, self._last_day(monitor), baseline, why.reason, why.detail)

    def _days(self, monitor: Monitor, counts: Counts) -> Review:
        urn, last = monitor.table, self._recall(monitor)
        review = review_days(monitor, counts, self._baseline(monitor), last, self._run.as_of, self._stale.get(urn))
        review = self._doubting_the_clock(monitor, review)
        self.seen[urn] = replace(
            last,
            counts=replace(counts, segments={}, gaps=()),
            filled_late=filled_late(last, counts),
            waiting_for=review.waiting_for,
            unwritten=review.baseline,
        )
        return review

    def _total(self, monitor: Monitor, counts: Counts, profiles: dict[date, int]) -> Review:
        day, last, baseline = self._last_day(monitor), self._recall(monitor), self._baseline(monitor)
        totals = {**profiles, **last.totals}
        if last.as_of > self._run.as_of:
            if day not in totals:
                return self._unmeasured(monitor, Uncounted("past_total", "its total on that day was not recorded"))
            return replace(review_total(totals, day, 0, 0, replace(baseline, episode=None)), baseline=baseline)
        if counts.gaps and baseline.episode and baseline.episode.fault.repeats:
            return self._unmeasured(monitor, Uncounted("partly_counted", counts.gaps[0]))
        totals[day] = counts.rows[0]
        had_repeats = sum(last.counts.repeats) if last.counts else 0
        review = self._doubting_the_clock(
            monitor, review_total(totals, day, sum(counts.repeats), had_repeats, baseline)
        )
        recent = {each: rows for each, rows in totals.items() if (day - each).days <= HISTORY_DAYS}
        self.seen[monitor.table] = replace(last, counts=counts, totals=recent, unwritten=review.baseline)
        return review
