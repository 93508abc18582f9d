"""What the warehouse and dbt know of a table, beyond the catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from custodian_dagster.detectors.sweep.model.activity import Span
from custodian_dagster.model.warehouse_statistics import Dependency

Reason = tuple[str, str]
"""A code and its sentence."""


class Use(NamedTuple):
    """By the warehouse's own record."""

    last_read: Span | None = None
    """A read is known to lie between these times."""
    last_write: datetime | None = None
    quiet: Span | None = None
    """The latest time in which the record is whole and shows no read. It bridges no gap."""
    unwritten_since: datetime | None = None
    undated: bool = False
    """Its counters held reads when they were first seen, which may be of any age."""


@dataclass(frozen=True, slots=True)
class Stored:
    """A table as its warehouse has it. Size and use include its partitions."""

    size_bytes: int | None = None
    use: Use = field(default_factory=Use)
    blind_spot: str = ""
    """Which reads `use` cannot show."""
    partition_of: str | None = None
    """The warehouse's name for the table at the top."""
    problem: str | None = None
    """The warehouse that may hold it, if that could not be asked."""


class Family(NamedTuple):
    """Tables that are judged as one, by the urns that stand for them."""

    members: Sequence[str]
    """A parent's partitions, or date shards with the newest first."""
    parent: str | None = None


class Build(Enum):
    CURRENT = auto()
    """A model of the project, which has been built."""
    DROPPED = auto()
    """It was a model, and has left the project."""
    STRAY = auto()
    """It lies in a schema that is dbt's alone, and is nothing of the project."""


@dataclass(frozen=True, slots=True)
class DbtFacts:
    """By the urn that stands for each table."""

    needs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    builds: Mapping[str, Build] = field(default_factory=dict)
    has_usage: bool = False
    """Whether the catalogue has usage for any table that the project builds."""


@dataclass(frozen=True, slots=True)
class Uncovered:
    """A table that the warehouse has and the catalogue lacks, so that it gets no verdict."""

    warehouse: str
    name: str
    size_bytes: int | None
    notes: tuple[str, ...] = ()


@dataclass(slots=True)
class WarehouseFacts:
    tables: dict[str, Stored] = field(default_factory=dict)
    """By the urn that stands for each table."""
    dependencies: list[Dependency] = field(default_factory=list)
    """With such an urn for each table that the catalogue has, and the warehouse's name for any other."""
    families: list[Family] = field(default_factory=list)
    uncovered: list[Uncovered] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    keep: dict[str, object] = field(default_factory=dict)
    """The readings to compare the next ones with, by state key."""
