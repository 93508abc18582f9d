"""When a table's rows arrived over the past year, for proposing a promise."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlglot import exp

from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.warehouse.connection import Warehouse
from custodian_dagster.warehouse.tables import Column, Table
from custodian_dagster.warehouse.time_columns import Lane, time_lanes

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
    edges = [newest - step for step in _STEPS_BACK]
    moments: set[datetime] = set()
    for lane in time_lanes(column, spec, warehouse.dialect):
        time = exp.column("row_time")
        in_range = exp.Between(this=lane.value.copy(), low=lane.bound(edges[0]), high=lane.bound(newest))
        times = exp.select(exp.alias_(lane.value, "row_time")).from_(table.expression()).where(in_range)
        query = exp.select(exp.Min(this=time.copy()), exp.Max(this=time.copy())).from_(times.subquery("times"))
        query = query.group_by(_stretch(time, lane, edges, 0, len(edges)), copy=False)
        moments.update(moment for row in warehouse.run(query) for value in row if (moment := lane.read(value)))
    return sorted(moments)


def _stretch(time: exp.Expr, lane: Lane, edges: Sequence[datetime], low: int, high: int) -> exp.Expr:
    """The number of the stretch that a time is in, by halving, which every dialect can do."""
    if high - low == 1:
        return exp.Literal.number(low)
    middle = (low + high) // 2
    before = exp.LT(this=time.copy(), expression=lane.bound(edges[middle]))
    earlier, later = _stretch(time, lane, edges, low, middle), _stretch(time, lane, edges, middle, high)
    return exp.Case(ifs=[exp.If(this=before, true=earlier)], default=later)
