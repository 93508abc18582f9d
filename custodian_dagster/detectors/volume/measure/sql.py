"""The queries that count rows by day. Each table gives a SELECT of its rows, and one outer query counts many."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import sqlglot
from sqlglot import exp

from custodian_dagster.detectors.volume.model.monitors import Query
from custodian_dagster.model.text import some_of
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.model.times import day_start
from custodian_dagster.warehouse.sql_parts import as_label, fenced, fill, search
from custodian_dagster.warehouse.tables import Column, ColumnKind, Table
from custodian_dagster.warehouse.time_columns import Lane, not_before, time_lanes

_LONGEST_LABEL = 80
# A partition may be cut by another time than the one that is counted.
_PARTITION_SLACK = timedelta(days=2)


class NoSuchColumn(Exception):
    pass


@dataclass(frozen=True)
class Scan:
    """A table's rows over some days. The last of them is the one that has not ended at `as_of`."""

    table: Table
    query: Query
    dialect: str
    days: int
    as_of: datetime

    @cached_property
    def first(self) -> date:
        return self.as_of.astimezone(ZoneInfo(self.query.timezone)).date() - timedelta(days=self.days - 1)

    @cached_property
    def time(self) -> Column | None:
        """Raises `NoSuchColumn`."""
        if (name := self.query.time_column) is None:
            return None
        column = self.table.column(name) or _under_casts(name, self.table, self.dialect) or self.column(name)
        if column.spans_days:
            raise NoSuchColumn(f"{column.name} holds only the {column.grain} of a row, not its day")
        if column.kind in (ColumnKind.BOOLEAN, ColumnKind.OTHER) and self.dialect != "sqlite":
            raise NoSuchColumn(f"{column.name} is of type {column.type_name}, which holds no date")
        return column

    @cached_property
    def spec(self) -> TimeSpec:
        """A date is that day in any zone."""
        is_date = self.time and self.time.kind is ColumnKind.DATE
        return TimeSpec(self.query.timezone) if is_date and self.dialect != "sqlite" else self.query.spec

    @cached_property
    def lanes(self) -> Sequence[Lane]:
        """None where the engine cannot read the times. They are then fetched, without repeats."""
        return time_lanes(self.time, self.spec, self.dialect) if self.time else ()

    @property
    def shape(self) -> object:
        """Scans of one shape have the same types and days, and so can share a UNION."""
        return self.time and (self.time.type_name, self.spec, self.query.timezone)

    @property
    def is_batchable(self) -> bool:
        return bool(self.lanes) or self.time is None

    def column(self, name: str) -> Column:
        if column := self.table.column(name, self.dialect):
            return column
        raise NoSuchColumn(
            f"{self.table} has no column {name}; it has {some_of([c.name for c in self.table.columns], 12)}"
        )

    def rows(self, number: int, label: exp.Expr | None = None) -> exp.Select:
        """`part`, then the times `t0`, `t1`… and any `label`."""
        times = [lane.value.copy() for lane in self.lanes] or ([self.time.expression()] if self.time else [])
        cells = [exp.Alias(this=exp.Literal.number(number), alias=exp.to_identifier("part"))]
        cells += [exp.Alias(this=time, alias=exp.to_identifier(f"t{slot}")) for slot, time in enumerate(times)]
        cells += [exp.Alias(this=label, alias=exp.to_identifier("label"))] if label else []
        select = exp.Select(expressions=cells, from_=exp.From(this=self.table.expression()))
        return select.where(*self._bounds(), copy=False)

    def repeats(self, number: int) -> exp.Select:
        """The rows whose key an earlier row has. As in a unique constraint, a key with a NULL repeats nothing."""
        key = [self.column(name).expression() for name in self.query.key]
        order = exp.Order(expressions=[exp.Ordered(this=self.time.expression() if self.time else key[0].copy())])
        nth = exp.Window(this=exp.RowNumber(), partition_by=key, order=order)
        inner = self.rows(number)
        names = [exp.column(cell.alias) for cell in inner.expressions]
        inner.select(exp.alias_(nth, "nth", copy=False), copy=False)
        inner.where(*(column.is_(exp.null()).not_(copy=False) for column in key), copy=False)
        return (
            exp.select(*names, copy=False)
            .from_(inner.subquery("keyed", copy=False), copy=False)
            .where(fill("nth > 1"), copy=False)
        )

    def segments(self, name: str) -> exp.Select:
        return self.rows(0, as_label(self.column(name).expression(), _LONGEST_LABEL, self.dialect))

    def _bounds(self) -> list[exp.Expr]:
        """On bare columns, so that the warehouse can skip partitions."""
        if self.time is None:
            return []
        start = day_start(self.first, self.query.timezone)
        if self.time.kind.is_time and self.dialect != "sqlite":
            bounds: list[exp.Expr | None] = [
                exp.GTE(this=self.time.expression(), expression=self.lanes[0].bound(start))
            ]
        else:
            bounds = [not_before(self.time, self.spec, self.dialect, start)]
        if self.query.partition_column and (other := self.column(self.query.partition_column)) != self.time:
            bounds.append(not_before(other, TimeSpec(self.spec.timezone), self.dialect, start - _PARTITION_SLACK))
        return [bound for bound in bounds if bound]

    @cached_property
    def position(self) -> exp.Expr:
        """The number of a row's day, or NULL. Midnights are converted to the column's form, so no row changes zone."""
        starts = [day_start(self.first + timedelta(days=day), self.query.timezone) for day in range(self.days)]
        branches = []
        for slot, lane in enumerate(self.lanes):
            time = exp.column(f"t{slot}")
            within = exp.Between(this=time.copy(), low=lane.bound(starts[0]), high=lane.bound(self.as_of))
            branches.append(exp.If(this=within, true=search(time, [lane.bound(start) for start in starts[1:]], exp.LT)))
        # Written out once: copying so large a tree into each query costs more than running it.
        return exp.Var(this=exp.Case(ifs=branches).sql(self.dialect, copy=False))


def counting(scan: Scan, selects: Sequence[exp.Select]) -> exp.Select:
    """Rows of (part, label, day, count, the newest time in each lane), for selects of this scan's shape.

    With no lanes the day is the time column's own value, and with no time column it is 0.
    """
    is_computed = scan.time is not None and (scan.dialect == "sqlite" or not scan.time.kind.is_time)
    union: exp.Query | None = None
    for select in selects:
        if is_computed:
            select = exp.select("*").from_(fenced(select, scan.dialect).subquery("timed", copy=False), copy=False)
        union = exp.Union(this=union, expression=select, distinct=False) if union else select
    assert union is not None
    has_label = "label" in selects[0].named_selects
    day = scan.position.copy() if scan.lanes else exp.column("t0") if scan.time else exp.Literal.number(0)
    times = [f"t{slot}" for slot in range(len(scan.lanes))]
    groups = ["part", *(["label"] if has_label else [])]
    placed = exp.select(*groups, *times, exp.alias_(day, "place", copy=False), copy=False)
    placed.from_(union.subquery("parts", copy=False), copy=False)
    cells = ["part", "label" if has_label else "0", "place", "COUNT(*)", *(f"MAX({time})" for time in times)]
    return (
        exp.select(*cells)
        .from_(placed.subquery("placed", copy=False), copy=False)
        .group_by(*groups, "place", copy=False)
    )


def _under_casts(text: str, table: Table, dialect: str) -> Column | None:
    """The column in dbt's `loaded_at::timestamp`. Any other expression names none."""
    try:
        inner = sqlglot.parse_one(text, dialect=dialect).unnest()
    except sqlglot.errors.SqlglotError:
        return None
    while isinstance(inner, exp.Cast):
        inner = inner.this.unnest()
    return table.referred_to(inner, dialect)
