"""Proposing freshness rules for the most depended-on tables that have none, as text for a person to review."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from custodian_dagster.detection.names import NameIndex
from custodian_dagster.detection.proposing import comment, flow, pattern_for, waits_for_dbt
from custodian_dagster.detectors.freshness.measure.arrivals import arrived_rows
from custodian_dagster.detectors.freshness.measure.newest_rows import Probe, measure_shards, plan_shards
from custodian_dagster.detectors.freshness.measure.sql import Window
from custodian_dagster.detectors.freshness.model.promises import span
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Declaration, Measurement, Obstacle
from custodian_dagster.detectors.freshness.rules.declarations import Declared
from custodian_dagster.detectors.freshness.rules.proposals import (
    Cadence,
    is_load_time,
    likely_time_columns,
    most_depended_on,
)
from custodian_dagster.detectors.freshness.rules.replay import Replay, quiet_cadence, with_room
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import capitalized, counted, moment, some_of
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.locate import Located, Unlocated, locate_tables
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Column

_COLUMNS_TRIED = 3
_HEADER = """\
# Proposed by `custodian init`. A cadence seen in the data is not a promise: ask each table's owner.
# A rule that is commented out lacks something that only a person can say. See docs/init.md.
"""
_WAREHOUSES = """
# Read-only access lets Custodian measure the data itself. Add yours, and run `custodian init` again.
# warehouses:
#   - {platform: postgres, url: "${WAREHOUSE_URL}"}
#   - {platform: duckdb, url: "duckdb:///shop.duckdb"}
"""


@dataclass(frozen=True, slots=True)
class Proposal:
    urn: str
    match: str
    dependants: int
    columns: tuple[str, ...] = ()
    """Likely clocks, the chosen one first."""
    cadence: Cadence | None = None
    notes: tuple[str, ...] = ()
    promised: str | None = None
    """The promise that it already has. Then only its clock is proposed."""
    is_measured: bool = False
    replay: Replay | None = None
    copied: tuple[str, ...] = ()
    """The columns whose times dbt only hands on."""

    @property
    def is_complete(self) -> bool:
        return self.is_measured and bool(self.promised or self.cadence)

    @property
    def column(self) -> str | None:
        return self.columns[0] if self.columns else None

    @property
    def promise(self) -> str | None:
        if self.promised or self.cadence is None:
            return None
        return f"due {self.cadence.due}" if self.cadence.due else f"every {self.cadence.every}"

    @property
    def rule(self) -> dict[str, str]:
        rule = {"match": self.match, "column": self.column or "?"}
        if self.promised:
            return rule
        if self.cadence and self.cadence.due:
            return rule | {"due": self.cadence.due}
        return rule | {"every": (self.cadence and self.cadence.every) or "?"}


def propose_rules(
    estate: Estate,
    scope: frozenset[str],
    declared: Declared,
    warehouses: Sequence[WarehouseSettings],
    as_of: datetime,
    limit: int,
) -> list[Proposal]:
    platforms = {warehouse.platform for warehouse in warehouses}
    open_tables = [
        urn
        for urn in sorted(set(map(estate.lineage.primary, scope)))
        if urn not in declared.promised_by_rule
        and _is_incomplete(declared.tables.get(urn))
        and not any(member.deprecation for member in estate.table(urn))
    ]
    reachable = [urn for urn in open_tables if estate.entities[urn].platform in platforms]
    ranked = most_depended_on(estate, reachable or open_tables, limit)
    places = locate_tables([estate.entities[urn] for urn, _ in ranked], estate, warehouses)
    names = NameIndex(estate)
    proposals = {
        urn: Proposal(
            urn,
            pattern_for(urn, estate, names),
            dependants,
            columns,
            promised=_promised(declared.tables.get(urn)),
            copied=_copied(urn, columns, estate),
        )
        for urn, dependants in ranked
        for columns in [_columns(urn, places[urn], estate)]
    }
    probes = [
        (place.warehouse, Probe(f"{urn} {column}", place.table, ColumnClock(column)))
        for urn, place in places.items()
        if isinstance(place, Located)
        for column in proposals[urn].columns[:_COLUMNS_TRIED]
    ]
    outcomes = measure_shards(plan_shards(probes, Window(as_of, as_of, as_of + timedelta(minutes=5))))
    by_table = {
        urn: {column: found for column in proposal.columns if (found := outcomes.get(f"{urn} {column}"))}
        for urn, proposal in proposals.items()
    }
    measured = [_with_evidence(proposal, places[urn], by_table[urn], as_of) for urn, proposal in proposals.items()]
    promised = {each.urn for each in measured if each.is_complete}
    promised |= {urn for urn, found in declared.tables.items() if found.promise}
    return [_after_its_sources(each, promised, estate) for each in measured]


def _after_its_sources(proposal: Proposal, promised: set[str], estate: Estate) -> Proposal:
    """A table that turned stale before the source that it waits for would be taken for the cause."""
    is_guess = proposal.replay is not None and proposal.replay.assumes_nightly_load
    if proposal.cadence and is_guess and not promised.isdisjoint(estate.lineage.upstream(proposal.urn)):
        return replace(proposal, cadence=with_room(proposal.cadence))
    return proposal


def _promised(declaration: Declaration | None) -> str | None:
    return f"{declaration.promise}, by {declaration.source}" if declaration and declaration.promise else None


def _is_incomplete(declaration: Declaration | None) -> bool:
    """A declaration with neither a promise nor a clock is an exemption, or a promise that needs mending."""
    return declaration is None or (declaration.promise is None) != (declaration.clock is None)


def _columns(urn: str, place: Located | Unlocated, estate: Estate) -> tuple[str, ...]:
    if isinstance(place, Located):
        return tuple(likely_time_columns((column.name, column.kind.is_time) for column in place.table.columns))
    listed = next((columns for member in estate.table(urn) if (columns := member.columns)), ())
    return tuple(likely_time_columns((column.name, column.kind in ("date", "time")) for column in listed))


def _copied(urn: str, columns: Sequence[str], estate: Estate) -> tuple[str, ...]:
    """A load time is the table's own only if no table above it has one."""
    if not waits_for_dbt(urn, estate):
        return ()
    above = (member for table in estate.lineage.upstream(urn) for member in estate.table(table))
    is_handed_on = any(is_load_time(column.name) for member in above for column in member.columns or ())
    return tuple(column for column in columns if is_handed_on or not is_load_time(column))


def _with_evidence(
    proposal: Proposal, place: Located | Unlocated, outcomes: dict[str, Measurement | Obstacle], as_of: datetime
) -> Proposal:
    if isinstance(place, Unlocated):
        return replace(proposal, notes=(f"Not measured: {place.detail.rstrip('.')}.",))
    attempts = (
        _by_column(proposal, place, column, found, as_of)
        for name, found in outcomes.items()
        if isinstance(found, Measurement) and found.newest and (column := place.table.column(name))
    )
    if first := next(attempts, None):
        return first if first.is_complete else next((each for each in attempts if each.is_complete), first)
    why = next((found.detail for found in outcomes.values() if isinstance(found, Obstacle)), None)
    if any(isinstance(found, Measurement) and found.unreadable_rows for found in outcomes.values()):
        why = "its times need a `format`, such as %m/%d/%Y"
    return replace(proposal, notes=(f"Not measured: {(why or 'no column with a time was found').rstrip('.')}.",))


def _by_column(proposal: Proposal, place: Located, column: Column, found: Measurement, as_of: datetime) -> Proposal:
    assert found.newest is not None
    others = tuple(other for other in proposal.columns if other != column.name)
    proposal = replace(proposal, columns=(column.name, *others))
    notes = [f"Newest {found.day or moment(found.newest)}, {span(max(as_of - found.newest, timedelta(0)))} ago."]
    notes += [f"{capitalized(note)}." for note in found.notes]
    try:
        with open_warehouse(place.warehouse) as warehouse:
            rows = arrived_rows(warehouse, place.table, column, TimeSpec(), min(found.newest, as_of))
    except (QueryFailed, WarehouseDown) as error:
        rows = {}
        notes.append(f"Its history could not be read: {str(error).rstrip('.')}.")
    if found.future_rows:
        # A wrong zone puts some hours of rows in the future, and no more.
        if found.future_rows > sum(count for time, count in rows.items() if time >= found.newest - timedelta(days=2)):
            return replace(proposal, notes=("Its dates run into the future, as a calendar's do: they are no clock.",))
        notes.append(f"{counted(found.future_rows, 'row')} dated later were left out: check the zone.")
    cadence, replay = quiet_cadence(rows, column.name, found, as_of, is_copied=column.name in proposal.copied)
    seen = f"Rows arrive {cadence.words}." if cadence else "Its rows show no cadence that would have stayed quiet."
    if cadence and replay:
        notes.append(f"It would have fired {replay}.")
        if replay.assumes_nightly_load:
            notes.append("These may not be times of loads, so it allows for a load by noon (UTC) of the next day.")
        if not cadence.is_kept(found.newest, as_of):
            seen = f"Rows arrived {cadence.words}, and have stopped: it would be stale now."
            # Events may simply have ended, or be loaded with a longer lag. Loads that stop are a fault.
            cadence = cadence if is_load_time(column.name) else None
    return replace(
        proposal, cadence=cadence, notes=(seen, *notes), is_measured=True, replay=replay if cadence else None
    )


def render_proposals(proposals: Sequence[Proposal], *, has_warehouses: bool) -> str:
    """A valid settings file."""
    lines = [_HEADER + ("" if has_warehouses else _WAREHOUSES), "freshness:"]
    for proposal in proposals:
        notes = [f"{counted(proposal.dependants, 'asset')} downstream.", *proposal.notes]
        if len(proposal.columns) > 1:
            notes.append(f"Other time columns: {some_of(list(proposal.columns[1:]))}.")
        if proposal.promised:
            notes.append(f"It is promised to be {proposal.promised}, and lacks only a clock.")
        lines += ["", f"  # {comment(' '.join(notes[:2]))}", *(f"  # {comment(note)}" for note in notes[2:])]
        lines.append(f"  {'' if proposal.is_complete else '# '}- {flow(proposal.rule)}")
    return "\n".join(lines) + "\n"
