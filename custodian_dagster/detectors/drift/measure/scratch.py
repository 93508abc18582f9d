"""A throwaway DuckDB database, through which files and data frames are counted like any table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb
from pydantic import SecretStr

from custodian_dagster.detectors.drift.measure.csv_files import load_csv
from custodian_dagster.detectors.drift.measure.data_files import FolderColumns, are_parquet, data_files, folder_columns
from custodian_dagster.detectors.drift.measure.parquet_files import load_parquet
from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable
from custodian_dagster.detectors.drift.settings import DriftRule
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.duckdb_file import DuckDbFile
from custodian_dagster.warehouse.tables import Table

_TABLE = "features"


class ScratchDuckDb(DuckDbFile):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        file = folder / "scratch.duckdb"
        duckdb.connect(file).close()
        url = SecretStr(f"duckdb:///{file}")
        super().__init__(WarehouseSettings(platform="duckdb", url=url, timeout=timedelta(hours=1), sees_all_rows=True))

    def _connect(self, file: Path) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(file, config={"autoinstall_known_extensions": False})

    def load_files(self, path: Path, rule: DriftRule) -> None:
        files = data_files(path)
        folders = folder_columns(files, path, rule.time_column)
        if are_parquet(files, path):
            self.load_parquet(files, folders)
        else:
            self.load_csv(files, rule, folders)

    def load_parquet(self, files: Sequence[Path], folders: FolderColumns | None = None) -> None:
        with self._failing_as("unreadable_file", "the Parquet data"):
            load_parquet(self._connection, files, _TABLE, folders or {})

    def load_csv(self, files: Sequence[Path], rule: DriftRule, folders: FolderColumns | None = None) -> None:
        with self._failing_as("unreadable_file", "the CSV data"):
            load_csv(
                self._connection,
                files,
                _TABLE,
                self._folder,
                rule.csv,
                rule.time_column,
                time_is_text=bool(rule.format),
                folders=folders,
            )

    def load_frame(self, frame: Any, adapter: str) -> None:
        if not hasattr(frame, "columns"):
            returned = type(frame).__name__
            raise NotMeasurable("adapter_failed", f"the adapter {adapter} returned {returned}, not a DataFrame")
        # Feature stores often keep the time in a pandas index.
        if named := [name for name in getattr(getattr(frame, "index", None), "names", ()) if name is not None]:
            frame = frame.reset_index([name for name in named if name not in frame.columns])
        with self._failing_as("adapter_failed", f"the frame from {adapter}"):
            self._connection.register("frame", frame)
            self._connection.execute(f"CREATE TABLE {_TABLE} AS SELECT * FROM frame")
            self._connection.unregister("frame")

    def loaded_table(self) -> Table:
        return self.describe([table for table in self.tables() if table.name == _TABLE])[0]

    @contextmanager
    def _failing_as(self, reason: str, what: str) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise NotMeasurable(reason, f"{what} cannot be read: {self._cause(error)}") from None
