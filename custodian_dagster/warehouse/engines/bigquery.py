"""BigQuery, through Google's client. It has no session settings: the label and the limits go on each job."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from custodian_dagster.model.query_label import QUERY_LABEL
from custodian_dagster.warehouse.connection import Row
from custodian_dagster.warehouse.errors import QueryFailed, RowsHidden
from custodian_dagster.warehouse.personal_views import Name
from custodian_dagster.warehouse.servers import Server
from custodian_dagster.warehouse.tables import Table

_LEGACY_TYPE_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


class BigQuery(Server):
    @property
    def _client(self) -> Any:
        driver: Any = self._connection.connection.dbapi_connection
        return driver._client

    def tables(self) -> list[Table]:
        """One call for each dataset. The driver's inspector takes four, and leaves out snapshots."""
        with self._driver_errors():
            datasets = list(self._client.list_datasets(self._url.host))
        tables = []
        for dataset in datasets:
            # A dataset that this account may not list costs only its own tables.
            with suppress(QueryFailed), self._driver_errors():
                for item in self._client.list_tables(dataset.reference):
                    grain = item.time_partitioning.type_.lower() if item.time_partitioning else "day"
                    is_view = item.table_type == "VIEW"
                    tables.append(Table(item.project, item.dataset_id, item.table_id, is_view, partition_grain=grain))
        return tables

    def describe(self, tables: Sequence[Table]) -> list[Table]:
        """In BigQuery, a name that a table shares with its column means the whole row."""
        described = super().describe(tables)
        return [replace(each, alias="custodian_rows") if each.column(each.name) else each for each in described]

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        rows: list[Row] = []
        for table in tables:
            with suppress(QueryFailed), self._driver_errors():
                fields = self._client.get_table(f"{table.catalog}.{table}").schema
                rows += [(table.schema, table.name, field.name, _type_of(field)) for field in fields]
        return rows

    def _view_definitions(self, names: set[Name]) -> list[Row]:
        rows: list[Row] = []
        for schema, name in sorted(names):
            with suppress(QueryFailed), self._driver_errors():
                rows.append((schema, name, self._client.get_table(f"{schema}.{name}").view_query))
        return rows

    def _estimate_bytes(self, sql: str) -> int:
        with self._driver_errors():
            return int(self._job(sql, dry_run=True).total_bytes_processed or 0)

    def _execute(self, sql: str) -> list[Row]:
        with self._driver_errors():
            job = self._job(sql, dry_run=False)
            rows = [tuple(row) for row in job.result()]
        security = job._properties.get("statistics", {}).get("rowLevelSecurityStatistics", {})
        if security.get("rowLevelSecurityApplied") and not self.settings.sees_all_rows:
            raise RowsHidden.by("a row policy applies")
        return rows

    def _failure(self, error: BaseException) -> QueryFailed:
        """Without the address of the request, which the client puts first."""
        reasons = [each["message"] for each in getattr(error, "errors", ()) if "message" in each]
        return super()._failure(RuntimeError(reasons[0]) if reasons else error)

    def _job(self, sql: str, *, dry_run: bool) -> Any:
        from google.cloud import bigquery  # type: ignore[import-not-found,import-untyped,attr-defined,unused-ignore]

        config = bigquery.QueryJobConfig(dry_run=dry_run, labels={"application": QUERY_LABEL})
        config.job_timeout_ms = math.ceil(self.settings.timeout.total_seconds() * 1000)
        if self.settings.max_bytes:
            config.maximum_bytes_billed = self.settings.max_bytes
        return self._client.query(sql, job_config=config)


def _type_of(field: Any) -> str:
    name: str = _LEGACY_TYPE_NAMES.get(field.field_type, field.field_type)
    if field.fields:
        name = f"STRUCT<{', '.join(f'`{each.name}` {_type_of(each)}' for each in field.fields)}>"
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else name
