"""The columns and SQL that earlier censuses saw, without decoding the rest of each census."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from custodian_dagster.detection.run import Run
from custodian_dagster.model.entity import Column, Sql
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.times import day
from custodian_dagster.storage.census_tables import having_urns
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result

_MOST_DAYS = 90


class Shape(NamedTuple):
    seen_at: datetime
    columns: tuple[Column, ...] | None
    sql: Sql | None


def earlier_shapes(run: Run, urns: Collection[str]) -> Iterator[dict[str, Shape]]:
    """For each stored census of the window, the newest first."""
    results = Results(run.settings.storage_url)
    for days_ago in range(min(run.settings.investigation.window.days, _MOST_DAYS) + 1):
        path = results.of_day(Results.CENSUS, day(run.now - timedelta(days=days_ago)))
        if census := load_result(path, Estate, only=having_urns(urns)):
            yield {each.urn: Shape(census.observed_at, each.columns, each.sql) for each in census.rows}
