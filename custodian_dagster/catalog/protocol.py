"""What Custodian needs from a catalogue, at the level of aspects.

Aspect values are plain JSON in DataHub's wire form: no nulls, and union members named
`com.linkedin.…` without `pegasus2avro`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from custodian_dagster.model.errors import CustodianError

Json = dict[str, Any]

ABSENT = "-1"
"""The version of an aspect that does not exist."""


class CatalogError(CustodianError):
    """The catalogue failed or refused, after any retries."""


class CatalogUnreachable(CatalogError):
    """No usable answer: the server is down, is not DataHub, or does not accept the token."""


class Forbidden(CatalogError):
    """The account lacks a privilege. One unreadable entity forbids its whole page."""


class UnknownEntityType(CatalogError):
    """This server version has no such entity type."""


class WriteRefused(CatalogError):
    """The catalogue rejected a write as invalid."""


class VersionConflict(WriteRefused):
    """The aspect is no longer at `Write.if_version`."""


class ChangeLogUnavailable(CatalogError):
    """The change log is switched off, forbidden, or does not know the offset."""


@dataclass(frozen=True, slots=True)
class CatalogInfo:
    kind: Literal["datahub", "embedded"]
    location: str
    """The server's URL without credentials, or the file's path."""
    version: str | None
    supports_documents: bool


@dataclass(frozen=True, slots=True)
class Stamp:
    """When and by whom an aspect's value last changed."""

    version: str
    modified_ms: int | None = None
    actor: str | None = None


@dataclass(slots=True)
class StoredEntity:
    urn: str
    aspects: dict[str, Json]
    """The asked aspects that exist. For a timeseries aspect, its newest row."""
    stamps: Mapping[str, Stamp] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Write:
    urn: str
    aspect: str
    value: Any
    """The whole aspect. For a patch: an operation list, or `{"arrayPrimaryKeys": …, "patch": […]}`."""
    patch: bool = False
    if_version: str | None = None


@dataclass(frozen=True, slots=True)
class ChangeEvent:
    urn: str
    aspect: str | None
    change_type: str
    actor: str | None
    time_ms: int


@dataclass(frozen=True, slots=True)
class ChangePage:
    events: Sequence[ChangeEvent]
    offset: str


class CatalogReader(Protocol):
    """Everything that a dry run may hold. Safe to share between threads."""

    def info(self) -> CatalogInfo: ...

    def count(self, entity_type: str) -> int:
        """Entities in the primary store, soft-deleted ones included."""

    def scroll(self, entity_type: str, aspects: Sequence[str]) -> Iterator[list[StoredEntity]]:
        """Pages of all entities of a type. Served by an index, so it may miss some: use `scan`."""

    def list_urns(self, entity_type: str) -> Iterator[str]:
        """Every urn of a type, from the primary store."""

    def get(self, urns: Sequence[str], aspects: Sequence[str], *, stamps: bool = False) -> dict[str, StoredEntity]:
        """Reads any number of urns, of any types, from the primary store.

        An entity that exists is always in the answer, even with none of the aspects; one that does not is left out.
        """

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
        """For each urn, its rows whose `timestampMillis` is within the inclusive bounds, highest `sort_by` first."""

    def changes(self, offset: str | None, *, limit: int = 1000) -> ChangePage:
        """Versioned aspects that changed after `offset`. With no offset: no events, and the offset of now."""

    def close(self) -> None: ...


@runtime_checkable
class Guarded(Protocol):
    """A catalogue that has privileges, and so can refuse a part of a list or a type of write."""

    def count_under(self, prefix: str) -> int | None:
        """Entities whose urn starts with `urn:li:<type>:…`, readable or not. None on Cassandra, which cannot count."""

    def check_writing(self, entity_type: str) -> None:
        """Raises `Forbidden` unless the account may write to this type. Stores nothing."""


@runtime_checkable
class Decoding(Protocol):
    """A catalogue that has each aspect as JSON text, so that a reader can decode only what it uses."""

    def decoding(self, decoders: Mapping[str, Callable[[bytes], Any]]) -> CatalogReader:
        """The same catalogue, whose entities may hold for each of these aspects what its decoder gives."""


class Catalog(CatalogReader, Protocol):
    def write(self, writes: Sequence[Write]) -> None:
        """Stores the writes synchronously. Neither atomic nor ordered, and no proof: read them back."""
