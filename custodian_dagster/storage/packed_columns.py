"""A table's columns in one small object. They outnumber entities twenty to one, and most runs read few of them."""

from collections.abc import Sequence
from functools import cache
from itertools import repeat
from typing import Any

import msgspec

from custodian_dagster.model.entity import Column, DeferredColumns, packed
from custodian_dagster.storage.joined_values import FLAGS, flag_bytes, joined, parted

_encode = msgspec.msgpack.Encoder().encode


class ColumnLists(msgspec.Struct, gc=False):
    """A list for each field of `Column`. The last three are empty where no column has one."""

    name: Sequence[str] = ()
    native_type: Sequence[str] = ()
    kind: Sequence[str] = ()
    nullable: Sequence[bool | None] = ()
    is_key: Sequence[bool] = ()
    description: Sequence[str] = ()
    labels: Sequence[Sequence[str]] = ()
    v2_path: Sequence[str] = ()

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "ColumnLists":
        return cls(*zip(*columns, strict=True))

    def json(self) -> str:
        rest = self.description or repeat(""), self.labels or repeat(()), self.v2_path or repeat("")
        columns: Any = [*zip(self.name, self.native_type, self.kind, self.nullable, self.is_key, *rest, strict=False)]
        return packed(columns)


class JoinedColumns(msgspec.Struct, array_like=True, gc=False):
    """The same, with the lists that every table has as bytes."""

    name: bytes
    native_type: bytes
    kind: bytes
    nullable: bytes
    is_key: bytes
    description: Sequence[str]
    labels: Sequence[Sequence[str]]
    v2_path: Sequence[str]

    @classmethod
    def of(cls, lists: ColumnLists) -> "JoinedColumns":
        texts = joined(lists.name), joined(lists.native_type), joined(lists.kind)
        flags = flag_bytes(lists.nullable), flag_bytes(lists.is_key)
        return cls(*texts, *flags, lists.description, lists.labels, lists.v2_path)

    def lists(self) -> ColumnLists:
        if not self.is_key:
            return ColumnLists()
        texts = parted(self.name), parted(self.native_type), parted(self.kind)
        flags = [FLAGS[each] for each in self.nullable], [*map(bool, self.is_key)]
        return ColumnLists(*texts, *flags, self.description, self.labels, self.v2_path)


_decode = msgspec.msgpack.Decoder(JoinedColumns).decode


@cache
def _codec() -> Any:
    # `status` does without Arrow.
    import pyarrow as pa

    return pa.Codec("lz4_raw")


class PackedColumns(DeferredColumns):
    """A third of the size of `columns_json`."""

    compressed: bytes
    size: int

    @classmethod
    def of(cls, lists: ColumnLists) -> "PackedColumns":
        plain = _encode(JoinedColumns.of(lists))
        return cls(_codec().compress(plain, True), len(plain))

    def joined(self) -> JoinedColumns:
        return _decode(_codec().decompress(self.compressed, self.size, True))

    def json(self) -> str:
        return self.joined().lists().json()
