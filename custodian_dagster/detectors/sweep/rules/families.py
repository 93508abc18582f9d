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
    if not (families := all_families(estate, warehouse)):
        return list(rows)
    own = {row.table: row for row in rows if row.urn == row.table}
    changed: dict[str, Deadness] = {}
    for family in families:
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
    # Dropping the parent would drop them all.
    lead = _first(members, _NEEDED)
    if parent and lead and _follows(parent, lead):
        changed[parent.urn] = _spared(parent, f"Its partition {lead.name} is needed.", lead)
    return changed


def _shards(members: list[Deadness]) -> Mapping[str, Deadness]:
    lead = _first(members, _STRONGEST_FIRST)
    if lead is None:
        return {row.urn: replace(row, family=members[0].urn) for row in members}
    sentence = f"It is a date shard, judged with {lead.name}."
    if lead.verdict in _NEEDED:
        return {row.urn: _spared(row, sentence, lead) for row in members if _follows(row, lead)}
    return {
        row.urn: replace(row, verdict=lead.verdict, reasons=lead.reasons, evidence=(sentence, *lead.evidence), frees=())
        for row in members
        if row.verdict is Verdict.CANDIDATE
    }


def _first(rows: list[Deadness], verdicts: Sequence[Verdict]) -> Deadness | None:
    return next((row for verdict in verdicts for row in rows if row.verdict is verdict), None)


def _follows(row: Deadness, needed: Deadness) -> bool:
    """A table that is spared already hears only of a consumer."""
    if row.verdict is Verdict.SPARED:
        return needed.verdict is Verdict.IN_USE
    return row.verdict not in (Verdict.IN_USE, Verdict.RETIRED)


def _spared(row: Deadness, sentence: str, because: Deadness | None = None) -> Deadness:
    own = [row] * (row.verdict is Verdict.SPARED)
    other = [because] if because else []
    codes = (code for each in (*own, *other) for code in each.reasons if code != "has_consumer")
    is_depended_on = because is None or because.verdict is Verdict.IN_USE or because.dependants
    return replace(
        row,
        verdict=Verdict.SPARED,
        reasons=tuple(dict.fromkeys([PARTITION, *codes])),
        evidence=(*(text for each in own for text in each.evidence), sentence, *(because.evidence if because else ())),
        frees=(),
        last_read=because.last_read if because and "recently_read" in because.reasons else row.last_read,
        dependants=(*row.dependants, *([sentence] if is_depended_on else [])),
    )
