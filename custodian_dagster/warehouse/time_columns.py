"""A time column as SQL that can be compared and maximised, whatever form its values have.

A column is split into lanes, one for each form that it may hold. Moments are converted into the lane's form and
never the other way round, so no row is moved between zones and a bound leaves the column bare for pruning.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sqlglot import exp

from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.warehouse.tables import Column, ColumnKind
from custodian_dagster.warehouse.time_values import (
    NUMBER_ENCODINGS,
    NumberEncoding,
    Reading,
    has_time_of_day,
    local_time,
    partition_around,
    read_time,
    zone_of,
)

__all__ = ["Lane", "TimeSpec", "native_lane", "not_before", "time_lanes"]

_DAY = "^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_TIME = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_OFFSET = "(Z|[+-][01][0-9](:?[0-5][0-9])?)$"
_ISO_PATTERNS = {
    ColumnKind.DATE: f"{_DAY}$",
    ColumnKind.TIMESTAMP: f"{_DAY}{_TIME}$",
    ColumnKind.TIMESTAMPTZ: f"{_DAY}{_TIME}{_OFFSET}",
}


@dataclass(frozen=True, slots=True)
class Lane:
    value: exp.Expr
    """NULL for a row whose value has another form. Copy it before putting it into a query."""
    bound: Callable[[datetime], exp.Expr]
    """A moment as a literal that `value` can be compared with."""
    spec: TimeSpec
    in_utc: bool = False
    """Whether a value that comes back without a zone has already been moved to UTC."""
    grain: str = ""
    """How long a value lasts, if it is the start of a partition."""

    def reading(self, value: object) -> Reading | None:
        if not self.in_utc:
            return read_time(value, self.spec)
        reading = read_time(value, TimeSpec())
        if reading and self.grain:
            day = reading.start.date() if self.grain == "day" else None
            reading = reading._replace(end=partition_around(reading.start, self.grain)[1], day=day)
        return reading and reading._replace(is_local=False)

    def read(self, value: object) -> datetime | None:
        """A value of this lane as a moment in UTC; for a date, its start."""
        reading = self.reading(value)
        return reading.start if reading else None


def time_lanes(column: Column, spec: TimeSpec, dialect: str) -> list[Lane]:
    """The forms that this engine can read in SQL. Rows in none of them are left to `read_time`."""
    if dialect == "sqlite":
        return [] if spec.format else [*_sqlite_text_lanes(column, spec), *_number_lanes(column, spec, dialect)]
    if column.kind.is_time:
        return [replace(native_lane(column.expression(), column.kind, spec, dialect), grain=column.grain)]
    if column.kind.is_number and not spec.format:
        return _number_lanes(column, spec, dialect)
    if column.kind is not ColumnKind.TEXT:
        return []
    text = exp.Cast(this=column.expression(), to=exp.DataType.build("text"))
    if not spec.format:
        return [_iso_lane(text.copy(), kind, spec, dialect) for kind in _ISO_PATTERNS]
    if dialect == "duckdb" and "%z" not in spec.format.lower():
        parsed = exp.Anonymous(this="TRY_STRPTIME", expressions=[text, exp.Literal.string(spec.format)])
        kind = ColumnKind.TIMESTAMP if has_time_of_day(spec.format) else ColumnKind.DATE
        return [native_lane(exp.Cast(this=parsed, to=sql_type(kind, dialect)), kind, spec, dialect)]
    return []


def native_lane(value: exp.Expr, kind: ColumnKind, spec: TimeSpec, dialect: str) -> Lane:
    """For an expression of a date or timestamp type."""

    def bound(moment: datetime) -> exp.Expr:
        text = _iso_text(moment, kind, spec)
        if kind is ColumnKind.TIMESTAMPTZ and dialect != "mysql":
            text += "+00:00"
        # MySQL compares text with a time as a time, and its casts would drop the fraction of a second.
        literal = exp.Literal.string(text)
        return literal if dialect == "mysql" else exp.Cast(this=literal, to=sql_type(kind, dialect))

    return Lane(value, bound, TimeSpec(spec.timezone), in_utc=kind is ColumnKind.TIMESTAMPTZ)


def not_before(column: Column, spec: TimeSpec, dialect: str, moment: datetime) -> exp.Expr | None:
    """A test on the bare column that every row from this moment on passes, or None if its form allows none."""
    if column.kind.is_time and dialect != "sqlite":
        moment = partition_around(moment, column.grain)[0] if column.grain else moment
        return exp.GTE(this=column.expression(), expression=time_lanes(column, spec, dialect)[0].bound(moment))
    if spec.format:
        return None
    tests: list[exp.Expr] = []
    if column.kind.is_number or (dialect == "sqlite" and column.kind is not ColumnKind.TEXT):
        for encoding in _encodings(spec):
            start = exp.Literal.number(encoding.number(moment, zone_of(spec)))
            tests.append(exp.Between(this=column.expression(), low=start, high=exp.Literal.number(encoding.high)))
    if column.kind is ColumnKind.TEXT or dialect == "sqlite":
        # ISO dates sort as text. Two days cover any offset that a value may carry.
        day = (moment - timedelta(days=2)).date().isoformat()
        tests.append(exp.GTE(this=column.expression(), expression=exp.Literal.string(day)))
    return exp.or_(*tests, copy=False) if tests else None


def sql_type(kind: ColumnKind, dialect: str) -> exp.DataType:
    if kind is ColumnKind.TIMESTAMP and dialect in ("snowflake", "databricks"):
        return exp.DataType(this=exp.DType.TIMESTAMPNTZ)
    if kind is not ColumnKind.DATE and dialect == "trino":
        return exp.DataType.build(f"{kind.value}(6)")
    return exp.DataType(this=exp.DType[kind.name])


def _iso_text(moment: datetime, kind: ColumnKind, spec: TimeSpec) -> str:
    if kind is ColumnKind.TIMESTAMPTZ:
        return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ")
    local = local_time(moment, zone_of(spec))
    return local.date().isoformat() if kind is ColumnKind.DATE else local.isoformat(" ")


def _when(condition: exp.Expr, value: exp.Expr) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=condition, true=value)])


def _encodings(spec: TimeSpec) -> list[NumberEncoding]:
    return [encoding for encoding in NUMBER_ENCODINGS if spec.unit in (None, encoding.unit)]


def _number_lanes(column: Column, spec: TimeSpec, dialect: str) -> list[Lane]:
    def lane(encoding: NumberEncoding) -> Lane:
        declared_epoch = spec.unit and not encoding.digits
        low, high = (1, 2**63 - 1) if declared_epoch else (encoding.low, encoding.high)
        number = column.expression() if dialect != "sqlite" else _sqlite_number(column)
        sized = exp.Between(this=number, low=exp.Literal.number(low), high=exp.Literal.number(high))
        value = _when(sized, column.expression())
        return Lane(value, lambda moment: exp.Literal.number(encoding.number(moment, zone_of(spec))), spec)

    return [lane(encoding) for encoding in _encodings(spec)]


def _sqlite_number(column: Column) -> exp.Expr:
    """The value without its column's affinity, under which SQLite would compare a TEXT column's digits as text."""
    return exp.Anonymous(this="COALESCE", expressions=[column.expression(), exp.Null()])


def _iso_lane(text: exp.Expr, kind: ColumnKind, spec: TimeSpec, dialect: str) -> Lane:
    shaped = exp.RegexpLike(this=text.copy(), expression=exp.Literal.string(_ISO_PATTERNS[kind]))
    spaced = exp.Replace(this=text, expression=exp.Literal.string("T"), replacement=exp.Literal.string(" "))
    parsed = exp.TryCast(this=spaced, to=sql_type(kind, dialect), safe=True)
    value = _mysql_iso_value(text, kind) if dialect == "mysql" else _when(shaped, parsed)
    return native_lane(value, kind, spec, dialect)


def _mysql_iso_value(text: exp.Expr, kind: ColumnKind) -> exp.Expr:
    """Written out, since sqlglot's REGEXP_LIKE is not in MariaDB. A cast would drop the offset, and round."""
    x = text.sql("mysql")
    value = f"CAST({x} AS {'DATE' if kind is ColumnKind.DATE else 'DATETIME(6)'})"
    if kind is ColumnKind.TIMESTAMPTZ:
        offset = f"RPAD(REPLACE(REPLACE(REGEXP_SUBSTR({x}, '{_OFFSET}'), 'Z', '+'), ':', ''), 5, '0')"
        local = f"CAST(REGEXP_REPLACE({x}, '{_OFFSET}', '') AS DATETIME(6))"
        value = f"CONVERT_TZ({local}, INSERT({offset}, 4, 0, ':'), '+00:00')"
    return _when(exp.Var(this=f"{x} REGEXP '{_ISO_PATTERNS[kind]}'"), exp.Var(this=value))


def _sqlite_text_lanes(column: Column, spec: TimeSpec) -> list[Lane]:
    """SQLite has no time types. Its date functions turn ISO text into one form that sorts, and apply any offset."""

    def glob(text: exp.Expr, pattern: str) -> exp.Expr:
        return exp.Glob(this=text, expression=exp.Literal.string(pattern))

    def lane(kind: ColumnKind, condition: exp.Expr, function: str) -> Lane:
        value = _when(condition, exp.Anonymous(this=function, expressions=[column.expression()]))
        return Lane(
            value,
            lambda moment: exp.Literal.string(_iso_text(moment, kind, spec)),
            TimeSpec(spec.timezone),
            in_utc=kind is ColumnKind.TIMESTAMPTZ,
        )

    has_offset = glob(column.expression(), "????-??-?????:??*[-+Zz]*")
    has_time = glob(column.expression(), "????-??-?????:??*")
    is_day = glob(column.expression(), "????-??-??")
    if column.kind is ColumnKind.DATE:
        # Many programs write a date as its midnight.
        midnights = (glob(column.expression(), f"????-??-???00:00:00{fraction}") for fraction in ("", ".000000"))
        is_day = exp.or_(is_day, *midnights)
        has_time = exp.and_(has_time, exp.not_(is_day))
    return [
        lane(ColumnKind.DATE, is_day, "DATE"),
        lane(ColumnKind.TIMESTAMP, exp.And(this=has_time, expression=exp.Not(this=has_offset.copy())), "DATETIME"),
        lane(ColumnKind.TIMESTAMPTZ, has_offset, "DATETIME"),
    ]
