"""Redshift."""

import sqlalchemy
from sqlglot import exp

from custodian_dagster.warehouse.engines.information_schema import InformationSchema


class Redshift(InformationSchema):
    # Unlike information_schema, these have external tables and the columns of late-binding views.
    _TABLES = "svv_tables"
    _COLUMNS = "svv_columns"
    _VIEWS = (
        "(SELECT schemaname AS table_schema, viewname AS table_name, definition AS view_definition "
        "FROM pg_catalog.pg_views) AS views"
    )
    _SYSTEM_SCHEMAS = ("information_schema", "pg_automv", "pg_catalog", "pg_internal")

    def _read_url(self) -> sqlalchemy.URL:
        """On connecting, PostgreSQL's dialect asks for a setting that Redshift lacks."""
        url = super()._read_url()
        return url.set(drivername="redshift+psycopg2") if url.get_backend_name() == "postgresql" else url

    def _has_row_policy(self, query: exp.Query) -> bool:
        """Only a security administrator may list policies, but the plan tells any account."""
        plan = self._fetch(f"EXPLAIN {query.sql(self.dialect, comments=False)}")
        return any("RLS SecureScan" in line for (line,) in plan)
