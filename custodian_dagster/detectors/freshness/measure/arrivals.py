"""When a table's rows arrived over the past year, for proposing a promise."""

from collections import Counter
from datetime import datetime, timedelta

from sqlglot import exp

from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.warehouse.connection import Warehouse
from custodian_dagster.warehouse.sql_parts import search
from custodian_dagster.warehouse.tables import Column, Table
from custodian_dagster.warehouse.time_columns import time_lanes

# Hours for two weeks, days for four months, then weeks: fine enough for each cadence, in a few hundred groups.
_STEPS_BACK = sorted(
    {
        *(timedelta(hours=hours) for hours in range(14 * 24)),
        *(timedelta(days=days) for days in range(120)),
        *(timedelta(weeks=weeks) for weeks in range(57)),
    },
    reverse=True,
)


def arrivals(warehouse: Warehouse, table: Table, column: Column, spec: TimeSpec, newest: datetime) -> list[datetime]:
    """The first and the last time in each stretch that has rows, up to `newest`, in order."""
    return list(arrived_rows(warehouse, table, column, spec, newest))


def arrived_rows(
    warehouse: Warehouse, table: Table, column: Column, spec: TimeSpec, newest: datetime
) -> dict[datetime, int]:
    """The same times, the last of each stretch with the number of its rows."""
    edges = [newest - step for step in _STEPS_BACK]
    moments: Counter[datetime] = Counter()
    for lane in time_lanes(column, spec, warehouse.dialect):
        time = exp.column("row_time")
        in_range = exp.Between(this=lane.value.copy(), low=lane.bound(edges[0]), high=lane.bound(newest))
        times = exp.select(exp.alias_(lane.value, "row_time")).from_(table.expression()).where(in_range)
        query = exp.select(exp.Min(this=time.copy()), exp.Max(this=time.copy()), "COUNT(*)")
        query = query.from_(times.subquery("times"), copy=False)
        query = query.group_by(search(time, [lane.bound(edge) for edge in edges[1:]], exp.LT), copy=False)
        for first, last, count in warehouse.run(query):
            for value, rows in ((first, 0), (last, count)):
                if moment := lane.read(value):
                    moments[moment] += rows
    return dict(sorted(moments.items()))
