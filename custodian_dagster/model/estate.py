"""The result of a census: every entity read, and how much of the catalogue that was."""

import copy
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from typing import ClassVar

from custodian_dagster.model.census_size import Accepted, GoodCensus
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.lineage import Lineage
from custodian_dagster.model.text import some_of
from custodian_dagster.model.urns import decoded, short_name

OPAQUE_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{24}")
COLLAPSED = "The catalogue has collapsed"


class NoSuchEntity(CustodianError):
    """A name that a person gave fits no entity, or several."""


class AmbiguousName(NoSuchEntity):
    """It fits several."""


@dataclass(frozen=True, slots=True)
class TypeCoverage:
    declared: int | None
    """The catalogue's own count, soft-deleted entities included. None if it would not say."""
    read: int
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Merged:
    """Of a census into which later readings were merged. A change that was missed could hide a consumer."""

    whole_at: datetime
    """When the last whole scan began."""
    read_at: Mapping[str, datetime] = field(default_factory=dict)
    """When each entity was read again, also one that was then gone."""
    affected: frozenset[str] = frozenset()
    """What changed last, with its neighbours before and after."""


@dataclass(frozen=True, slots=True)
class Coverage:
    entities: Mapping[str, TypeCoverage] = field(default_factory=dict)
    losses: tuple[str, ...] = ()
    """What the catalogue has lost against the last good census, where that amounts to a collapse."""
    accepted: Accepted | None = None
    good: GoodCensus | None = None
    """Its own size, if it is whole and was taken to be judged."""
    merged: Merged | None = None

    @property
    def scan_gaps(self) -> list[str]:
        return [f"{name}: {counts.problem}" for name, counts in self.entities.items() if counts.problem]

    @property
    def gaps(self) -> list[str]:
        if not self.losses:
            return self.scan_gaps
        fix = "Mend the ingestion, or run `custodian accept --census` if that is intended"
        return [*self.scan_gaps, f"{COLLAPSED}. {fix}", *self.losses]

    @property
    def complete(self) -> bool:
        return not self.gaps


@dataclass(frozen=True)
class Estate:
    stored_as: ClassVar[str] = "census"

    rows: tuple[Entity, ...]
    observed_at: datetime
    """When the scan began. The catalogue can only be seen as it is now, whatever day a run measures."""
    coverage: Coverage = field(default_factory=Coverage)
    source: str = ""
    """Which catalogue was read, in words."""
    recalled_edges: tuple[tuple[str, str], ...] = ()
    """In a collapse, the last good census's edges that are gone, upstream first. They count as lineage."""
    log_offset: str | None = None
    """Where the change log stood when the scan began, or empty if it is refused. None if nobody asked."""
    stray_fields: tuple[str, ...] = ()
    """Columns that are entities with labels, and whose table is not there. It may come."""

    def with_coverage(self, coverage: Coverage) -> "Estate":
        """Unlike `replace`, it keeps the indexes that were built."""
        estate = copy.copy(self)
        vars(estate)["coverage"] = coverage
        return estate

    @cached_property
    def entities(self) -> Mapping[str, Entity]:
        """By urn, soft-deleted ones included."""
        return {entity.urn: entity for entity in self.rows}

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.entities, self.recalled_edges)

    @cached_property
    def datasets(self) -> list[Entity]:
        return self.live("dataset")

    @cached_property
    def primaries(self) -> tuple[str, ...]:
        """One urn for each live table, however many siblings it has."""
        return tuple(dict.fromkeys(map(self.lineage.primary, [entity.urn for entity in self.datasets])))

    @cached_property
    def _titles(self) -> Counter[str | None]:
        return Counter(entity.title for entity in self.datasets)

    @cached_property
    def _names(self) -> Counter[str]:
        """How many tables have each name."""
        return Counter(name for name, _ in {(each.name, self.lineage.primary(each.urn)) for each in self.datasets})

    def live(self, *types: str) -> list[Entity]:
        return [entity for entity in self.rows if entity.type in types and not entity.removed]

    def name(self, urn: str) -> str:
        entity = self.entities.get(urn)
        return entity.name if entity else short_name(urn)

    def label(self, urn: str) -> str:
        """A name that tells it from its namesakes: `shop.orders (postgres)`, `Sales (dashboard)`."""
        entity = self.entities.get(urn)
        if entity is None:
            return short_name(urn)
        name, kind = self.name_and_kind(entity)
        return f"{name} ({kind})"

    def argument(self, urn: str) -> str:
        """For a command in backticks: the table's name if that is its own, else its urn, quoted for a shell."""
        name = self.name(urn)
        quoted = shlex.quote(name if self._names[name] == 1 and not name.startswith("-") else urn)
        return quoted.replace("`", """'"$(printf '\\140')"'""")

    def name_and_kind(self, entity: Entity) -> tuple[str, str]:
        name = entity.name
        if entity.title and (found := OPAQUE_ID.search(name)):
            name = entity.title if self._titles[entity.title] <= 1 else f"{entity.title} {found.group()[:8]}"
        return name, str(entity.platform if entity.type == "dataset" else entity.type)

    def table(self, urn: str) -> list[Entity]:
        """The entity and its siblings, the warehouse's first."""
        return [*map(self.entities.__getitem__, self.lineage.siblings(urn))] if urn in self.entities else []

    def owners(self, *urns: str) -> tuple[str, ...]:
        """The owners of these entities and their siblings."""
        return tuple(dict.fromkeys(owner for urn in urns for member in self.table(urn) for owner in member.owners))

    def resolve(self, name: str, types: Iterable[str] = ("dataset",)) -> Entity:
        """The one entity meant by an urn, a full name or the end of one, with an optional `platform:` before it.

        Siblings count as one, and the closest kind of match wins.
        """
        name = name.strip()
        if name.startswith("urn:li:"):
            if self.lineage.is_live(name):
                return self.entities[name]
            state = "is soft-deleted" if name in self.entities else "is not in the catalogue"
            raise NoSuchEntity(f"{name} {state}. Check its letter case and environment, or give its name instead.")
        entities = self.live(*types)
        matches = _named(entities, name)
        if not matches and ":" in name:
            platform, _, rest = name.partition(":")
            matches = _named([entity for entity in entities if entity.platform == platform.lower()], rest)
        tables = {self.lineage.primary(entity.urn) for entity in matches}
        if len(tables) == 1:
            return min(matches, key=lambda entity: entity.platform == "dbt")
        if tables:
            listed = "".join(f"\n  {urn}" for urn in sorted(tables)[:20])
            raise AmbiguousName(f"{name!r} is ambiguous: {len(tables)} match. Give one of these urns:{listed}")
        last_parts = {entity.name.rpartition(".")[2].casefold() for entity in entities}
        near = get_close_matches(name.rpartition(".")[2].casefold(), last_parts, n=3)
        hint = f"Did you mean {some_of(near)}?" if near else "Give its urn, or its name as DataHub shows it."
        raise NoSuchEntity(f"Nothing in the catalogue is named {name!r}. {hint}")


def _named(entities: list[Entity], name: str) -> list[Entity]:
    folded = decoded(name).casefold()
    ending = [entity for entity in entities if f".{decoded(entity.name).casefold()}".endswith(f".{folded}")]
    return (
        [entity for entity in ending if entity.name == name]
        or [entity for entity in ending if entity.name.casefold() == folded]
        or ending
        or [entity for entity in entities if entity.title and entity.title.casefold() == folded]
    )


def name_matches(pattern: str, entity: Entity) -> bool:
    """Whether a pattern is the entity's urn, or a glob on the last parts of its name, in any letter case."""
    if pattern.startswith("urn:li:"):
        return pattern == entity.urn
    name, glob = f".{decoded(entity.name).casefold()}", f".{decoded(pattern).casefold()}"
    return name.endswith(glob) or fnmatchcase(name, f"*{glob}")
