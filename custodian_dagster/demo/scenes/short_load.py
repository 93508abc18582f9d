"""Last night's load of till receipts brought a tenth of its rows, which thins the view below it."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import duckdb

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.demo.stage import Stage

_DAYS_OF_HISTORY = 49
_COLUMNS = {"receipt_id": "BIGINT", "store": "VARCHAR", "sold_at": "TIMESTAMPTZ"}
_SOURCE, _VIEW = "raw_receipts", "stg_receipts"


def settings(stage: Stage) -> dict[str, Any]:
    rule = {"time_column": "sold_at", "key": "receipt_id", "by": "store"}
    return {"volume": [{"match": f"main.{name}", **rule} for name in (_SOURCE, _VIEW)]}


def warehouse(stage: Stage, connection: duckdb.DuckDBPyConnection) -> None:
    yesterday = stage.now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    # Saturdays are busy, Sundays quiet, and each day is a little off.
    connection.execute(
        f"CREATE TABLE {_SOURCE} AS SELECT back * 1000 + n AS receipt_id, "
        "['Harbour', 'Market Square', 'Station'][n % 3 + 1] AS store, day + to_minutes(480 + n) AS sold_at "
        "FROM (SELECT back, $1::TIMESTAMPTZ - to_days(back) AS day FROM range($2) AS t(back)), range(700) AS u(n) "
        "WHERE n < [400, 420, 430, 450, 520, 610, 280][isodow(day)] + back * 37 % 50 AND (back > 0 OR n % 10 = 0)",
        [yesterday, _DAYS_OF_HISTORY],
    )
    connection.execute(f"CREATE VIEW {_VIEW} AS SELECT receipt_id, lower(store) AS store, sold_at FROM {_SOURCE}")


def catalog(stage: Stage) -> Iterator[Write]:
    for name, kind in ((_SOURCE, "Table"), (_VIEW, "View")):
        yield Write(stage.table(name), "datasetProperties", {"name": name, "customProperties": {}})
        yield Write(stage.table(name), "subTypes", {"typeNames": [kind]})
        yield stage.schema(name, _COLUMNS)
        yield stage.owned_by(stage.table(name), "data-platform")
    upstream = {"dataset": stage.table(_SOURCE), "type": "VIEW", "auditStamp": stage.stamp(200)}
    yield Write(stage.table(_VIEW), "upstreamLineage", {"upstreams": [upstream]})
    yield from stage.dashboard("store_sales", "Store sales", [stage.table(_VIEW)], "operations")
