"""Freshness from end to end: plan what to measure, measure it, and judge the outcomes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from custodian_dagster.detection.detector import Check, Clues, Detected, Detector, Wakes
from custodian_dagster.detection.idle_models import idle_models
from custodian_dagster.detection.known_roots import KnownRoots
from custodian_dagster.detection.measured import with_newest_rows
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.shards import Sharding, shard_failure
from custodian_dagster.detectors.freshness import view
from custodian_dagster.detectors.freshness.findings import Case, Ruling
from custodian_dagster.detectors.freshness.looks import looks
from custodian_dagster.detectors.freshness.measure.catalogue_clocks import read_catalogue_clocks
from custodian_dagster.detectors.freshness.measure.dbt_sources import (
    manifest_advice,
)
from custodian_dagster.detectors.freshness.measure.declarations import read_declarations
from custodian_dagster.detectors.freshness.measure.memory import FreshnessMemory
from custodian_dagster.detectors.freshness.model.labels import OWNS
from custodian_dagster.detectors.freshness.model.verdicts import (
    CatalogueClock,
    ColumnClock,
    Declaration,
    FreshnessResult,
    Measurement,
    Obstacle,
    Reason,
    State,
)
from custodian_dagster.detectors.freshness.rules.declarations import Declared
from custodian_dagster.detectors.freshness.rules.staleness import caveats, judge_freshness, lookback_bound
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.families import shard_leaders
from custodian_dagster.model.investigation import AllClear
from custodian_dagster.settings import Settings
from custodian_dagster.warehouse.concurrency import SHARDS_AT_ONCE
from custodian_dagster.writeback.watermarks import why_behind

if TYPE_CHECKING:
    from custodian_dagster.detectors.freshness.measure.newest_rows import Shard

Outcomes = Mapping[str, Measurement | Obstacle]
_Shard = TypeVar("_Shard")
_SHARD_BEFORE = "the shard before "

_PROBLEMS = {
    "no_warehouse": Reason.NO_WAREHOUSE,
    "warehouse_down": Reason.WAREHOUSE_DOWN,
    "not_found": Reason.NOT_IN_WAREHOUSE,
    "ambiguous": Reason.AMBIGUOUS,
}


@dataclass(frozen=True)
class FreshnessPlan(Generic[_Shard]):
    """All that is settled before any table is read. Its shards can be measured anywhere."""

    declared: Declared
    scope: frozenset[str]
    tables: tuple[str, ...]
    settled: Outcomes
    """Outcomes that need no query: catalogue clocks, and tables that cannot be found."""
    shards: tuple[_Shard, ...]
    dbt_problem: str | None
    follows: Mapping[str, str] = field(default_factory=dict)
    """For a partition or an older date shard, the table whose verdict it takes."""


def _plan(estate: Estate, run: Run) -> "FreshnessPlan[Shard]":
    declared, dbt_problem = read_declarations(estate, run.settings)
    scope = run.in_scope(estate)
    tables = _tables_to_look_at(estate, scope, declared)
    promised = {urn: found for urn, found in declared.tables.items() if found.promise}
    by_column = {urn: found for urn, found in promised.items() if isinstance(found.clock, ColumnClock)}
    # A retired table speaks for no family.
    leading = {urn for urn in promised if not any(member.deprecation for member in estate.table(urn))}
    if by_column.keys().isdisjoint(tables):
        shards: tuple[Shard, ...] = ()
        unlocated: Outcomes = {}
        leaders = shard_leaders(estate, leading, run.as_of.date())
    else:
        shards, unlocated, leaders = _plan_queries(tables, leading, by_column, estate, run)
    follows = {urn: leaders[urn] for urn in tables if leaders.get(urn, urn) != urn}
    tables = tuple(dict.fromkeys([*tables, *follows.values()]))
    clocks = {urn: promised[urn].clock for urn in tables if urn in promised and urn not in follows}
    by_catalogue = {urn: clock for urn, clock in clocks.items() if isinstance(clock, CatalogueClock)}
    cutoff = run.as_of + run.settings.freshness_options.skew
    settled = read_catalogue_clocks(by_catalogue, estate, run.catalog, cutoff)
    return FreshnessPlan(declared, scope, tables, {**settled, **unlocated}, shards, dbt_problem, follows)


def _measure(shard: "Shard") -> Outcomes:
    from custodian_dagster.detectors.freshness.measure.newest_rows import measure_shard

    return measure_shard(shard)


def _lost_warehouse(outcomes: Outcomes) -> bool:
    return any(isinstance(each, Obstacle) and each.reason is Reason.WAREHOUSE_DOWN for each in outcomes.values())


def _give_up(shard: "Shard", why: str) -> Outcomes:
    label = shard.warehouse.label
    return {probe.key: Obstacle(Reason.SHARD_FAILED, shard_failure(label, why), label) for probe in shard.probes}


def _conclude(
    plan: "FreshnessPlan[Shard]", by_shard: Sequence[Outcomes], estate: Estate, run: Run
) -> Detected[FreshnessResult]:
    memory = FreshnessMemory(run)
    outcomes = {urn: outcome for each in (plan.settled, *by_shard) for urn, outcome in each.items()}
    places = {probe.key: f"{probe.table} in {shard.warehouse.label}" for shard in plan.shards for probe in shard.probes}
    labels = {probe.key: shard.warehouse.label for shard in plan.shards for probe in shard.probes}
    for key in [key for key in outcomes if key.startswith(_SHARD_BEFORE)]:
        before, urn = outcomes.pop(key), key.removeprefix(_SHARD_BEFORE)
        if isinstance(newest := outcomes[urn], Measurement) and newest.newest is None:
            outcomes[urn], places[urn] = before, places[key]
    cases = {}
    for urn in plan.tables:
        declaration, outcome = plan.declared.tables.get(urn), outcomes.get(urn)
        if urn in plan.follows:
            cases[urn] = Case(None, judge_freshness(None, None, run.as_of), follows=plan.follows[urn])
        elif isinstance(outcome, Measurement):
            verdict = judge_freshness(declaration, outcome, run.as_of, memory.sighting(estate.table(urn)))
            last = memory.last_stale(estate.table(urn)) if verdict.state is State.UNMEASURED else None
            notes = tuple(caveats(outcome))
            cases[urn] = Case(
                declaration,
                verdict,
                places.get(urn),
                notes,
                outcome.future_rows,
                last_stale=last,
                read_warehouse=labels.get(urn, ""),
            )
        elif outcome:
            verdict, last = judge_freshness(declaration, outcome, run.as_of), memory.last_stale(estate.table(urn))
            cases[urn] = Case(
                declaration, verdict, places.get(urn), unread_warehouse=outcome.warehouse, last_stale=last
            )
        else:
            cases[urn] = Case(declaration, judge_freshness(declaration, None, run.as_of))
    keep = memory.to_keep(
        {urn: (seen, cases[urn].verdict) for urn, seen in outcomes.items() if isinstance(seen, Measurement)}, estate
    )
    keep |= with_newest_rows(run.state, _newest_rows(cases, run), run.as_of)
    known = KnownRoots("freshness", estate, run)
    ruling = Ruling(estate, cases, plan.scope, plan.declared.unmatched, known.standing, idle_models(run.state))
    if not why_behind(run.state, "freshness", run.as_of, run.now):
        keep |= known.to_keep(ruling.roots, cases)
    judgement = ruling.judgement(
        run.as_of,
        saw_all_declarations=estate.coverage.complete and not plan.dbt_problem,
        notices=[plan.dbt_problem] if plan.dbt_problem else _dbt_advice(cases, estate, run.settings),
    )
    return Detected(FreshnessResult(ruling.rows(), judgement), keep)


def _dbt_advice(cases: Mapping[str, Case], estate: Estate, settings: Settings) -> list[str]:
    if settings.dbt.manifest_path or not settings.freshness_options.dbt:
        return []
    # A server keeps none of dbt's promises. The embedded catalogue has them all, but not every clock.
    unserved = [
        urn
        for urn, case in cases.items()
        if (case.verdict.reason is Reason.NO_CLOCK if case.declaration else settings.uses_server)
    ]
    return manifest_advice(estate, unserved)


def _newest_rows(cases: Mapping[str, Case], run: Run) -> dict[str, datetime]:
    """For the deadness score: only what was measured in the data, and over all of the table's rows."""
    return {
        urn: min(case.verdict.newest, run.as_of)
        for urn, case in cases.items()
        if case.verdict.newest
        and case.declaration
        and isinstance(case.declaration.clock, ColumnClock)
        and not case.declaration.clock.where
    }


def _tables_to_look_at(estate: Estate, scope: frozenset[str], declared: Declared) -> tuple[str, ...]:
    """Those in scope, and the declared ones that may be their roots or their echoes."""
    lineage = estate.lineage
    inside = [lineage.primary(entity.urn) for entity in estate.datasets if entity.urn in scope]
    if len(scope) < len(estate.datasets):
        related = lineage.upstream(*scope).keys() | lineage.downstream(*scope).keys()
        inside += [urn for urn in declared.tables if urn in related]
    return tuple(dict.fromkeys(inside))


def _plan_queries(
    tables: Sequence[str], leading: Collection[str], declarations: Mapping[str, Declaration], estate: Estate, run: Run
) -> "tuple[tuple[Shard, ...], dict[str, Obstacle], dict[str, str]]":
    # A run that measures no column never loads sqlglot or a driver.
    from custodian_dagster.detectors.freshness.measure.families import find_targets
    from custodian_dagster.detectors.freshness.measure.newest_rows import Probe, plan_shards
    from custodian_dagster.detectors.freshness.measure.sql import Window
    from custodian_dagster.warehouse.locate import Located

    probes, obstacles = [], {}
    targets = find_targets(estate, tables, leading, declarations, run.settings.warehouses, run.as_of.date())
    for urn, place in targets.places.items():
        declaration = declarations[urn]
        assert isinstance(declaration.clock, ColumnClock)
        if isinstance(place, Located):
            since = lookback_bound(declaration, run.as_of)
            for key, table in zip((urn, _SHARD_BEFORE + urn), targets.stand_ins[urn], strict=False):
                probes.append((place.warehouse, Probe(key, table, declaration.clock, since)))
        else:
            reason = _PROBLEMS[place.problem]
            down = place.warehouse.label if place.warehouse and reason is Reason.WAREHOUSE_DOWN else ""
            obstacles[urn] = Obstacle(reason, place.detail, down)
    skew = run.settings.freshness_options.skew
    window = Window(run.as_of, cutoff=run.as_of + skew, future=max(run.as_of, run.now) + skew)
    return tuple(plan_shards(probes, window)), obstacles, targets.leaders


def _types() -> tuple[Any, Any, Any]:
    from custodian_dagster.detectors.freshness.measure.newest_rows import Shard

    return FreshnessPlan[Shard], Shard, Outcomes


def _clues(result: FreshnessResult) -> Clues:
    fresh = (row for row in result.rows if row.state is State.FRESH)
    all_clears = (AllClear(row.urn, "Custodian last measured it fresh", row.newest) for row in fresh if row.urn)
    return Clues(result.judgement.findings, all_clears)


def _has_promise_properties(settings: Settings) -> bool:
    return bool(settings.freshness_options.promise_property or settings.freshness_options.column_property)


detect_freshness: "Sharding[FreshnessPlan[Shard], Shard, Outcomes, Detected[FreshnessResult]]" = Sharding(
    activity="Measuring freshness",
    plan=_plan,
    shards=lambda plan: plan.shards,
    warehouse=lambda shard: shard.warehouse,
    read=_measure,
    was_cut_off=_lost_warehouse,
    give_up=_give_up,
    conclude=_conclude,
    types=_types,
    threads=SHARDS_AT_ONCE,
)


DETECTOR = Detector(
    name="freshness",
    title="Freshness",
    asset="freshness_measurements",
    echo="is stale",
    description="One row for each dataset and unmatched rule: its promise beside the age of its data, and the clock.",
    result=FreshnessResult,
    detect=detect_freshness,
    view=view.sections,
    json=view.as_json,
    check=Check("data_fresh", "No table is older than promised, and every warehouse could be reached.", view.failures),
    measures_the_past=True,
    kinds=("python", "sql"),
    reads_manifest=True,
    owns=OWNS,
    # Data turns stale with no trace in the catalogue, but a promise can be declared there.
    wakes_on=Wakes(frozenset({("dataset", "structuredProperties")}), applies=_has_promise_properties),
    looks=looks,
    clues=_clues,
    facts_for_llm=lambda finding: finding.facts,
)
