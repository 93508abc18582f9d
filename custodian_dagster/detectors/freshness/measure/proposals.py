"""Proposing freshness rules for the most depended-on tables that have none, as text for a person to review."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import yaml

from custodian_dagster.detection.names import NameIndex
from custodian_dagster.detectors.freshness.measure.arrivals import arrivals
from custodian_dagster.detectors.freshness.measure.newest_rows import Probe, measure_shards, plan_shards
from custodian_dagster.detectors.freshness.measure.sql import Window
from custodian_dagster.detectors.freshness.model.promises import span
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Declaration, Measurement, Obstacle
from custodian_dagster.detectors.freshness.rules.declarations import Declared
from custodian_dagster.detectors.freshness.rules.proposals import (
    Cadence,
    cadence_of,
    likely_time_columns,
    most_depended_on,
)
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import counted, moment, one_line, some_of
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.locate import Located, Unlocated, locate_tables
from custodian_dagster.warehouse.opening import open_warehouse

_COLUMNS_TRIED = 3
_HEADER = """\
# Proposed by `custodian init`. A cadence seen in the data is not a promise: ask each table's owner.
# A rule that is commented out lacks something that only a person can say. See docs/freshness.md.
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
            _match(urn, estate, names),
            dependants,
            _columns(urn, places[urn], estate),
            promised=_promised(declared.tables.get(urn)),
        )
        for urn, dependants in ranked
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
    return [_with_evidence(proposal, places[urn], by_table[urn], as_of) for urn, proposal in proposals.items()]


def _promised(declaration: Declaration | None) -> str | None:
    return f"{declaration.promise}, by {declaration.source}" if declaration and declaration.promise else None


def _is_incomplete(declaration: Declaration | None) -> bool:
    """A declaration with neither a promise nor a clock is an exemption, or a promise that needs mending."""
    return declaration is None or (declaration.promise is None) != (declaration.clock is None)


def _match(urn: str, estate: Estate, names: NameIndex) -> str:
    """The name, unless as a pattern it would take in another table."""
    name = estate.name(urn)
    return name if {estate.lineage.primary(entity.urn) for entity in names.matching(name)} == {urn} else urn


def _columns(urn: str, place: Located | Unlocated, estate: Estate) -> tuple[str, ...]:
    if isinstance(place, Located):
        return tuple(likely_time_columns((column.name, column.kind.is_time) for column in place.table.columns))
    listed = next((columns for member in estate.table(urn) if (columns := member.columns)), ())
    return tuple(likely_time_columns((column.name, column.kind in ("date", "time")) for column in listed))


def _with_evidence(
    proposal: Proposal, place: Located | Unlocated, outcomes: dict[str, Measurement | Obstacle], as_of: datetime
) -> Proposal:
    if isinstance(place, Unlocated):
        return replace(proposal, notes=(f"Not measured: {place.detail.rstrip('.')}.",))
    for name, found in outcomes.items():
        if not isinstance(found, Measurement) or found.newest is None or not (column := place.table.column(name)):
            continue
        notes = [f"Newest {found.day or moment(found.newest)}, {span(max(as_of - found.newest, timedelta(0)))} ago."]
        notes += [f"{note[0].upper()}{note[1:]}." for note in found.notes]
        if found.future_rows:
            notes.append(f"{counted(found.future_rows, 'row')} dated later were left out: check the zone.")
        try:
            with open_warehouse(place.warehouse) as warehouse:
                times = arrivals(warehouse, place.table, column, TimeSpec(), min(found.newest, as_of))
        except (QueryFailed, WarehouseDown) as error:
            times = []
            notes.append(f"Its history could not be read: {str(error).rstrip('.')}.")
        cadence = cadence_of(times, in_days=found.day is not None)
        seen = f"Rows arrive {cadence.words}." if cadence else "Its rows show no cadence."
        if cadence and not cadence.is_kept(found.newest, as_of):
            seen = f"Rows arrived {cadence.words}, and have stopped: it would be stale now."
        others = tuple(other for other in proposal.columns if other != name)
        return replace(proposal, columns=(name, *others), cadence=cadence, notes=(seen, *notes), is_measured=True)
    why = next((found.detail for found in outcomes.values() if isinstance(found, Obstacle)), None)
    if any(isinstance(found, Measurement) and found.unreadable_rows for found in outcomes.values()):
        why = "its times need a `format`, such as %m/%d/%Y"
    return replace(proposal, notes=(f"Not measured: {(why or 'no column with a time was found').rstrip('.')}.",))


def render_proposals(proposals: Sequence[Proposal], *, has_warehouses: bool) -> str:
    """A valid settings file."""
    lines = [_HEADER + ("" if has_warehouses else _WAREHOUSES), "freshness:"]
    for proposal in proposals:
        notes = [f"{counted(proposal.dependants, 'asset')} downstream.", *proposal.notes]
        if len(proposal.columns) > 1:
            notes.append(f"Other time columns: {some_of(list(proposal.columns[1:]))}.")
        rule = {"match": proposal.match, "column": proposal.column or "?"}
        if proposal.promised:
            notes.append(f"It is promised to be {proposal.promised}, and lacks only a clock.")
        elif proposal.cadence and proposal.cadence.due:
            rule["due"] = proposal.cadence.due
        else:
            rule["every"] = (proposal.cadence and proposal.cadence.every) or "?"
        lines += ["", f"  # {_comment(' '.join(notes[:2]))}", *(f"  # {_comment(note)}" for note in notes[2:])]
        lines.append(f"  {'' if proposal.is_complete else '# '}- {_flow(rule)}")
    return "\n".join(lines) + "\n"


def _comment(text: str) -> str:
    return "".join(char if char.isprintable() else "\ufffd" for char in one_line(text))


def _flow(rule: dict[str, str]) -> str:
    """One line of YAML, in which no name can end the line or be taken for a variable."""

    def scalar(text: str) -> str:
        plain = text.replace(".", "_").isidentifier() or text[:-1].isdigit()
        if plain and yaml.safe_load(text) == text:
            return text
        escaped = re.sub(r"\$\{\w+\}", r"$\g<0>", text)
        return yaml.safe_dump(escaped, default_style='"', width=2**31, allow_unicode=True).strip()

    return "{" + ", ".join(f"{key}: {scalar(value)}" for key, value in rule.items()) + "}"
