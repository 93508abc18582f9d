"""The information schema and the performance schema of MySQL and MariaDB."""

from collections.abc import Collection, Sequence

from custodian_dagster.model.text import some_of
from custodian_dagster.model.warehouse_statistics import Count, Counters, Dependency, Tie
from custodian_dagster.warehouse.errors import QueryFailed
from custodian_dagster.warehouse.statistics.source import Statistics, dependencies, sizes_by_name, tables_read
from custodian_dagster.warehouse.tables import Table

SYSTEM_SCHEMAS = ("mysql", "sys", "performance_schema", "information_schema")
_TABLES = f"information_schema.tables WHERE table_type <> 'VIEW' AND table_schema NOT IN {SYSTEM_SCHEMAS}"
# A count of all rows, or a query that the optimiser answers, fetches no row. It still takes a read lock.
_TOTALS = (
    "SELECT object_schema, object_name, SUM(n_read), SUM(n_written) FROM ("
    "SELECT object_type, object_schema, object_name, count_read AS n_read, count_write AS n_written "
    "FROM performance_schema.table_io_waits_summary_by_table UNION ALL "
    "SELECT object_type, object_schema, object_name, count_read, 0 "
    "FROM performance_schema.table_lock_waits_summary_by_table"
    ") AS totals WHERE object_type = 'TABLE'{} "
    "GROUP BY CAST(object_schema AS BINARY), CAST(object_name AS BINARY), 1, 2"
)
_IS_COUNTING = (
    "SELECT @@performance_schema, "
    "(SELECT COUNT(*) FROM performance_schema.setup_instruments "
    "WHERE name = 'wait/io/table/sql/handler' AND enabled = 'YES'), "
    "(SELECT COUNT(*) FROM performance_schema.setup_consumers "
    "WHERE name = 'global_instrumentation' AND enabled = 'YES')"
)
_SWITCHES = (
    "SELECT object_schema, object_name, enabled FROM performance_schema.setup_objects WHERE object_type = 'TABLE'"
)
# Both times are those of the statement's start, so their difference is the same all the while that the server runs.
_SERVER = (
    "SELECT CONCAT_WS(' ', @@hostname, @@port, UNIX_TIMESTAMP() - "
    "MAX(IF(UPPER(variable_name) = 'UPTIME', variable_value + 0, NULL))), "
    "SUM(IF(UPPER(variable_name) IN ('PERFORMANCE_SCHEMA_TABLE_INSTANCES_LOST', "
    "'PERFORMANCE_SCHEMA_TABLE_HANDLES_LOST'), variable_value + 0, 0)) FROM {}.global_status"
)


class MysqlStatistics(Statistics):
    blind_spot = "Reads on any replica that is not under `replicas` are not seen."
    grant = "Start the server with performance_schema=ON, and GRANT SELECT ON performance_schema.* to Custodian."

    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        return sizes_by_name(self._ask(f"SELECT table_schema, table_name, data_length + index_length FROM {_TABLES}"))

    def foreign_keys(self) -> list[Dependency]:
        sql = (
            "SELECT table_schema, table_name, referenced_table_schema, referenced_table_name "
            "FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL"
        )
        return dependencies(Tie.FOREIGN_KEY, self._ask(sql))

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        rows = self._ask(
            "SELECT table_schema, table_name, view_definition FROM information_schema.views "
            f"WHERE table_schema NOT IN {SYSTEM_SCHEMAS}"
        )
        if hidden := [f"{schema}.{name}" for schema, name, sql in rows if not sql]:
            raise QueryFailed(f"Custodian's account lacks SHOW VIEW on {some_of(hidden, 3)}")
        return self._parsed_views(rows, tables)

    def counters(self) -> Counters:
        if not all(self._ask(_IS_COUNTING)[0]):
            raise QueryFailed("the performance schema does not count reads of tables")
        listed = self._ask(f"SELECT table_schema, table_name, create_time FROM {_TABLES}")
        switches = {(schema, name): enabled == "YES" for schema, name, enabled in self._ask(_SWITCHES)}
        totals = self.totals()
        is_mariadb = "mariadb" in self._ask("SELECT VERSION()")[0][0].lower()
        server, lost = self._ask(_SERVER.format("information_schema" if is_mariadb else "performance_schema"))[0]
        if lost:
            raise QueryFailed("the performance schema is too small to count every table")
        # A table has no row of totals until it is first opened.
        tables = {
            f"{schema}.{name}": Count(f"{schema}.{name} {created}", *totals.get(f"{schema}.{name}", (0, 0)))
            for schema, name, created in listed
            if switches.get((schema, name), switches.get((schema, "%"), switches.get(("%", "%"))))
        }
        return Counters(server, "", tables)

    def behind_views(self, names: set[str]) -> set[str]:
        """These names, and those that the views among them read, as far as the account may see that."""
        found, new = set(names), names
        while new:
            rows = self._ask(
                f"SELECT view_definition FROM information_schema.views WHERE LOWER(table_name) IN ({self._list(new)})"
            )
            new = {name for (sql,) in rows for _, name in tables_read(sql or "", "mysql")} - found
            found |= new
        return found

    def _list(self, names: Collection[str]) -> str:
        return ", ".join(map(self._text, sorted(names)))

    def totals(self, names: Collection[str] = ()) -> dict[str, tuple[int, int]]:
        """Reads and writes of all tables, or of those with one of these names in lower case."""
        only = f" AND LOWER(object_name) IN ({self._list(names)})" if names else ""
        return {f"{row[0]}.{row[1]}": (int(row[2]), int(row[3])) for row in self._ask(_TOTALS.format(only))}
