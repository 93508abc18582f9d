"""What `custodian status` takes from a result."""

from collections import defaultdict
from collections.abc import Iterator

from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftState
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.looks import Look, Seen
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.settings import Settings


def looks(result: DriftResult, estate: Estate, settings: Settings) -> Iterator[Look]:
    tables = defaultdict(list)
    for row in result.rows:
        if row.urn:
            tables[row.urn].append(row)
    for urn, rows in tables.items():
        stable = sum(row.state is DriftState.STABLE for row in rows)
        if drifted := [row.column or "" for row in rows if row.state is DriftState.DRIFTED]:
            yield Look(urn, Seen.FAILED, f"{some_of(drifted)} drifted")
        elif stable and not any(row.since for row in rows):
            yield Look(urn, Seen.PASSED, f"{stable:,} of {counted(len(rows), 'column')} judged, and stable")
        else:
            yield Look(urn, Seen.UNKNOWN, next((row.detail for row in rows if row.detail), "a drift has not yet ended"))
