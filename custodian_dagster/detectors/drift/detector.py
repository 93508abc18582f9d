"""Drift from end to end: plan what to count, count it, and judge the counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from custodian_dagster.detection.departures import departures
from custodian_dagster.detection.detector import Check, Clues, Detected, Detector
from custodian_dagster.detection.features import ColumnLineage
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.shards import Sharding, shard_failure
from custodian_dagster.detectors.drift import view
from custodian_dagster.detectors.drift.acceptance import accept_drift
from custodian_dagster.detectors.drift.findings import (
    NAME,
    blind_spot,
    drift_assertion,
    drift_finding,
    ended_outages,
    outages,
)
from custodian_dagster.detectors.drift.looks import looks
from custodian_dagster.detectors.drift.measure.causes import EXPLAINED_BY, likely_cause
from custodian_dagster.detectors.drift.measure.monitors import RECORD, baseline_record, read_baselines, read_monitors
from custodian_dagster.detectors.drift.model.baselines import TableBaselines
from custodian_dagster.detectors.drift.model.verdicts import (
    Cause,
    DriftResult,
    DriftRow,
    DriftState,
    ModelHealth,
    NotMeasurable,
)
from custodian_dagster.detectors.drift.rules.model_health import HealthJudge
from custodian_dagster.detectors.drift.rules.monitors import Monitor
from custodian_dagster.detectors.freshness.model.verdicts import OUTAGES, Reason
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Assertion, Finding, Judgement, Record
from custodian_dagster.model.labels import Owned
from custodian_dagster.settings.warehouses import WarehouseSettings

# A run with no monitor never loads sqlglot, scipy or a driver.
if TYPE_CHECKING:
    from custodian_dagster.detectors.drift.measure.counting import DriftShard, ShardCounts
    from custodian_dagster.detectors.drift.measure.planning import Task

_WATCHED = "drift_watched"
_RULE_REMOVED = "its drift rule was removed, or no longer covers the columns."
_RECOVERED = "the columns are back within their reference."
_STATE_ORDER = (DriftState.DRIFTED, DriftState.UNMEASURED, DriftState.LEARNING, DriftState.STABLE)
_Task = TypeVar("_Task")


@dataclass(frozen=True)
class DriftPlan(Generic[_Task]):
    """All that is settled before any row is read."""

    scope: frozenset[str]
    tasks: tuple[_Task, ...]
    baselines: Mapping[str, TableBaselines]
    saw_all_rules: bool


def _plan(estate: Estate, run: Run) -> "DriftPlan[Task]":
    scope, baselines = run.in_scope(estate), read_baselines(run)
    found, saw_all_rules = read_monitors(estate, run)
    # A rule that matches no dataset is in no scope, so only a run without one measures it.
    monitors = [
        monitor
        for monitor in found
        if (not scope.isdisjoint(estate.lineage.siblings(monitor.table)) if monitor.table else not run.scope)
    ]
    tasks = []
    if monitors:
        from custodian_dagster.detectors.drift.measure.planning import plan_tasks

        tasks = plan_tasks(monitors, baselines, estate, run)
    return DriftPlan(scope, tuple(tasks), baselines, saw_all_rules)


def _shards(plan: "DriftPlan[Task]") -> "list[DriftShard]":
    return [task.shard for task in plan.tasks if task.shard]


def _warehouse(shard: "DriftShard") -> WarehouseSettings | None:
    return getattr(shard.source, "warehouse", None)


def _count(shard: "DriftShard") -> "ShardCounts":
    from custodian_dagster.detectors.drift.measure.counting import count_shard

    return count_shard(shard)


def _not_counted(problem: NotMeasurable) -> "ShardCounts":
    from custodian_dagster.detectors.drift.measure.counting import ShardCounts

    return ShardCounts(problem=problem)


def _give_up(shard: "DriftShard", why: str) -> "ShardCounts":
    source = warehouse.label if (warehouse := _warehouse(shard)) else f"the data of {shard.rule.match}"
    return _not_counted(NotMeasurable(Reason.SHARD_FAILED.value, shard_failure(source, why)))


def _conclude(
    plan: "DriftPlan[Task]", by_shard: "Sequence[ShardCounts]", estate: Estate, run: Run
) -> Detected[DriftResult]:
    freshness, schema = run.earlier.get("freshness"), run.earlier.get("schema")
    ruling = _Ruling(estate, run, plan)
    by_owner, in_order = defaultdict(list), iter(by_shard)
    for task in plan.tasks:
        counts = _not_counted(task.problem) if task.problem else next(in_order)
        by_owner[task.monitor.owner].append((task, counts))
    for tasks in by_owner.values():
        ruling.add_table(tasks)
    ruling.findings += outages(
        ruling.rows, (each for result in run.earlier.values() for each in result.judgement.findings)
    )

    watched: frozenset[str] = run.state.read(_WATCHED, frozenset[str]) or frozenset()
    ruling.add_unwatched((watched | plan.baselines.keys()) - by_owner.keys())
    departed = departures(NAME, watched | plan.baselines.keys(), estate, run)
    ruling.forget(departed.long_gone)
    still_watched = (watched | ruling.judged) - departed.long_gone
    keep = departed.keep | ({_WATCHED: sorted(still_watched)} if run.write and still_watched != watched else {})

    rows = tuple(sorted(ruling.rows, key=lambda row: _STATE_ORDER.index(row.state)))
    judge = HealthJudge(estate, plan.scope, freshness.rows if freshness else None, schema, rows, ruling.findings)
    return Detected(DriftResult(rows, ruling.judgement(), _models(judge, estate, run, plan.scope)), keep)


def _wants_cause(row: DriftRow) -> bool:
    return row.state is DriftState.DRIFTED or row.reason in ("no_rows", "too_few_rows", "column_not_found")


def _models(judge: HealthJudge, estate: Estate, run: Run, scope: frozenset[str]) -> tuple[ModelHealth, ...]:
    models = estate.live("mlModel")
    if run.scope.models:
        named = {estate.resolve(name, ("mlModel", "mlModelGroup")).urn for name in run.scope.models}
        models = [model for model in models if model.urn in named or not named.isdisjoint(model.downstreams)]
    return tuple(each for each in judge.judge(models) if not run.is_scoped or not scope.isdisjoint(each.inputs))


def _closing(reason: str) -> Closing:
    """A record holds only the reason, and any but the two fixed ones is a person's acceptance."""
    kinds = {_RECOVERED: Ending.RECOVERED, _RULE_REMOVED: Ending.RULE_REMOVED}
    return Closing(kinds.get(reason, Ending.ACCEPTED), reason)


class _Ruling:
    def __init__(self, estate: Estate, run: Run, plan: "DriftPlan[Task]") -> None:
        self._estate, self._run, self._plan = estate, run, plan
        self._columns = ColumnLineage(estate)
        self.rows: list[DriftRow] = []
        self.findings: list[Finding] = []
        self.judged: set[str] = set()
        self._undecided: set[str] = set()
        self._closings: dict[str, Closing] = {}
        self._assertions: list[Assertion] = []
        self._records: list[Record] = []

    def add_table(self, tasks: "Sequence[tuple[Task, ShardCounts]]") -> None:
        from custodian_dagster.detectors.drift.review import review

        first = tasks[0][0].monitor
        before = self._plan.baselines.get(first.owner, TableBaselines())
        reviews = [
            review(task, counts, before.monitors.get(task.monitor.label, {}), self._columns) for task, counts in tasks
        ]
        cause = None
        if first.table and any(_wants_cause(row) for each in reviews for row in each.rows):
            cause = likely_cause(self._estate, self._run, first.table)
        rows = [row for each in reviews for row in self._add_monitor(each.monitor, each.rows, cause)]

        hidden = {} if self._plan.saw_all_rules else before.monitors
        kept = hidden | {each.monitor.label: each.baselines for each in reviews}
        after = TableBaselines({label: columns for label, columns in kept.items() if columns})
        if before.pins and not after.pins:
            measured = {row.column for row in rows} & {column for _, column, _ in before.pins}
            after = replace(after, closing_reason=_RECOVERED if measured else _RULE_REMOVED)
        elif not after.pins:
            after = replace(after, closing_reason=before.closing_reason)
        if any(row.state is DriftState.DRIFTED for row in rows):
            pins = [(column, pin) for _, column, pin in after.pins]
            self.findings.append(drift_finding(self._estate, self._columns, first, pins, cause))
        if after != before:
            self._records.append(baseline_record(first.owner, first.name, after))
        if first.table and any(row.reason not in OUTAGES for row in rows):
            self.judged.add(first.table)
            # With no record, a rolling reference may already have taken in the fault of an incident that is still open.
            if after.closing_reason:
                self._closings[first.table] = _closing(after.closing_reason)
            else:
                self._undecided.add(first.table)

    def _add_monitor(self, monitor: Monitor, rows: list[DriftRow], cause: Cause | None) -> list[DriftRow]:
        if cause:
            rows = [
                replace(row, cause=cause.urn, cause_title=cause.title) if _wants_cause(row) else row for row in rows
            ]
        self.rows += rows
        if rows[0].reason not in OUTAGES:
            self.findings += filter(None, [blind_spot(self._estate, monitor, rows)])
        if monitor.table:
            self._assertions.append(drift_assertion(monitor, monitor.table, rows))
        return rows

    def add_unwatched(self, owners: frozenset[str]) -> None:
        for urn in sorted(owners & self._plan.scope) if self._plan.saw_all_rules else ():
            self.judged.add(urn)
            self._closings[urn] = _closing(_RULE_REMOVED)
            self._records.append(Record(RECORD, urn, None))

    def forget(self, urns: frozenset[str]) -> None:
        self._records += [Record(RECORD, urn, None) for urn in sorted(urns)]

    def judgement(self) -> Judgement:
        return Judgement(
            NAME,
            self._run.as_of,
            frozenset(self.judged),
            tuple(self.findings),
            undecided=frozenset(self._undecided),
            closings=self._closings | ended_outages(self.rows),
            assertions=tuple(self._assertions),
            records=tuple(self._records),
        )


def _types() -> tuple[Any, Any, Any]:
    from custodian_dagster.detectors.drift.measure.counting import DriftShard, ShardCounts
    from custodian_dagster.detectors.drift.measure.planning import Task

    return DriftPlan[Task], DriftShard, ShardCounts


# One shard at a time in a process, since an adapter is a user's code and need not be safe in threads.
detect_drift: "Sharding[DriftPlan[Task], DriftShard, ShardCounts, Detected[DriftResult]]" = Sharding(
    activity="Counting features",
    plan=_plan,
    shards=_shards,
    warehouse=_warehouse,
    read=_count,
    was_cut_off=lambda counts: bool(counts.problem and counts.problem.reason == Reason.WAREHOUSE_DOWN),
    give_up=_give_up,
    conclude=_conclude,
    types=_types,
)


DETECTOR: Detector[DriftResult] = Detector(
    name="drift",
    title="Drift",
    asset="drift_statistics",
    description="One row for each watched column: the last complete day against its reference, with PSI and KS.",
    result=DriftResult,
    detect=detect_drift,
    view=view.sections,
    json=view.as_json,
    check=Check("features_stable", "Every drift rule was measured, and no column has drifted.", view.failures),
    after=(*EXPLAINED_BY, "volume"),
    measures_the_past=True,
    kinds=("sql", "scipy"),
    reads_manifest=True,
    needs_catalog=lambda settings: not (settings.drift and all(rule.has_own_source for rule in settings.drift)),
    owns=Owned(assertions=True),
    accept=lambda request, estate, run: accept_drift(request, estate, run, lambda: DETECTOR.latest(run.settings)),
    looks=looks,
    clues=lambda result: Clues(result.judgement.findings),
)
