"""A DuckDB file."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import duckdb
from sqlglot import exp

from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.connection import Row, Warehouse
from custodian_dagster.warehouse.errors import RowsHidden
from custodian_dagster.warehouse.personal_views import (
    Name,
    asking_functions,
    may_ask,
    names_in,
    personal_view,
    reached_views,
)
from custodian_dagster.warehouse.tables import Table

_LOCK_WAIT_SECONDS = 10.0
# Without this, a view that needs an extension makes DuckDB download it.
_CONFIG: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}


class DuckDbFile(Warehouse):
    def __init__(self, settings: WarehouseSettings) -> None:
        super().__init__(settings)
        assert settings.file is not None
        if not settings.file.is_file():
            raise self._down(f"there is no file {settings.file}", "Correct its `url`")
        self._connection = self._connect(settings.file)
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        (self._catalog,) = self._fetch("SELECT current_database()")[0]

    def _connect(self, file: Path) -> duckdb.DuckDBPyConnection:
        give_up = time.monotonic() + min(_LOCK_WAIT_SECONDS, self.settings.timeout.total_seconds())
        while True:
            try:
                return duckdb.connect(str(file), read_only=True, config=_CONFIG)
            except duckdb.Error as error:
                if not any(sign in str(error) for sign in ("set lock", "already open", "different configuration")):
                    raise self._down(error, "Check that its `url` names a DuckDB file") from None
                if time.monotonic() >= give_up:
                    fix = "Close the program that is writing to it, or run again when it is done"
                    raise self._down("the file is locked", fix) from None
                time.sleep(0.2)

    def tables(self) -> list[Table]:
        rows = self._fetch(
            "SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
            "WHERE table_catalog = current_database() ORDER BY 1, 2"
        )
        return [Table(self._catalog, *row) for row in rows]

    def close(self) -> None:
        self._connection.close()

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        return self._fetch(
            "SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns() "
            "WHERE database_name = current_database() AND NOT internal AND column_name IS NOT NULL "
            "ORDER BY column_index"
        )

    @cached_property
    def _views(self) -> dict[str, list[Row]]:
        """By folded name."""
        views = defaultdict(list)
        for row in self._fetch("SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal"):
            views[row[1].casefold()].append(row)
        return dict(views)

    @cached_property
    def _asking_macros(self) -> set[str]:
        sql = "SELECT function_name, macro_definition FROM duckdb_functions() WHERE NOT internal"
        return asking_functions(self._fetch(sql))

    @cached_property
    def _any_view_may_ask(self) -> bool:
        return any(may_ask(sql, self._asking_macros) for views in self._views.values() for _, _, sql in views)

    def _view_definitions(self, names: set[Name]) -> list[Row]:
        return [
            row
            for schema, name in sorted(names)
            for row in self._views.get(name.casefold(), ())
            if schema.casefold() in ("", row[0].casefold())
        ]

    def _check_visible(self, query: exp.Query) -> None:
        """A variable that the view's readers set is NULL in this session."""
        if self._view_definitions(names := names_in(query)) and self._any_view_may_ask:
            views = reached_views(names, self._view_definitions, self.dialect)
            if view := personal_view(views, self.dialect, self._asking_macros):
                raise RowsHidden.by(f"the view {view} filters by who is asking")

    def _execute(self, sql: str) -> list[Row]:
        # DuckDB has no statement timeout of its own.
        timer = threading.Timer(self.settings.timeout.total_seconds(), self._connection.interrupt)
        timer.start()
        try:
            return self._connection.execute(sql).fetchall()
        except duckdb.InterruptException:
            raise self._timed_out() from None
        except (duckdb.Error, OverflowError, ValueError) as error:
            raise self._failed(error) from None
        finally:
            timer.cancel()
