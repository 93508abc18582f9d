"""Reading the records that Custodian keeps in documents of its own."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from custodian_dagster.catalog.own_entities import OwnListing, list_own
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader, Json, StoredEntity
from custodian_dagster.model.errors import NewerFormat
from custodian_dagster.model.findings import Record
from custodian_dagster.model.labels import own_prefix
from custodian_dagster.storage.files import StorageError
from custodian_dagster.storage.state import StateStore

FORMAT = 1
_READ_TOGETHER = 50
"""Up to this many records are read in one request, and not in one for each kind."""
Shape = TypeVar("Shape")


def record_properties(record: Record) -> dict[str, str]:
    """The `customProperties` of the record's document."""
    return {
        "custodian.format": str(FORMAT),
        "custodian.key": record.key,
        "custodian.data": msgspec.json.encode(record.data, order="sorted").decode(),
    }


def list_records(catalog: CatalogReader) -> OwnListing:
    return list_own(catalog, "document", "record") if catalog.info().supports_documents else OwnListing([])


class RecordBook:
    """Reads from the primary store, once for each kind: make a new one to see later writes.

    A server older than 1.4 has no documents, so there the records are kept in the state store.
    """

    def __init__(self, catalog: CatalogReader, state: StateStore) -> None:
        self._catalog = catalog
        self._state = state
        self._kinds: dict[str, dict[str, Json]] = {}

    def all(self, kind: str) -> dict[str, Json]:
        """The data of each record of a kind, by key."""
        if kind not in self._kinds:
            self._kinds[kind] = self._read(kind) if self.in_catalog else self._state.read(f"records/{kind}") or {}
        return self._kinds[kind]

    def typed(self, kind: str, shape: type[Shape]) -> dict[str, Shape]:
        """The same as `shape`. A record that does not fit is named in the error."""
        known = {field.name for field in fields(shape)} if is_dataclass(shape) else None
        found = {}
        for key, data in self.all(kind).items():
            try:
                # Where every field has a default, anything would pass for an empty record.
                if data and known and known.isdisjoint(data):
                    raise msgspec.ValidationError("it has none of its fields")
                found[key] = msgspec.convert(data, shape)
            except msgspec.ValidationError as error:
                if self.in_catalog:
                    raise _damaged(Record(kind, key, None).urn, error) from None
                place = f"The record {key} in state/records/{kind}.json"
                raise StorageError(f"{place} is damaged ({error}). Restore that file, or remove the entry.") from None
        return found

    def get(self, kind: str, key: str) -> Json | None:
        return self.all(kind).get(key)

    @property
    def in_catalog(self) -> bool:
        return self._catalog.info().supports_documents

    @property
    def gap(self) -> str | None:
        """Why some records are missing from the answers. None may then be written, since it could undo one of them."""
        return self._listing.gap

    def keep_locally(self, records: Iterable[Record]) -> None:
        """Stores records for a server that has no documents."""
        by_kind: dict[str, dict[str, Any]] = {}
        for record in records:
            by_kind.setdefault(record.kind, {})[record.key] = record.data
        for kind, changed in by_kind.items():
            merged = {**(self._state.read(f"records/{kind}") or {}), **changed}
            self._state.write(f"records/{kind}", {key: data for key, data in merged.items() if data is not None})

    @cached_property
    def _listing(self) -> OwnListing:
        return list_records(self._catalog)

    @cached_property
    def _all_kinds(self) -> dict[str, StoredEntity]:
        return self._catalog.get(self._listing.urns, ["documentInfo"])

    def _read(self, kind: str) -> dict[str, Json]:
        prefix = own_prefix("document", f"record.{kind}")
        urns = [urn for urn in self._listing.urns if urn.startswith(prefix)]
        is_few = urns and len(self._listing.urns) <= _READ_TOGETHER
        stored = self._all_kinds if is_few else self._catalog.get(urns, ["documentInfo"])
        records = (_parse(urn, stored[urn].aspects.get("documentInfo", {})) for urn in urns if urn in stored)
        return {key: data for key, data in records if data is not None}


def _parse(urn: str, info: Json) -> tuple[str, Json | None]:
    properties = info.get("customProperties", {})
    if "custodian.data" not in properties:
        return "", None
    try:
        if (version := int(properties["custodian.format"])) > FORMAT:
            raise NewerFormat(f"The record {urn}", version, FORMAT)
        return properties["custodian.key"], msgspec.json.decode(properties["custodian.data"], type=Json | None)
    except (KeyError, ValueError, msgspec.DecodeError) as error:
        raise _damaged(urn, error) from None


def _damaged(urn: str, error: Exception) -> CatalogError:
    return CatalogError(
        f"The record {urn} is damaged ({error}). Restore its earlier version in DataHub, or hard-delete it."
    )
