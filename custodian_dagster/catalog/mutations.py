"""Changes to the embedded catalogue within one transaction, with the server's rules for versions and events."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import json

from custodian_dagster.catalog import registry
from custodian_dagster.catalog.patching import BadPatch, apply_patch, has_template, is_generic
from custodian_dagster.catalog.protocol import ABSENT, Json, UnknownEntityType, VersionConflict, Write, WriteRefused
from custodian_dagster.catalog.validation import validated
from custodian_dagster.catalog.wire import Malformed, wire_form
from custodian_dagster.model.urns import entity_type, key_aspect

CUSTODIAN_ACTOR = "urn:li:corpuser:custodian"
SYSTEM_ACTOR = "urn:li:corpuser:__datahub_system"


@dataclass(frozen=True, slots=True)
class Deletion:
    """A hard delete of one aspect, or of the whole entity."""

    urn: str
    aspect: str | None = None


@dataclass(frozen=True, slots=True)
class Creation:
    """A write that is skipped if its entity existed before the load."""

    write: Write


Lookup = Callable[[str, str], Json | None]
"""An aspect of an urn, as the load has left it so far."""


@dataclass(frozen=True, slots=True)
class Deferred:
    """Writes that depend on what is stored when their turn comes."""

    writes: Callable[[Lookup], Iterable[Write]]


Change = Write | Deletion | Creation


class Mutations:
    def __init__(self, connection: sqlite3.Connection, actor: str) -> None:
        self._sql = connection.execute
        self._actor = actor
        self._now_ms = time.time_ns() // 1_000_000
        self._ids: dict[str, int] = {}
        self._created: set[str] = set()

    def write(self, write: Write) -> None:
        """Stores a write if the server would."""
        urn, aspect, type_name = write.urn, write.aspect, entity_type(write.urn)
        if type_name and not registry.is_entity_type(type_name):
            raise UnknownEntityType(f"Cannot write to {urn}: the catalogue has no entity type {type_name!r}.")
        if urn not in self._ids and self._find(urn) is None and (fault := registry.urn_fault(urn)):
            raise WriteRefused(f"Cannot write to {urn!r}: {fault}.")
        if aspect not in registry.aspects_of(type_name):
            return  # The server skips it too, and answers 200. Only a readback tells.
        version, current = self._current(urn, aspect)
        if write.if_version not in (None, version) and not (write.patch and is_generic(write.value)):
            raise VersionConflict(
                f"{aspect} of {urn} is at version {version}, not {write.if_version}: someone else changed it. "
                "Read it again, then repeat the write."
            )
        try:
            value = write.value
            if write.patch:
                if aspect in registry.TIMESERIES_ASPECTS or not (is_generic(value) or has_template(aspect)):
                    raise BadPatch("this aspect takes no such patch")
                value = apply_patch(aspect, current, value)
            self._store(urn, aspect, validated(aspect, value, current, self._definition, patched=write.patch))
        except (BadPatch, Malformed, UnicodeEncodeError) as error:
            raise WriteRefused(f"The catalogue refused {aspect} of {urn}: {error}.") from error

    def load(self, change: Change | Deferred) -> None:
        """Stores a change as it is. One whose condition does not hold is skipped, as in ingestion."""
        if isinstance(change, Deferred):
            for write in change.writes(lambda urn, aspect: self._current(urn, aspect)[1]):
                self.load(write)
            return
        if isinstance(change, Deletion):
            self._delete(change.urn, change.aspect)
            return
        if isinstance(change, Creation):
            change = change.write
            if change.urn not in self._created and self._find(change.urn) is not None:
                return
        urn, aspect, value = change.urn, change.aspect, change.value
        try:
            if change.patch or change.if_version is not None:
                version, current = self._current(urn, aspect)
                if change.if_version not in (None, version):
                    return
                if change.patch:
                    value = wire_form(aspect, apply_patch(aspect, current, value))
            self._store(urn, aspect, value)
        except (BadPatch, Malformed) as error:
            raise WriteRefused(f"in {aspect} of {urn}, {error}") from error

    def trim_change_log(self, keep: int) -> None:
        self._sql("DELETE FROM changes WHERE id <= (SELECT max(id) FROM changes) - ?", (keep,))

    def _find(self, urn: str) -> int | None:
        if urn not in self._ids:
            row = self._sql("SELECT id FROM entities WHERE urn = ?", (urn,)).fetchone()
            if row is None:
                return None
            self._ids[urn] = row[0]
        return self._ids[urn]

    def _find_or_create(self, urn: str) -> int:
        if (entity := self._find(urn)) is not None:
            return entity
        type_name = entity_type(urn)
        entity = self._sql("INSERT INTO entities (type, urn) VALUES (?, ?)", (type_name, urn)).lastrowid or 0
        self._ids[urn] = entity
        self._created.add(urn)
        self._store_versioned(entity, urn, key_aspect(type_name), registry.key_value(urn))
        return entity

    def _row(self, entity: int | None, aspect: str) -> tuple[int, bytes] | None:
        query = "SELECT version, value FROM aspects WHERE entity = ? AND aspect = ?"
        row: tuple[int, bytes] | None = self._sql(query, (entity, aspect)).fetchone()
        return row

    def _current(self, urn: str, aspect: str) -> tuple[str, Json | None]:
        row = None if aspect in registry.TIMESERIES_ASPECTS else self._row(self._find(urn), aspect)
        return (str(row[0]), json.decode(row[1])) if row else (ABSENT, None)

    def _definition(self, property_urn: str) -> Json | None:
        return self._current(property_urn, "propertyDefinition")[1]

    def _store(self, urn: str, aspect: str, value: Any) -> None:
        entity = self._find_or_create(urn)
        if aspect in registry.TIMESERIES_ASPECTS:
            self._store_row(entity, aspect, value)
        elif aspect != key_aspect(entity_type(urn)):
            self._store_versioned(entity, urn, aspect, value)

    def _store_versioned(self, entity: int, urn: str, aspect: str, value: Json) -> None:
        encoded = json.encode(value)
        row = self._row(entity, aspect)
        if row and (row[1] == encoded or json.decode(row[1]) == value):
            return
        self._sql(
            "INSERT OR REPLACE INTO aspects VALUES (?, ?, ?, ?, ?, ?)",
            (entity, aspect, row[0] + 1 if row else 1, self._now_ms, self._actor, encoded),
        )
        self._log(urn, aspect, "UPSERT")

    def _store_row(self, entity: int, aspect: str, value: Json) -> None:
        time_ms = value.get("timestampMillis")
        if not isinstance(time_ms, int | float) or not abs(time_ms) < 2**63:
            raise Malformed("needs a timestampMillis, in milliseconds since 1970")
        parts = [value.get(field) for field in ("eventGranularity", "messageId", "partitionSpec")]
        identity, encoded = json.encode(parts, order="sorted"), json.encode(value)
        self._sql("INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?, ?)", (entity, aspect, time_ms, identity, encoded))
        self._sql(
            "INSERT INTO aspects VALUES (?, ?, 0, ?, ?, ?) ON CONFLICT (entity, aspect) DO UPDATE "
            "SET modified_ms = excluded.modified_ms, value = excluded.value WHERE excluded.modified_ms >= modified_ms",
            (entity, aspect, time_ms, self._actor, encoded),
        )

    def _delete(self, urn: str, aspect: str | None) -> None:
        if (entity := self._find(urn)) is None:
            return
        key = key_aspect(entity_type(urn))
        if aspect in (None, key):
            self._sql("DELETE FROM aspects WHERE entity = ?", (entity,))
            self._sql("DELETE FROM series WHERE entity = ?", (entity,))
            self._sql("DELETE FROM entities WHERE id = ?", (self._ids.pop(urn),))
            self._log(urn, key, "DELETE")
        elif self._sql("DELETE FROM aspects WHERE entity = ? AND aspect = ?", (entity, aspect)).rowcount:
            self._sql("DELETE FROM series WHERE entity = ? AND aspect = ?", (entity, aspect))
            if aspect not in registry.TIMESERIES_ASPECTS:
                self._log(urn, aspect, "DELETE")

    def _log(self, urn: str, aspect: str | None, change_type: str) -> None:
        row = (urn, aspect, change_type, self._actor, self._now_ms)
        self._sql("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)", row)
