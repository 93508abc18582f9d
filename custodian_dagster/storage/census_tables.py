"""A census as three typed Parquet tables: entities, edges and columns.

The entities' file nests all that the other two hold. Custodian reads only that one, so one write replaces a census.
"""

import re
import threading
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, fields
from itertools import chain, repeat
from operator import attrgetter
from sys import intern
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from custodian_dagster.model.entity import Column, ColumnEdge, DeferredColumns, Entity, held_columns
from custodian_dagster.storage.arrow_values import flags_array, offsets_of, repeated, split_texts, to_arrow, to_python
from custodian_dagster.storage.files import Location, write_file
from custodian_dagster.storage.layout import table_beside
from custodian_dagster.storage.overlapping import store_each
from custodian_dagster.storage.packed_columns import ColumnLists, JoinedColumns, PackedColumns

RowFilter = Callable[[Any], Any]
"""From a batch with the column `urn`, the mask of those that are wanted."""

PARQUET_OPTIONS = {"compression": "zstd", "write_statistics": False}
_ROW_GROUP = 2000
_TEXT, _TIME = pa.string(), pa.timestamp("us", "UTC")
_TEXTS = pa.list_(_TEXT)
_COLUMN = pa.schema(
    zip(Column._fields, (_TEXT, _TEXT, _TEXT, pa.bool_(), pa.bool_(), _TEXT, _TEXTS, _TEXT), strict=True)
)
_COLUMNS = pa.schema([("urn", _TEXT), ("position", pa.int32()), *_COLUMN])
_EDGES = pa.schema((name, _TEXT) for name in (*ColumnEdge._fields, "declared_by"))
_HINTS = typing.get_type_hints(Entity)
_DEFAULTS = {each.name: {} if each.default_factory is not MISSING else each.default for each in fields(Entity)}


def _struct(**members: Any) -> Any:
    return pa.struct(members.items())


class _Value(typing.NamedTuple):
    """Of a structured property."""

    text: str | None
    number: float | None


def _values_out(values: Sequence[str | float]) -> list[_Value]:
    return [_Value(value, None) if isinstance(value, str) else _Value(None, value) for value in values]


def _values_in(values: list[dict[str, Any]]) -> list[str | float]:
    return [value["number"] if value["text"] is None else value["text"] for value in values]


class _Form(typing.NamedTuple):
    """How a field is stored: its type, and any change to its value on the way out and back."""

    type: Any
    out: Callable[[Any], Any] | None = None
    back: Callable[[Any], Any] | None = None


_VALUES = pa.list_(_struct(text=_TEXT, number=pa.float64()))
_PLAIN = {"str": _TEXT, "bool": pa.bool_(), "int": pa.int64(), "datetime": _TIME, "tuple": _TEXTS}
_NESTED = {
    "custom_properties": _Form(pa.map_(_TEXT, _TEXT), back=dict),
    "properties": _Form(
        pa.map_(_TEXT, _VALUES),
        lambda held: {urn: _values_out(values) for urn, values in held.items()},
        lambda pairs: {urn: _values_in(values) for urn, values in pairs},
    ),
    "column_properties": _Form(
        pa.list_(_struct(column=_TEXT, urn=_TEXT, values=_VALUES)),
        lambda held: [each._replace(values=_values_out(each.values)) for each in held],
        lambda items: [(each["column"], each["urn"], _values_in(each["values"])) for each in items],
    ),
    "deprecation": _Form(_struct(actor=_TEXT, note=_TEXT, removal_at=_TIME, replacement=_TEXT)),
    "latest_usage": _Form(_struct(start=_TIME, end=_TIME, queries=pa.int64())),
    "sql": _Form(_struct(text=_TEXT, compiled=_TEXT, language=_TEXT), back=lambda sql: [*sql.values()]),
}


def _form(name: str) -> _Form:
    hint = _HINTS[name]
    kind = typing.get_args(hint)[0] if type(None) in typing.get_args(hint) else hint
    return _NESTED.get(name) or _Form(_PLAIN[kind.__name__])


_FORMS = {name: _form(name) for name in _DEFAULTS if name != "columns_json"}
_ENTITIES = pa.schema(
    [*((name, form.type) for name, form in _FORMS.items()), ("columns", pa.list_(pa.struct(_COLUMN)))]
)


def having_urns(urns: Collection[str]) -> RowFilter:
    listed = to_arrow([*urns], _TEXT)
    return lambda batch: pc.is_in(batch["urn"], listed)


def having_in_urn(texts: Collection[str]) -> RowFilter:
    """In any letter case."""
    pattern = "|".join(map(re.escape, texts))
    return lambda batch: pc.match_substring_regex(batch["urn"], pattern, ignore_case=True)


def save_tables(path: Location, entities: Sequence[Entity], about: Mapping[str, Any]) -> None:
    schemas = {"entities": _ENTITIES, "edges": _EDGES, "columns": _COLUMNS}
    sinks = {name: pa.BufferOutputStream() for name in schemas}
    writers = [pq.ParquetWriter(sinks[name], schemas[name], **PARQUET_OPTIONS) for name in schemas]

    def store(tables: Sequence[Any]) -> None:
        for writer, table in zip(writers, tables, strict=True):
            writer.write_table(table)

    store_each((_tables(entities[start : start + _ROW_GROUP]) for start in range(0, len(entities), _ROW_GROUP)), store)
    writers[0].add_key_value_metadata(about)
    for writer in writers:
        writer.close()
    write_file(path, sinks.pop("entities").getvalue())
    for name, sink in sinks.items():
        write_file(table_beside(path, name), sink.getvalue())
    pa.default_memory_pool().release_unused()


def _tables(rows: Sequence[Entity]) -> tuple[Any, Any, Any]:
    facts = {}
    for (name, form), values in zip(_FORMS.items(), zip(*map(attrgetter(*_FORMS), rows), strict=True), strict=True):
        if values.count(_DEFAULTS[name]) == len(values):
            facts[name] = repeated(_DEFAULTS[name], form.type, len(values))
        else:
            facts[name] = to_arrow([each and form.out(each) for each in values] if form.out else values, form.type)
    nested = _nested_columns(rows)
    owners = nested.value_parent_indices()
    positions = pc.subtract(pa.arange(0, len(owners)), nested.offsets.take(owners)).cast(pa.int32())
    return (
        pa.Table.from_arrays([*facts.values(), nested], schema=_ENTITIES),
        _edges(rows, facts["urn"], facts["upstreams"]),
        pa.Table.from_arrays([facts["urn"].take(owners), positions, *nested.values.flatten()], schema=_COLUMNS),
    )


def _nested_columns(rows: Sequence[Entity]) -> Any:
    found = [*map(_joined_columns, rows)]
    schemas = [each for each in found if each and each.is_key]
    offsets = offsets_of([each.is_key if each else () for each in found])
    members = []
    for member in _COLUMN:
        lists = [*map(attrgetter(member.name), schemas)]
        if member.type == pa.bool_():
            members.append(flags_array(b"".join(lists)))
        elif member.name in ("name", "native_type", "kind"):
            members.append(split_texts(lists))
        elif blank := [Column._field_defaults[member.name]] * any(lists):
            filled = (given or blank * len(each.is_key) for given, each in zip(lists, schemas, strict=True))
            members.append(to_arrow([*chain.from_iterable(filled)], member.type))
        else:
            members.append(repeated(Column._field_defaults[member.name], member.type, offsets[-1].as_py()))
    columns = pa.StructArray.from_arrays(members, fields=list(_COLUMN))
    return pa.ListArray.from_arrays(offsets, columns, mask=to_arrow([each is None for each in found], pa.bool_()))


def _joined_columns(entity: Entity) -> JoinedColumns | None:
    if type(held := held_columns(entity)) is PackedColumns:
        return held.joined()
    return None if (columns := entity.columns) is None else JoinedColumns.of(ColumnLists.of(columns))


def _edges(rows: Sequence[Entity], urns: Any, upstreams: Any) -> Any:
    readers = urns.take(upstreams.value_parent_indices())
    blank = pa.nulls(len(readers), _TEXT)
    others: list[tuple[str | None, ...]] = [
        (each.urn, None, other, None, each.urn) for each in rows for other in each.downstreams
    ]
    others += [(*edge, each.urn) for each in rows if each.column_edges_json for edge in each.column_edges]
    parts = (
        [upstreams.values, blank, readers, blank, readers],
        [to_arrow([edge[place] for edge in others], _TEXT) for place in range(len(_EDGES))],
    )
    return pa.Table.from_batches([pa.RecordBatch.from_arrays(arrays, schema=_EDGES) for arrays in parts])


class _ColumnShelf:
    """The columns of a file, of which a row group is read when one of its tables is first asked for."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._groups: dict[int, Any] = {}
        self._lock = threading.Lock()

    def json(self, group: int, row: int) -> str | None:
        with self._lock:
            if group not in self._groups:
                self._groups[group] = self._file.read_row_group(group, ["columns"])["columns"].combine_chunks()
        if (columns := self._groups[group][row].values) is None:
            return None
        return ColumnLists(*(each.to_pylist() for each in columns.flatten())).json()


class _StoredColumns(DeferredColumns):
    shelf: _ColumnShelf
    group: int
    row: int

    def json(self) -> str | None:
        return self.shelf.json(self.group, self.row)


def load_entities(file: Any, only: RowFilter | None, wanted: Sequence[str] | None) -> tuple[Entity, ...]:
    names = _FORMS if wanted is None else ("urn", "type", "name", *wanted)
    shelf, stored = _ColumnShelf(file), [name for name in names if name in file.schema_arrow.names]
    entities: list[Entity] = []
    for group in range(file.num_row_groups):
        rows: Sequence[int] = range(file.metadata.row_group(group).num_rows)
        if only:
            places = pc.indices_nonzero(only(file.read_row_group(group, ["urn"])))
            if not (rows := places.to_pylist()):
                continue
        table = file.read_row_group(group, stored)
        table = table.take(places) if only else table
        values = {name: _loaded(name, table[name].combine_chunks()) for name in stored}
        values["columns_json"] = map(_StoredColumns, repeat(shelf), repeat(group), rows)
        entities += map(Entity, *(values.get(name) or repeat(default) for name, default in _DEFAULTS.items()))
    return tuple(entities)


def _loaded(name: str, column: Any) -> Any:
    """Nothing where every entity has the default."""
    form = _FORMS[name]
    is_list = isinstance(column, pa.ListArray)
    if column.null_count == len(column) or (is_list and not len(column.values)):
        return None
    if form.type == _TEXTS:
        items, ends = tuple(map(intern, column.values.to_pylist())), column.offsets.to_pylist()
        return map(items.__getitem__, map(slice, ends, ends[1:]))
    if name in ("urn", "type", "platform") and not column.null_count:
        return map(intern, column.to_pylist())
    values = to_python(column)
    if back := form.back:
        values = [None if value is None else back(value) for value in values]
    return msgspec.convert(values, list[_HINTS[name]]) if name in _NESTED else values  # type: ignore[valid-type]
