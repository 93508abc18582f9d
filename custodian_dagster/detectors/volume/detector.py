"""Volume from end to end: plan what to count, count it, and judge the counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from custodian_dagster.detection.departures import departures
from custodian_dagster.detection.detector import Check, Clues, Detected, Detector, Wakes
from custodian_dagster.detection.known_roots import KnownRoots
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.shards import Sharding, shard_failure
from custodian_dagster.detectors.freshness.model.verdicts import Reason
from custodian_dagster.detectors.volume import view
from custodian_dagster.detectors.volume.acceptance import accept_volume
from custodian_dagster.detectors.volume.findings import NAME, Ruling, baseline_record
from custodian_dagster.detectors.volume.looks import looks
from custodian_dagster.detectors.volume.measure.memory import VolumeMemory
from custodian_dagster.detectors.volume.measure.monitors import Monitors, read_monitors, with_known_keys
from custodian_dagster.detectors.volume.model.counts import Counts, Uncounted
from custodian_dagster.detectors.volume.model.monitors import Monitor
from custodian_dagster.detectors.volume.model.verdicts import VolumeResult
from custodian_dagster.detectors.volume.review import Reviewer
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.labels import Owned
from custodian_dagster.warehouse.concurrency import SHARDS_AT_ONCE
from custodian_dagster.writeback.watermarks import why_behind

# A run that counts nothing never loads sqlglot or a driver.
if TYPE_CHECKING:
    from custodian_dagster.detectors.volume.measure.counting import VolumeShard

_Shard = TypeVar("_Shard")


class Outcomes(NamedTuple):
    """By table. Apart, since a shard's file is read by its types."""

    counted: Mapping[str, Counts]
    uncounted: Mapping[str, Uncounted]


@dataclass(frozen=True)
class VolumePlan(Generic[_Shard]):
    """All that is settled before any row is counted."""

    scope: frozenset[str]
    monitors: Monitors
    """Of the tables in scope, and of those that may be their roots or their echoes."""
    unlocated: Mapping[str, Uncounted]
    shards: tuple[_Shard, ...]


def _plan(estate: Estate, run: Run) -> "VolumePlan[VolumeShard]":
    scope, monitors = run.in_scope(estate), read_monitors(estate, run.settings)
    tables = monitors.by_table
    if tables and len(scope) < len(estate.datasets):
        lineage = estate.lineage
        related = {*map(lineage.primary, scope), *lineage.upstream(*scope), *lineage.downstream(*scope)}
        tables = {urn: monitor for urn, monitor in tables.items() if urn in related}
    tables = with_known_keys(tables, estate, run.catalog)
    # A rule that fits no table is in no scope.
    monitors = replace(monitors, by_table=tables, unmatched=[] if run.scope else monitors.unmatched)
    return VolumePlan(scope, monitors, *(_plan_queries(tables, estate, run) if tables else ({}, ())))


def _plan_queries(
    monitors: Mapping[str, Monitor], estate: Estate, run: Run
) -> "tuple[dict[str, Uncounted], tuple[VolumeShard, ...]]":
    from custodian_dagster.detectors.volume.measure.counting import Probe, plan_shards
    from custodian_dagster.warehouse.locate import Located, Problem, locate_tables

    probes, unlocated = [], {}
    for urn, place in locate_tables(
        [estate.entities[urn] for urn in monitors], estate, run.settings.warehouses
    ).items():
        if isinstance(place, Located):
            probes.append((place.warehouse, Probe(urn, place.table, monitors[urn].query)))
        else:
            down = place.warehouse.label if place.warehouse and place.problem is Problem.WAREHOUSE_DOWN else ""
            unlocated[urn] = Uncounted(place.problem.value, place.detail, down)
    return unlocated, tuple(plan_shards(probes, run.as_of))


def _count(shard: "VolumeShard") -> Outcomes:
    from custodian_dagster.detectors.volume.measure.counting import count_shard

    found = count_shard(shard).items()
    return Outcomes(
        {urn: each for urn, each in found if isinstance(each, Counts)},
        {urn: each for urn, each in found if isinstance(each, Uncounted)},
    )


def _lost_warehouse(outcomes: Outcomes) -> bool:
    return any(each.reason == Reason.WAREHOUSE_DOWN for each in outcomes.uncounted.values())


def _give_up(shard: "VolumeShard", why: str) -> Outcomes:
    label = shard.warehouse.label
    failed = Uncounted(Reason.SHARD_FAILED.value, shard_failure(label, why), label)
    return Outcomes({}, {probe.key: failed for probe in shard.probes})


def _types() -> tuple[Any, Any, Any]:
    from custodian_dagster.detectors.volume.measure.counting import VolumeShard

    return VolumePlan[VolumeShard], VolumeShard, Outcomes


def _conclude(plan: VolumePlan[Any], by_shard: Sequence[Outcomes], estate: Estate, run: Run) -> Detected[VolumeResult]:
    monitors, memory = plan.monitors, VolumeMemory(run, write=run.write)
    outcomes: dict[str, Counts | Uncounted] = dict(plan.unlocated)
    for counted, uncounted in by_shard:
        outcomes |= {**counted, **uncounted}
    reviewer, known = Reviewer(run, memory, monitors.are_all), KnownRoots(NAME, estate, run)
    ruling = Ruling(estate, reviewer.cases(monitors.by_table, outcomes, estate), plan.scope, known.standing)
    unwatched = (memory.tables & plan.scope) - monitors.by_table.keys() if monitors.are_all else set()
    freshness = run.earlier.get("freshness")
    told = [finding.obstacle for finding in (freshness.judgement.findings if freshness else ())]
    judgement = ruling.judgement(run.as_of, memory.records, sorted(unwatched), monitors.unmatched, told)
    departed = departures(NAME, memory.tables, estate, run)
    forgotten = (baseline_record(urn, estate.name(urn), None) for urn in sorted(departed.long_gone))
    result = VolumeResult(
        ruling.rows(monitors.unmatched, run.as_of.date() - timedelta(days=1)),
        replace(judgement, records=(*judgement.records, *forgotten)),
    )
    keep = departed.keep | memory.to_keep(reviewer.seen, departed.long_gone)
    if not why_behind(run.state, NAME, run.as_of, run.now):
        keep |= known.to_keep(ruling.roots, monitors.by_table)
    return Detected(result, keep)


detect_volume: "Sharding[VolumePlan[VolumeShard], VolumeShard, Outcomes, Detected[VolumeResult]]" = Sharding(
    activity="Counting rows",
    plan=_plan,
    shards=lambda plan: plan.shards,
    warehouse=lambda shard: shard.warehouse,
    read=_count,
    was_cut_off=_lost_warehouse,
    give_up=_give_up,
    conclude=_conclude,
    types=_types,
    threads=SHARDS_AT_ONCE,
)


DETECTOR: Detector[VolumeResult] = Detector(
    name=NAME,
    title="Volume",
    asset="volume_measurements",
    echo="has an unusual number of rows",
    description="One row for each counted table: the rows of its last complete day beside those expected.",
    result=VolumeResult,
    detect=detect_volume,
    view=view.sections,
    json=view.as_json,
    check=Check("volume_expected", "Each table has its usual rows, with no key repeated.", view.failures),
    after=("freshness",),
    kinds=("python", "sql"),
    reads_manifest=True,
    measures_the_past=True,
    owns=Owned(assertions=True),
    wakes_on=Wakes(on_failure=True),
    accept=accept_volume,
    looks=looks,
    clues=lambda result: Clues(result.judgement.findings),
)
