"""MySQL and MariaDB."""

from collections.abc import Sequence
from dataclasses import replace

from custodian_dagster.warehouse.engines.information_schema import InformationSchema
from custodian_dagster.warehouse.errors import QueryFailed
from custodian_dagster.warehouse.statistics.mysql import SYSTEM_SCHEMAS
from custodian_dagster.warehouse.tables import Table

_TIMEOUT_CODES = {"MariaDB": 1969, "MySQL": 3024}


class Mysql(InformationSchema):
    _CATALOG = "''"
    _TYPE = "column_type"
    _SYSTEM_SCHEMAS = SYSTEM_SCHEMAS

    def describe(self, tables: Sequence[Table]) -> list[Table]:
        """An account that is granted single columns is not shown the others."""
        if not tables:
            return []
        sql = f"SELECT table_schema, table_name FROM information_schema.column_privileges WHERE {self._among(tables)}"
        partial = set(self._fetch(sql))
        return [
            replace(each, may_hide_columns=(each.schema, each.name) in partial) for each in super().describe(tables)
        ]

    def _failure(self, error: BaseException) -> QueryFailed:
        code, message = error.args if len(error.args) == 2 else (None, error)
        return self._timed_out() if code in _TIMEOUT_CODES.values() else self._failed(message)
