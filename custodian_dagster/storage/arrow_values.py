"""Python values as Arrow arrays, and back. `pyarrow.array` imports pandas (0.4 s) and refuses half a surrogate pair."""

from array import array
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from custodian_dagster.storage.joined_values import GAP, flag_bytes, joined

_encode = msgspec.json.Encoder().encode
_LARGEST = 2**63 - 1
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def to_arrow(values: Sequence[Any], arrow_type: Any) -> Any:
    """A list or a map is never null. A struct is made from the attributes of its members' names."""
    if pa.types.is_map(arrow_type):
        keys = to_arrow([*chain.from_iterable(values)], arrow_type.key_type)
        items = to_arrow([item for each in values for item in each.values()], arrow_type.item_type)
        return pa.MapArray.from_arrays(offsets_of(values), keys, items)
    if pa.types.is_list(arrow_type):
        items = to_arrow([*chain.from_iterable(values)], arrow_type.value_type)
        return pa.ListArray.from_arrays(offsets_of(values), items)
    if arrow_type == pa.bool_():
        return flags_array(flag_bytes(values))
    if arrow_type == pa.json_():
        return split_texts([*map(_encode, values)]).cast(arrow_type)
    if not any(values) and values.count(None) == len(values):
        return pa.nulls(len(values), arrow_type)
    if pa.types.is_struct(arrow_type):
        members = [
            to_arrow([value and read(value) for value in values], member.type)
            for member in arrow_type
            for read in [attrgetter(member.name)]
        ]
        missing = to_arrow([value is None for value in values], pa.bool_())
        return pa.StructArray.from_arrays(members, fields=list(arrow_type), mask=missing)
    if arrow_type == pa.string():
        try:
            return split_texts([joined(values)])
        except (TypeError, UnicodeError):
            return _texts(values)
    if pa.types.is_timestamp(arrow_type):
        return _texts(msgspec.to_builtins(values)).cast(arrow_type)
    if arrow_type == pa.int64():
        whole = [None if value is None else b"%d" % max(min(value, _LARGEST), -_LARGEST - 1) for value in values]
        return _texts(whole).cast(arrow_type)
    return _texts([None if value is None else str(value) for value in values]).cast(arrow_type)


def split_texts(lists: Sequence[bytes]) -> Any:
    """One array of lists that are `joined` and not empty, with no Python object for each text."""
    if not lists:
        return pa.nulls(0, pa.string())
    whole = GAP.join(lists)
    ends = pa.py_buffer(array("i", [0, len(whole)]))
    texts = pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(whole)])
    return pc.split_pattern(texts, GAP).values.view(pa.string())


def flags_array(flags: bytes) -> Any:
    return _texts(["0", "1", None]).cast(pa.bool_()).take(_numbers(flags, pa.uint8()))


def repeated(value: Any, arrow_type: Any, count: int) -> Any:
    return to_arrow([value], arrow_type).take(_numbers(bytes(count), pa.uint8()))


def offsets_of(lists: Sequence[Any]) -> Any:
    return _numbers(array("i", accumulate(map(len, lists), initial=0)), pa.int32())


def _numbers(held: Any, arrow_type: Any) -> Any:
    return pa.Array.from_buffers(arrow_type, len(held), [None, pa.py_buffer(held)])


def _texts(values: Sequence[Any]) -> Any:
    builder = pa.lib.StringBuilder()
    try:
        builder.append_values(values)
    except (TypeError, UnicodeError):
        return _texts([None if value is None else str(value).encode(errors="replace") for value in values])
    return builder.finish()


def to_python(column: Any) -> list[Any]:
    """Arrow takes ten times as long to make a `datetime`, and would not share one among rows."""
    if pa.types.is_struct(column.type):
        names, members = column.type.names, zip(*map(to_python, column.flatten()), strict=True)
        rows = zip(members, column.is_valid().to_pylist(), strict=True)
        return [dict(zip(names, values, strict=True)) if is_valid else None for values, is_valid in rows]
    if pa.types.is_timestamp(column.type):
        stamps = column.cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_pylist()
        times = {stamp: _EPOCH + _MICROSECOND * stamp for stamp in set(stamps) - {None}}
        return [*map(times.get, stamps)]
    values: list[Any] = column.to_pylist()
    return values
