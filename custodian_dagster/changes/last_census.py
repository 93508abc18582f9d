"""The little of the latest census that a tick needs, read by column since the whole can take seconds to load."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from custodian_dagster.catalog.facts import entity_facts
from custodian_dagster.catalog.facts_usage import usage_reader
from custodian_dagster.catalog.protocol import StoredEntity
from custodian_dagster.changes.effects import LABEL_ASPECTS, is_theirs
from custodian_dagster.model.entity import Entity
from custodian_dagster.storage.census_tables import having_urns
from custodian_dagster.storage.files import StorageError
from custodian_dagster.storage.latest_census import CensusHeader, census_header, load_latest
from custodian_dagster.storage.layout import Results


class LastCensus:
    """Empty when there is none, or it is damaged."""

    def __init__(self, storage_url: str) -> None:
        self._results = Results(storage_url)
        self._labels: dict[str, Entity | None] = {}

    @cached_property
    def header(self) -> CensusHeader | None:
        """Of the last whole census."""
        return census_header(self._results.latest(Results.CENSUS))

    @property
    def observed_at(self) -> datetime | None:
        return self.header.observed_at if self.header else None

    def urns(self, kinds: set[str]) -> list[str]:
        return [entity.urn for entity in self._rows(fields=()) if entity.type in kinds]

    def read_labels(self, urns: Iterable[str]) -> None:
        """In one pass over the file, for `edited_labels`."""
        if unread := set(urns) - self._labels.keys():
            rows = self._rows(only=having_urns(unread), fields=tuple(LABEL_ASPECTS.values()))
            self._labels |= dict.fromkeys(unread) | {entity.urn: entity for entity in rows}

    def edited_labels(self, entity: StoredEntity, aspects: Iterable[str]) -> list[str]:
        """Those of the aspects in which people's entries are not as the census saw them, whoever wrote last."""
        self.read_labels([entity.urn])
        now, seen = entity_facts(entity, usage_reader([])), self._labels[entity.urn]
        return [
            aspect
            for aspect, fact in LABEL_ASPECTS.items()
            if aspect in aspects and _theirs(getattr(now, fact)) != _theirs(getattr(seen, fact, ()))
        ]

    def _rows(self, **part: Any) -> tuple[Entity, ...]:
        try:
            census = load_latest(self._results, **part)
        except StorageError:
            return ()
        return census.rows if census else ()


def _theirs(labels: Any) -> dict[str, list[Any]]:
    """Tags and terms are lists of urns, and properties map theirs to values."""
    return {urn: list(labels[urn]) if isinstance(labels, Mapping) else [] for urn in labels if is_theirs(urn)}
