"""Partitions follow their parent, and date shards share one verdict."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.detectors.sweep.model.evidence import Family, WarehouseFacts
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.families import shard_families

PARTITION = "partition"
_NEEDED = (Verdict.IN_USE, Verdict.SPARED)
_STRONGEST_FIRST = (*_NEEDED, Verdict.UNKNOWN, Verdict.ORPHAN)


def all_families(estate: Estate, warehouse: WarehouseFacts) -> list[Family]:
    partitions = {urn for family in warehouse.families for urn in family.members}
    shards = shard_families(estate, (urn for urn in estate.primaries if urn not in partitions))
    return [*warehouse.families, *map(Family, shards)]


def with_kin(tables: Collection[str], families: Iterable[Family]) -> set[str]:
    """These tables, and those that their verdicts rest on."""
    found = set(tables)
    for family in families:
        if family.parent in tables or any(urn in tables for urn in family.members):
            found.update(family.members, filter(None, [family.parent]))
    return found


def follow_families(estate: Estate, rows: Sequence[Deadness], warehouse: WarehouseFacts) -> list[Deadness]:
    own = {row.table: row for row in rows if row.urn == row.table}
    changed: dict[str, Deadness] = {}
    for family in all_families(estate, warehouse):
        members = [own[urn] for urn in family.members if urn in own and own[urn].verdict is not Verdict.RETIRED]
        stored = warehouse.tables.get(members[0].urn) if members else None
        if stored and stored.partition_of:
            parent = estate.name(family.parent) if family.parent else stored.partition_of
            changed |= _partitions(members, parent, own.get(family.parent or ""))
        elif members:
            changed |= _shards(members)
    return [_as(row, changed[row.table]) if row.table in changed else row for row in rows]


def _as(row: Deadness, table: Deadness) -> Deadness:
    return replace(table, urn=row.urn, name=row.name)


def _partitions(members: list[Deadness], name: str, parent: Deadness | None) -> Mapping[str, Deadness]:
    sentence = f"It is a partition of {name}, and stays or goes with it."
    changed = {row.urn: _spared(row, sentence) for row in members if row.verdict is not Verdict.IN_USE}
    # Dropping the parent would drop them all. What the parent's own evidence says of them is not said again.
    needed = [row for row in members if row.verdict in _NEEDED]
    if parent and parent.verdict not in (*_NEEDED, Verdict.RETIRED) and needed:
        changed[parent.urn] = _spared(parent, f"Its partition {needed[0].name} is needed.", needed[0])
    return changed


def _shards(members: list[Deadness]) -> Mapping[str, Deadness]:
    lead = next((row for verdict in _STRONGEST_FIRST for row in members if row.verdict is verdict), None)
    if lead is None:
        return {row.urn: replace(row, family=members[0].urn) for row in members}
    sentence = f"It is a date shard, judged with {lead.name}."
    if lead.verdict in _NEEDED:
        return {row.urn: _spared(row, sentence, lead) for row in members if row.verdict not in _NEEDED}
    return {
        row.urn: replace(row, verdict=lead.verdict, reasons=lead.reasons, evidence=(sentence, *lead.evidence), frees=())
        for row in members
        if row.verdict is Verdict.CANDIDATE
    }


def _spared(row: Deadness, sentence: str, because: Deadness | None = None) -> Deadness:
    source = because or (row if row.verdict is Verdict.SPARED else None)
    reasons, evidence = (source.reasons, source.evidence) if source else ((), ())
    is_depended_on = because is None or because.verdict is Verdict.IN_USE or because.dependants
    return replace(
        row,
        verdict=Verdict.SPARED,
        reasons=(PARTITION, *reasons),
        evidence=(sentence, *evidence),
        frees=(),
        last_read=because.last_read if because and "recently_read" in because.reasons else row.last_read,
        dependants=(*row.dependants, *([sentence] if is_depended_on else [])),
    )
