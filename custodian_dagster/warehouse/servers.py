"""Warehouses that are reached through a SQLAlchemy URL."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import sqlalchemy
from sqlalchemy.exc import DBAPIError, NoSuchModuleError
from sqlglot import exp

from custodian_dagster.model.query_label import QUERY_LABEL
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.connection import Row, Warehouse
from custodian_dagster.warehouse.errors import QueryFailed, RowsHidden, WarehouseDown
from custodian_dagster.warehouse.personal_views import Name, names_in, personal_view, reached_views
from custodian_dagster.warehouse.tables import Table

_CONNECT_SECONDS = 10
_DRIVER_PACKAGES = {
    "bigquery": "sqlalchemy-bigquery",
    "databricks": "databricks-sqlalchemy",
    "mysql": "pymysql (with a mysql+pymysql:// URL)",
    "postgres": "psycopg2-binary (with a postgresql:// URL)",
    "redshift": "sqlalchemy-redshift",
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
            # A query that a policy would filter then fails, where it would pass for an empty or stale table.
            "SET row_security = off",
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
            # A cast to text takes this collation. The usual one merges values that differ in case or a last space.
            "SET NAMES utf8mb4 COLLATE utf8mb4_bin /*!80017 , collation_connection = utf8mb4_0900_bin */",
        ],
        "mariadb": [
            "SET SESSION TRANSACTION READ ONLY",
            "SET time_zone = '+00:00'",
            f"SET SESSION max_statement_time = {millis / 1000}",
            "SET NAMES utf8mb4 COLLATE utf8mb4_nopad_bin",
        ],
        "trino": ["SET TIME ZONE 'UTC'", f"SET SESSION query_max_run_time = '{seconds}s'"],
        "databricks": ["SET TIME ZONE 'UTC'", f"SET STATEMENT_TIMEOUT = {seconds}"],
    }.get(dialect, [])


class Server(Warehouse):
    """Any engine, listed through SQLAlchemy's inspector."""

    _VIEWS = "information_schema.views"

    def __init__(self, settings: WarehouseSettings) -> None:
        super().__init__(settings)
        self._secrets: list[str] = []
        self._in_full_view: set[Name] = set()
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
        secrets = filter(None, (url.password, *options, *self.settings.secret_arguments()))
        # The longest first, since one may hold another.
        self._secrets = sorted({form for each in secrets for form in (each, quote(each))}, key=len, reverse=True)
        return url

    def _engine_options(self) -> dict[str, Any]:
        return {"connect_args": self._usual_arguments() | self.settings.driver_arguments()}

    def _usual_arguments(self) -> dict[str, Any]:
        """For the driver, unless `connect_args` says otherwise."""
        takes_timeout = self._url.get_backend_name() in ("postgresql", "mysql", "mariadb")
        takes_timeout |= self._url.drivername == "redshift+psycopg2"
        return (
            {"connect_timeout": _CONNECT_SECONDS} if takes_timeout and "connect_timeout" not in self._url.query else {}
        )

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

    def _check_visible(self, query: exp.Query) -> None:
        """Once for each table. What the engine will not tell this account is taken to hide nothing."""
        if not (names := names_in(query) - self._in_full_view):
            return
        view, has_policy = None, False
        with suppress(QueryFailed):
            view = personal_view(reached_views(names, self._view_definitions, self.dialect), self.dialect)
        if view:
            raise RowsHidden.by(f"the view {view} filters by who is asking")
        with suppress(QueryFailed):
            has_policy = self._has_row_policy(query)
        if has_policy:
            raise RowsHidden.by("a row policy applies")
        self._in_full_view |= names

    def _view_definitions(self, names: set[Name]) -> list[Row]:
        return self._rows_about(names, "table_schema, table_name, view_definition", self._VIEWS)

    def _rows_about(self, names: set[Name], columns: str, listing: str) -> list[Row]:
        """From a listing of the catalogue. The first two columns are the schema and the name."""
        # SQL may spell a name in any case, and LOWER would make the engine go through every table.
        given = [name for _, name in names]
        folded = map(str.upper if self.dialect == "snowflake" else str.lower, given)
        # MariaDB takes two spellings for one, and may then look up the wrong one. Its views are stored as spelled.
        spelled = self._texts(given if self.dialect == "mysql" else [*given, *folded])
        wanted = {(schema.casefold(), name.casefold()) for schema, name in names}
        rows = self._fetch(f"SELECT {columns} FROM {listing} WHERE table_name IN ({spelled})")
        return [row for row in rows if wanted & {(row[0].casefold(), row[1].casefold()), ("", row[1].casefold())}]

    def _has_row_policy(self, query: exp.Query) -> bool:
        return False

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
            raise self._failure(getattr(error, "orig", None) or error) from None

    def _failure(self, error: BaseException) -> QueryFailed:
        """Ours for the driver's."""
        return self._timed_out() if _TIMEOUT_SIGNS.search(self._cause(error)) else self._failed(error)

    def _cause(self, error: object) -> str:
        text = str(getattr(error, "orig", None) or error)
        for secret in self._secrets:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
        return super()._cause(text)

    def _texts(self, texts: Iterable[str]) -> str:
        return ", ".join(exp.Literal.string(text).sql(self.dialect) for text in sorted(set(texts)))
