"""A catalogue in one SQLite file that behaves as DataHub does. It serves exports, dbt projects and the demo."""

import copy
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from msgspec import json

from custodian_dagster.catalog.database import Database
from custodian_dagster.catalog.mutations import CUSTODIAN_ACTOR, SYSTEM_ACTOR, Change, Deferred, Mutations
from custodian_dagster.catalog.protocol import (
    CatalogInfo,
    ChangeEvent,
    ChangeLogUnavailable,
    ChangePage,
    Json,
    Stamp,
    StoredEntity,
    Write,
)

# A page this small is still in the processor's cache when the census reads it, which saves a sixth of the time.
_PAGE_SIZE = 20
_PART_SIZE = 500
_LISTED = "(SELECT value FROM json_each(?))"
_decode = json.Decoder().decode
_Decoders = Mapping[str, Callable[[bytes], Any]]


class EmbeddedCatalog:
    """Creates the file if there is none. Safe to use from several threads and processes at once."""

    def __init__(self, path: Path | str, *, change_log_size: int = 200_000) -> None:
        self.path = Path(path)
        self._database = Database(self.path)
        self._change_log_size = change_log_size
        self._decoders: _Decoders = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def info(self) -> CatalogInfo:
        return CatalogInfo("embedded", str(self.path), None, supports_documents=True)

    def decoding(self, decoders: _Decoders) -> Self:
        reader = copy.copy(self)
        reader._decoders = decoders
        return reader

    def count(self, entity_type: str) -> int:
        with self._database.transaction() as connection:
            return int(connection.execute("SELECT count(*) FROM entities WHERE type = ?", (entity_type,)).fetchone()[0])

    def counts(self) -> dict[str, int]:
        """Entities by type, soft-deleted ones included."""
        with self._database.transaction() as connection:
            return dict(connection.execute("SELECT type, count(*) FROM entities GROUP BY type"))

    def scroll(self, entity_type: str, aspects: Sequence[str]) -> Iterator[list[StoredEntity]]:
        """SQLite reads the next part while this one is decoded."""
        decode = _decoders(aspects, self._decoders)
        with ThreadPoolExecutor(1, "catalog") as pool, self._database.explained():
            part = self._part(entity_type, aspects, 0)
            while part:
                reading = pool.submit(self._part, entity_type, aspects, part[-1][0])
                for start in range(0, len(part), _PAGE_SIZE):
                    yield [
                        StoredEntity(urn, {name: decode[name](text) for name, text in texts.items()})
                        for _, urn, texts in part[start : start + _PAGE_SIZE]
                    ]
                part = reading.result()

    def _part(self, entity_type: str, aspects: Sequence[str], after: int) -> list[tuple[int, str, dict[str, bytes]]]:
        """Read as one row, since each would wait for Python's lock. JSON never holds the separator."""
        # In the order of the file, which is twice as quick to read as the order of urns. The plus keeps SQLite to it.
        query = f"""
            WITH part AS (SELECT id, urn FROM entities WHERE +type = ? AND id > ? ORDER BY id LIMIT {_PART_SIZE})
            SELECT (SELECT json_group_array(json_array(id, urn)) FROM part), json_group_array(entity),
                json_group_array(aspect), CAST(group_concat(value, char(30)) AS BLOB)
            FROM aspects WHERE entity IN (SELECT id FROM part) AND +aspect IN {_listed_marks(aspects)}
        """
        with self._database.transaction() as connection:
            found, owners, names, values = connection.execute(query, (entity_type, after, *aspects)).fetchone()
        urns = dict(_decode(found))
        texts: dict[int, dict[str, bytes]] = {entity: {} for entity in urns}
        for entity, name, text in zip(_decode(owners), _decode(names), (values or b"").split(b"\x1e"), strict=False):
            texts[entity][name] = text
        return [(entity, urns[entity], texts[entity]) for entity in sorted(urns)]

    def list_urns(self, entity_type: str, *, after: str = "") -> Iterator[str]:
        query = "SELECT urn FROM entities WHERE type = ? AND urn > ? ORDER BY urn LIMIT ?"
        while True:
            with self._database.transaction() as connection:
                urns = [urn for (urn,) in connection.execute(query, (entity_type, after, _PART_SIZE))]
            if not urns:
                return
            after = urns[-1]
            yield from urns

    def get(self, urns: Sequence[str], aspects: Sequence[str], *, stamps: bool = False) -> dict[str, StoredEntity]:
        with self._database.transaction() as connection:
            query = f"SELECT id, urn FROM entities WHERE urn IN {_LISTED}"
            found = connection.execute(query, (_listed(list(urns)),)).fetchall()
            return {each.urn: each for each in _read(connection, found, aspects, self._decoders, stamps=stamps)}

    def timeseries(
        self,
        urns: Sequence[str],
        aspect: str,
        *,
        start_ms: int | None = None,
        end_ms: int | None = None,
        sort_by: str = "timestampMillis",
        limit: int | None = None,
    ) -> dict[str, list[Json]]:
        query = (
            "SELECT value FROM series WHERE entity = (SELECT id FROM entities WHERE urn = ?) AND aspect = ? "
            "AND time_ms BETWEEN ? AND ? ORDER BY time_ms DESC LIMIT ?"
        )
        by_time = sort_by == "timestampMillis"
        bounds = (-(2**63) if start_ms is None else start_ms, 2**63 - 1 if end_ms is None else end_ms)
        most = limit if by_time and limit is not None else -1
        found = {}
        with self._database.transaction() as connection:
            for urn in urns:
                rows = [_decode(value) for (value,) in connection.execute(query, (urn, aspect, *bounds, most))]
                if not by_time:
                    rows.sort(key=lambda row: (sort_by in row, row.get(sort_by, 0)), reverse=True)
                found[urn] = rows[:limit]
        return found

    def changes(self, offset: str | None, *, limit: int = 1000) -> ChangePage:
        identity = self._database.identity
        with self._database.transaction() as connection:
            oldest, newest = connection.execute(
                "SELECT coalesce((SELECT min(id) FROM changes), 1), coalesce((SELECT max(id) FROM changes), 0)"
            ).fetchone()
            if offset is None:
                return ChangePage((), f"{identity}:{newest}")
            owner, _, position = offset.partition(":")
            if owner != identity or not position.isdecimal() or not oldest - 1 <= int(position) <= newest:
                raise ChangeLogUnavailable(
                    f"The change log of {self.path} does not reach back to the stored offset, or the offset is "
                    "another catalogue's. Take a new offset and a full census."
                )
            query = "SELECT * FROM changes WHERE id > ? ORDER BY id LIMIT ?"
            rows = connection.execute(query, (int(position), limit)).fetchall()
        return ChangePage([ChangeEvent(*row[1:]) for row in rows], f"{identity}:{rows[-1][0]}" if rows else offset)

    def write(self, writes: Sequence[Write], *, actor: str = CUSTODIAN_ACTOR) -> None:
        """Validates as the server does. One refusal undoes the whole call."""
        with self._database.transaction(writing=True) as connection:
            mutations = Mutations(connection, actor)
            for write in writes:
                mutations.write(write)
            mutations.trim_change_log(self._change_log_size)

    def load(self, writes: Iterable[Change | Deferred], *, actor: str = SYSTEM_ACTOR) -> None:
        """Stores the changes in order and unvalidated, as ingestion's. If the iterable raises, nothing is stored."""
        with self._database.transaction(writing=True) as connection:
            mutations = Mutations(connection, actor)
            for change in writes:
                mutations.load(change)
            mutations.trim_change_log(self._change_log_size)

    def dump(self) -> Iterator[Write]:
        """Every aspect and timeseries row, from one snapshot. Definitions come before their uses."""
        with self._database.transaction() as connection:
            entities = connection.execute("SELECT id, urn FROM entities ORDER BY type != 'structuredProperty', urn")
            for entity, urn in entities:
                for query in (
                    "SELECT aspect, value FROM aspects WHERE entity = ? AND version > 0 ORDER BY aspect",
                    "SELECT aspect, value FROM series WHERE entity = ? ORDER BY aspect, time_ms, rowid",
                ):
                    for aspect, value in connection.execute(query, (entity,)).fetchall():
                        yield Write(urn, aspect, _decode(value))

    def close(self) -> None:
        self._database.close()


def _read(
    connection: sqlite3.Connection,
    found: list[tuple[int, str]],
    aspects: Sequence[str],
    decoders: _Decoders,
    *,
    stamps: bool,
) -> list[StoredEntity]:
    entities = {entity: StoredEntity(urn, {}) for entity, urn in found}
    decode = _decoders(aspects, decoders)
    # The plus keeps SQLite to one index range per entity instead of one search per entity and aspect.
    source = f"FROM aspects WHERE entity IN {_LISTED} AND +aspect IN {_listed_marks(aspects)}"
    arguments = (_listed(list(entities)), *aspects)
    for entity, aspect, value in connection.execute(f"SELECT entity, aspect, value {source}", arguments):
        entities[entity].aspects[aspect] = decode[aspect](value)
    if stamps:
        query = f"SELECT entity, aspect, version, modified_ms, actor {source} AND version > 0"
        for entity, aspect, version, modified_ms, actor in connection.execute(query, arguments):
            stored = entities[entity]
            stored.stamps = {**stored.stamps, aspect: Stamp(str(version), modified_ms, actor)}
    return list(entities.values())


def _decoders(aspects: Sequence[str], own: _Decoders) -> _Decoders:
    return {name: own.get(name, _decode) for name in aspects}


def _listed(values: list[str] | list[int]) -> str:
    return json.encode(values).decode()


def _listed_marks(values: Sequence[str]) -> str:
    return f"({', '.join('?' * len(values))})"
