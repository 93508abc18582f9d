"""One look at the catalogue: by its change log where it may be read, else by fingerprints."""

import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from custodian_dagster.catalog.protocol import CatalogReader, ChangeLogUnavailable
from custodian_dagster.changes.effects import CATALOGUE_DETECTORS, Changes
from custodian_dagster.changes.fingerprints import Fingerprints
from custodian_dagster.changes.last_census import LastCensus
from custodian_dagster.changes.log import read_log
from custodian_dagster.model.labels import ACTOR
from custodian_dagster.model.times import to_millis

# Kafka commonly keeps the log for seven days, and may pass over what it has dropped without a word.
_LOG_IS_KEPT = timedelta(days=3)


@dataclass(frozen=True)
class Position:
    """How far the catalogue has been followed."""

    offset: str | None = None
    known_until: datetime | None = None
    """When the log was last read to its end, or watching began."""
    own_actor: str = ACTOR
    fingerprint_serial: int = 0


@dataclass(frozen=True)
class Look:
    position: Position
    changes: Changes
    remark: str = ""


def look(catalog: CatalogReader, storage_url: str, position: Position, now: datetime, seconds: float) -> Look:
    """Begins no page or slice after `seconds`. Raises `CatalogError` in an outage, when the old position stands."""
    deadline = time.monotonic() + seconds
    try:
        return _by_log(catalog, storage_url, position, now, deadline)
    except ChangeLogUnavailable as refusal:
        return _by_fingerprints(catalog, storage_url, position, now, deadline, str(refusal))


def _by_log(catalog: CatalogReader, storage_url: str, position: Position, now: datetime, deadline: float) -> Look:
    census = LastCensus(storage_url)
    if position.known_until is None and (header := census.header) and header.log_offset:
        position = replace(position, offset=header.log_offset, known_until=header.observed_at)
    if position.offset and position.known_until and now - position.known_until < _LOG_IS_KEPT:
        try:
            reading = read_log(catalog, census, position.offset, position.own_actor, deadline)
        except ChangeLogUnavailable:
            pass  # Either the offset is lost or the log is refused: asking for a new offset tells which.
        else:
            moved = replace(position, offset=reading.offset, known_until=now, own_actor=reading.own_actor)
            return Look(moved, reading.changes)
    moved, changes = replace(position, offset=catalog.changes(None).offset, known_until=now), Changes()
    if position.known_until is None:
        if census.observed_at:
            # The log is followed from now on, so what changed since the last census has to be looked for.
            missed = _by_fingerprints(catalog, storage_url, position, now, deadline, "")
            moved, changes = replace(moved, fingerprint_serial=missed.position.fingerprint_serial), missed.changes
        return Look(moved, changes, "Watching the change log from now on.")
    changes.add(CATALOGUE_DETECTORS, "a gap in the change log")
    return Look(moved, changes)


def _by_fingerprints(
    catalog: CatalogReader, storage_url: str, position: Position, now: datetime, deadline: float, refusal: str
) -> Look:
    known_until = min(position.known_until or LastCensus(storage_url).observed_at or now, now)
    fingerprints = Fingerprints(catalog, storage_url, position.own_actor, to_millis(known_until))
    compared = fingerprints.compare(position.fingerprint_serial, deadline)
    remark = f"Compared the fingerprints of {fingerprints.compared:,} of {fingerprints.total:,} entities. {refusal}"
    return Look(replace(position, known_until=known_until, fingerprint_serial=compared.serial), compared.found, remark)
