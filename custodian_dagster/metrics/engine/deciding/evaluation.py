"""Runs a normal form on a database of a few rows, in exact arithmetic."""

import math
import re
import statistics
import zlib
from collections.abc import Callable, Collection
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from custodian_dagster.metrics.engine.algebra import timeline
from custodian_dagster.metrics.engine.algebra.connectives import conjuncts
from custodian_dagster.metrics.engine.algebra.functions import FUNCTIONS
from custodian_dagster.metrics.engine.algebra.terms import TIME_KINDS, Term, walk
from custodian_dagster.metrics.engine.algebra.valuesets import Number, Value, tidy
from custodian_dagster.metrics.engine.planning.plan import WHOLE_ROW, UniqueKey
from custodian_dagster.metrics.engine.tracing.rows import TOTAL, Body, Branch

Row = dict[str, Value]
Database = dict[str, list[Row]]
Scope = dict[str, Any]
Compiled = Callable[[Scope], Value]

TODAY = timeline.start_of_year(2024) + 74
"""Any day would do; from this one, a month back is not 30 days and a year back is not 365."""
ANOTHER_DAY = timeline.start_of_year(2032) + 227
"""For what TODAY hides: its quarter starts with its year, and queries name that year."""

MAX_WORK = 400_000
MANY_ROWS = 4
SPREADS: dict[str, Callable[[list[Fraction]], Fraction | float]] = {
    "variance": statistics.variance,
    "var_pop": statistics.pvariance,
    "stddev": statistics.stdev,
    "stddev_pop": statistics.pstdev,
}
_KEEPS_NULL = re.compile(
    r"(field|cast|try_cast|bracket|regexp_\w+|similar_to|glob|json_extract\w*|jsonb_\w+|parse_json|split|split_part|"
    r"starts_with|ends_with|contains|str_position|left|pad|trim|initcap|reverse|translate|md5\w*|sha2?|hex|"
    r"levenshtein|soundex|extract|week\w*|day_of_\w+|last_day|\w+_diff|\w+_trunc|\w+_to_(date|time|str|unix)|"
    r"sign|pow|log|a?(sin|cos|tan)h?|cbrt|round|trunc|bitwise_\w+|array_(size|contains))\b"
)
"""The functions of a dialect that give NULL where their first argument is."""


class Illegal(ValueError):
    """The database breaks an assumption, or leaves the result to chance."""


@lru_cache(maxsize=4_096, typed=True)
def _arbitrary(*inputs: Value) -> int:
    return zlib.crc32(repr([tidy(each) for each in inputs]).encode(errors="replace"))


def _percentile(values: list[Number], share: Fraction, *, continuous: bool) -> Number:
    if not continuous:
        return values[max(0, math.ceil(share * len(values)) - 1)]
    at = share * (len(values) - 1)
    return values[math.floor(at)] + (values[math.ceil(at)] - values[math.floor(at)]) * (at - math.floor(at))


def is_understood(function: str) -> bool:
    plain = (TOTAL, "exists", "only", "min", "max", "values", "median", "approxdistinct")
    return function in plain or function in SPREADS or function.startswith(("percentilecont ", "percentiledisc "))


def _reduce(function: str, rows: list[tuple[tuple[Value, ...], Number]]) -> Value:
    if function == TOTAL:
        return tidy(sum(values[0] * times for values, times in rows if values[0] is not None))
    if function == "exists":
        return int(bool(rows))
    if function == "approxdistinct":
        # An estimate: right for a few values, and off for more.
        return len(different := {values for values, _ in rows}) + (len(different) > 1)
    if not rows:
        return None
    if function in ("min", "max"):
        return (min if function == "min" else max)(values[0] for values, _ in rows)
    if function == "only":
        if len({values for values, _ in rows}) > 1:
            raise Illegal
        return rows[0][0][0]
    counts: dict[tuple[Value, ...], Number] = {}
    for values, times in rows:
        counts[values] = counts.get(values, 0) + times
    if any(times % 1 for times in counts.values()):
        raise Illegal
    listed = [values for values, times in counts.items() for _ in range(int(times))]
    if function == "values" or not is_understood(function):
        return _arbitrary(function, *sorted(repr([tidy(value) for value in each]) for each in listed))
    numbers = sorted(Fraction(values[0]) for values in listed)
    if function in SPREADS:
        return Fraction(SPREADS[function](numbers)) if len(numbers) > 1 or function.endswith("pop") else None
    share = Fraction(function.partition(" ")[2] or "1/2")
    return _percentile(list(numbers), share, continuous=not function.startswith("percentiledisc"))


class Evaluator:
    def __init__(
        self, large_counts: list[Number], choices: dict[str, list[Value]], today: int, *, ties_go_last: bool = True
    ) -> None:
        """`large_counts` are thresholds such as LIMIT 100; `choices`, the values that each opaque function may give.

        With `ties_go_last`, rows in no order all take the last row number, so that a LIMIT keeps all or none.
        """
        self._ties_go_last = ties_go_last
        self.large_counts, self.choices, self.salt = large_counts, choices, 0
        self.today = today
        self.unsure: Collection[str] = ()
        """The opaque functions on whose values a difference must not depend."""
        self.reading: int | None = None
        """If set, each of those gives its first argument or, under a test, this one of its choices."""
        self.guessed = False
        """Whether one of them has been asked for a value."""
        self.database: Database = {}
        self.passed: set[int] = set()
        """The conditions that some row has met, as a measure of how far the database gets."""
        self.failed: set[int] = set()
        self.tests: dict[int, Term] = {}
        self.work = 0
        self._results: dict[tuple[Value, ...], Value] = {}
        self._indexes: dict[UniqueKey, dict[tuple[Value, ...], Row]] = {}
        self._compiled: dict[str, Compiled] = {}
        self._bodies: dict[str, Callable[[tuple[Value, ...]], Value]] = {}
        self._conditions = 0

    def load(self, database: Database) -> None:
        self.database, self.passed, self.failed, self._results = database, set(), set(), {}
        self.guessed, self._indexes = False, {}

    def compile(self, term: Term) -> Compiled:
        if term.id not in self._compiled:
            self._compiled[term.id] = self._build(term, [self.compile(arg) for arg in term.args])
        return self._compiled[term.id]

    def _build(self, term: Term, args: list[Compiled]) -> Compiled:
        data = term.data
        match term.op:
            case "const" | "now" | "today":
                value = {"now": self.today + Fraction(1, 2), "today": self.today}.get(term.op, data)
                return lambda _: value
            case "field" if data.name == WHOLE_ROW:
                return lambda scope: repr(sorted(scope[data.atom].items()))
            case "field":
                atom, name = data.atom, data.name
                return lambda scope: scope[atom][name]
            case "param":
                return lambda scope: scope[data[0]]
            case "and" | "or":
                return _connected(args, decisive=term.op == "or")
            case "in" if is_count(term.args[0]) and self.large_counts:
                return lambda scope: data.holds(self._enlarged(args[0](scope)))
            case "in":
                holds, subject = cache(data.holds), args[0]
                return lambda scope: holds(subject(scope))
            case "same":
                return lambda scope: int(args[0](scope) == args[1](scope))
            case "if":
                return lambda scope: args[1](scope) if args[0](scope) else args[2](scope)
            case "linear":
                return args[0]
            case "lookup" | "found":
                return self._lookup(term, args)
            case "sub":
                body = self._body(data)
                return lambda scope: body(tuple([arg(scope) for arg in args]))
            case "opaque":
                return lambda scope: self._opaque(term, [arg(scope) for arg in args])
        # The same few values come up again and again, and exact arithmetic is slow.
        apply = lru_cache(maxsize=None, typed=True)(_strict_function(term, self._ties_go_last))

        def strictly(scope: Scope) -> Value:
            values = [arg(scope) for arg in args]
            return None if None in values else apply(*values)

        return strictly

    def _enlarged(self, count: Value) -> Value:
        """So many rows stand for the first large threshold, one more for the next, and so on."""
        if count is None or count < MANY_ROWS:
            return count
        return self.large_counts[min(int(count) - MANY_ROWS, len(self.large_counts) - 1)]

    def _opaque(self, term: Term, values: list[Value]) -> Value:
        """Some function of its arguments, which varies enough to let rows through any test."""
        name, is_builtin = term.data.name, term.data.cause == "builtin"
        if values and values[0] is None and is_builtin and _KEEPS_NULL.match(term.data.spelt):
            return None
        if name in self.unsure:
            self.guessed = True
            if self.reading is not None:
                options = self.choices.get(name) or values[:1] or [1]
                return options[self.reading % len(options)]
        if values and all(value is None for value in values):
            return None
        chance = _arbitrary(term.data.name, self.salt, *values)
        if term.kind in TIME_KINDS:
            return TODAY - chance % 2 * (self.salt % 2)
        choices = self.choices.get(term.data.name) or ([0, 1] if term.kind == "bool" or self.salt % 2 else [])
        value = choices[chance % len(choices)] if choices else 1 + chance % 1_000
        return str(value) if term.kind == "text" else value

    def rows_with(self, key: UniqueKey) -> list[Row]:
        rows = self.database.get(key.table.name, [])
        where = self.compile(key.where)
        return [row for row in rows if where({"": row})] if key.where.args else rows

    def _lookup(self, term: Term, args: list[Compiled]) -> Compiled:
        key, name = (term.data[0], term.data[1].name) if term.op == "lookup" else (term.data, None)

        def look_up(scope: Scope) -> Value:
            values = tuple([arg(scope) for arg in args])
            if key not in self._indexes:
                rows = reversed(self.rows_with(key))
                self._indexes[key] = {tuple([row[column] for column in key.columns]): row for row in rows}
            if (row := self._indexes[key].get(values)) is None:
                return 0 if name is None else None
            return 1 if name is None else repr(sorted(row.items())) if name == WHOLE_ROW else row[name]

        return look_up

    def _body(self, body: Body) -> Callable[[tuple[Value, ...]], Value]:
        if body.id not in self._bodies:
            scans = [
                self.scan(branch, sure=body.function != TOTAL or not _is_plain_sum(branch)) for branch in body.branches
            ]

            def run(arguments: tuple[Value, ...]) -> Value:
                key = (body.id, *arguments)
                if key not in self._results:
                    scope = {f"@{at}": value for at, value in enumerate(arguments)}
                    self._results[key] = _reduce(body.function, [row for scan in scans for row in scan(scope)])
                return self._results[key]

            self._bodies[body.id] = run
        return self._bodies[body.id]

    def _guesses(self, test: Term) -> bool:
        return bool(self.unsure) and any(part.op == "opaque" and part.data.name in self.unsure for part in walk(test))

    def scan(self, branch: Branch, *, sure: bool) -> Callable[[Scope], list[tuple[tuple[Value, ...], Number]]]:
        """Lists each row's values and weight. With `sure`, a tie between rows to keep makes the database illegal."""
        tables = [(atom, table.name) for atom, table in sorted(branch.rows.tables.items())]
        tests: list[list[tuple[int, Compiled]]] = [[] for _ in range(len(tables) + 1)]
        for test in sorted(conjuncts(branch.formula), key=lambda test: (self._guesses(test), test.size)):
            depth = max((at + 1 for at, (atom, _) in enumerate(tables) if atom in test.atoms), default=0)
            self._conditions += 1
            self.tests[self._conditions] = test
            tests[depth].append((self._conditions, self.compile(test)))
        self._conditions += 1
        complete, factor = self._conditions, branch.rows.factor
        weights = [(term.op, self.compile(term.args[0])) for term in branch.rows.weights]
        values = [self.compile(value) for value in branch.rows.values]

        costs = [1 + sum(1 + self.tests[serial].size // 8 for serial, _ in each) for each in tests]
        costs[-1] += sum(term.size for term in (*branch.rows.values, *branch.rows.weights)) // 8

        def weight_of(scope: Scope) -> Number:
            times = factor
            for op, count in weights:
                met = count(scope)
                if met > 1 and (op == "doubt" or (op == "pick" and sure)):
                    raise Illegal
                if met > 1:
                    times = times * met if op == "repeat" else Fraction(times) / met
            return times

        def extend(scope: Scope, depth: int, found: list[tuple[tuple[Value, ...], Number]]) -> None:
            self.work += costs[depth]
            if self.work > MAX_WORK:
                raise Illegal
            for serial, test in tests[depth]:
                if not test(scope):
                    self.failed.add(serial)
                    return
                self.passed.add(serial)
            if depth == len(tables):
                found.append((tuple([value(scope) for value in values]), weight_of(scope)))
                self.passed.add(complete if len(found) == 1 else -complete)
                return
            atom, name = tables[depth]
            for row in self.database.get(name, ()):
                scope[atom] = row
                extend(scope, depth + 1, found)

        def run(scope: Scope) -> list[tuple[tuple[Value, ...], Number]]:
            found: list[tuple[tuple[Value, ...], Number]] = []
            extend(scope, 0, found)
            return found

        return run


def _connected(tests: list[Compiled], *, decisive: bool) -> Compiled:
    def run(scope: Scope) -> bool:
        for test in tests:
            if test(scope) == decisive:
                return decisive
        return not decisive

    return run


def _is_plain_sum(branch: Branch) -> bool:
    """Whether averaging over the ways to break a tie gives the average result."""
    is_nested = any(atom[0] == "@" for term in branch.rows.terms() for atom in term.atoms)
    return not is_nested and all(term.op != "share" for term in branch.rows.weights)


def is_count(subject: Term) -> bool:
    return subject.op == "row_number" or (subject.op == "sub" and subject.data.counts_rows)


def _strict_function(term: Term, ties_go_last: bool) -> Callable[..., Value]:
    if term.op == "call":
        apply = FUNCTIONS[term.data].apply
        return lambda *values: tidy(apply(*values))
    if term.op == "trunc":
        return lambda moment: timeline.truncate(term.data, moment)
    if term.op == "inv":
        return lambda value: tidy(1 / Fraction(value)) if value else None
    if term.op == "row_number":
        unordered = ties_go_last and term.args[0].op == "const"

        def position(earlier: int, tied: int) -> int:
            if tied > 1 and not unordered:
                raise Illegal
            return earlier + max(tied, 1)

        return position

    def polynomial(*values: Value) -> Value:
        if any(type(value) is str for value in values):
            # Ordering by a text column is written as a difference; only its sign is used.
            order = sorted(set(values))
            values = tuple(order.index(value) for value in values)
        return tidy(sum(factor * math.prod(values[at] for at in indexes) for indexes, factor in term.data))

    return polynomial
