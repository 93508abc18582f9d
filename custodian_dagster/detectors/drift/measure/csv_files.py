"""CSV files as people and spreadsheets save them, read into a DuckDB table.

The parser is Python's. Arrow's takes a quote that is never closed, or one after a space, for data, without an error.
"""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import duckdb
from sqlglot import exp

from custodian_dagster.detectors.drift.measure.csv_values import SavedFile, typed_columns
from custodian_dagster.detectors.drift.measure.data_files import FolderColumns
from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable
from custodian_dagster.detectors.drift.settings import CsvFormat

_DELIMITERS = ",;\t|"
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**20
_MOST_COLUMNS = 5_000
_LONGEST_FIELD = 2**24


def _unreadable(file: Path, problem: str) -> NotMeasurable:
    return NotMeasurable("unreadable_file", f"{file.name} {problem}")


def _open(file: Path, encoding: str | None) -> IO[str]:
    stream: Any = gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb")  # noqa: SIM115
    return io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(4)), newline="")


def _width(row: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def _delimiter(head: list[str]) -> str:
    """The one that splits most lines into the same number of fields."""

    def fit(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((lines, width) for width, lines in widths.items()), default=(0, 0))

    return max(_DELIMITERS, key=fit)


def _header_position(rows: list[list[str]], time_column: str | None) -> int:
    """Titles and notes may stand above the header."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    wide = [position for position, cells in enumerate(filled) if 3 * cells >= 2 * max(filled)]
    timed = [
        position
        for position, row in enumerate(rows)
        if time_column and _width(row) > 1 and time_column.casefold() in (cell.strip().casefold() for cell in row)
    ]
    # A note such as "Date, 9 March" names the time column too, but is narrower than the header.
    return max(timed, key=lambda position: _width(rows[position]), default=wide[0])


def _rows(file: Path, lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line. Sloppy quotes are forgiven within a line, but not where they swallow the next."""
    own: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            own.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        first = reader.line_num - len(own) + 1
        if len(own) > 1:
            unpadded = (re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line.rstrip("\r\n")) for line in own)
            try:
                next(csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error:
                raise _unreadable(file, f"opens a quote on line {first} and does not close it. Correct that") from None
        own.clear()
        yield first, row


class _Layout(NamedTuple):
    names: list[str]
    delimiter: str


def _copy_rows(file: Path, target: IO[str], form: CsvFormat, time_column: str | None) -> _Layout:
    """Writes every row that has a value as plain CSV, cut or padded to the header's length."""
    with _open(file, form.encoding) as stream:
        start = stream.readlines(_HEAD_CHARACTERS)
        head = start[:_HEAD_LINES]
        declared = re.fullmatch(r'\ufeff?"?sep=(.)"?\s*', head[0]) if head else None
        if declared:
            head[0] = "\n"
        if not any(line.strip() for line in head):
            return _Layout([], ",")
        head[0] = head[0].removeprefix("\ufeff")
        delimiter = form.delimiter or (declared[1] if declared else _delimiter(head))
        position = _header_position(list(csv.reader(head, delimiter=delimiter, skipinitialspace=True)), time_column)
        rows = _rows(file, chain(head, start[_HEAD_LINES:], stream), delimiter)
        _, header = next(islice(rows, position, None))
        if (width := _width(header)) > _MOST_COLUMNS:
            problem = f"has {width:,} columns, and the limit is {_MOST_COLUMNS:,}"
            raise _unreadable(file, f"{problem}. Export only those to watch, with one row to a line")
        writer = csv.writer(target, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for line, row in rows:
            if len(row) > width and _width(row) > width:
                problem = f"has {_width(row)} fields on line {line}, but {width} in its header"
                raise _unreadable(file, f"{problem}. Quote the values that hold {delimiter!r}, or set csv.delimiter")
            if row != header and any(row):
                writer.writerow(row if len(row) == width else [*row, *[""] * width][:width])
    return _Layout([" ".join(cell.split()) for cell in header[:width]], delimiter)


def _rewrite(file: Path, target: Path, form: CsvFormat, time_column: str | None) -> _Layout:
    """Writes the rows as plain UTF-8 CSV, with no header."""
    try:
        with target.open("w", encoding="utf-8", newline="") as stream:
            layout = _copy_rows(file, stream, form, time_column)
    except UnicodeError:
        problem = f"is not {form.encoding or 'UTF-8 or UTF-16'} text"
        raise _unreadable(file, f"{problem}. Save it as UTF-8, or set csv.encoding, for example to cp1252") from None
    except LookupError:
        raise NotMeasurable("unreadable_file", f"csv.encoding {form.encoding!r} is no known encoding") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise _unreadable(file, f"cannot be read: {error}") from None
    names = Counter(name.casefold() for name in layout.names if name)
    if twice := [name for name, count in names.items() if count > 1]:
        raise _unreadable(file, f"has two columns named {twice[0]!r}. Rename one")
    return layout


def load_csv(
    connection: duckdb.DuckDBPyConnection,
    files: Sequence[Path],
    table: str,
    scratch: Path,
    form: CsvFormat,
    time_column: str | None,
    *,
    time_is_text: bool,
    folders: FolderColumns | None = None,
) -> None:
    """Creates `table` from the files, whose columns are matched by name. Raises `NotMeasurable`."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    names: dict[str, str] = {}
    plain, saved, timeless = scratch / "plain.csv", [], []
    connection.execute("CREATE TABLE saved (file INTEGER)")
    for number, file in enumerate(files):
        header, delimiter = _rewrite(file, plain, form, time_column)
        saved.append(SavedFile(file.name, delimiter))
        # A column with no name is a data frame's index or a spreadsheet's margin.
        named = {f"c{index}": name for index, name in enumerate(header) if name}
        own = {name.casefold() for name in named.values()}
        for name, cells in (folders or {}).items():
            if own and name.casefold() not in own:
                named[f"{exp.convert(cells[number]).sql('duckdb')} AS folder_{len(named)}"] = name
        for name in named.values():
            if name.casefold() not in names:
                names[name.casefold()] = name
                connection.execute(f"ALTER TABLE saved ADD COLUMN c{len(names) - 1} VARCHAR")
        if named and plain.stat().st_size:
            slots = {folded: f"c{slot}" for slot, folded in enumerate(names)}
            connection.execute(
                f"INSERT INTO saved (file, {', '.join(slots[name.casefold()] for name in named.values())}) "
                f"SELECT {number}, {', '.join(named)} "
                "FROM read_csv($file, columns = $columns, auto_detect = false, header = false, delim = ',', "
                f"quote = '\"', escape = '\"', max_line_size = {_LONGEST_FIELD})",
                {"file": str(plain), "columns": {f"c{index}": "VARCHAR" for index in range(len(header))}},
            )
            if time_column and time_column.casefold() not in map(str.casefold, named.values()):
                timeless.append(file)
    if not names:
        raise _unreadable(files[0], "is empty")
    if timeless and time_column and time_column.casefold() in names:
        problem = f"has no column {time_column!r}, as the other files have, so its rows belong to no day"
        raise _unreadable(timeless[0], f"{problem}. Correct its header, or narrow `path`")

    as_text = names.get((time_column or "").casefold()) if time_is_text else None
    select = typed_columns(connection, list(names.values()), saved, form.decimal, as_text)
    connection.execute(f"CREATE TABLE {table} AS SELECT {select} FROM saved")
    connection.execute("DROP TABLE saved")
