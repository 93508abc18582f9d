"""What people have decided about some tables, as the catalogue has it now."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from custodian_dagster.catalog.facts import entity_facts
from custodian_dagster.catalog.facts_usage import usage_reader
from custodian_dagster.catalog.protocol import CatalogReader, Json
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.detection.snoozes import EVERY_DETECTOR, read_snoozes
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.retirement import user_name
from custodian_dagster.model.times import from_millis
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.incidents import INFO, RESOLVED, is_ended_by_us


@dataclass(frozen=True)
class Decisions:
    entities: Mapping[str, Entity]
    """With their tags and deprecations."""
    incidents: Mapping[str, Json]
    """The status of each."""
    snoozes: Mapping[tuple[str, str], datetime]

    def snoozed_until(self, detector: str, urns: Collection[str]) -> datetime | None:
        keys = ((each, urn) for each in (detector, EVERY_DETECTOR) for urn in urns)
        return max((self.snoozes[key] for key in keys if key in self.snoozes), default=None)

    def closed_after(self, incident: str, time: datetime) -> bool:
        status = self.incidents.get(incident, {})
        return is_ended_by_us(status) and (from_millis(status.get("lastUpdated", {}).get("time")) or time) > time

    def resolved_by(self, incident: str) -> str | None:
        status = self.incidents.get(incident, {})
        if status.get("state") != RESOLVED or is_ended_by_us(status):
            return None
        return user_name(status.get("lastUpdated", {}).get("actor", "someone"))


def read_entities(catalog: CatalogReader, urns: Collection[str], *more_aspects: str) -> dict[str, Entity]:
    stored = catalog.get(sorted(urns), ["status", "deprecation", "globalTags", *more_aspects])
    return {urn: entity_facts(each, usage_reader([])) for urn, each in stored.items()}


def read_decisions(
    catalog: CatalogReader, state: StateStore, urns: Collection[str], incidents: Collection[str]
) -> Decisions:
    """Where there is no problem, and so no `incidents`, nothing can be snoozed."""
    infos = catalog.get(sorted(incidents), [INFO]) if incidents else {}
    snoozes = read_snoozes(RecordBook(catalog, state)) if incidents else []
    return Decisions(
        read_entities(catalog, urns),
        {urn: each.aspects.get(INFO, {}).get("status", {}) for urn, each in infos.items()},
        {(each.detector, each.urn): each.until for each in snoozes},
    )
