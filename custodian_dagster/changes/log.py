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
    effects_of,
    is_key,
    is_theirs,
    is_watched,
)
from custodian_dagster.changes.last_census import LastCensus
from custodian_dagster.model.labels import ACTOR, own_prefix
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.model.urns import entity_type, short_name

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
            elif event.change_type != "RESTATE" and is_watched(event.urn):
                if event.aspect in SHARED_ASPECTS:
                    shared.append(event)
                else:
                    _note(reading.changes, event)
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
            _note(reading.changes, event)
        elif event.aspect in LABEL_ASPECTS:
            by_our_account[event.urn].add(event.aspect)
    reading.changes.merge(_peoples_edits(catalog, census, by_our_account, deadline))
    return reading


def _peoples_edits(
    catalog: CatalogReader, census: LastCensus, written: dict[str, set[str]], deadline: float
) -> Changes:
    """People and ingestion may share Custodian's account, as all do on a server with no login. The entries tell."""
    changes, urns = Changes(), list(written)
    for start in range(0, len(urns), PAGE_SIZE):
        # What may not be read, or is not reached in time, waits for the daily run.
        with suppress(Forbidden):
            for urn, entity in catalog.get(urns[start : start + PAGE_SIZE], list(LABEL_ASPECTS)).items():
                for aspect in census.edited_labels(entity, written[urn]):
                    changes.add(effects_of(entity_type(urn), aspect), described(urn, aspect))
        if time.monotonic() > deadline:
            break
    return changes


def _only_custodian_makes(event: ChangeEvent) -> bool:
    """Such an event shows which account Custodian writes as, which its token does not tell."""
    if event.change_type in ("RESTATE", "DELETE") or is_theirs(event.urn):
        return False
    return is_key(event.urn, event.aspect) or (event.urn.startswith(_RECORDS) and event.aspect == "documentInfo")


def _note(changes: Changes, event: ChangeEvent) -> None:
    # A new entity's key says nothing that its other aspects do not.
    is_gone = event.change_type == "DELETE" and is_key(event.urn, event.aspect)
    aspect = None if is_gone else event.aspect
    changes.add(effects_of(entity_type(event.urn), aspect), described(event.urn, aspect))


def described(urn: str, aspect: str | None) -> str:
    return f"{aspect or 'deletion'} of {shorten(one_line(short_name(urn)), 60)}"
