"""The catalogue's record of a table's last write, for rules that ask for it in place of a column.

It is read anew and not taken from the census, which the hourly run reuses and may be a day old.
"""

from collections.abc import Mapping
from datetime import datetime

from custodian_dagster.catalog.facts_usage import data_write_time
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader
from custodian_dagster.detectors.freshness.model.verdicts import CatalogueClock, Measurement, Obstacle, Reason
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.times import from_millis

_RECENT_OPERATIONS = 50
_CAUTIONS = {
    CatalogueClock.OPERATION: "the catalogue says that something was written, not how new the data is",
    CatalogueClock.LAST_MODIFIED: "its lastModified also moves on DDL and maintenance, so the data may be older",
}
_ADVICE = {
    CatalogueClock.OPERATION: "Turn on operational stats in its ingestion, or name a `column`.",
    CatalogueClock.LAST_MODIFIED: "Name a `column`, or use `clock: operation`.",
}


def read_catalogue_clocks(
    clocks: Mapping[str, CatalogueClock], estate: Estate, catalog: CatalogReader, cutoff: datetime
) -> dict[str, Measurement | Obstacle]:
    """Siblings pool their records. Writes after `cutoff` are ignored."""
    outcomes: dict[str, Measurement | Obstacle] = {}
    for clock in set(clocks.values()):
        tables = {urn: estate.lineage.siblings(urn) for urn, wanted in clocks.items() if wanted is clock}
        urns = [member for members in tables.values() for member in members]
        try:
            times = _writes(catalog, urns, cutoff) if clock is CatalogueClock.OPERATION else _modified(catalog, urns)
        except CatalogError as error:
            outcomes.update(dict.fromkeys(tables, Obstacle(Reason.CATALOGUE_DOWN, str(error))))
            continue
        for urn, members in tables.items():
            outcomes[urn] = _outcome(clock, [time for member in members for time in times.get(member, ())], cutoff)
    return outcomes


def _outcome(clock: CatalogueClock, times: list[datetime], cutoff: datetime) -> Measurement | Obstacle:
    if past := [time for time in times if time <= cutoff]:
        return Measurement(newest=max(past), notes=(_CAUTIONS[clock],))
    if times:
        detail = f"the catalogue's {clock} is after the time measured"
        return Obstacle(Reason.ONLY_LATER_ROWS, detail, next_step=_ADVICE[clock])
    return Obstacle(Reason.NO_CLOCK, f"the catalogue has no {clock} that shows a write", next_step=_ADVICE[clock])


def _modified(catalog: CatalogReader, urns: list[str]) -> dict[str, list[datetime]]:
    stored = catalog.get(urns, ["datasetProperties"])
    stamps = {urn: each.aspects.get("datasetProperties", {}).get("lastModified", {}) for urn, each in stored.items()}
    return {urn: [time] for urn, stamp in stamps.items() if (time := from_millis(stamp.get("time")))}


def _writes(catalog: CatalogReader, urns: list[str], cutoff: datetime) -> dict[str, list[datetime]]:
    """The newest few operations settle most tables. The rest have their whole history read."""
    writes: dict[str, list[datetime]] = {}
    for limit in (_RECENT_OPERATIONS, None):
        rows = catalog.timeseries(urns, "operation", sort_by="lastUpdatedTimestamp", limit=limit) if urns else {}
        writes.update({urn: list(filter(None, map(data_write_time, found))) for urn, found in rows.items()})
        urns = [urn for urn, found in rows.items() if len(found) == limit and all(t > cutoff for t in writes[urn])]
    return writes
