"""A step's result as one Parquet file: its `rows` as the table, and its other fields in the file's metadata."""

import dataclasses
import pkgutil
import typing
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from custodian_dagster.model.errors import NewerFormat
from custodian_dagster.model.estate import Estate
from custodian_dagster.storage import census_tables
from custodian_dagster.storage.arrow_values import to_arrow, to_python
from custodian_dagster.storage.census_tables import RowFilter
from custodian_dagster.storage.files import Location, StorageError, read_file, write_file
from custodian_dagster.storage.overlapping import store_each

FORMAT = 2
"""In 2, a census has typed columns throughout. Every other result is still written in 1."""
_ROW_GROUP = 5000
# Arrow raises a plain OSError for a page that it cannot decode.
_DAMAGE = (pa.ArrowException, OSError, ValueError, msgspec.DecodeError, LookupError, TypeError, AttributeError)
_NATIVE: dict[Any, Any] = {
    str: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    datetime: pa.timestamp("us", "UTC"),
}
# The first release named each result by its class's place in the code.
_FIRST_NAMES = {
    "census": "custodian_dagster.model.estate:Estate",
    "findings": "custodian_dagster.model.findings:Findings",
    "write_plan": "custodian_dagster.model.writes:Plan",
    "receipts": "custodian_dagster.model.writes:Receipts",
    "report": "custodian_dagster.defs.report:Report",
    "deadness": "custodian_dagster.detectors.sweep:DeadnessScores",
    "freshness": "custodian_dagster.detectors.freshness:FreshnessResult",
    "schema": "custodian_dagster.model.schemas:SchemaResult",
    "drift": "custodian_dagster.model.drift:DriftResult",
    "metrics": "custodian_dagster.metrics.rows:MetricsResult",
}
_STORED_AS = {first: name for name, first in _FIRST_NAMES.items()}


def save_result(path: Location, result: Any) -> None:
    """Plain fields of a row become typed columns, and nested ones columns of JSON text.

    The file names its kind by the class's `stored_as`, which must never change.
    """
    kind = type(result)
    rows: Sequence[Any] = getattr(result, "rows", ())
    header = {field.name: getattr(result, field.name) for field in dataclasses.fields(result) if field.name != "rows"}
    about = {
        "format": str(FORMAT if kind is Estate else 1),
        "type": kind.stored_as,
        "header": msgspec.json.encode(header),
    }
    if kind is Estate:
        census_tables.save_tables(path, rows, about)
        return
    columns = _columns(type(rows[0])) if rows else _columns(_row_type(kind))
    schema = pa.schema((name, _native_type(hint) or pa.json_()) for name, hint in columns.items())
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, **census_tables.PARQUET_OPTIONS) as writer:
        tables = (_table(rows[start : start + _ROW_GROUP], schema) for start in range(0, len(rows), _ROW_GROUP))
        store_each(tables, writer.write_table)
        writer.add_key_value_metadata(about)
    write_file(path, sink.getvalue())
    pa.default_memory_pool().release_unused()


def load_result(
    path: Location, kind: Any = None, *, only: RowFilter | None = None, fields: Sequence[str] | None = None
) -> Any:
    """None if there is no such file. Without `kind`, the file's own name for it decides.

    Of a census, `only` chooses the entities that are decoded, and `fields` those of their facts that are needed.
    """
    if (content := read_file(path)) is None:
        return None
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        about = file.metadata.metadata
        if int(about[b"format"]) > FORMAT:
            raise NewerFormat(str(path), int(about[b"format"]), FORMAT)
        name = about[b"type"].decode()
        kind = _checked_kind(_STORED_AS.get(name, name), kind)
        hints = typing.get_type_hints(kind)
        header = msgspec.json.decode(about[b"header"], type=dict[str, msgspec.Raw])
        parts = {key: msgspec.json.decode(raw, type=hints[key]) for key, raw in header.items() if key in hints}
        if kind is Estate and about[b"format"] != b"1":
            parts["rows"] = census_tables.load_entities(file, only, fields)
        elif row_type := _row_type(kind):
            batches = (batch.filter(only(batch)) if only else batch for batch in file.iter_batches(_ROW_GROUP))
            parts["rows"] = tuple(row for batch in batches for row in _rows(batch, row_type))
        return kind(**parts)
    except _DAMAGE as error:
        raise StorageError(f"{path} is damaged ({error}). Materialize that asset again.") from None


def load_header(path: Location, shape: Any) -> Any:
    """Those of a result's fields that `shape` has, without its rows. None if there is no such file."""
    if (content := read_file(path)) is None:
        return None
    try:
        return msgspec.json.decode(pq.read_metadata(pa.BufferReader(content)).metadata[b"header"], type=shape)
    except _DAMAGE as error:
        raise StorageError(f"{path} is damaged ({error}). Materialize that asset again.") from None


def _checked_kind(name: str, expected: Any) -> Any:
    if expected is None and name in _FIRST_NAMES:
        return pkgutil.resolve_name(_FIRST_NAMES[name])
    if expected is None and name.isidentifier():
        expected = pkgutil.resolve_name(f"custodian_dagster.detectors.{name}.detector:DETECTOR.result")
    if expected is None or expected.stored_as != name:
        raise LookupError(f"{name} is not {expected.stored_as if expected else 'a result of ours'}")
    return expected


def _row_type(kind: type) -> Any:
    hint = typing.get_type_hints(kind).get("rows")
    return typing.get_args(hint)[0] if hint else None


def _columns(row_type: Any) -> dict[str, Any]:
    if row_type is None:
        return {}
    hints = typing.get_type_hints(row_type)
    return {field.name: hints[field.name] for field in dataclasses.fields(row_type)}


def _native_type(hint: Any) -> Any:
    arguments = typing.get_args(hint)
    kind = arguments[0] if len(arguments) == 2 and arguments[1] is type(None) else hint
    is_text = isinstance(kind, type) and issubclass(kind, str)
    return pa.string() if is_text else _NATIVE.get(kind)


def _table(rows: Sequence[Any], schema: Any) -> Any:
    arrays = [to_arrow(list(map(attrgetter(field.name), rows)), field.type) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _rows(batch: Any, row_type: Any) -> list[Any]:
    columns = {}
    for name, hint in _columns(row_type).items():
        if name not in batch.schema.names:
            continue
        values, column_type = to_python(batch.column(name)), list[hint]  # type: ignore[valid-type]
        if _native_type(hint):
            columns[name] = msgspec.convert(values, column_type)
        else:
            columns[name] = msgspec.json.decode(f"[{','.join(values)}]", type=column_type)
    return [row_type(**dict(zip(columns, values, strict=True))) for values in zip(*columns.values(), strict=True)]
