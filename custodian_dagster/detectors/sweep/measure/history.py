"""Gathering what the deadness judge needs beyond the census."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from custodian_dagster.catalog.facts_usage import data_write_time
from custodian_dagster.dbt.references import dbt_references
from custodian_dagster.detection.measured import newest_rows
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.model.activity import Activity, Span, merge_activity, observed_activity
from custodian_dagster.detectors.sweep.rules.deadness import History
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.times import latest, to_millis

_STATE_KEY = "activity"
# Room for a bucket that began before the window and reaches into it.
_LONGEST_BUCKET = timedelta(days=92)
_OPERATIONS = 50
_URNS_AT_ONCE = 200


def gather_history(estate: Estate, run: Run, unconsumed: Collection[str], kept: Mapping[str, Activity]) -> History:
    """`kept` is the activity on record in DataHub. Whole windows are read only for the `unconsumed` datasets."""
    gap = run.settings.sweep.usage_gap
    local: dict[str, Activity] = run.state.read(_STATE_KEY, dict[str, Activity]) or {}
    seen = _latest_rows(estate) | _windows(estate, run, unconsumed)
    activity = {
        urn: merge_activity((kept.get(urn), local.get(urn), seen.get(urn)), gap)
        for urn in kept.keys() | local.keys() | seen.keys()
        if urn in estate.entities or not estate.coverage.complete
    }
    manifest = run.settings.dbt.manifest_path
    return History(
        activity=activity,
        newest_rows=newest_rows(run.state, run.as_of),
        dbt_references=dbt_references(estate, manifest) if manifest else {},
    )


def to_keep(history: History) -> dict[str, object]:
    """Dry runs remember too: these are facts, and forgetting a read is what would be unsafe."""
    return {_STATE_KEY: history.activity}


def _latest_rows(estate: Estate) -> dict[str, Activity]:
    """The census shows only the latest row, which can prove a read or a write but never the lack of one."""
    found = {}
    for entity in estate.datasets:
        usage = entity.latest_usage
        last_read = Span(usage.start, usage.end) if usage and usage.queries else None
        if last_read or entity.written_at:
            found[entity.urn] = Activity(last_read, None, entity.written_at)
    return found


def _windows(estate: Estate, run: Run, urns: Collection[str]) -> dict[str, Activity]:
    policy, entities = run.settings.sweep, estate.entities
    start_ms = max(0, to_millis(run.as_of - policy.read_window - _LONGEST_BUCKET))
    measured = sorted(urn for urn in urns if entities[urn].latest_usage or entities[urn].has_operations)
    found = {}
    for start in range(0, len(measured), _URNS_AT_ONCE):
        run.progress("Reading usage windows", start, len(measured))
        chunk = [entities[urn] for urn in measured[start : start + _URNS_AT_ONCE]]
        unread = [each.urn for each in chunk if each.latest_usage and not each.latest_usage.queries]
        usage = run.catalog.timeseries(unread, "datasetUsageStatistics", start_ms=start_ms)
        unwritten = [
            each.urn
            for each in chunk
            if each.has_operations and not (each.written_at and run.as_of - each.written_at <= policy.write_window)
        ]
        operations = run.catalog.timeseries(unwritten, "operation", sort_by="lastUpdatedTimestamp", limit=_OPERATIONS)
        for entity in chunk:
            buckets = filter(None, [entity.latest_usage, *map(run.read_usage, usage.get(entity.urn, ()))])
            last_write = latest(entity.written_at, *map(data_write_time, operations.get(entity.urn, ())))
            found[entity.urn] = observed_activity(buckets, last_write, policy.usage_gap)
    return found
