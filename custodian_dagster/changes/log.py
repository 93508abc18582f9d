"""Reading the catalogue's change log."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from custodian_dagster.catalog.protocol import CatalogReader, ChangeEvent, Forbidden
from custodian_dagster.changes.effects import (
    CATALOGUE_DETECTORS,
    LABEL_ASPECTS,
    SHARED_ASPECTS,
    Changes,
    is_in_census,
    is_key,
    is_theirs,
    is_watched,
)
from custodian_dagster.changes.last_census import LastCensus
from custodian_dagster.model.labels import ACTOR, own_prefix
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.model.urns import short_name

PAGE_SIZE = 1000
_RECORDS = own_prefix("document", "record")


@dataclass
class LogReading:
    offset: str
    own_actor: str
    changes: Changes = field(default_factory=Changes)


def read_log(catalog: CatalogReader, census: LastCensus, offset: str, own_actor: str, deadline: float) -> LogReading:
    """A backlog that outlasts the deadline is skipped, and counts as a change to everything."""
    reading = LogReading(offset, own_actor)
    shared: list[ChangeEvent] = []
    while True:
        page = catalog.changes(reading.offset, limit=PAGE_SIZE)
        reading.offset = page.offset
        for event in page.events:
            if _only_custodian_makes(event):
                reading.own_actor = event.actor or reading.own_actor
            if event.change_type == "RESTATE":
                continue
            if not is_watched(event.urn):
                _note_idle(reading.changes, event)
            elif event.aspect in SHARED_ASPECTS:
                shared.append(event)
            else:
                reading.changes.note(event.urn, _aspect_of(event))
        is_late = time.monotonic() > deadline
        # A poll also ends when its time is up, so only an empty page is the end.
        if not page.events or (is_late and len(page.events) < PAGE_SIZE):
            break
        if is_late:
            reading.offset = catalog.changes(None).offset
            reading.changes.add(CATALOGUE_DETECTORS, "more changes than one tick can read")
            break
    # Judged last, since a run's tags can come before the record that shows whose they are.
    by_our_account: dict[str, set[str]] = defaultdict(set)
    for event in shared:
        if event.actor not in (ACTOR, reading.own_actor):
            reading.changes.note(event.urn, event.aspect)
            continue
        _note_idle(reading.changes, event)
        if event.aspect in LABEL_ASPECTS:
            by_our_account[event.urn].add(event.aspect)
    reading.changes.merge(_peoples_edits(catalog, census, by_our_account, deadline))
    return reading


def _peoples_edits(
    catalog: CatalogReader, census: LastCensus, written: dict[str, set[str]], deadline: float
) -> Changes:
    """People and ingestion may share Custodian's account, as all do on a server with no login. The entries tell."""
    changes, urns = Changes(), list(written)
    census.read_labels(urns)
    for start in range(0, len(urns), PAGE_SIZE):
        # What may not be read, or is not reached in time, waits for the daily run.
        with suppress(Forbidden):
            for urn, entity in catalog.get(urns[start : start + PAGE_SIZE], list(LABEL_ASPECTS)).items():
                for aspect in census.edited_labels(entity, written[urn]):
                    changes.note(urn, aspect)
        if time.monotonic() > deadline:
            break
    return changes


def _only_custodian_makes(event: ChangeEvent) -> bool:
    """Such an event shows which account Custodian writes as, which its token does not tell."""
    if event.change_type in ("RESTATE", "DELETE") or is_theirs(event.urn):
        return False
    return is_key(event.urn, event.aspect) or (event.urn.startswith(_RECORDS) and event.aspect == "documentInfo")


def _aspect_of(event: ChangeEvent) -> str | None:
    """None where the entity is gone. A new entity's key says nothing that its other aspects do not."""
    return None if event.change_type == "DELETE" and is_key(event.urn, event.aspect) else event.aspect


def _note_idle(changes: Changes, event: ChangeEvent) -> None:
    if is_in_census(event.urn, _aspect_of(event)):
        changes.merge(Changes(idle={event.urn}))


def described(urn: str, aspect: str | None) -> str:
    return f"{aspect or 'deletion'} of {shorten(one_line(short_name(urn)), 60)}"
