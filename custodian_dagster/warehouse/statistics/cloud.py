"""Snowflake, BigQuery, Redshift and Databricks, which log each query with its time and its user."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from custodian_dagster.model.query_label import QUERY_LABEL
from custodian_dagster.model.warehouse_statistics import Access, AccessLog, Dependency, Tie
from custodian_dagster.warehouse.errors import QueryFailed
from custodian_dagster.warehouse.statistics.postgres import FOREIGN_KEYS
from custodian_dagster.warehouse.statistics.source import Statistics, dependencies, sizes_by_name
from custodian_dagster.warehouse.tables import Table

# A query is logged when it ends, under the time at which it began.
_LONGEST_QUERY = timedelta(days=1)
_MOST_DESCRIBED = 200


class LoggedStatistics(Statistics, ABC):
    keeps: timedelta
    lag: timedelta
    """How long a query may take to reach the log."""
    _stored: Mapping[str, int] = {}

    @abstractmethod
    def _events(self, since: str) -> str:
        """A query for `table_schema`, `table_name`, `event_at`, `user_name` and `is_write`, without our own queries."""

    def access_log(self, since: datetime, now: datetime, ignored_users: Sequence[str]) -> AccessLog | None:
        start = max(since - _LONGEST_QUERY, now - self.keeps)
        events = self._events(f"CAST('{start.astimezone(UTC):%Y-%m-%d %H:%M:%S}' AS TIMESTAMP)")
        is_read = "NOT is_write"
        if ignored := sorted({user.casefold().removeprefix("urn:li:corpuser:") for user in ignored_users}):
            # An account is known by its whole name, or by what comes before the @.
            names = ", ".join(self._text(f"{user}@") for user in ignored)
            user = "LOWER(COALESCE(user_name, '')) || '@'"
            place = (
                f"INSTR({user}, '@')"
                if self._warehouse.dialect in ("bigquery", "databricks")
                else f"POSITION('@' IN {user})"
            )
            is_read += f" AND {user} NOT IN ({names}) AND LEFT({user}, {place}) NOT IN ({names})"
        rows = self._ask(
            f"SELECT table_schema, table_name, MIN(event_at), MAX(CASE WHEN {is_read} THEN event_at END), "
            f"MAX(CASE WHEN is_write THEN event_at END) FROM ({events}) AS events GROUP BY table_schema, table_name"
        )
        # A log that shows nobody at all may be one that this account cannot see, or one that was turned off.
        if not rows:
            return None
        tables = {f"{row[0]}.{row[1]}": Access(*(time and _utc(time) for time in row[3:])) for row in rows}
        return AccessLog(min(_utc(row[2]) for row in rows), now - self.keeps, now - self.lag, tables)


def _utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class SnowflakeStatistics(LoggedStatistics):
    keeps, lag = timedelta(days=365), timedelta(hours=3)
    blind_spot = "Reads through a share or in a replicated account are not seen."
    grant = "It needs Enterprise Edition, and the database role SNOWFLAKE.GOVERNANCE_VIEWER."

    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        return sizes_by_name(self._ask("SELECT table_schema, table_name, bytes FROM information_schema.tables"))

    def foreign_keys(self) -> list[Dependency]:
        sql = (
            "SELECT a.table_schema, a.table_name, b.table_schema, b.table_name "
            "FROM information_schema.referential_constraints AS k JOIN information_schema.table_constraints AS a "
            "ON a.constraint_schema = k.constraint_schema AND a.constraint_name = k.constraint_name "
            "JOIN information_schema.table_constraints AS b "
            "ON b.constraint_schema = k.unique_constraint_schema AND b.constraint_name = k.unique_constraint_name"
        )
        return dependencies(Tie.FOREIGN_KEY, self._ask(sql))

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        sql = (
            "SELECT IFF(referencing_database = CURRENT_DATABASE(), '', referencing_database || '.') "
            "|| referencing_schema, referencing_object_name, referenced_schema, referenced_object_name "
            "FROM snowflake.account_usage.object_dependencies WHERE referenced_database = CURRENT_DATABASE()"
        )
        return dependencies(Tie.VIEW, self._ask(sql))

    def logs(self, table: Table) -> bool:
        return True

    def _events(self, since: str) -> str:
        # The objects that were written come last in the joined list.
        reads = "ARRAY_CAT(COALESCE(h.direct_objects_accessed, []), COALESCE(h.base_objects_accessed, []))"
        name = """REPLACE(o.value:"objectName"::string, '"', '')"""
        return (
            f"SELECT SPLIT_PART({name}, '.', 2) AS table_schema, "
            f"REGEXP_REPLACE({name}, '^[^.]*[.][^.]*[.]', '') AS table_name, h.query_start_time AS event_at, "
            f"h.user_name, o.index >= ARRAY_SIZE({reads}) AS is_write "
            "FROM snowflake.account_usage.access_history AS h, "
            f"LATERAL FLATTEN(input => ARRAY_CAT({reads}, COALESCE(h.objects_modified, []))) AS o "
            f"WHERE h.query_start_time >= {since} AND SPLIT_PART({name}, '.', 1) = CURRENT_DATABASE() "
            "AND h.query_id NOT IN (SELECT query_id FROM snowflake.account_usage.query_history "
            f"WHERE start_time >= {since} AND query_tag = '{QUERY_LABEL}')"
        )


class BigQueryStatistics(LoggedStatistics):
    keeps, lag = timedelta(days=180), timedelta(hours=1)
    blind_spot = "Jobs of other projects, cached answers and the Storage API are not seen."
    grant = "It needs bigquery.jobs.listAll on the project, and the region as `?location=` in the URL."

    def _view(self, name: str) -> str:
        location = re.search(r"[?&]location=([\w-]+)", self._warehouse.settings.url.get_secret_value())
        return f"`region-{location[1].lower() if location else 'us'}`.INFORMATION_SCHEMA.{name}"

    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        sql = (
            f"SELECT table_schema, table_name, total_logical_bytes FROM {self._view('TABLE_STORAGE')} WHERE NOT deleted"
        )
        self._stored = sizes_by_name(self._ask(sql))
        return self._stored

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        sql = f"SELECT table_schema, table_name, ddl FROM {self._view('TABLES')} WHERE table_type LIKE '%VIEW'"
        return self._parsed_views(self._ask(sql), tables)

    def logs(self, table: Table) -> bool:
        """Only the tables that are stored in the region whose jobs are read."""
        return str(table) in self._stored

    def _events(self, since: str) -> str:
        jobs = (
            f"creation_time >= {since} AND NOT EXISTS (SELECT 1 FROM UNNEST(labels) AS l "
            f"WHERE l.key = 'application' AND l.value = '{QUERY_LABEL}')"
        )
        return (
            "SELECT t.dataset_id AS table_schema, t.table_id AS table_name, creation_time AS event_at, "
            "user_email AS user_name, FALSE AS is_write "
            f"FROM {self._view('JOBS')} AS j, UNNEST(referenced_tables) AS t "
            f"WHERE {jobs} AND t.project_id = j.project_id UNION ALL "
            "SELECT destination_table.dataset_id, destination_table.table_id, creation_time, user_email, TRUE "
            f"FROM {self._view('JOBS')} AS j WHERE {jobs} AND destination_table.project_id = j.project_id "
            "AND NOT STARTS_WITH(destination_table.dataset_id, '_')"
        )


class RedshiftStatistics(LoggedStatistics):
    keeps, lag = timedelta(days=7), timedelta(hours=1)
    blind_spot = "Cached answers and reads through a datashare are not seen."
    grant = "It needs SYSLOG ACCESS UNRESTRICTED, and SELECT on svv_table_info."

    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        sql = 'SELECT TRIM("schema"), TRIM("table"), size * 1048576 FROM svv_table_info'
        self._stored = sizes_by_name(self._ask(sql))
        return self._stored

    def foreign_keys(self) -> list[Dependency]:
        return dependencies(Tie.FOREIGN_KEY, self._ask(FOREIGN_KEYS))

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        # Parsed, since a late-binding view leaves no trace in pg_depend.
        sql = (
            "SELECT schemaname, viewname, definition FROM pg_catalog.pg_views "
            "WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
        )
        return self._parsed_views(self._ask(sql), tables)

    def logs(self, table: Table) -> bool:
        """Not views, external tables or empty ones."""
        return str(table) in self._stored

    def access_log(self, since: datetime, now: datetime, ignored_users: Sequence[str]) -> AccessLog | None:
        # Redshift shows any other account just its own queries, with no error.
        sql = "SELECT superuser OR syslog_access = 'UNRESTRICTED' FROM svv_user_info WHERE user_id = CURRENT_USER_ID"
        if not any(row[0] for row in self._ask(sql)):
            raise QueryFailed("this account sees only its own queries")
        return super().access_log(since, now, ignored_users)

    def _events(self, since: str) -> str:
        # User 1 is Redshift's own maintenance.
        return (
            'SELECT TRIM(t."schema") AS table_schema, TRIM(t."table") AS table_name, d.start_time AS event_at, '
            "TRIM(u.user_name) AS user_name, TRIM(d.step_name) <> 'scan' AS is_write FROM sys_query_detail AS d "
            "JOIN svv_table_info AS t ON t.table_id = d.table_id "
            "LEFT JOIN sys_query_history AS q ON q.query_id = d.query_id "
            "LEFT JOIN svv_user_info AS u ON u.user_id = d.user_id "
            f"WHERE d.start_time >= {since} AND d.user_id <> 1 AND TRIM(d.step_name) IN ('scan', 'insert', 'delete') "
            f"AND COALESCE(TRIM(q.query_label), '') <> '{QUERY_LABEL}'"
        )


class DatabricksStatistics(LoggedStatistics):
    keeps, lag = timedelta(days=365), timedelta(hours=6)
    blind_spot = "Reads by path, and others that Unity Catalog infers no lineage for, are not seen."
    grant = "It needs SELECT on system.access.table_lineage and system.query.history."

    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for table in wanted[:_MOST_DESCRIBED]:
            with suppress(QueryFailed):
                [detail] = self._ask(f"DESCRIBE DETAIL {table.expression().sql('databricks')}")
                # Its columns vary with the runtime, but the first two numbers are numFiles and sizeInBytes.
                sizes |= {str(table): size for size in [each for each in detail if type(each) is int][1:2]}
        return sizes

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        sql = "SELECT table_schema, table_name, view_definition FROM information_schema.views"
        return self._parsed_views(self._ask(sql), tables)

    def _events(self, since: str) -> str:
        ours = (
            f"SELECT statement_id FROM system.query.history WHERE start_time >= {since} "
            f"AND CONTAINS(statement_text, '/* {QUERY_LABEL} */')"
        )
        return " UNION ALL ".join(
            f"SELECT {side}_table_schema AS table_schema, {side}_table_name AS table_name, event_time AS event_at, "
            f"created_by AS user_name, {is_write} AS is_write FROM system.access.table_lineage "
            f"WHERE event_date >= CAST({since} AS DATE) AND {side}_table_catalog = CURRENT_CATALOG() "
            f"AND COALESCE(statement_id, '') NOT IN ({ours})"
            for side, is_write in (("source", "FALSE"), ("target", "TRUE"))
        )
