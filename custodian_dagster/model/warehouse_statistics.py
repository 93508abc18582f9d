"""What a warehouse records about its own tables. Each table is named `schema.table`, as the warehouse spells it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class Tie(StrEnum):
    FOREIGN_KEY = "foreign_key"
    VIEW = "warehouse_view"
    ROUTINE = "warehouse_routine"
    PUBLICATION = "published"


class Dependency(NamedTuple):
    tie: Tie
    dependant: str
    table: str


class Count(NamedTuple):
    identity: str
    """Changes when the table is replaced by another of its name."""
    reads: int
    writes: int
    last_read: datetime | None = None
    """Where the engine dates its counter."""


@dataclass(frozen=True, slots=True)
class Counters:
    """One server's running totals, which carry no date and name no user."""

    server: str
    """Changes with a crash or a failover, after which the totals cannot be compared with earlier ones."""
    reset: str
    """Changes when someone sets totals back to zero, on engines that tell."""
    tables: Mapping[str, Count]
    other_servers: int = 0
    """How many more servers are known to answer queries on these tables."""


@dataclass(frozen=True, slots=True)
class OwnReads:
    """What Custodian itself added to the counters since they were last compared."""

    reads: Mapping[str, int] = field(default_factory=dict)
    busy: frozenset[str] = frozenset()
    """Tables that it is reading now, so that its share is not known yet."""
    lost: frozenset[str] = frozenset()
    """Tables that it read in a session that died, so that its share will never be known."""
    sessions: tuple[str, ...] = ()
    """The sessions that `reads` and `lost` account for."""


class Access(NamedTuple):
    last_read: datetime | None
    last_write: datetime | None


@dataclass(frozen=True, slots=True)
class AccessLog:
    """Other people's queries."""

    first_entry: datetime
    kept_from: datetime
    """The engine has forgotten what came before."""
    whole_until: datetime
    tables: Mapping[str, Access]
