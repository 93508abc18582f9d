"""Selects a source's rows on chosen days, each with the position of its day among them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from sqlglot import exp

from custodian_dagster.detectors.drift.measure.queries import parse_condition
from custodian_dagster.detectors.drift.measure.sources import Relation
from custodian_dagster.detectors.drift.model.baselines import spans
from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable
from custodian_dagster.detectors.drift.settings import DriftRule
from custodian_dagster.model.text import some_of
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.model.times import day_start
from custodian_dagster.warehouse.sql_parts import fenced, fill, search
from custodian_dagster.warehouse.tables import Column
from custodian_dagster.warehouse.time_columns import Lane, not_before, time_lanes
from custodian_dagster.warehouse.time_values import read_time

_MOST_LISTED_TIMES = 20_000
_MOST_UNREADABLE = 0.01
_FORMAT_HINT = "Give the rule a `format`, such as %d/%m/%Y %H:%M, or a `unit`"
_UNIT_HINT = (
    "Give the rule a `unit` for epoch times. A spreadsheet's day numbers, such as 46090, must be saved as dates"
)


@dataclass(frozen=True, slots=True)
class Periods:
    """With no days, all the rows make one period."""

    relation: Relation
    days: Sequence[date]
    condition: exp.Expr | None
    time_column: Column | None = None
    lanes: Sequence[Lane] = ()
    timezone: str = "UTC"
    undated_rows: int = 0
    """Those whose time cannot be read."""

    def __len__(self) -> int:
        return max(len(self.days), 1)

    def rows(
        self, features: Sequence[exp.Expr], *, only: exp.Expr | None = None, periods: int | None = None
    ) -> exp.Select:
        """`period`, `x0`, `x1`, … for the rows that meet `only`, in the first so many periods."""
        dialect, days = self.relation.warehouse.dialect, self.days[:periods]
        named = [exp.alias_(feature, f"x{slot}") for slot, feature in enumerate(features)]
        inner = exp.select(*named).from_(self.relation.expression).where(self.condition, only, copy=False)
        if not days:
            return fenced(inner.select("0 AS period", copy=False), dialect)
        assert self.time_column is not None
        if self.time_column.kind.is_time and dialect != "sqlite":
            # The bounds stand on the bare column, so that the warehouse can prune partitions.
            lane = self.lanes[0]
            inner.select(exp.alias_(self._position(lane, lane.value, days), "period"), copy=False)
            return fenced(inner.where(self._within(lane, lane.value, days), copy=False), dialect)

        inner.select(*(exp.alias_(lane.value, f"t{index}") for index, lane in enumerate(self.lanes)), copy=False)
        times = [(lane, exp.column(f"t{index}")) for index, lane in enumerate(self.lanes)]
        branches = [exp.If(this=self._within(*each, days), true=self._position(*each, days)) for each in times]
        placed = exp.select(*(each.alias for each in named), exp.alias_(exp.Case(ifs=branches), "period"), copy=False)
        placed.from_(fenced(inner, dialect).subquery("timed", copy=False), copy=False)
        dated = fenced(placed, dialect).subquery("dated", copy=False)
        return exp.select("*").from_(dated, copy=False).where("period IS NOT NULL", copy=False)

    def _position(self, lane: Lane, value: exp.Expr, days: Sequence[date]) -> exp.Expr:
        return search(value, [lane.bound(day_start(day, self.timezone)) for day in days[1:]], exp.LT)

    def _within(self, lane: Lane, value: exp.Expr, days: Sequence[date]) -> exp.Expr:
        def bound(day: date) -> exp.Expr:
            return lane.bound(day_start(day, self.timezone))

        tests = [
            fill(":x >= :low AND :x < :high", x=value, low=bound(first), high=bound(last + timedelta(days=1)))
            for first, last in spans(days)
        ]
        return exp.paren(exp.or_(*tests, copy=False), copy=False)


def periods_of(relation: Relation, rule: DriftRule, days: Sequence[date], *, filtered: bool = True) -> Periods:
    """Raises `NotMeasurable` if the time column is absent or its values cannot be read."""
    dialect = relation.warehouse.dialect
    condition = parse_condition(rule.where, dialect) if rule.where and filtered else None
    if not days or not rule.time_column:
        return Periods(relation, (), condition)
    column = relation.column(rule.time_column)
    if column is None:
        names = some_of([column.name for column in relation.columns], 12)
        raise NotMeasurable("no_time_column", f"there is no column {rule.time_column!r}. The columns are {names}")
    if column.spans_days:
        raise NotMeasurable("no_time_column", f"{column.name} holds only the {column.grain} of a row, not its day")
    spec = TimeSpec(rule.timezone, rule.unit, rule.format)
    lanes = time_lanes(column, spec, dialect) or [_listed_lane(relation, column, spec, condition)]
    undated = 0
    if not column.kind.is_time or dialect == "sqlite":
        since = not_before(column, spec, dialect, day_start(days[0], rule.timezone))
        undated = _count_undated(relation, column, lanes, condition, since if column.kind.is_number else None)
        condition = exp.and_(condition, since) if condition or since else None
    return Periods(relation, days, condition, column, lanes, rule.timezone, undated)


def check_empty_day(periods: Periods, rule: DriftRule) -> None:
    """One day is a small share of a long table, so all its times may have changed form unnoticed."""
    if periods.undated_rows >= rule.min_rows:
        problem = f"the judged day has no rows, and {periods.undated_rows:,} values of {rule.time_column!r}"
        raise NotMeasurable("unreadable_time", f"{problem} cannot be read as times. Write them in one form")


def _count_undated(
    relation: Relation, column: Column, lanes: Sequence[Lane], condition: exp.Expr | None, since: exp.Expr | None
) -> int:
    """Raises `NotMeasurable` if there are many: they would vanish from every day without a word."""
    readable = exp.or_(*(lane.value.is_(exp.null()).not_() for lane in lanes))
    has_digits = exp.or_(*(fill(f"CAST(:x AS TEXT) LIKE '%{digit}%'", x=column.expression()) for digit in "12"))
    query = exp.select(
        fill("COUNT(CASE WHEN :read THEN 1 END)", read=readable),
        fill("COUNT(CASE WHEN :read THEN NULL WHEN :dated THEN 1 END)", read=readable, dated=has_digits),
        fill("COUNT(:x)", x=column.expression()),
    ).from_(relation.expression)
    # A number is bounded first, since a partitioned table may refuse a full scan.
    read, unread, present = relation.warehouse.run(query.where(condition, since))[0]
    if not present and since:
        read, unread, present = relation.warehouse.run(query.where(condition))[0]
    if unread > _MOST_UNREADABLE * (read + unread) or (present and not read):
        problem = (
            f"{unread if read else present:,} of the {present:,} values of {column.name!r} cannot be read as times"
        )
        raise NotMeasurable("unreadable_time", f"{problem}. {_UNIT_HINT if column.kind.is_number else _FORMAT_HINT}")
    return int(unread)


def _listed_lane(relation: Relation, column: Column, spec: TimeSpec, condition: exp.Expr | None) -> Lane:
    """For a form that the engine cannot parse: its distinct values are read here, and mapped to day numbers."""
    text = exp.cast(column.expression(), "text")
    distinct = exp.select(text).distinct().from_(relation.expression).where(condition).limit(_MOST_LISTED_TIMES + 1)
    values = [value for (value,) in relation.warehouse.run(distinct)]
    if len(values) > _MOST_LISTED_TIMES:
        problem = f"{column.name!r} holds times in a form that this engine cannot compare"
        raise NotMeasurable("unreadable_time", f"{problem}. Convert it in a `query`")
    zone = ZoneInfo(spec.timezone or "UTC")
    by_day: dict[int, list[exp.Expr]] = defaultdict(list)
    for value in values:
        if reading := read_time(value, spec):
            by_day[reading.start.astimezone(zone).toordinal()].append(exp.Literal.string(value))
    if not by_day:
        raise NotMeasurable("unreadable_time", f"no value of {column.name!r} can be read as a time. {_FORMAT_HINT}")
    branches = [
        exp.If(this=exp.In(this=text.copy(), expressions=texts), true=exp.Literal.number(day))
        for day, texts in sorted(by_day.items(), reverse=True)
    ]
    return Lane(exp.Case(ifs=branches), lambda moment: exp.Literal.number(moment.astimezone(zone).toordinal()), spec)
