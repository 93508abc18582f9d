"""Parquet files as one DuckDB view."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

import duckdb
from sqlglot import exp

from custodian_dagster.detectors.drift.measure.data_files import FolderColumns
from custodian_dagster.warehouse.tables import column_kind

_FILE = "custodian_file"
# Leading zeros make a code, as in a CSV file.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def _is_mostly_numbers(connection: duckdb.DuckDBPyConnection, value: str, rows: str) -> bool:
    query = f"SELECT 2 * COUNT(TRY_CAST({value} AS DOUBLE)) >= COUNT({value}) FROM {rows}"
    return bool(connection.execute(query).fetchall()[0][0])


def load_parquet(
    connection: duckdb.DuckDBPyConnection, files: Sequence[Path], view: str, folders: FolderColumns
) -> None:
    """Columns are matched by name. A value in a file comes before that of its folder."""
    names = exp.convert([glob.escape(str(file)) for file in files]).sql("duckdb")
    rows = f"read_parquet({names}, union_by_name = true, hive_partitioning = false, filename = '{_FILE}') AS saved"
    described = connection.execute(f"DESCRIBE SELECT * EXCLUDE ({_FILE}) FROM {rows}").fetchall()
    in_some_files = connection.execute(f"SELECT DISTINCT name, duckdb_type FROM parquet_schema({names})").fetchall()
    numbers = {name for name, type_name in in_some_files if column_kind(type_name or "", "duckdb").is_number}
    slots = {name.casefold(): f"folders.c{slot}" for slot, name in enumerate(folders)}
    cells = []
    for name, type_name, *_ in described:
        value = f"saved.{_quoted(name)}"
        # One file that holds a number as text would turn the whole column into a category.
        if type_name == "VARCHAR" and name in numbers and _is_mostly_numbers(connection, value, rows):
            value = f"TRY_CAST({value} AS DOUBLE)"
        elif slot := slots.get(name.casefold()):
            value = f"COALESCE({value}, TRY_CAST({slot} AS {type_name}))"
        slots.pop(name.casefold(), None)
        cells.append(f"{value} AS {_quoted(name)}")
    for name, values in folders.items():
        if slot := slots.get(name.casefold()):
            is_whole = all(_WHOLE_NUMBER.fullmatch(value) for value in values if value is not None)
            cells.append(f"CAST({slot} AS {'BIGINT' if is_whole else 'VARCHAR'}) AS {_quoted(name)}")
    if folders:
        lists = ", ".join(f"UNNEST(CAST(? AS VARCHAR[])) AS c{slot}" for slot in range(len(folders)))
        connection.execute(
            f"CREATE TABLE folders AS SELECT UNNEST(?) AS file, {lists}", [list(map(str, files)), *folders.values()]
        )
        rows += f" LEFT JOIN folders ON folders.file = saved.{_FILE}"
    connection.execute(f"CREATE VIEW {view} AS SELECT {', '.join(cells)} FROM {rows}")
