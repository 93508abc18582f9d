"""For each table column of a program, its type and the values most likely to tell two queries apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum

from sqlglot import exp

from custodian_dagster.metrics.counterexamples.program import SIDES, Program
from custodian_dagster.metrics.counterexamples.tracing import BaseColumn, Tracer
from custodian_dagster.metrics.counterexamples.translation import CLOCKS

_USUAL_NOW = datetime.fromisoformat("2024-06-15 12:00:00")
_DAYS_IN_UNITS = (1, 1 / 24, 7, 30.4, 365)


class Kind(StrEnum):
    INTEGER = "INTEGER"
    BIGINT = "BIGINT"
    DECIMAL = "DECIMAL(18, 4)"
    TEXT = "VARCHAR"
    BOOLEAN = "BOOLEAN"
    DATE = "DATE"
    TIMESTAMP = "TIMESTAMP"
    JSON = "JSON"
    LIST = "VARCHAR[]"


_KINDS_BY_TYPE = (
    (r"bool|^bit$", Kind.BOOLEAN),
    (r"time", Kind.TIMESTAMP),
    (r"date", Kind.DATE),
    (r"json|variant|super|object|array|struct|map", Kind.JSON),
    (r"^u?(tiny|small|medium|big|huge)?int(eger|\d*)\b|^long|serial|^num\w+\(\d+(, ?0)?\)", Kind.BIGINT),
    (r"num|dec|float|double|real|money", Kind.DECIMAL),
    (r"char|text|string|uuid|enum", Kind.TEXT),
)
_KINDS_BY_NAME = (
    (r"^(is|has)_|_(flag|deleted|active)$|^(deleted|active|test)$", Kind.BOOLEAN),
    (r"(_at|_ts|time|timestamp|_synced)$", Kind.TIMESTAMP),
    (r"(date|_on|_day)$", Kind.DATE),
    (r"(^|_)(id|key|no|number)$", Kind.INTEGER),
    (r"amount|price|total|cost|revenue|quantity|qty|value|tax|fee|rate|count|cents|discount|sales", Kind.DECIMAL),
)
_KINDS_BY_USE: tuple[tuple[tuple[type[exp.Expr], ...], Kind], ...] = (
    ((exp.Sum, exp.Avg, exp.Mul, exp.Div, exp.Round, exp.Abs, exp.Neg), Kind.DECIMAL),
    ((exp.Lower, exp.Upper, exp.Trim, exp.Like, exp.ILike, exp.Substring, exp.Length), Kind.TEXT),
    ((exp.TimestampTrunc, exp.DateTrunc, exp.Extract, exp.DateDiff, exp.AtTimeZone, exp.Date), Kind.TIMESTAMP),
    ((exp.Explode, exp.Unnest, exp.ArraySize), Kind.LIST),
    ((exp.Where, exp.Connector, exp.Not, exp.CountIf), Kind.BOOLEAN),
)
_TESTS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)


@dataclass(frozen=True)
class Domain:
    kind: Kind
    plain: tuple[str, ...]
    """Values that any reader would expect there."""
    tested: tuple[str, ...] = ()
    """Values at and around what the SQL compares the column with."""
    odd: tuple[str, ...] = ()
    """Zeros, negatives and fractions, for when nothing plain shows a difference."""
    links: bool = False
    """The column identifies or joins rows."""


def domains(program: Program, tracer: Tracer) -> tuple[dict[BaseColumn, Domain], datetime]:
    """The domain of every column that the program reads or that belongs to a key, and the moment to take as now."""
    uses = _Uses(program.whole, tracer)
    keyed = {BaseColumn(h, column) for h, table in program.tables.items() for key in table.keys for column in key}
    named = [time for texts in uses.literals.values() for time in map(_time, texts) if time and time.year < 2090]
    now = max([_USUAL_NOW, *(time.replace(hour=12, minute=0, second=0) + timedelta(days=45) for time in named)])

    def declared(column: BaseColumn) -> Kind | None:
        return _matching(_KINDS_BY_TYPE, program.tables[column.table].types.get(column.column, ""))

    found = {}
    for column in sorted(uses.read | keyed):
        partners = sorted(uses.partners.get(column, {column}))
        guesses = [
            declared(column),
            uses.kinds.get(column),
            *map(declared, partners),
            *map(uses.kinds.get, partners),
            *(_matching(_KINDS_BY_NAME, partner.column) for partner in partners),
        ]
        kind = next((guess for guess in guesses if guess), Kind.DECIMAL if column in uses.measured else Kind.TEXT)
        literals = list(dict.fromkeys(text for partner in partners for text in uses.literals.get(partner, ())))
        spans = sorted({span for partner in partners for span in uses.spans.get(partner, ())})
        links = len(partners) > 1 or column in keyed or bool(re.search(r"(^|_)id$", column.column))
        # Text that is cast or joined must read as the other type too.
        shape = uses.casts.get(column) or uses.kinds.get(column, kind) if kind is Kind.TEXT else kind
        if shape is Kind.TEXT and links:
            shape = Kind.INTEGER
        plain, odd = _ordinary(shape, links, now)
        tested = tuple(dict.fromkeys(_tested(shape if shape in _TIMES else kind, literals, spans, now)))
        if scale := re.search(r", ?(\d+)\)", program.tables[column.table].types.get(column.column, "")):
            tested, odd = (
                tuple(v for v in values if len(v.partition(".")[2]) <= int(scale[1])) for values in (tested, odd)
            )
        found[column] = Domain(kind, plain, tested, odd, links)
    return found, now


class _Uses:
    """What the SQL does with each table column."""

    def __init__(self, query: exp.Select, tracer: Tracer) -> None:
        self._tracer = tracer
        self.read: set[BaseColumn] = set()
        self.measured: set[BaseColumn] = set()
        self.kinds: dict[BaseColumn, Kind] = {}
        self.casts: dict[BaseColumn, Kind] = {}
        """What it is cast to, once trimmed or otherwise cleaned."""
        self.literals: dict[BaseColumn, list[str]] = defaultdict(list)
        self.spans: dict[BaseColumn, set[float]] = defaultdict(set)
        self.partners: dict[BaseColumn, set[BaseColumn]] = {}
        self._on_a_series: set[BaseColumn] = set()
        for node in query.walk():
            if isinstance(node, exp.Column):
                self._note_column(node)
            elif isinstance(node, (*_TESTS, exp.Like, exp.ILike, exp.Nullif, exp.ArrayContains)):
                self._note_test(node, list(node.iter_expressions()))
            elif isinstance(node, exp.Cast):
                self._note_cast(node)
            elif isinstance(node, exp.Case) and node.this:
                self._note_test(node, [node.this, *(branch.this for branch in node.args["ifs"])])
        # The earliest date that no column is compared with is where a date spine starts. Rows must fall on it.
        dates = {each.name for each in query.find_all(exp.Literal) if _time(each.name)}
        start = sorted(dates.difference(*self.literals.values()))[:1]
        for base in self._on_a_series:
            self.literals[base] += start
        for side in SIDES:
            self.measured.update(*map(tracer.bases, tracer.outputs(side, "value")))

    def _note_column(self, column: exp.Column) -> None:
        if isinstance(step := self._tracer.definitions(column), BaseColumn):
            self.read.add(step)
        if kind := _kind_from_context(column):
            for base in self._tracer.renamed(column):
                self.kinds.setdefault(base, kind)

    def _note_cast(self, cast: exp.Cast) -> None:
        kind = _matching(_KINDS_BY_TYPE, cast.to.sql())
        if kind in (Kind.BIGINT, Kind.DECIMAL, *_TIMES):
            for base in self._tracer.bases(cast.this):
                self.casts.setdefault(base, kind)

    def _note_test(self, test: exp.Expr, operands: list[exp.Expr]) -> None:
        sides = [bases for operand in operands if (bases := self._tracer.bases(operand))]
        constants = [literal for operand in operands for literal in operand.find_all(exp.Literal)]
        texts = [f"-{item.name}" if isinstance(item.parent, exp.Neg) else item.name for item in constants]
        if isinstance(test, exp.Like | exp.ILike):
            texts = [re.sub("%", filler, text).replace("_", "x") for text in texts for filler in ("", "x")] + [
                text.replace("%", "") for text in texts
            ]
        if any(operand.find(exp.Lower, exp.Upper) for operand in operands) or isinstance(test, exp.ILike):
            texts += [text.swapcase() for text in texts[:1]]
        if len(sides) < sum(bool(operand.find(exp.Column)) for operand in operands):
            self._on_a_series.update(*sides)
        relative = any(operand.find(*CLOCKS) for operand in operands)
        for base in frozenset().union(*sides):
            self.literals[base] += texts
            if relative:
                self.spans[base] |= {0.0, *(abs(float(n)) for text in texts for n in re.findall(r"^-?\d{1,4}\b", text))}
        if len(sides) > 1 and isinstance(test, exp.EQ | exp.NullSafeEQ | exp.In):
            joined = set().union(*(self.partners.get(base, {base}) for bases in sides for base in bases))
            self.partners |= dict.fromkeys(joined, joined)


def _kind_from_context(column: exp.Column) -> Kind | None:
    node: exp.Expr = column
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    parent = node.parent
    if parent is None:
        return None
    if isinstance(parent, exp.Cast):
        kind = _matching(_KINDS_BY_TYPE, parent.to.sql())
        return None if kind is Kind.TEXT else Kind.TIMESTAMP if kind is Kind.DATE else kind
    if isinstance(parent, exp.ArrayContains) and parent.this is node:
        return Kind.LIST
    if isinstance(parent, exp.If) and parent.this is node:
        return None if isinstance(parent.parent, exp.Case) and parent.parent.this else Kind.BOOLEAN
    if isinstance(parent, (*_TESTS, exp.Is, exp.Coalesce, exp.Nullif, exp.Add, exp.Sub)):
        for other in parent.iter_expressions():
            if other.find(*CLOCKS, exp.Interval) or any(_time(item.name) for item in other.find_all(exp.Literal)):
                return Kind.TIMESTAMP
            if isinstance(other, exp.Boolean):
                return Kind.BOOLEAN
            if isinstance(other, exp.Literal):
                return Kind.TEXT if other.is_string else Kind.DECIMAL
    return next((kind for types, kind in _KINDS_BY_USE if isinstance(parent, types)), None)


def _matching(patterns: Iterable[tuple[str, Kind]], text: str) -> Kind | None:
    return next((kind for pattern, kind in patterns if re.search(pattern, text.lower())), None)


def _time(text: str) -> datetime | None:
    if re.match(r"[12]\d{3}-\d\d-\d\d", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=None)
    return None


_TIMES = (Kind.DATE, Kind.TIMESTAMP)
_FIXED: Mapping[Kind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    Kind.TEXT: (("a", "b"), ("", "A", " a")),
    Kind.BOOLEAN: (("false", "true"), ()),
    Kind.JSON: (("{}",), ()),
    Kind.LIST: (("[1]", "[1, 2]"), ("[]", "[1, 1]")),
    Kind.DECIMAL: (("10", "3", "5", "20"), ("0", "-4", "2.25", "0.3333", "1000")),
    Kind.BIGINT: (("10", "3", "5", "20"), ("0", "-4", "1", "1001")),
    Kind.INTEGER: (("10", "3", "5", "20"), ("0", "-4", "1", "1001")),
}


def as_digits(domain: Domain) -> Domain:
    """Text of which nothing is known, as text that is also a number."""
    return replace(domain, plain=("1", "2"), odd=("0",)) if domain.plain == _FIXED[Kind.TEXT][0] else domain


def _ordinary(kind: Kind, links: bool, now: datetime) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if kind in _TIMES:
        plain, odd = (
            [_time_text(now - timedelta(days=n), kind) for n in ago] for ago in ((3, 2, 40), (400, -2, 0, -40, 520))
        )
        return tuple(plain), tuple(odd)
    if links and kind in (Kind.INTEGER, Kind.BIGINT, Kind.DECIMAL):
        return tuple(str(number) for number in range(1, 9)), ()
    return _FIXED[kind]


def _tested(kind: Kind, literals: list[str], spans: list[float], now: datetime) -> Iterator[str]:
    if kind in _TIMES:
        bounds = [time for time in map(_time, literals) if time]
        bounds += [now.replace(year=int(t), month=1, day=1, hour=0) for t in literals if re.fullmatch(r"20\d\d", t)]
        today = now.replace(hour=0)
        bounds += [today - timedelta(days=round(min(n * unit, 36500))) for n in spans for unit in _DAYS_IN_UNITS]
        bounds += [today.replace(day=1), today.replace(month=1, day=1)] if spans else []
        hours = (0, 24, -24, 240) if kind is Kind.DATE else (0, 3, -3, 15, -15, 36, 240)
        yield from (_time_text(bound + timedelta(hours=shift), kind) for bound in bounds for shift in hours)
        # A window that ends at 23:59:59 misses the rest of that second.
        yield from (f"{_time_text(bound, kind)}.5" for bound in bounds if bound.second == 59 and kind is Kind.TIMESTAMP)
    elif kind is Kind.LIST:
        yield from (f"[{text}]" for text in literals if re.fullmatch(r"[\w -]{1,200}", text))
    elif kind is Kind.TEXT:
        yield from (text for text in literals if len(text) <= 200 and "\0" not in text)
    elif kind in (Kind.INTEGER, Kind.BIGINT, Kind.DECIMAL):
        steps = ("0", "1", "-1", "0.5", "-0.5") if kind is Kind.DECIMAL else ("0", "1", "-1")
        for text in literals:
            if re.fullmatch(r"-?\d{1,9}(\.\d+)?", text):
                around = (Decimal(text) + Decimal(step) for step in steps)
                yield from (str(round(n, 4).normalize() + 0 if kind is Kind.DECIMAL else round(n)) for n in around)


def _time_text(time: datetime, kind: Kind) -> str:
    return time.strftime("%Y-%m-%d" if kind is Kind.DATE else "%Y-%m-%d %H:%M:%S")
