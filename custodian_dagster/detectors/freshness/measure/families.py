"""One measurement for a partitioned table or a family of date shards, whose old parts are old by design."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.families import date_shard
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.locate import Located, Unlocated, place_tables
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Table, partition_roots


class Families:
    """Lists a warehouse again only if it holds a partition or a shard that is to be measured."""

    def __init__(self, estate: Estate, places: Mapping[str, Located | Unlocated], shards: Collection[str]) -> None:
        self._estate = estate
        located = {urn: place for urn, place in places.items() if isinstance(place, Located)}
        partitioned = {place.warehouse for place in located.values() if place.table.partition_of}
        self._listings: dict[WarehouseSettings, list[Table]] = {}
        for warehouse in partitioned | {place.warehouse for urn, place in located.items() if urn in shards}:
            # If it has gone since, measuring will say so.
            with suppress(WarehouseDown, QueryFailed), open_warehouse(warehouse) as connection:
                self._listings[warehouse] = connection.tables()
        self._roots = {each: partition_roots(tables) for each, tables in self._listings.items() if each in partitioned}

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
