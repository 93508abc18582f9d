"""The carrier feed stalled. Three tables wait on it, stock counts go on arriving, and one rule names no table."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import duckdb

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.demo.stage import Stage

_STALLED_FOR = timedelta(hours=62)
_HOURS_OF_HISTORY = 30 * 24
_SHIPMENTS = {"shipment_id": "BIGINT", "carrier": "VARCHAR", "days_in_transit": "BIGINT", "loaded_at": "TIMESTAMPTZ"}
_COLUMNS = {
    "raw_shipments": _SHIPMENTS,
    "raw_stock_counts": {"product_id": "BIGINT", "units": "BIGINT", "loaded_at": "TIMESTAMPTZ"},
    "stg_shipments": _SHIPMENTS,
    "int_shipments_timed": {**_SHIPMENTS, "is_late": "BOOLEAN"},
    "fct_deliveries": {"shipment_id": "BIGINT", "carrier": "VARCHAR", "is_late": "BOOLEAN", "loaded_at": "TIMESTAMPTZ"},
    "mart_carrier_punctuality": {"carrier": "VARCHAR", "late_share": "DOUBLE", "loaded_at": "TIMESTAMPTZ"},
}
# Each is a view of the one before, so that loading `raw_shipments` mends the whole chain.
_VIEWS = {
    "stg_shipments": ("raw_shipments", "shipment_id, upper(carrier) AS carrier, days_in_transit, loaded_at"),
    "int_shipments_timed": ("stg_shipments", "*, days_in_transit > 3 AS is_late"),
    "fct_deliveries": ("int_shipments_timed", "shipment_id, carrier, is_late, loaded_at"),
    "mart_carrier_punctuality": ("fct_deliveries", "carrier, avg(is_late::INT) AS late_share, loaded_at"),
}
_PROMISED = ("raw_shipments", "stg_shipments", "fct_deliveries", "mart_carrier_punctuality", "raw_stock_counts")


def settings(stage: Stage) -> dict[str, Any]:
    names = (*_PROMISED, "raw_carrier_invoices")
    return {"freshness": [{"match": f"main.{name}", "column": "loaded_at", "every": "24h"} for name in names]}


def warehouse(stage: Stage, connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute(
        "CREATE TABLE raw_shipments AS SELECT n AS shipment_id, ['north', 'coastal', 'air'][n % 3 + 1] AS carrier, "
        "n * 7 % 5 + 1 AS days_in_transit, $1::TIMESTAMPTZ - to_hours(n // 3) AS loaded_at FROM range($2) AS t(n)",
        [stage.now - _STALLED_FOR, 3 * _HOURS_OF_HISTORY],
    )
    connection.execute(
        "CREATE TABLE raw_stock_counts AS SELECT n % 12 + 1 AS product_id, n * 37 % 90 AS units, "
        "$1::TIMESTAMPTZ - to_hours(n) AS loaded_at FROM range($2) AS t(n)",
        [stage.now - timedelta(minutes=40), _HOURS_OF_HISTORY],
    )
    for name, (source, columns) in _VIEWS.items():
        grouping = " GROUP BY ALL" if name.startswith("mart_") else ""
        connection.execute(f"CREATE VIEW {name} AS SELECT {columns} FROM {source}{grouping}")


def catalog(stage: Stage) -> Iterator[Write]:
    for name, columns in _COLUMNS.items():
        urn = stage.table(name)
        yield Write(urn, "datasetProperties", {"name": name, "customProperties": {}})
        yield Write(urn, "subTypes", {"typeNames": ["View" if name in _VIEWS else "Table"]})
        yield stage.schema(name, columns)
        yield stage.owned_by(urn, "data-platform" if name.startswith("raw_") else "operations")
        if name in _VIEWS:
            upstream = {"dataset": stage.table(_VIEWS[name][0]), "type": "VIEW", "auditStamp": stage.stamp(200)}
            yield Write(urn, "upstreamLineage", {"upstreams": [upstream]})
    tables = [stage.table("mart_carrier_punctuality"), stage.table("raw_stock_counts")]
    yield from stage.dashboard("logistics", "Logistics", tables, "operations")
