"""Listing a whole database in two queries. A driver's inspector takes several for each table, and more rights."""

from collections.abc import Sequence

from custodian_dagster.warehouse.connection import Row
from custodian_dagster.warehouse.servers import Server
from custodian_dagster.warehouse.tables import Table


class InformationSchema(Server):
    _TABLES = "information_schema.tables"
    _COLUMNS = "information_schema.columns"
    _CATALOG = "table_catalog"
    _TYPE = "data_type"
    _SYSTEM_SCHEMAS: tuple[str, ...] = ("information_schema",)

    def tables(self) -> list[Table]:
        rows = self._fetch(
            f"SELECT {self._CATALOG}, table_schema, table_name, table_type FROM {self._TABLES} "
            f"WHERE LOWER(table_schema) NOT IN ({self._texts(self._SYSTEM_SCHEMAS)}) ORDER BY 2, 3"
        )
        return [Table(catalog, schema, name, kind == "VIEW") for catalog, schema, name, kind in rows]

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        return self._fetch(
            f"SELECT table_schema, table_name, column_name, {self._TYPE} FROM {self._COLUMNS} "
            f"WHERE {self._among(tables)} ORDER BY ordinal_position"
        )

    def _among(self, tables: Sequence[Table]) -> str:
        schemas, names = self._texts(each.schema for each in tables), self._texts(each.name for each in tables)
        return f"table_schema IN ({schemas}) AND table_name IN ({names})"
