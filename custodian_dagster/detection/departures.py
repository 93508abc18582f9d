"""Letting go of what a detector remembers about tables that have left the catalogue."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from custodian_dagster.detection.run import Run
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.urns import entity_type

# A table that a bad ingestion removed is back long before this, and is then compared with what it was.
GRACE = timedelta(days=30)


@dataclass(frozen=True)
class Departures:
    long_gone: frozenset[str] = frozenset()
    keep: dict[str, object] = field(default_factory=dict)
    """The state that says since when each is missing."""


def departures(detector: str, known: Iterable[str], estate: Estate, run: Run, grace: timedelta = GRACE) -> Departures:
    """Which of the `known` urns may be forgotten. Only a whole census can show that a table is missing."""
    if not estate.coverage.complete or estate.coverage.merged:
        return Departures()
    key = f"departures/{detector}"
    before: dict[str, datetime] = run.state.read(key, dict[str, datetime]) or {}
    missing = (urn for urn in known if not estate.lineage.is_live(urn) and entity_type(urn) == "dataset")
    since = {urn: min(before.get(urn, run.now), run.now) for urn in missing}
    long_gone = frozenset(urn for urn, time in since.items() if run.now - time >= grace)
    return Departures(long_gone, {} if since == before else {key: since})
