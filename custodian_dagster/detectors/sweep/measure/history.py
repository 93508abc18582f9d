"""Gathering what the deadness judge needs beyond the census."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta

from custodian_dagster.catalog.facts_usage import data_write_time
from custodian_dagster.detection.measured import newest_rows
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.measure.dbt import Project
from custodian_dagster.detectors.sweep.measure.decisions import Decisions
from custodian_dagster.detectors.sweep.model.activity import Activity, Span, merge_activity, observed_activity
from custodian_dagster.detectors.sweep.model.evidence import WarehouseFacts
from custodian_dagster.detectors.sweep.model.ledger import AssetConsumers, Ledger
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.detectors.sweep.rules.deadness import History
from custodian_dagster.detectors.sweep.rules.families import all_families, with_kin
from custodian_dagster.detectors.sweep.rules.needs import asset_consumers, hidden_needs
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.times import latest, to_millis

_STATE_KEY = "activity"
_ASSETS_KEY = "asset_consumers"
# Room for a bucket that began before the window and reaches into it.
_LONGEST_BUCKET = timedelta(days=92)
_OPERATIONS = 50
_URNS_AT_ONCE = 200


def gather_evidence(estate: Estate, run: Run, urns: Collection[str], consumers: Consumers, ledger: Ledger) -> History:
    """All that the verdicts on these datasets rest on."""
    project, warehouse = Project(estate, run.settings.dbt.manifest_path), WarehouseFacts()
    if run.settings.warehouses:
        # A run with no warehouse never loads sqlglot or a driver.
        from custodian_dagster.detectors.sweep.measure.warehouses import ask_warehouses

        leaves = {table for tables, is_consumed in consumers.groups if not is_consumed for table in tables}
        warehouse = ask_warehouses(estate, run, urns, set(estate.primaries) - leaves, project)
    judged = with_kin(set(map(estate.lineage.primary, urns)), all_families(estate, warehouse))
    unconsumed = {
        member
        for tables, is_consumed in consumers.groups
        # A window costs a request for each table, and a read that would unstage one is in its latest row.
        if not is_consumed and not judged.isdisjoint(tables) and not run.is_incremental(estate)
        for table in tables
        for member in estate.lineage.siblings(table)
    }
    unconsumed.update(
        each.urn for each in estate.datasets if each.deprecation and estate.lineage.primary(each.urn) in judged
    )
    unconsumed.update(twin for twin in consumers.case_twins(unconsumed) if twin in estate.entities)
    reported = {
        urn: Activity(use.last_read, None, use.last_write)
        for urn, stored in warehouse.tables.items()
        if (use := stored.use).last_read or use.last_write
    }
    return History(
        activity=_activity(estate, run, unconsumed, ledger.activity, reported),
        newest_rows=newest_rows(run.state, run.as_of),
        kept=Decisions(run.records).kept(run.now),
        dbt_references=project.references,
        dbt=project.facts({urn for urn, stored in warehouse.tables.items() if not stored.problem}),
        warehouse=warehouse,
        needs=hidden_needs(estate, warehouse.dependencies),
        assets=_asset_consumers(estate, run, ledger),
    )


def gather_history(estate: Estate, run: Run, unconsumed: Collection[str], kept: Mapping[str, Activity]) -> History:
    """What the catalogue and the manifest alone tell. `kept` is the activity on record in DataHub."""
    return History(
        activity=_activity(estate, run, unconsumed, kept, {}),
        newest_rows=newest_rows(run.state, run.as_of),
        dbt_references=Project(estate, run.settings.dbt.manifest_path).references,
    )


def to_keep(history: History) -> dict[str, object]:
    """Dry runs remember too: these are facts, and forgetting a read is what would be unsafe."""
    assets = {_ASSETS_KEY: history.assets} if history.assets else {}
    return {_STATE_KEY: history.activity, **assets, **history.warehouse.keep}


def _activity(
    estate: Estate,
    run: Run,
    unconsumed: Collection[str],
    kept: Mapping[str, Activity],
    reported: Mapping[str, Activity],
) -> dict[str, Activity]:
    """Whole windows are read only for the `unconsumed` datasets."""
    local: dict[str, Activity] = run.state.read(_STATE_KEY, dict[str, Activity]) or {}
    sources = (kept, local, reported, _latest_rows(estate) | _windows(estate, run, unconsumed))
    parts = defaultdict(list)
    for source in sources:
        for urn, activity in source.items():
            parts[urn].append(activity)
    gap, keeps_all = run.settings.sweep.usage_gap, not estate.coverage.complete
    return {urn: merge_activity(each, gap) for urn, each in parts.items() if keeps_all or urn in estate.entities}


def _asset_consumers(estate: Estate, run: Run, ledger: Ledger) -> AssetConsumers | None:
    """A run that cannot see the team's assets goes by the last one that could, for as long as a read would count."""
    known = filter(None, [run.state.read(_ASSETS_KEY, AssetConsumers), ledger.assets])
    last: AssetConsumers | None = max(known, key=lambda each: each.seen_on, default=None)
    if (inputs := run.asset_inputs()) is not None:
        unseen = last.by_table if last and not estate.coverage.complete else {}
        return AssetConsumers(run.now.date(), unseen | asset_consumers(estate, inputs))
    return last if last and run.now.date() - last.seen_on <= run.settings.sweep.read_window else None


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
