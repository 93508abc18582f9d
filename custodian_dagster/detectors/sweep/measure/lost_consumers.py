"""Since when each table has been without the consumer that it had. A chart may only be away for one ingestion."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Record
from custodian_dagster.model.times import is_ahead

RECORD = "lost_consumers"
_CONSUMED_KEY, _LOST_KEY = "consumers/consumed", "consumers/lost"
# About 120 bytes each, and an aspect should stay far below 1 MB. Local state has them all.
_MOST_ON_RECORD = 4000


@dataclass(frozen=True, slots=True)
class _Lost:
    since: dict[str, datetime] = field(default_factory=dict)
    judged_as_of: datetime | None = None


@dataclass(frozen=True)
class LostConsumers:
    since: Mapping[str, datetime]
    """By table, for those whose wait is not over."""
    keep: dict[str, object]
    records: tuple[Record, ...]


def lost_consumers(estate: Estate, run: Run, consumers: Consumers) -> LostConsumers:
    """A loss dates from the first whole census that shows it."""
    before = set(run.state.read(_CONSUMED_KEY, list[str]) or ())
    local: _Lost = run.state.read(_LOST_KEY, _Lost) or _Lost()
    recorded = run.records.typed(RECORD, _Lost).get("all", _Lost())
    # Judging an earlier time must not date a loss so far back that its wait is over.
    time = run.as_of if is_ahead(local.judged_as_of, run.now) else max(run.as_of, local.judged_as_of or run.as_of)
    consumed = consumers.consumed
    known = dict(recorded.since)
    known.update((urn, max(at, known.get(urn, at))) for urn, at in local.since.items())
    is_whole = estate.coverage.complete and not estate.coverage.merged
    if is_whole:
        known.update(dict.fromkeys(filter(estate.lineage.is_live, before - consumed), time))
    since = {
        estate.lineage.primary(urn): min(at, time)
        for urn, at in sorted(known.items())
        if estate.lineage.primary(urn) not in consumed and time - at < run.settings.sweep.lost_consumer_for
    }
    remembered = consumed if is_whole else consumed | before
    keep: dict[str, object] = {_LOST_KEY: _Lost(since, time)}
    keep |= {} if remembered == before else {_CONSUMED_KEY: sorted(remembered)}
    data = {"since": dict(islice(since.items(), _MOST_ON_RECORD))} if since else None
    record = Record(RECORD, "all", data, "Custodian record: tables that have just lost their last consumer")
    # A merged census spares a table for a loss that it sees, and leaves the dating to the next whole one.
    is_waiting = estate.coverage.merged and run.settings.sweep.lost_consumer_for
    unread = (table for tables, is_consumed in consumers.groups if not is_consumed for table in tables)
    undated = dict.fromkeys(before.intersection(unread), time) if is_waiting else {}
    return LostConsumers(since | undated, keep, (record,) if since or recorded.since else ())
