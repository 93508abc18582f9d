"""DuckDB and SQLite, which know sizes and dependencies but keep no record of use."""

from collections.abc import Sequence

from custodian_dagster.model.warehouse_statistics import Dependency, Tie
from custodian_dagster.warehouse.statistics.source import Statistics, dependencies, sizes_by_name
from custodian_dagster.warehouse.tables import Table


class DuckDbStatistics(Statistics):
    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        """In whole blocks, which is all that DuckDB tells. Small tables share one."""
        [(block,)] = self._ask("SELECT block_size FROM pragma_database_size() WHERE database_name = current_database()")
        sizes = {}
        for table in wanted:
            [(blocks,)] = self._ask(
                "SELECT count(DISTINCT id) FROM (SELECT unnest(list_append(additional_block_ids, block_id)) AS id "
                f"FROM pragma_storage_info({self._text(table.expression().sql('duckdb'))})) WHERE id >= 0"
            )
            sizes[str(table)] = max(blocks, 1) * block
        return sizes

    def foreign_keys(self) -> list[Dependency]:
        # DuckDB allows no foreign key across schemas.
        sql = (
            "SELECT schema_name, table_name, schema_name, referenced_table FROM duckdb_constraints() "
            "WHERE constraint_type = 'FOREIGN KEY' AND database_name = current_database()"
        )
        return dependencies(Tie.FOREIGN_KEY, self._ask(sql))

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        sql = "SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal"
        return self._parsed_views(self._ask(sql), tables)


class SqliteStatistics(Statistics):
    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        # Counting pages reads them, so only the tables that are asked for are counted.
        sql = (
            "SELECT 'main', tbl_name, sum((SELECT sum(pgsize) FROM dbstat WHERE dbstat.name = part.name)) "
            f"FROM sqlite_master AS part WHERE tbl_name IN ({', '.join(self._text(each.name) for each in wanted)}) "
            "GROUP BY tbl_name"
        )
        return sizes_by_name(self._ask(sql))

    def foreign_keys(self) -> list[Dependency]:
        sql = (
            "SELECT 'main', a.name, 'main', b.name FROM sqlite_master AS a, pragma_foreign_key_list(a.name) AS k "
            """JOIN sqlite_master AS b ON b.name = k."table" COLLATE NOCASE WHERE a.type = 'table'"""
        )
        return dependencies(Tie.FOREIGN_KEY, self._ask(sql))

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        return self._parsed_views(self._ask("SELECT 'main', name, sql FROM sqlite_master WHERE type = 'view'"), tables)
