"""Finding changes where the change log is refused, by comparing the watched aspects with their last fingerprints.

Each tick counts the entities, which shows a new or deleted one at once, and then compares as many slices of the
estate as fit in its time. The next tick goes on from there.
"""

import time
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from custodian_dagster.catalog.protocol import CatalogReader, Forbidden, Json, StoredEntity, UnknownEntityType
from custodian_dagster.changes.effects import LABEL_ASPECTS, WATCHED_ASPECTS, Changes, effects_of, is_theirs, is_watched
from custodian_dagster.changes.last_census import LastCensus
from custodian_dagster.model.labels import ACTOR
from custodian_dagster.model.urns import digest, entity_type
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.entries import SHARED_LISTS

SLICE_SIZE = 2000
MOST_LISTED = 5000
"""A type with more entities than one request lists takes its urns from the latest census."""

_KEY = "changes/fingerprints"
# Custodian makes tags, terms and properties of its own, so their counts move with its writes.
_UNCOUNTED = ("tag", "glossaryTerm", "glossaryNode", "structuredProperty")
_Prints = dict[str, dict[str, str]]
"""By urn and aspect."""


@dataclass
class Round:
    counts: dict[str, int] = field(default_factory=dict)
    slices: int = 1
    position: int = 0
    serial: int = 0
    found: Changes = field(default_factory=Changes)
    """Kept until the caller shows that it has this serial, so a tick that is lost or only previewed loses nothing."""


class Fingerprints:
    def __init__(self, catalog: CatalogReader, storage_url: str, own_actor: str, known_until_ms: int) -> None:
        """An aspect with no fingerprint yet is a change if it was modified after `known_until_ms`."""
        self._catalog = catalog
        self._state = StateStore(storage_url)
        self._census = LastCensus(storage_url)
        self._own_actors = (ACTOR, own_actor)
        self._known_until_ms = known_until_ms
        self.compared = 0
        self.total = 0

    def compare(self, serial: int, deadline: float) -> Round:
        """Compares at least one slice, whatever the deadline."""
        current: Round = self._state.read(f"{_KEY}/round", Round) or Round()
        if current.serial == serial:
            current.found = Changes()
        current.serial += 1
        counts = {kind: self._count(kind) for kind in WATCHED_ASPECTS}
        for kind, count in counts.items():
            if kind not in _UNCOUNTED and count != current.counts.get(kind, count):
                current.found.add(effects_of(kind, None), f"the number of {kind} entities")
        current.counts = counts
        slices = self._slices(current)
        for _ in range(current.slices):
            key = f"{_KEY}/{current.position}-of-{current.slices}"
            before = self._state.read(key, _Prints) or {}
            after = self._compare_slice(slices[current.position], before, current.found)
            current.position = (current.position + 1) % current.slices
            # What was found is saved before the fingerprints that would hide it.
            self._state.write(f"{_KEY}/round", current)
            if after != before:
                self._state.write(key, after)
            if time.monotonic() > deadline:
                break
        return current

    def _count(self, kind: str) -> int:
        try:
            return self._catalog.count(kind)
        except UnknownEntityType:
            return 0

    def _slices(self, current: Round) -> dict[int, list[str]]:
        large = {kind for kind, count in current.counts.items() if count > MOST_LISTED}
        urns = self._census.urns(large) if large else []
        for kind in (kind for kind, count in current.counts.items() if 0 < count <= MOST_LISTED):
            try:
                urns.extend(self._catalog.list_urns(kind))
            except Forbidden:
                continue  # The census names what cannot be read.
        urns = [urn for urn in urns if is_watched(urn)]
        self.total = len(urns)
        while current.slices * SLICE_SIZE < len(urns):
            current.slices *= 2
        slices = defaultdict(list)
        for urn in urns:
            slices[zlib.crc32(urn.encode("utf-8", "replace")) % current.slices].append(urn)
        return slices

    def _compare_slice(self, urns: list[str], before: _Prints, found: Changes) -> _Prints:
        by_type = defaultdict(list)
        for urn in urns:
            by_type[entity_type(urn)].append(urn)
        after: _Prints = {}
        for kind, group in by_type.items():
            entities = self._read(group, WATCHED_ASPECTS[kind])
            unseen = (entity for urn, entity in entities.items() if urn not in before)
            self._census.read_labels(each.urn for each in unseen if self._recent(each) & LABEL_ASPECTS.keys())
            for urn, entity in entities.items():
                after[urn] = {name: each for name, value in entity.aspects.items() if (each := _print(name, value))}
                for aspect in self._changed(entity, before.get(urn), after[urn]):
                    found.note(urn, aspect)
        self.compared += len(urns)
        return after

    def _read(self, urns: list[str], aspects: tuple[str, ...], halvings: int = 4) -> dict[str, StoredEntity]:
        """One entity that may not be read refuses its whole batch. The part around it is left to the daily run."""
        try:
            return self._catalog.get(urns, aspects, stamps=True)
        except Forbidden:
            if not halvings or len(urns) == 1:
                return {}
        halves = urns[: len(urns) // 2], urns[len(urns) // 2 :]
        return self._read(halves[0], aspects, halvings - 1) | self._read(halves[1], aspects, halvings - 1)

    def _recent(self, entity: StoredEntity) -> set[str]:
        return {name for name, stamp in entity.stamps.items() if (stamp.modified_ms or 0) > self._known_until_ms}

    def _changed(self, entity: StoredEntity, before: dict[str, str] | None, after: dict[str, str]) -> list[str]:
        stamps = entity.stamps
        ours = {name for name in {"deprecation"} & stamps.keys() if stamps[name].actor in self._own_actors}
        if before is None:
            recent = self._recent(entity)
            labels = recent & LABEL_ASPECTS.keys()
            return sorted(recent - labels - ours) + (self._census.edited_labels(entity, labels) if labels else [])
        differing = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        return sorted(differing - ours)


def _print(aspect: str, value: Json) -> str | None:
    """Of a shared list, only other people's entries count, and none is the same as no list."""
    compared: Any = value
    if aspect in LABEL_ASPECTS:
        name, key, _ = SHARED_LISTS[aspect]
        theirs = (entry for entry in value.get(name, ()) if is_theirs(entry[key]))
        if not (compared := sorted((entry[key], str(entry.get("values"))) for entry in theirs)):
            return None
    return digest(msgspec.json.encode(compared, order="sorted").decode())[:10]
