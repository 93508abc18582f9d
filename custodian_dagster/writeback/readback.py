"""Proving a change by reading it back from the primary store."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from custodian_dagster.catalog.protocol import CatalogError, CatalogReader, Json
from custodian_dagster.model.text import shorten
from custodian_dagster.model.urns import entity_type, short_name
from custodian_dagster.model.writes import Action, Change, Outcome
from custodian_dagster.writeback.draft import aspect_of
from custodian_dagster.writeback.entries import UNSIGNED, entry_value, unsigned_keys

Reading = tuple[Outcome, str]

UNREAD = "could not be read back."
_VERIFIED: Reading = (Outcome.VERIFIED, "")


def read_back(catalog: CatalogReader, changes: Sequence[Change], index_wait_seconds: float) -> list[Reading]:
    """A reading for each change, in order."""
    readings = _read(catalog, changes)
    deadline, pause = time.monotonic() + index_wait_seconds, 0.2
    while (waiting := [i for i, (outcome, _) in enumerate(readings) if outcome is Outcome.PENDING]) and (
        time.monotonic() + pause <= deadline
    ):
        time.sleep(pause)
        pause = min(pause * 2, 2)
        for index, reading in zip(waiting, _read(catalog, [changes[i] for i in waiting]), strict=True):
            readings[index] = reading
    return readings


def _read(catalog: CatalogReader, changes: Sequence[Change]) -> list[Reading]:
    by_type = defaultdict(list)
    for index, change in enumerate(changes):
        by_type[entity_type(change.urn)].append(index)
    readings = [_VERIFIED] * len(changes)
    for indexes in by_type.values():
        urns = list({changes[index].urn: None for index in indexes})
        try:
            stored = catalog.get(urns, sorted({changes[index].aspect for index in indexes}))
        except CatalogError as error:
            for index in indexes:
                readings[index] = (Outcome.FAILED, f"{UNREAD} {error}")
            continue
        for index in indexes:
            change = changes[index]
            found = aspect_of(stored.get(change.urn), change.aspect)
            readings[index] = _behind_a_later_row(catalog, change, found) or _compare(change, found)
    return readings


def _behind_a_later_row(catalog: CatalogReader, change: Change, newest: Json) -> Reading | None:
    if change.action is not Action.APPEND or newest.get("timestampMillis", 0) <= (
        time_ms := change.value["timestampMillis"]
    ):
        return None
    try:
        rows = catalog.timeseries([change.urn], change.aspect, start_ms=time_ms, end_ms=time_ms)[change.urn]
    except CatalogError as error:
        return Outcome.FAILED, f"{UNREAD} {error}"
    return _VERIFIED if any(_compare(change, row) == _VERIFIED for row in rows) else None


def _compare(change: Change, aspect: Json) -> Reading:
    if change.action is Action.REMOVE and change.value == UNSIGNED:
        is_left = change.key in unsigned_keys(change.aspect, aspect)
        return (
            (Outcome.FAILED, f"{short_name(change.key)}: wanted it absent, found it present") if is_left else _VERIFIED
        )
    if change.action in (Action.ADD, Action.REMOVE):
        found = entry_value(change.aspect, aspect, change.key)
        if found != change.value and (found is True or change.value is True):
            wanted, seen = ("absent", "present") if found else ("present", "absent")
            return Outcome.FAILED, f"{short_name(change.key)}: wanted it {wanted}, found it {seen}"
        difference = None if found == change.value else (short_name(change.key), change.value, found)
    elif change.key in aspect:
        difference = (change.key, None, aspect[change.key])
    else:
        difference = _first_difference(change.value, aspect or None, "")
    if difference is None:
        return _VERIFIED
    if change.action is Action.APPEND:
        return Outcome.PENDING, "accepted, and not yet in the index"
    place, wanted, found = difference
    return Outcome.FAILED, f"{place + ': ' if place else ''}wanted {_shown(wanted)}, found {_shown(found)}"


def _first_difference(wanted: Any, found: Any, place: str) -> tuple[str, Any, Any] | None:
    """Only the fields that we wrote are compared: servers add defaults, and leave out empty ones."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        pairs = [(value, found.get(key), f"{place}.{key}".lstrip(".")) for key, value in wanted.items()]
    elif isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        pairs = [(item, found[index], f"{place}[{index}]") for index, item in enumerate(wanted)]
    else:
        return None if wanted == found or (found is None and wanted in ([], {})) else (place, wanted, found)
    return next(filter(None, (_first_difference(*pair) for pair in pairs)), None)


def _shown(value: Any) -> str:
    if value is None:
        return "nothing"
    return shorten(json.dumps(value, ensure_ascii=False), 800)
