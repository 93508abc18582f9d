"""Opening a warehouse with the driver that its URL names."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from custodian_dagster.model.text import counted
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.connection import Warehouse
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.statistics.own_reads import own_reads_watch


@contextmanager
def open_warehouse(settings: WarehouseSettings) -> Iterator[Warehouse]:
    """Raises `WarehouseDown`. Leave it soon: while a DuckDB file is open, nothing can write to it."""
    warehouse: Warehouse
    # Each engine's driver is loaded only for a warehouse that needs it.
    if settings.scheme == "duckdb":
        from custodian_dagster.warehouse.duckdb_file import DuckDbFile

        warehouse = DuckDbFile(settings)
    elif settings.scheme == "sqlite":
        from custodian_dagster.warehouse.sqlite_file import SqliteFile

        warehouse = SqliteFile(settings)
    else:
        warehouse = connect_to_server(settings)
    warehouse.watch = own_reads_watch(warehouse)
    with closing(warehouse):
        try:
            yield warehouse
        finally:
            warehouse.watch.finish()


def connect_to_server(settings: WarehouseSettings) -> Warehouse:
    from custodian_dagster.warehouse.engines import bigquery, databricks, mysql, postgres, redshift, snowflake, trino
    from custodian_dagster.warehouse.servers import Server

    by_dialect: dict[str, type[Server]] = {
        "bigquery": bigquery.BigQuery,
        "databricks": databricks.Databricks,
        "mysql": mysql.Mysql,
        "postgres": postgres.Postgres,
        "redshift": redshift.Redshift,
        "snowflake": snowflake.Snowflake,
        "trino": trino.Trino,
    }
    return by_dialect.get(settings.sql_dialect, Server)(settings)


def check_warehouse(settings: WarehouseSettings) -> str:
    """What a connection can see, in a few words. Raises `WarehouseDown`."""
    with open_warehouse(settings) as warehouse:
        try:
            return counted(len(warehouse.tables()), "table or view", "tables and views")
        except QueryFailed as error:
            raise WarehouseDown(f"Cannot list the tables of {settings.label}: {error}.") from None
