"""A table's totals as DataHub's profiles record them."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta

from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.detectors.volume.model.counts import HISTORY_DAYS
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.times import from_millis, to_millis


def profiled_totals(
    tables: Iterable[str], estate: Estate, catalog: CatalogReader, as_of: datetime
) -> dict[str, dict[date, int]]:
    """Each day's last profile, under the last day that had ended by then.

    One sibling speaks for a table, since dbt's and the warehouse's are taken at other times and in other ways.
    """
    profiled = {
        member.urn: table
        for table in tables
        if (member := next((each for each in estate.table(table) if each.row_count is not None), None))
    }
    if not profiled:
        return {}
    start = to_millis(as_of - timedelta(days=HISTORY_DAYS))
    found = catalog.timeseries(list(profiled), "datasetProfile", start_ms=start, end_ms=to_millis(as_of))
    return {
        profiled[urn]: {
            time.date() - timedelta(days=1): profile["rowCount"]
            for profile in reversed(profiles)
            if profile.get("partitionSpec", {}).get("type", "FULL_TABLE") == "FULL_TABLE"
            # An estimate can be 0 for a full table, and -1 for one that was never analysed.
            and (profile.get("rowCount") or 0) > 0
            and (time := from_millis(profile.get("timestampMillis")))
        }
        for urn, profiles in found.items()
    }
