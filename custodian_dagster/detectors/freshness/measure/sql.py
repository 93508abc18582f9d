"""The queries that find a table's newest row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import sqlglot
from sqlglot import exp

from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Obstacle, Reason
from custodian_dagster.model.text import some_of
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.warehouse.tables import Column, ColumnKind, Table
from custodian_dagster.warehouse.time_columns import Lane, native_lane, not_before, sql_type, time_lanes


class CannotMeasure(Exception):
    def __init__(self, reason: Reason, detail: str, next_step: str = "") -> None:
        super().__init__(detail)
        self.obstacle = Obstacle(reason, detail, next_step=next_step)


@dataclass(frozen=True, slots=True)
class Window:
    as_of: datetime
    cutoff: datetime
    """Later rows are ignored."""
    future: datetime
    """Later rows cannot have been written yet. It is after the cutoff when a past day is measured."""


@dataclass(frozen=True, slots=True)
class TableScan:
    """One table's clock, resolved against the table's real columns."""

    table: Table
    value: exp.Expr
    lanes: tuple[Lane, ...]
    spec: TimeSpec
    shape: str
    """Scans of one shape return the same types, and so can share a UNION."""
    is_native: bool
    where: exp.Expr | None = None
    bounded: Column | None = None
    bound: exp.Expr | None = None

    def summary(self, number: int, window: Window) -> exp.Select:
        """One row: the number, all rows, rows with a value; then for each lane its rows, future rows and newest."""
        cells: list[exp.Expr] = [exp.Literal.number(number), _count(exp.Star()), _count(self.value.copy())]
        for lane in self.lanes:
            future = exp.GT(this=lane.value.copy(), expression=lane.bound(window.future))
            past = exp.LTE(this=lane.value.copy(), expression=lane.bound(window.cutoff))
            cells += [
                _count(lane.value.copy()),
                _count(exp.Case(ifs=[exp.If(this=future, true=exp.Literal.number(1))])),
                exp.Max(this=exp.Case(ifs=[exp.If(this=past, true=lane.value.copy())])),
            ]
        return self._select(cells, self.where, self.bound)

    def leftovers(self, limit: int) -> exp.Select:
        """The distinct values that are in no lane, each with its count."""
        unread = [exp.Is(this=lane.value.copy(), expression=exp.Null()) for lane in self.lanes]
        present = exp.Not(this=exp.Is(this=self.value.copy(), expression=exp.Null()))
        query = self._select([self.value.copy(), _count(exp.Star())], self.where, self.bound, present, *unread)
        return query.group_by(self.value.copy(), copy=False).limit(limit, copy=False)

    def value_before_bound(self) -> exp.Select:
        assert self.bounded is not None and self.bound is not None
        earlier: exp.Expr = exp.not_(self.bound)
        if isinstance(self.bound, exp.GTE):
            earlier = exp.LT(this=self.bound.this.copy(), expression=self.bound.expression.copy())
        return self._select([self.bounded.expression()], self.where, earlier).limit(1, copy=False)

    def any_row(self) -> exp.Select:
        return self._select([exp.Literal.number(1)]).limit(1, copy=False)

    def without_lanes(self) -> "TableScan":
        return replace(self, lanes=())

    def _select(self, cells: list[exp.Expr], *conditions: exp.Expr | None) -> exp.Select:
        query = exp.Select(expressions=cells).from_(self.table.expression(), copy=False)
        given = [condition.copy() for condition in conditions if condition is not None]
        return query.where(*given, copy=False) if given else query


def batch_query(scans: Sequence[TableScan], window: Window) -> exp.Query:
    query: exp.Query = scans[0].summary(0, window)
    for number, scan in enumerate(scans[1:], 1):
        query = exp.Union(this=query, expression=scan.summary(number, window), distinct=False)
    return query


def plan_scan(table: Table, clock: ColumnClock, since: datetime | None, dialect: str, as_of: datetime) -> TableScan:
    """Raises `CannotMeasure` when the clock does not fit the table."""
    if not table.columns:
        raise CannotMeasure(Reason.UNREADABLE, f"the columns of {table} cannot be listed")
    column = table.column(clock.column, dialect)
    if column is None and clock.may_be_expression:
        scan = _expression_scan(table, _own_sql(clock.column, table, dialect, as_of), clock.spec, dialect)
    else:
        column = _column(table, clock.column, dialect)
        scan = _column_scan(table, column, clock.spec, dialect)
    if clock.where:
        scan = replace(scan, where=_own_sql(clock.where, table, dialect, as_of, "Correct the declared filter."))
    bounded, spec = column, clock.spec
    step = "Correct the rule's `partition_column`."
    if clock.partition_column and (other := _column(table, clock.partition_column, dialect, step)) != column:
        bounded, spec = other, TimeSpec(clock.spec.timezone)
    if since and bounded:
        scan = replace(scan, bounded=bounded, bound=not_before(bounded, spec, dialect, since))
    return scan


def _count(value: exp.Expr) -> exp.Expr:
    return exp.Count(this=value)


def _column(table: Table, name: str, dialect: str, next_step: str = "") -> Column:
    if column := table.column(name, dialect):
        return column
    times = [each.name for column in table.columns for each in (column, *column.nested) if each.kind.is_time]
    hint = f"; its time columns are {some_of(times)}" if times else ""
    raise CannotMeasure(Reason.NO_CLOCK, f"{table} has no column {name}{hint}", next_step)


def _column_scan(table: Table, column: Column, spec: TimeSpec, dialect: str) -> TableScan:
    if column.kind in (ColumnKind.BOOLEAN, ColumnKind.OTHER) and dialect != "sqlite":
        raise CannotMeasure(Reason.NO_CLOCK, f"{column.name} is of type {column.type_name}, which holds no date")
    lanes = tuple(time_lanes(column, spec, dialect))
    shape = f"{column.type_name} {len(lanes)} {spec.format}"
    return TableScan(table, column.expression(), lanes, spec, shape, column.kind.is_time and dialect != "sqlite")


def _expression_scan(table: Table, value: exp.Expr, spec: TimeSpec, dialect: str) -> TableScan:
    # A cast only serves a tool that reads nothing but timestamps. The column itself keeps its grain and its zone.
    inner = value.unnest()
    while isinstance(inner, exp.Cast) and inner.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        inner = inner.this.unnest()
    if column := table.referred_to(inner, dialect):
        return _column_scan(table, column, spec, dialect)
    if not value.find(exp.Column):
        raise CannotMeasure(Reason.NO_CLOCK, f"the declared clock reads no column of {table}")
    if dialect == "sqlite":
        return TableScan(table, exp.paren(value), (), spec, "expression", is_native=False)
    instant = exp.Cast(this=value, to=sql_type(ColumnKind.TIMESTAMPTZ, dialect))
    lane = native_lane(instant, ColumnKind.TIMESTAMPTZ, spec, dialect)
    return TableScan(table, instant, (lane,), spec, "expression", is_native=True)


def _own_sql(text: str, table: Table, dialect: str, as_of: datetime, next_step: str = "") -> exp.Expr:
    """One expression over the table's own columns, parsed and rebuilt, in which the current time is `as_of`."""
    try:
        parsed = sqlglot.parse_one(text, dialect=dialect)
    except sqlglot.errors.SqlglotError:
        parsed = None
    if not isinstance(parsed, exp.Condition | exp.AtTimeZone) or parsed.find(exp.Query, exp.Table, exp.AggFunc):
        problem = f"{text} is not a plain SQL expression on the columns of {table}"
        raise CannotMeasure(Reason.NO_CLOCK, problem, next_step)

    def resolved(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column):
            name = ".".join(part.name for part in node.parts)
            return (table.referred_to(node, dialect) or _column(table, name, dialect, next_step)).expression()
        is_now = isinstance(node, exp.CurrentTimestamp) or (
            isinstance(node, exp.Anonymous) and node.name.lower() == "now"
        )
        if is_now or isinstance(node, exp.CurrentDate):
            if dialect == "sqlite":
                return exp.Literal.string(as_of.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S" if is_now else "%Y-%m-%d"))
            kind = ColumnKind.TIMESTAMPTZ if is_now else ColumnKind.DATE
            return native_lane(node, kind, TimeSpec(), dialect).bound(as_of)
        return node

    return parsed.transform(resolved)
