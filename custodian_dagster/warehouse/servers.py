"""Warehouses that are reached through a SQLAlchemy URL."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import sqlalchemy
from sqlalchemy.exc import DBAPIError, NoSuchModuleError
from sqlglot import exp

from custodian_dagster.model.query_label import QUERY_LABEL
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.connection import Row, Warehouse
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.tables import Table

_CONNECT_SECONDS = 10
_DRIVER_PACKAGES = {
    "bigquery": "sqlalchemy-bigquery",
    "databricks": "databricks-sqlalchemy",
    "mysql": "pymysql (with a mysql+pymysql:// URL)",
    "postgres": "psycopg2-binary (with a postgresql:// URL)",
    "redshift": "psycopg2-binary (with a postgresql:// URL)",
    "snowflake": "snowflake-sqlalchemy",
    "trino": "trino[sqlalchemy]",
}
_TIMEOUT_SIGNS = re.compile(r"statement.{0,20}time.?out|execution time|timed out|time limit", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"pass|token|secret|key|credential", re.IGNORECASE)


def session_setup(dialect: str, timeout_seconds: float) -> list[str]:
    """What makes a session read-only, in UTC, labelled and limited in time, as far as its engine can."""
    seconds, millis = math.ceil(timeout_seconds), min(math.ceil(timeout_seconds * 1000), 2**31 - 1)
    return {
        "postgres": [
            "SET default_transaction_read_only = on",
            "SET TIME ZONE 'UTC'",
            "SET standard_conforming_strings = on",
            f"SET application_name = '{QUERY_LABEL}'",
            f"SET statement_timeout = {millis}",
            # A table that is being rebuilt must not hold up the rest of its batch.
            "SET lock_timeout = '10s'",
            # Compiling a batch of fifty aggregates takes longer than running it.
            "SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'jit'",
        ],
        "redshift": [
            "SET timezone TO 'UTC'",
            f"SET query_group TO '{QUERY_LABEL}'",
            f"SET statement_timeout TO {millis}",
        ],
        "snowflake": [
            f"ALTER SESSION SET TIMEZONE = 'UTC', QUERY_TAG = '{QUERY_LABEL}', STATEMENT_TIMEOUT_IN_SECONDS = {seconds}"
        ],
        "mysql": [
            "SET SESSION TRANSACTION READ ONLY",
            "SET time_zone = '+00:00'",
            f"SET SESSION max_execution_time = {millis}",
        ],
        "mariadb": [
            "SET SESSION TRANSACTION READ ONLY",
            "SET time_zone = '+00:00'",
            f"SET SESSION max_statement_time = {seconds}",
        ],
        "trino": ["SET TIME ZONE 'UTC'", f"SET SESSION query_max_run_time = '{seconds}s'"],
        "databricks": ["SET TIME ZONE 'UTC'", f"SET STATEMENT_TIMEOUT = {seconds}"],
    }.get(dialect, [])


def connect_to_server(settings: WarehouseSettings) -> Warehouse:
    by_dialect = {"postgres": Postgres, "snowflake": Snowflake, "bigquery": BigQuery}
    return by_dialect.get(settings.sql_dialect, Server)(settings)


class Server(Warehouse):
    """Any engine, listed through SQLAlchemy's inspector."""

    def __init__(self, settings: WarehouseSettings) -> None:
        super().__init__(settings)
        self._secrets: list[str] = []
        self._url = self._read_url()
        try:
            self._engine = sqlalchemy.create_engine(self._url, poolclass=sqlalchemy.NullPool, **self._engine_options())
        except (NoSuchModuleError, ImportError):
            package = _DRIVER_PACKAGES.get(self.dialect, "its SQLAlchemy driver")
            raise self._down(f"no driver for {self._url.drivername}:// is installed", f"Install {package}") from None
        except Exception as error:
            raise self._down(error) from None
        self._connect()

    def _read_url(self) -> sqlalchemy.URL:
        text = re.sub("^postgres(?=[:+])", "postgresql", self.settings.url.get_secret_value())
        fix = "Check its `url`, and write @ in a password as %40"
        try:
            url = sqlalchemy.make_url(text)
        except Exception:
            raise self._down("the URL cannot be parsed", fix) from None
        # Otherwise the tail of the password is taken for the host, and the driver's error would show it.
        if "@" in (url.host or ""):
            raise self._down("the URL has a second @", fix)
        options = [str(value) for key, value in url.query.items() if _SECRET_OPTION.search(key)]
        self._secrets = [form for secret in (url.password, *options) if secret for form in (secret, quote(secret))]
        return url

    def _engine_options(self) -> dict[str, Any]:
        if self._url.get_backend_name() in ("postgresql", "mysql") and "connect_timeout" not in self._url.query:
            return {"connect_args": {"connect_timeout": _CONNECT_SECONDS}}
        return {}

    def _connect(self) -> None:
        try:
            # Without parameters a driver leaves a percent sign in a name alone.
            self._connection = self._engine.connect().execution_options(no_parameters=True)
            # In a transaction, one failed query would spoil the next and locks would pile up.
            with suppress(sqlalchemy.exc.ArgumentError, NotImplementedError):
                self._connection.execution_options(isolation_level="AUTOCOMMIT")
            engine = "mariadb" if getattr(self._engine.dialect, "is_mariadb", False) else self.dialect
            for statement in session_setup(engine, self.settings.timeout.total_seconds()):
                self._connection.exec_driver_sql(statement)
        except Exception as error:
            raise self._down(error) from None

    def tables(self) -> list[Table]:
        with self._driver_errors():
            inspector = sqlalchemy.inspect(self._connection)
            schemas = [name for name in inspector.get_schema_names() if name.lower() != "information_schema"]
        tables: dict[tuple[str, str], Table] = {}
        for schema in schemas:
            # A schema that this account may not list costs only its own tables.
            with suppress(QueryFailed), self._driver_errors():
                for is_view, names in enumerate((inspector.get_table_names(schema), inspector.get_view_names(schema))):
                    for name in names:
                        name = name.removeprefix(f"{schema}.")
                        tables[schema, name] = Table(self._catalog(), schema, name, bool(is_view))
        return list(tables.values())

    def close(self) -> None:
        with suppress(Exception):
            self._connection.close()
        self._engine.dispose()

    def _catalog(self) -> str:
        if self.dialect == "mysql":
            return ""
        return str(self._url.query.get("catalog") or (self._url.database or "").partition("/")[0])

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        inspector = sqlalchemy.inspect(self._connection)
        rows: list[Row] = []
        for table in tables:
            with suppress(QueryFailed), self._driver_errors():
                for column in inspector.get_columns(table.name, table.schema):
                    rows.append((table.schema, table.name, column["name"], self._type_name(column["type"])))
        return rows

    def _type_name(self, column_type: sqlalchemy.types.TypeEngine[Any]) -> str:
        try:
            return column_type.compile(self._engine.dialect)
        except sqlalchemy.exc.CompileError:
            return "unknown"

    def _execute(self, sql: str) -> list[Row]:
        with self._driver_errors():
            return [tuple(row) for row in self._connection.exec_driver_sql(sql)]

    @contextmanager
    def _driver_errors(self) -> Iterator[None]:
        try:
            yield
        except WarehouseDown:
            raise
        except Exception as error:
            if isinstance(error, DBAPIError) and error.connection_invalidated:
                # A new session needs its settings again. If there can be none, the warehouse is down.
                self._connection.close()
                self._connect()
            else:
                with suppress(Exception):
                    self._connection.rollback()
            timed_out = getattr(getattr(error, "orig", None), "pgcode", None) == "57014"
            if timed_out or _TIMEOUT_SIGNS.search(self._cause(error)):
                raise self._timed_out() from None
            raise self._failed(error) from None

    def _cause(self, error: object) -> str:
        text = str(getattr(error, "orig", None) or error)
        for secret in self._secrets:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
        return super()._cause(text)

    def _names(self, tables: Sequence[Table]) -> str:
        return ", ".join(exp.Literal.string(name).sql(self.dialect) for name in sorted({t.name for t in tables}))


class Postgres(Server):
    # information_schema leaves out materialized views, and tables that the account may not read.
    _RELATIONS = (
        "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace "
        "AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"
    )

    def tables(self) -> list[Table]:
        sql = (
            "SELECT current_database(), n.nspname, c.relname, c.relkind = 'v', pn.nspname || '.' || p.relname "
            f"FROM {self._RELATIONS} LEFT JOIN pg_catalog.pg_inherits i ON i.inhrelid = c.oid AND i.inhseqno = 1 "
            "LEFT JOIN pg_catalog.pg_class p ON p.oid = i.inhparent "
            "LEFT JOIN pg_catalog.pg_namespace pn ON pn.oid = p.relnamespace ORDER BY 2, 3"
        )
        return [Table(row[0], row[1], row[2], row[3], partition_of=row[4]) for row in self._fetch(sql)]

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        return self._fetch(
            "SELECT n.nspname, c.relname, a.attname, "
            "CASE t.typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) "
            f"ELSE format_type(a.atttypid, a.atttypmod) END FROM {self._RELATIONS} "
            "JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped "
            f"JOIN pg_catalog.pg_type t ON t.oid = a.atttypid WHERE c.relname IN ({self._names(tables)}) "
            "ORDER BY a.attnum"
        )

    def _estimate_bytes(self, sql: str) -> int:
        """The size of each table that the plan reads whole, and the planner's estimate for other scans."""
        pending = [self._fetch(f"EXPLAIN (VERBOSE, FORMAT JSON) {sql}")[0][0][0]["Plan"]]
        total = 0
        while pending:
            node = pending.pop()
            pending += node.get("Plans", [])
            if node["Node Type"] == "Seq Scan":
                name = Table("", node["Schema"], node["Relation Name"]).expression().sql(self.dialect)
                total += self._fetch(f"SELECT pg_relation_size({exp.Literal.string(name).sql(self.dialect)})")[0][0]
            elif "Relation Name" in node:
                total += node["Plan Rows"] * node["Plan Width"]
        return total


class Snowflake(Server):
    """Listed from information_schema, since the driver's inspector folds names that we then quote."""

    def tables(self) -> list[Table]:
        sql = (
            "SELECT table_catalog, table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
            "WHERE table_schema <> 'INFORMATION_SCHEMA'"
        )
        return [Table(*row) for row in self._fetch(sql)]

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        return self._fetch(
            "SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns "
            f"WHERE table_name IN ({self._names(tables)}) ORDER BY ordinal_position"
        )

    def _estimate_bytes(self, sql: str) -> int:
        plan = json.loads(self._fetch(f"EXPLAIN USING JSON {sql}")[0][0])
        return int(plan.get("GlobalStats", {}).get("bytesAssigned", 0))


class BigQuery(Server):
    """BigQuery has no session settings: the label and the limits go on each job."""

    def _catalog(self) -> str:
        return self._url.host or ""

    def _estimate_bytes(self, sql: str) -> int:
        with self._driver_errors():
            return int(self._job(sql, dry_run=True).total_bytes_processed or 0)

    def _execute(self, sql: str) -> list[Row]:
        with self._driver_errors():
            return [tuple(row) for row in self._job(sql, dry_run=False).result()]

    def _job(self, sql: str, *, dry_run: bool) -> Any:
        from google.cloud import bigquery  # type: ignore[import-not-found,import-untyped,attr-defined,unused-ignore]

        config = bigquery.QueryJobConfig(dry_run=dry_run, labels={"application": QUERY_LABEL})
        config.job_timeout_ms = math.ceil(self.settings.timeout.total_seconds() * 1000)
        if self.settings.max_bytes:
            config.maximum_bytes_billed = self.settings.max_bytes
        driver: Any = self._connection.connection.dbapi_connection
        return driver._client.query(sql, job_config=config)
