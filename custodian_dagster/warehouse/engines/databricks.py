"""Databricks, listed with Spark's own statements, which also work without Unity Catalog."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from sqlglot import exp

from custodian_dagster.warehouse.connection import Row
from custodian_dagster.warehouse.errors import QueryFailed
from custodian_dagster.warehouse.personal_views import names_in
from custodian_dagster.warehouse.servers import Server
from custodian_dagster.warehouse.tables import Table


class Databricks(Server):
    def _usual_arguments(self) -> dict[str, Any]:
        return {"enable_telemetry": False}

    def tables(self) -> list[Table]:
        [(catalog,)] = self._fetch("SELECT CURRENT_CATALOG()")
        tables: dict[tuple[str, str], Table] = {}
        for schema in {row[0].strip("`") for row in self._fetch("SHOW SCHEMAS")} - {"information_schema"}:
            # A schema that this account may not list costs only its own tables.
            with suppress(QueryFailed):
                quoted = exp.to_identifier(schema, quoted=True).sql(self.dialect)
                for what in ("TABLES", "VIEWS"):
                    for _, name, is_temporary, *_ in self._fetch(f"SHOW {what} IN {quoted}"):
                        if not is_temporary:
                            tables[schema, name] = Table(catalog, schema, name, is_view=what == "VIEWS")
        return [tables[key] for key in sorted(tables)]

    def _has_row_policy(self, query: exp.Query) -> bool:
        return bool(self._rows_about(names_in(query), "table_schema, table_name", "information_schema.row_filters"))

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        """The driver's inspector fails on a whole table for one column of a type that it does not know."""
        rows: list[Row] = []
        for table in tables:
            with suppress(QueryFailed):
                described = self._fetch(f"DESCRIBE TABLE {table.expression().sql(self.dialect)}")
                # A heading, which has no type, starts the partition and clustering columns, listed a second time.
                rows += [(table.schema, table.name, *row[:2]) for row in takewhile(lambda row: row[1], described)]
        return rows
