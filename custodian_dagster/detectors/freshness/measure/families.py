"""One measurement for a partitioned table or a family of date shards, whose old parts are old by design."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.families import date_shard, shard_leaders
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.locate import Located, Unlocated, locate_tables, place_tables
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Table, partition_roots


@dataclass(frozen=True)
class Targets:
    leaders: dict[str, str]
    """For each member of a family, the one that is judged for it."""
    places: dict[str, Located | Unlocated]
    stand_ins: dict[str, list[Table]]
    """What to read for each located table, in order of preference."""


def find_targets(
    estate: Estate,
    wanted: Collection[str],
    promised: Collection[str],
    by_column: Collection[str],
    warehouses: Sequence[WarehouseSettings],
    today: date,
) -> Targets:
    """A `wanted` table may be judged through any `promised` one. Only the warehouse tells a partition from a shard."""
    places: dict[str, Located | Unlocated] = {}

    def locate(leaders: Mapping[str, str]) -> list[str]:
        urns = [urn for urn in dict.fromkeys(leaders.get(urn, urn) for urn in wanted) if urn in by_column]
        if missing := [estate.entities[urn] for urn in urns if urn not in places]:
            places.update(locate_tables(missing, estate, warehouses))
        return urns

    shards = shard_leaders(estate, promised, today)
    locate(shards)
    families = _Families(estate, places, shards)
    if partitions := families.partition_leaders(promised):
        shards = shard_leaders(estate, [urn for urn in promised if urn not in partitions], today)
    measured = {urn: places[urn] for urn in locate(shards | partitions)}
    located = {urn: place for urn, place in measured.items() if isinstance(place, Located)}
    stand_ins = {urn: families.stand_ins(place, urn in shards, today) for urn, place in located.items()}
    return Targets(shards | partitions, measured, stand_ins)


class _Families:
    """Lists a warehouse again only if it holds a partition or a shard that is to be measured."""

    def __init__(self, estate: Estate, places: Mapping[str, Located | Unlocated], shards: Collection[str]) -> None:
        self._estate = estate
        located = {urn: place for urn, place in places.items() if isinstance(place, Located)}
        self._listings: dict[WarehouseSettings, list[Table]] = {}
        for warehouse in {
            place.warehouse for urn, place in located.items() if place.table.partition_of or urn in shards
        }:
            # If it has gone since, measuring will say so.
            with suppress(WarehouseDown, QueryFailed), open_warehouse(warehouse) as connection:
                self._listings[warehouse] = [
                    replace(table, partition_of=None) if table.adds_columns else table for table in connection.tables()
                ]
        self._roots = {each: roots for each, tables in self._listings.items() if (roots := partition_roots(tables))}

    def partition_leaders(self, promised: Collection[str]) -> dict[str, str]:
        """For each table of a hierarchy, the one that is measured: its top, or the first part that has a promise."""
        hierarchies = defaultdict(list)
        listings = {each: self._listings[each] for each in self._roots}
        for urn, place in (place_tables(self._estate, listings) if listings else {}).items():
            if isinstance(place, Located) and urn in promised:
                root = self._roots[place.warehouse].get(str(place.table))
                hierarchies[place.warehouse, str(root or place.table)].append((root is not None, urn))
        return {urn: min(parts)[1] for parts in hierarchies.values() if max(parts)[0] for _, urn in parts}

    def stand_ins(self, place: Located, is_shard: bool, today: date) -> list[Table]:
        """What to measure for it. The warehouse may have newer shards than the catalogue, and today's may be empty."""
        table = place.table
        if root := self._roots.get(place.warehouse, {}).get(str(table)):
            return [replace(root, columns=table.columns)]
        if not (is_shard and (own := date_shard(str(table)))):
            return [table]
        dated = ((date_shard(str(each)), each) for each in self._listings.get(place.warehouse, ()))
        kin = {shard.start: each for shard, each in dated if shard and shard.family == own.family}
        newest = sorted((start for start in kin if start <= today), reverse=True)[:2]
        return [replace(kin[start], columns=table.columns) for start in newest] or [table]
