"""Which statistics go with which engine."""

from custodian_dagster.warehouse.connection import Warehouse
from custodian_dagster.warehouse.statistics import cloud
from custodian_dagster.warehouse.statistics.files import DuckDbStatistics, SqliteStatistics
from custodian_dagster.warehouse.statistics.mysql import MysqlStatistics
from custodian_dagster.warehouse.statistics.postgres import PostgresStatistics
from custodian_dagster.warehouse.statistics.source import Statistics

_BY_DIALECT: dict[str, type[Statistics]] = {
    "postgres": PostgresStatistics,
    "mysql": MysqlStatistics,
    "duckdb": DuckDbStatistics,
    "sqlite": SqliteStatistics,
    "snowflake": cloud.SnowflakeStatistics,
    "bigquery": cloud.BigQueryStatistics,
    "redshift": cloud.RedshiftStatistics,
    "databricks": cloud.DatabricksStatistics,
}


def statistics_of(warehouse: Warehouse) -> Statistics:
    return _BY_DIALECT.get(warehouse.dialect, Statistics)(warehouse)
