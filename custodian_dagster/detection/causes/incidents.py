"""What our incidents say of the faults that stand. They outlive local state, and know of people's decisions."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import CatalogReader, Json
from custodian_dagster.detection.causes.sightings import Sighting
from custodian_dagster.model.damage import Damage, Harm
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.model.labels import own_prefix
from custodian_dagster.model.times import from_millis
from custodian_dagster.writeback.incidents import ACTIVE, INFO, is_ended_by_us

_HARMS = {
    "DATA_SCHEMA": (Harm.COLUMNS_LOST,),
    "OPERATIONAL": (Harm.NOT_BUILT,),
    "FRESHNESS": (Harm.LATE,),
    "VOLUME": (Harm.MORE_ROWS, Harm.FEWER_ROWS),
}
_FOUND_WITHIN = timedelta(days=1)


class OwnIncidents:
    def __init__(self, catalog: CatalogReader) -> None:
        stored = catalog.get(list_own(catalog, "incident").urns, [INFO])
        self._infos: Mapping[str, Json] = {urn: each.aspects[INFO] for urn, each in stored.items() if each.aspects}

    def is_open(self, urn: str) -> bool:
        return bool(self._status(urn).get("state") == ACTIVE)

    def ended_after(self, urn: str, time: datetime) -> bool:
        """As when a person accepted the change. One that a person resolved by hand still explains its symptoms."""
        return is_ended_by_us(self._status(urn)) and (self._changed_at(urn) or time) > time

    def sightings(self, as_of: datetime) -> dict[str, Sighting]:
        """Each open one, as far as its type and its time tell."""
        found = {}
        for urn, info in self._infos.items():
            if self.is_open(urn) and (harms := _HARMS.get(info.get("type", ""))) and info.get("entities"):
                detector = urn.removeprefix(own_prefix("incident")).rpartition(".")[0]
                table, opened = info["entities"][0], min(self._changed_at(urn) or as_of, as_of)
                finding = Finding(
                    detector,
                    table,
                    Severity.WARNING,
                    info.get("title", ""),
                    table,
                    incident_type=info["type"],
                    damage=Damage(harms, since=opened - _FOUND_WITHIN),
                )
                found[urn] = Sighting(finding, opened, opened, opened)
        return found

    def _status(self, urn: str) -> Json:
        status: Json = self._infos.get(urn, {}).get("status", {})
        return status

    def _changed_at(self, urn: str) -> datetime | None:
        return from_millis(self._status(urn).get("lastUpdated", {}).get("time"))
