"""What the census knows about one entity of the catalogue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from custodian_dagster.model.urns import dataset_key


class Column(NamedTuple):
    name: str
    """The dotted path, without the type marks of a v2 path."""
    native_type: str = ""
    kind: str = ""
    """DataHub's class of type in lower case: number, string, boolean, date, time, record, array, map, null…"""
    nullable: bool | None = None
    is_key: bool = False
    description: str = ""
    labels: tuple[str, ...] = ()
    """Urns of its tags and glossary terms."""
    v2_path: str = ""

    @property
    def path(self) -> str:
        """As the catalogue spells it."""
        return self.v2_path or self.name


class ColumnEdge(NamedTuple):
    """Column lineage. A column is None where the edge names a whole entity."""

    upstream: str
    upstream_column: str | None
    downstream: str
    downstream_column: str | None


class ColumnProperty(NamedTuple):
    column: str
    urn: str
    values: tuple[str | float, ...]


class Sql(NamedTuple):
    text: str
    """As written: for a dbt node, with its Jinja."""
    compiled: str | None = None
    language: str = "SQL"


@dataclass(frozen=True, slots=True)
class Deprecation:
    actor: str
    note: str = ""
    removal_at: datetime | None = None
    replacement: str | None = None


@dataclass(frozen=True, slots=True)
class UsageBucket:
    """One usage row. `queries` leaves out Custodian's own, and is None if the row counts nothing."""

    start: datetime
    end: datetime
    queries: int | None


_COLUMNS = msgspec.json.Decoder(tuple[Column, ...])
_COLUMN_EDGES = msgspec.json.Decoder(tuple[ColumnEdge, ...])


def packed(items: list[Column] | list[ColumnEdge]) -> str:
    """The form of `columns_json` and `column_edges_json`."""
    return msgspec.json.encode(items).decode()


class DeferredColumns(msgspec.Struct, gc=False):
    """What an entity may hold in place of `columns_json`, until someone reads that."""

    def json(self) -> str | None:
        raise NotImplementedError


# Never changed, and not frozen only because that makes a row ten times slower to build.
@dataclass(slots=True)
class Entity:
    """A dataset, job, chart, model, tag… A fact that the catalogue lacks is None or empty."""

    urn: str
    type: str
    name: str
    """For a dataset, the full name in its urn. For the rest, the title that people see."""
    title: str | None = None
    """A dataset's display name, where it is not just the end of `name`. BI tools name their urns by id."""
    platform: str | None = None
    instance: str | None = None
    removed: bool = False
    subtypes: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()
    """What people and ingestion wrote, a person's edit first. Never Custodian's drafts."""
    owners: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    column_labels: tuple[str, ...] = ()
    """Tags and terms on any of its columns."""
    custom_properties: Mapping[str, str] = field(default_factory=dict)
    properties: Mapping[str, tuple[str | float, ...]] = field(default_factory=dict)
    """Structured properties by urn."""
    column_properties: tuple[ColumnProperty, ...] = ()
    parent: str | None = None
    """Its container, parent domain or glossary node; for a job run, its job."""
    siblings: tuple[str, ...] = ()
    upstreams: tuple[str, ...] = ()
    """What it says it reads, at table or column level. Ask `Estate.lineage` for both ends."""
    downstreams: tuple[str, ...] = ()
    """What it says it writes or feeds."""
    related: tuple[str, ...] = ()
    """No lineage: a query's subjects, the queries that build a dataset, a feature table's features."""
    deprecation: Deprecation | None = None
    created_at: datetime | None = None
    modified_at: datetime | None = None
    """The source system's `lastModified`, which DDL moves too."""
    written_at: datetime | None = None
    """The data write in the last reported `operation`, None if that was DDL. An earlier one may hold a later write."""
    has_operations: bool = False
    ran_at: datetime | None = None
    """For a job run or a query, when it last ran."""
    run_result: str | None = None
    latest_usage: UsageBucket | None = None
    size_bytes: int | None = None
    row_count: int | None = None
    profiled_at: datetime | None = None
    is_view: bool = False
    sql: Sql | None = None
    primary_key: tuple[str, ...] = ()
    # Columns outnumber entities twenty to one, so they stay packed until someone asks.
    columns_json: str | None = None
    column_edges_json: str | None = None
    foreign_tables: tuple[str, ...] = ()
    """The datasets that its foreign keys point to."""
    labelled_fields: tuple[str, ...] = field(default=(), repr=False)
    """The urns of those of its columns that are entities with labels of their own."""

    @property
    def columns(self) -> tuple[Column, ...] | None:
        """None when the catalogue has no schema for it. Decoded on each call."""
        return None if (text := self.columns_json) is None else _COLUMNS.decode(text)

    @property
    def column_edges(self) -> tuple[ColumnEdge, ...]:
        """The column lineage stored on this entity. Decoded on each call."""
        return _COLUMN_EDGES.decode(self.column_edges_json) if self.column_edges_json else ()

    @property
    def env(self) -> str | None:
        key = dataset_key(self.urn)
        return key.env if key else None

    @property
    def local_name(self) -> str:
        """The name without its platform instance."""
        return self.name.removeprefix(f"{self.instance}.") if self.instance else self.name


_COLUMNS_SLOT: Any = vars(Entity)["columns_json"]
held_columns: Callable[[Entity], DeferredColumns | str | None] = _COLUMNS_SLOT.__get__
"""An entity's `columns_json` as it holds it."""


def _columns_json(entity: Entity) -> str | None:
    held = held_columns(entity)
    return held if held is None or isinstance(held, str) else held.json()


Entity.columns_json = property(_columns_json, _COLUMNS_SLOT.__set__)  # type: ignore[misc, assignment]
