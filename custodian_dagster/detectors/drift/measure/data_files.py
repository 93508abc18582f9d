"""Which files at a rule's `path` hold its rows, and which columns stand only in the names of their folders."""

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable

FolderColumns = Mapping[str, Sequence[str | None]]
"""By a column's name, its value for each file."""

_PARQUET_MAGIC = b"PAR1"
_PARQUET_SUFFIXES = (".parquet", ".pq")
_READABLE = re.compile(r".*\.(parquet(\.\w+)?|parq|pq|[ct]sv(\.gz)?)", re.IGNORECASE)
_OTHER_DATA = re.compile(
    r".*\.(orc|avro|feather|arrow|(jsonl|ndjson)(\.\w+)?|json\.\w+|[ct]sv\.(bz2|zst|xz|lz4|snappy|zip))|part-.*\.json"
    # Parts and daily exports are numbered or dated, which a schema or a note is not.
    r"|(?!.*(manifest|schema|metadata|readme))(?=.*\d)([^.]*|.*\.(c?\d+|txt|dat|psv|json|xlsx?|gz|bz2|zst|zip|snappy))",
    re.IGNORECASE,
)
_WORK = re.compile(
    r"(\.|~\$|_(task_)?tmp\.).*|_[^=]*|.*(~|_\$folder\$)"
    r"|[^=]*\.(?i:(\w+[-_])?te?mp|crc|inprogress(\.[\w-]+)?|_COPYING_|(file)?part|partial|(cr)?download|incomplete"
    r"|pending|lock|bak|backup|old|orig)"
    # The AWS command line downloads under such a name.
    r"|.*\.(parquet|csv)\.(?!\d+$)[0-9a-fA-F]{8}"
)
# Only the log of such a table tells which of its files are live. Replaced ones stay on disk.
_TABLE_FORMATS = {
    "a Delta table": ("_delta_log",),
    "an Iceberg table": ("metadata/*.metadata.json*", "metadata/snap-*.avro"),
    "a Hudi table": (".hoodie",),
    "a Paimon table": ("snapshot/snapshot-*",),
    "a DuckLake table": ("ducklake-*.parquet",),
    "a Hive ACID table": ("_orc_acid_version", "delta_[0-9][0-9][0-9][0-9][0-9][0-9][0-9]_[0-9]*"),
    "the output of a Spark stream": ("_spark_metadata",),
}
# Their partitions may have any name, so the log may be any number of folders up.
_FOUND_FROM_ANY_DEPTH = ("a Delta table", "a Hudi table")
_NULL_FOLDERS = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")


def _unreadable(problem: str) -> NotMeasurable:
    return NotMeasurable("unreadable_file", problem)


def _root(path: Path) -> Path:
    """The folder itself, or the last one before a file's name or a glob's first wildcard."""
    return next(each for each in (path, *path.parents) if each.is_dir())


def _is_work(name: str) -> bool:
    """Spark, Flink, macOS and Excel leave markers, locks and half-written files beside the data."""
    return bool(_WORK.fullmatch(name))


def data_files(path: Path) -> list[Path]:
    """Raises `NotMeasurable` if there is none, or if reading them all would not give the table's rows."""
    if path.is_file():
        return [path]
    root = _root(path)
    matches = [root]
    if root != path:
        pattern = path.relative_to(root)
        names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names if not any(map(_is_work, set(Path(name).parts) - set(pattern.parts)))]
    files = [match for match in matches if match.is_file()]
    # Beside files, only a partition is data, or a folder that is named like a file, as Spark writes them.
    folders = [
        match
        for match in matches
        if match.is_dir() and (not files or "=" in match.name or _READABLE.fullmatch(match.name))
    ]
    found = [file for folder in folders for file in _walk(folder, set())]
    _refuse_table_formats([*folders, *(file.parent for file in (*files, *found))], root)
    files += filter(_is_readable, found)
    disowned = {file for folder in {file.parent for file in files} for file in _uncommitted(folder)}
    if not (files := [file for file in files if file not in disowned]):
        raise NotMeasurable("not_found", f"no Parquet or CSV file is at {path}. Correct the rule's `path`")
    # A link such as `latest` would have its rows counted twice. The file's own path has the better folder names.
    real = root.resolve()
    by_target: dict[Path, Path] = {}
    for file in sorted(files):
        if (target := file.resolve()) not in by_target or target == real / file.relative_to(root):
            by_target[target] = file
    return sorted(by_target.values())


def _is_readable(file: Path) -> bool:
    """Raises `NotMeasurable` if it is not, and yet seems to hold rows."""
    # Hive and Trino write Parquet files with no suffix.
    if _READABLE.fullmatch(file.name) or (start := _start(file)) == _PARQUET_MAGIC:
        return True
    if start and _OTHER_DATA.fullmatch(file.name):
        fix = "Convert or rename it, or narrow `path`, as in **/*.parquet"
        raise _unreadable(f"{file} is neither Parquet nor CSV by its name. {fix}")
    return False


def _uncommitted(folder: Path) -> Iterator[Path]:
    """Databricks leaves the files of a write that did not finish, and those that a later one replaced."""
    for started in folder.glob("_started_*"):
        write = started.name.removeprefix("_started_")
        if not (folder / f"_committed_{write}").exists():
            yield from folder.glob(f"*-tid-{glob.escape(write)}-*")
    for committed in folder.glob("_committed_*"):
        try:
            yield from (folder / name for name in json.loads(committed.read_bytes() or b"{}").get("removed", ()))
        except (OSError, ValueError, AttributeError, TypeError):
            raise _unreadable(f"{committed} does not tell which files were replaced. Run VACUUM") from None


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    """Links are followed, though not in circles."""
    if not folder.is_dir() or (real := folder.resolve()) in above:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not _is_work(entry.name)]
    except OSError as error:
        raise _unreadable(f"{folder} cannot be listed: {error.strerror}") from None
    for entry in entries:
        yield from [Path(entry)] if entry.is_file() else _walk(Path(entry), above | {real})


def _refuse_table_formats(folders: Sequence[Path], root: Path) -> None:
    # `path` may name a partition, or Iceberg's `data`, below the folder that has the log.
    top = _table_root(root)
    top = top.parent if top.name == "data" else top
    for folder in sorted({each for start in set(folders) for each in (start, *start.parents)}):
        for what in _TABLE_FORMATS if folder.is_relative_to(top) else _FOUND_FROM_ANY_DEPTH:
            if any(next(folder.glob(sign), None) for sign in _TABLE_FORMATS[what]):
                problem = f"{folder} is {what}, and only its log tells which files are live"
                raise NotMeasurable("table_format", f"{problem}. Read it through a warehouse, or with an `adapter`")


def _table_root(root: Path) -> Path:
    return next((each for each in (root, *root.parents) if "=" not in each.name), root)


def _start(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(len(_PARQUET_MAGIC))
    except OSError as error:
        raise _unreadable(f"{file} cannot be read: {error.strerror}") from None


def are_parquet(files: Sequence[Path], path: Path) -> bool:
    """Else they are CSV. Raises `NotMeasurable` for a mixture, or for anything else."""
    starts = set(map(_start, files))
    if starts == {_PARQUET_MAGIC} or all(file.suffix.lower() in _PARQUET_SUFFIXES for file in files):
        return True
    if _PARQUET_MAGIC in starts:
        raise _unreadable(f"{path} has Parquet and other files. Narrow `path`, as in *.parquet")
    if starts & {b"PK\x03\x04", b"\xd0\xcf\x11\xe0"}:
        raise _unreadable(f"{path} holds a workbook or an archive. Save it as CSV or Parquet")
    return False


def folder_columns(files: Sequence[Path], path: Path, time_column: str | None) -> FolderColumns:
    """From folders such as `dt=2026-03-09`. Under `year=` and `month=`, the time column `day` is the whole date."""
    top = _table_root(_root(path))
    spellings: dict[str, str] = {}
    by_file = []
    for file in files:
        values = {}
        for folder in file.relative_to(top).parts[:-1]:
            name, is_named, value = map(unquote, folder.partition("="))
            if name and is_named:
                spellings.setdefault(name.casefold(), name)
                values[name.casefold()] = None if value in _NULL_FOLDERS else value
        parts = [values.get(part) or "" for part in ("year", "month", "day")]
        if (time_column or "").casefold() == "day" and all(map(str.isdecimal, parts)):
            values["day"] = "-".join(part.zfill(2) for part in parts)
        by_file.append(values)
    return {name: [values.get(folded) for values in by_file] for folded, name in spellings.items()}
