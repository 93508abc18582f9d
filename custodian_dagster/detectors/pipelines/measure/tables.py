"""Finding in the catalogue the tables that other tools name."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from custodian_dagster.detection.names import NameIndex
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.run_reports import TableName


class TableFinder:
    def __init__(self, estate: Estate, assets: Mapping[str, str]) -> None:
        self._estate, self._assets = estate, assets
        self._found: dict[TableName, str | None] = {}

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self._estate)

    def __call__(self, names: Iterable[TableName]) -> tuple[str, ...]:
        """Primary urns. A name that fits several tables gives none, since blaming a namesake would be worse."""
        for name in (names := list(names)):
            if name not in self._found:
                tables = self._tables(name)
                in_production = {urn for urn in tables if self._estate.entities[urn].env == "PROD"} or tables
                self._found[name] = in_production.pop() if len(in_production) == 1 else None
        return tuple(dict.fromkeys(filter(None, map(self._found.__getitem__, names))))

    def _tables(self, name: TableName) -> set[str]:
        lineage = self._estate.lineage
        given = self._assets.get(name.asset) or name.relation
        if given.startswith("urn:li:"):
            return {lineage.primary(given)} if lineage.is_live(given) else set()
        if name.unique_id and name.asset not in self._assets:
            return self._index.of_dbt_source(name)
        # An asset's key often begins with a prefix that is no schema.
        parts = name.asset.split("/")
        for pattern in [given] if given else (".".join(parts[start:]) for start in range(len(parts))):
            if entities := self._index.matching(pattern):
                return {lineage.primary(entity.urn) for entity in entities}
        return set()
