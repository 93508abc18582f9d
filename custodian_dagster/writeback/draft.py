"""A plan in the making."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Any, Self

from custodian_dagster.catalog.protocol import ABSENT, CatalogReader, Json, StoredEntity
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.model.findings import Findings
from custodian_dagster.model.labels import Owned
from custodian_dagster.model.writes import Action, Change, IncidentState, LocalRecord, Stage
from custodian_dagster.moves import as_released
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.attached_labels import read_attached
from custodian_dagster.writeback.watermarks import has_written


@dataclass
class Draft:
    """Planners read through it and add to it. It holds only a reader, so planning can change nothing."""

    catalog: CatalogReader
    records: RecordBook
    findings: Findings
    now: datetime
    detector: str = ""
    """On whose behalf changes are being added."""
    changes: list[Change] = field(default_factory=list)
    incidents: list[IncidentState] = field(default_factory=list)
    local_records: list[LocalRecord] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    created: set[str] = field(default_factory=set)
    """Entities of ours that will exist once the plan's first stage is written."""
    attached: Mapping[str, Set[str]] = field(default_factory=dict)
    """By entity, the tags and terms that we are known to have attached."""
    has_written: Callable[[str], bool] = lambda detector: True
    """Whether the local state knows of a writing run of a detector. If not, `attached` may have been lost."""
    seen_attached: dict[str, set[str]] = field(default_factory=dict)
    """The same as `attached`, as far as planning has seen otherwise."""
    seen_labels: set[tuple[str, str]] = field(default_factory=set)
    """The entities and labels of `attached` that planning has found in place."""

    @classmethod
    def begin(cls, catalog: CatalogReader, state: StateStore, findings: Findings, now: datetime) -> Self:
        records, written = RecordBook(catalog, state), cache(partial(has_written, state))
        return cls(catalog, records, findings, now, attached=read_attached(state), has_written=written)

    @cached_property
    def owned(self) -> Mapping[str, Owned]:
        """By detector. Findings that the first release stored, or that a program of its time builds, do not say."""
        return self.findings.owned or as_released("model.labels:OWNED")

    def attached_to(self, urn: str) -> set[str]:
        return set(self.seen_attached.get(urn, self.attached.get(urn, ())))

    def read(self, urns: Iterable[str], aspects: Sequence[str], *, stamps: bool = False) -> dict[str, StoredEntity]:
        wanted = list(dict.fromkeys(urns))
        return self.catalog.get(wanted, aspects, stamps=stamps) if wanted else {}

    def add(self, urn: str, aspect: str, action: Action, summary: str, *, name: str = "", **details: Any) -> None:
        name = name or self.findings.name(urn)
        self.changes.append(Change(urn, aspect, action, summary, name=name, detector=self.detector, **details))

    def put(
        self,
        urn: str,
        aspect: str,
        value: Json,
        summary: str,
        *,
        name: str,
        stage: Stage = Stage.FINDINGS,
        if_version: str | None = None,
        needs: Sequence[str] = (),
    ) -> None:
        terms = {"stage": stage, "if_version": if_version, "needs": tuple(needs)}
        self.add(urn, aspect, Action.PUT, summary, name=name, value=value, **terms)

    def set_removed(
        self,
        stored: StoredEntity | None,
        removed: bool,
        *,
        name: str,
        stage: Stage = Stage.FINDINGS,
        needs: Sequence[str] = (),
    ) -> None:
        """Soft-deletes an entity of ours, or brings it back."""
        if stored and is_removed(stored) != removed:
            status = {**stored.aspects.get("status", {}), "removed": removed}
            summary = "withdraw" if removed else "bring back"
            self.put(stored.urn, "status", status, summary, name=name, stage=stage, needs=needs)


def is_removed(stored: StoredEntity) -> bool:
    return bool(stored.aspects.get("status", {}).get("removed"))


def is_deleted(stored: StoredEntity | None) -> bool:
    """For an entity that was asked for."""
    return stored is None or is_removed(stored)


def aspect_of(stored: StoredEntity | None, aspect: str) -> Json:
    return stored.aspects.get(aspect, {}) if stored else {}


def version_of(stored: StoredEntity | None, aspect: str) -> str | None:
    """For a write that must fail, rather than overwrite, if someone changes the aspect first."""
    if stored is None or aspect not in stored.aspects:
        return ABSENT
    stamp = stored.stamps.get(aspect)
    return stamp.version if stamp else None
