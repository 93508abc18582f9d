"""What the sweep keeps in DataHub: which tables are staged, and the activity of tables with no consumer."""

from collections.abc import Mapping

import msgspec

from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.detectors.sweep.model.ledger import Ledger
from custodian_dagster.model.findings import Record
from custodian_dagster.model.urns import digest

RECORD = "sweep"
# About 300 bytes an entry, and an aspect should stay far below 1 MB.
_ENTRIES_PER_RECORD = 1500


def read_ledger(records: RecordBook) -> Ledger:
    ledger = Ledger()
    for part in records.typed(RECORD, Ledger).values():
        ledger.staged |= part.staged
        ledger.activity |= part.activity
        ledger.overview = ledger.overview or part.overview
        ledger.staged_on |= part.staged_on
        if part.assets:
            ledger.assets = part.assets._replace(
                by_table=part.assets.by_table | (ledger.assets or part.assets).by_table
            )
    return ledger


def ledger_records(ledger: Ledger, records: RecordBook) -> tuple[Record, ...]:
    """The ledger split by urn, so that one table's change rewrites one record. The split only ever gets finer."""
    count = max(1, len(records.all(RECORD)))
    entries = len(ledger.staged) + len(ledger.activity) + len(ledger.assets.by_table if ledger.assets else ())
    while count * _ENTRIES_PER_RECORD < entries:
        count *= 2
    parts = [Ledger(overview="" if number else ledger.overview) for number in range(count)]
    for urn, staging in ledger.staged.items():
        parts[_part_of(urn, count)].staged[urn] = staging
    for urn, date in ledger.staged_on.items():
        parts[_part_of(urn, count)].staged_on[urn] = date
    for urn, activity in ledger.activity.items():
        parts[_part_of(urn, count)].activity[urn] = activity
    if ledger.assets:
        shares: list[dict[str, list[str]]] = [{} for _ in parts]
        for urn, assets in ledger.assets.by_table.items():
            shares[_part_of(urn, count)][urn] = assets
        for part, share in zip(parts, shares, strict=True):
            part.assets = ledger.assets._replace(by_table=share)
    title = "Custodian record: staged tables and last reads"
    return tuple(Record(RECORD, str(number), _plain(part), title) for number, part in enumerate(parts))


def _part_of(urn: str, count: int) -> int:
    return int(digest(urn), 16) % count


def _plain(ledger: Ledger) -> Mapping[str, object]:
    data = msgspec.json.decode(msgspec.json.encode(ledger), type=dict[str, object])
    if not ledger.staged_on:
        del data["staged_on"]
    return {name: value for name, value in data.items() if value is not None}
