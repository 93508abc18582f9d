"""Turns one monitor's counts into its rows and its columns' next baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from custodian_dagster.detection.features import ColumnLineage
from custodian_dagster.detectors.drift.findings import describe_days
from custodian_dagster.detectors.drift.measure.counting import DriftShard, ShardCounts
from custodian_dagster.detectors.drift.measure.planning import Task
from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline, spans
from custodian_dagster.detectors.drift.model.verdicts import (
    ColumnVerdict,
    DriftRow,
    DriftState,
    NotMeasurable,
    ReferenceChoice,
)
from custodian_dagster.detectors.drift.rules.baselines import advance
from custodian_dagster.detectors.drift.rules.judging import judge_drift
from custodian_dagster.detectors.drift.rules.monitors import Monitor
from custodian_dagster.detectors.drift.settings import DriftRule

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SHARED_FIELDS = {field.name for field in fields(ColumnVerdict)} & {field.name for field in fields(DriftRow)}


@dataclass(frozen=True, slots=True)
class Review:
    monitor: Monitor
    rows: list[DriftRow]
    baselines: dict[str, ColumnBaseline]


def review(task: Task, counted: ShardCounts, baselines: Mapping[str, ColumnBaseline], columns: ColumnLineage) -> Review:
    monitor, shard = task.monitor, task.shard
    following = {column: baseline for column, baseline in baselines.items() if monitor.covers(column)}
    blank = DriftRow(monitor.table, monitor.name, None, DriftState.UNMEASURED, task.day, monitor.label)
    if not isinstance(shard, DriftShard) or (counted.problem and not counted.names):
        problem = counted.problem
        assert problem is not None
        since = min((baseline.pin.since for baseline in following.values() if baseline.pin), default=None)
        return Review(monitor, [replace(blank, reason=problem.reason, detail=problem.detail, since=since)], following)

    choices = {name: shard.own_references.get(name, shard.reference) for name in counted.names}
    fixed = frozenset(name for name, choice in choices.items() if choice.fixed)
    verdicts = {verdict.column: verdict for verdict in judge_drift(counted.counts, monitor.rule, fixed_reference=fixed)}
    features = columns.features_of(monitor.table, counted.names) if monitor.table else {}
    rows = []
    for name, choice in choices.items():
        verdict = verdicts.get(name) or _unmeasured(name, counted.problem or counted.column_problems[name])
        reference = _reference_name(monitor.rule, choice) + _on(verdict.weekdays)
        baseline = advance(
            following.get(name, ColumnBaseline()), verdict, choice, task.day, monitor.rule.reference_days, reference
        )
        following[name] = baseline
        rows.append(
            replace(
                blank,
                **{field: getattr(verdict, field) for field in _SHARED_FIELDS},
                reference=reference,
                since=baseline.pin.since if baseline.pin and baseline.pin.since <= task.day else None,
                features=tuple(
                    urn for urn, column in features.items() if column and column.casefold() == name.casefold()
                ),
            )
        )
    return Review(
        monitor, rows, {name: baseline for name, baseline in following.items() if baseline != ColumnBaseline()}
    )


def _unmeasured(column: str, problem: NotMeasurable) -> ColumnVerdict:
    return ColumnVerdict(column, DriftState.UNMEASURED, problem.reason, problem.detail)


def _on(weekdays: tuple[int, ...]) -> str:
    return f", on {' '.join(_WEEKDAYS[each] for each in weekdays)}" if weekdays else ""


def _reference_name(rule: DriftRule, choice: ReferenceChoice) -> str:
    given = rule.reference
    if not (choice.separate and given):
        return describe_days(spans(choice.days))
    name = given.table or (given.path.name if given.path else "the reference query")
    return f"{name}, {given.start} to {given.end}" if given.start else name
