"""Runs two definitions on a connected warehouse, read-only, to show what their difference is worth."""

from collections.abc import Sequence

from sqlglot import exp

from custodian_dagster.metrics.counterexamples.program import query_of
from custodian_dagster.metrics.counterexamples.results import CannotRun
from custodian_dagster.metrics.counterexamples.search import Finder
from custodian_dagster.metrics.counterexamples.totals import Merge, RollUp
from custodian_dagster.metrics.engine import ColumnRef
from custodian_dagster.metrics.rows import RealGap
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.opening import open_warehouse


class GapMeter:
    def __init__(
        self, library: Library, finder: Finder, estate: Estate, warehouses: Sequence[WarehouseSettings]
    ) -> None:
        self._library = library
        self._finder = finder
        self._estate = estate
        self._warehouses = warehouses
        self._totals: dict[ColumnRef, float | None] = {}
        self._down: dict[WarehouseSettings, str] = {}

    def measure(self, canonical: ColumnRef, candidate: ColumnRef) -> RealGap:
        try:
            ways = self._finder.roll_ups(canonical, candidate)
            warehouses = [self._warehouse(ref) for ref in (canonical, candidate)]
            for ref, way, warehouse in zip((canonical, candidate), ways, warehouses, strict=True):
                if ref not in self._totals:
                    self._totals[ref] = self._total(ref, way, warehouse)
        except (CannotRun, QueryFailed, WarehouseDown) as error:
            return RealGap(why_not=str(error).rstrip("."))
        where = " and ".join(dict.fromkeys(warehouse.label for warehouse in warehouses))
        return RealGap(self._totals[canonical], self._totals[candidate], where)

    def _warehouse(self, ref: ColumnRef) -> WarehouseSettings:
        asset = self._library.assets[ref.model]
        entities = [self._estate.entities[urn] for urn in asset.urns]
        fitting = [warehouse for warehouse in self._warehouses if warehouse.sql_dialect == asset.model.dialect]
        if len(fitting) > 1:
            fitting = [
                warehouse
                for warehouse in fitting
                if any(
                    entity.platform == warehouse.platform
                    and warehouse.platform_instance in (None, entity.instance)
                    and warehouse.env in (None, entity.env)
                    and (not warehouse.match or any(name_matches(glob, entity) for glob in warehouse.match))
                    for entity in entities
                )
            ] or fitting
        if not fitting:
            raise CannotRun(f"no {asset.model.dialect or 'fitting'} warehouse is listed under `warehouses`")
        if len(fitting) > 1:
            raise CannotRun(f"{len(fitting)} warehouses could hold {ref.model}. Tell them apart with `match`")
        return fitting[0]

    def _total(self, ref: ColumnRef, way: RollUp, warehouse: WarehouseSettings) -> float | None:
        if warehouse in self._down:
            raise WarehouseDown(self._down[warehouse])
        definition = query_of(self._library.models[ref.model])
        spelled = (name for name in definition.find_all(exp.Identifier) if name.name.lower() == ref.column)
        value = exp.column(next(spelled, exp.to_identifier(ref.column)).copy())
        merged = {Merge.MIN: exp.Min, Merge.MAX: exp.Max}.get(way.merge, exp.Sum)(this=value)
        groups = {
            Merge.NEVER: exp.Star(),
            Merge.AVERAGE: value.copy(),
            Merge.DISTINCT: exp.Nullif(this=value.copy(), expression=exp.Literal.number(0)),
        }.get(way.merge)
        query = exp.select(merged, exp.Count(this=groups or exp.Star())).from_(definition.subquery("definition"))
        try:
            with open_warehouse(warehouse) as connection:
                total, count = connection.run(query)[0]
        except WarehouseDown as error:
            self._down[warehouse] = str(error)
            raise
        if groups is not None and count > 1:
            raise CannotRun(f"{ref.model} gives {count:,} groups of a number that does not add up across groups")
        return None if total is None else float(total)
