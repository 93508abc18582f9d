"""What has been gathered so far on an asset and everything upstream of it."""

from dataclasses import dataclass, field
from datetime import datetime

from custodian_dagster.catalog.protocol import StoredEntity
from custodian_dagster.catalog.scan import scan
from custodian_dagster.detection.run import Run
from custodian_dagster.investigation.rules.notes.reading import LONG_AGO
from custodian_dagster.model.damage import Symptom
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.investigation import AllClear, Clue, Event
from custodian_dagster.model.passages import Page, Passage
from custodian_dagster.model.times import day

RUN = "dataProcessInstance"
_AGED = 15


@dataclass
class Evidence:
    estate: Estate
    run: Run
    hops: dict[str, int]
    """The target and its siblings at 0, then all that is upstream."""
    clues: list[Clue] = field(default_factory=list)
    all_clears: list[AllClear] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """What belongs on the timeline without being a clue."""
    passages: list[Passage] = field(default_factory=list)
    """All the prose that was read, which is what a language model may quote."""
    pages: list[Page] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    symptoms: list[Symptom] = field(default_factory=list)
    findings: list[tuple[str, str]] = field(default_factory=list)
    """What the detectors last found on each asset, echoes included. It is told, and weighs nothing."""
    sql_changes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By table, the lines of a diff."""

    @property
    def assets(self) -> list[Entity]:
        return [self.estate.entities[urn] for urn in self.hops if self.estate.lineage.is_live(urn)]

    def is_recent(self, at: datetime | None) -> bool:
        return at is not None and self.run.now - at <= self.run.settings.investigation.window

    def aged(self, weight: int, at: datetime | None) -> int:
        """A failure that nothing has followed still stands, but less firmly as it ages."""
        return weight if at is None or self.is_recent(at) else weight - _AGED

    def too_old(self, at: datetime | None) -> str:
        return f"it dates from {day(at)}" if at and self.run.now - at > LONG_AGO else ""

    def scan(self, entity_type: str, *aspects: str) -> list[StoredEntity]:
        """All the live ones. No aspect of an asset lists its incidents or assertions in full."""
        found: list[StoredEntity] = []
        if problem := scan(self.run.catalog, entity_type, aspects, found.extend).problem:
            self.gaps.append(problem)
        live = (entity for entity in found if not entity.aspects.get("status", {}).get("removed"))
        return sorted(live, key=lambda entity: entity.urn)
