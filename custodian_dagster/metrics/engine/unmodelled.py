"""Differences that rest on what the engine only names: a function of the dialect, or the rows of a series.

The search gives such a function any value, and such a series any rows. That is right for a function whose body is not
known, but a real one has a meaning, and rows found by ignoring it show nothing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import permutations

from custodian_dagster.metrics.engine.algebra.builders import equated
from custodian_dagster.metrics.engine.algebra.terms import Term, walk
from custodian_dagster.metrics.engine.deciding.cells import cell_of
from custodian_dagster.metrics.engine.explaining.doubts import Blocker
from custodian_dagster.metrics.engine.explaining.findings import Finding
from custodian_dagster.metrics.engine.explaining.portraits import Column, Painter, columns_of, tables_in
from custodian_dagster.metrics.engine.planning.plan import Stored
from custodian_dagster.metrics.engine.results import Kind, Unknown
from custodian_dagster.metrics.engine.tracing.metric import Metric
from custodian_dagster.metrics.engine.tracing.rows import parts_of

_TAKES_ANY_VALUE = re.compile(r"field |json|bracket|(try_)?cast|split_part|regexp_(extract|replace)|parse_json")
"""Functions that only take out or convert what their argument holds."""


@dataclass
class Sorted:
    firm: list[Finding] = field(default_factory=list)
    by_function: list[Finding] = field(default_factory=list)
    """They stand only on rows for which no function's value has to be guessed."""
    functions: set[str] = field(default_factory=set)
    """The functions whose values would be guesses."""
    unknowns: list[Unknown] = field(default_factory=list)

    def claims(self) -> Iterator[tuple[list[Finding], bool]]:
        """The findings that differing rows would bear out, most first, and whether a guess may help to find the rows.

        A lesser difference must not vouch for a larger one that rests on a guess.
        """
        is_firm = not all(each.minor for each in self.firm)
        if is_firm or self.by_function:
            yield [*self.firm, *self.by_function], is_firm
        if self.firm and not is_firm:
            yield self.firm, True


def sort_out(findings: list[Finding], blocking: list[Blocker], ours: Metric, theirs: Metric) -> Sorted:
    """The findings that are left out rest on the rows of a series, or on a function that may be an aggregate."""
    result = Sorted(functions={each.term.data.name for each in blocking if each.term and each.term.op == "opaque"})
    series, painter = _Series(ours, theirs, blocking), Painter()
    tests = [part for each in (ours, theirs) for part in parts_of(each.term) if part.op == "in"]
    tested = {painter.plain(part) for part in walk(*tests) if part.op == "opaque" and part.args}
    one_sided = {each.term for each in blocking if each.term and each.is_builtin}
    aggregates = ours.tracer.possible_aggregates ^ theirs.tracer.possible_aggregates
    for finding in findings:
        terms = [*finding.terms[0], *finding.terms[1]]
        if table := series.under(finding):
            reason = f"The answer depends on the rows of {table.label}, which are not worked out."
            result.unknowns.append(Unknown(reason, "Build both sides on one model that holds those rows."))
        elif aggregates and finding.kind in (Kind.FAN_OUT, Kind.JOIN, Kind.SOURCE):
            reason = f"The answer depends on whether {min(aggregates)}() is an aggregate, which is not known."
            result.unknowns.append(Unknown(reason, f"Write {min(aggregates)}() out as SQL."))
        elif guessed := _guessed(finding, terms, tested, one_sided):
            result.by_function.append(finding)
            result.functions.update(each.data.name for each in guessed)
            result.unknowns += [_about(each) for each in sorted(guessed - one_sided, key=lambda term: term.id)]
        else:
            result.firm.append(finding)
    return result


def _is_builtin(term: Term) -> bool:
    return term.op == "opaque" and term.data.cause == "builtin"


def _about(function: Term) -> Unknown:
    name = function.data.spelt.partition("(")[0].strip().upper()
    return Unknown(
        f"The answer depends on what {name} gives, which is not analysed.",
        "Write the conditions on it and on its argument in the same way.",
    )


def _guessed(finding: Finding, terms: list[Term], tested: set[Term], one_sided: set[Term]) -> set[Term]:
    """The functions that may make a condition idle: those in it, and those that test the column that it tests."""
    if finding.kind is Kind.FUNCTION:
        return set()
    own = set(filter(_is_builtin, walk(*terms)))
    if finding.kind is not Kind.PREDICATE:
        return own & one_sided
    bare = _outside_functions(terms)
    return {
        *(each for each in own if each in one_sided or not _TAKES_ANY_VALUE.match(each.data.spelt)),
        *(each for each in tested if columns_of(each) & bare),
    }


def _outside_functions(terms: list[Term]) -> set[Column]:
    columns: set[Column] = set()
    stack = list(terms)
    while stack:
        term = stack.pop()
        columns.update(filter(None, [cell_of(term)]))
        stack += () if term.op == "opaque" else term.args
    return columns


class _Series:
    """The generated series and unnested lists of a pair."""

    def __init__(self, ours: Metric, theirs: Metric, blocking: list[Blocker]) -> None:
        self._parts, self._is_blocked = list(parts_of(ours.term, theirs.term)), bool(blocking)
        self._sides = [
            {name: table for name, table in tables_in(each.term).items() if table.generated or table.unnested}
            for each in (ours, theirs)
        ]
        self._tables = self._sides[0] | self._sides[1]
        own = [[table for name, table in one.items() if name not in other] for one, other in permutations(self._sides)]
        self._unshared = [*own[0], *own[1]]
        # Two series may be one in two spellings.
        self._unsure = [table for table in self._unshared if all(own) or not self._surely_matters(table)]

    def under(self, finding: Finding) -> Stored | None:
        """A series on whose rows the finding depends."""
        columns = finding.columns(0) | finding.columns(1)
        named = [self._tables[name] for name in sorted({*finding.tables, *dict(columns)} & self._tables.keys())]
        if finding.kind is not Kind.PREDICATE:
            # A series that is joined on its values can lose rows, and change no value.
            is_of_values = finding.kind in (Kind.FUNCTION, Kind.ARGUMENT) and not named
            if unsure := [table for table in self._unsure if not (is_of_values and self._linked(table))]:
                return unsure[0]
            if finding.kind is Kind.SOURCE:
                return next(iter(named), None)
        else:
            # A series may stand for a list of values, or a range, that the other side tests for.
            for table in self._unshared:
                if table.name in (dict(columns) or finding.tables) or columns & self._linked(table):
                    return table
        reads_only_series = columns and all(
            name in self._tables and self._tables[name].generated for name, _ in columns
        )
        return named[0] if reads_only_series and finding.kind is not Kind.SPINE else None

    def _surely_matters(self, table: Stored) -> bool:
        """A stored list may have any length, unless a function on the other side measures it."""
        return self._leaves_rows_out(table) if table.generated else table.unnested == "stored" and not self._is_blocked

    def _links(self, table: Stored) -> list[Term]:
        """The values that are equated with a column of the series."""
        links = []
        for sub in (part for part in self._parts if part.op == "sub"):
            for sides in (equated(test) for branch in sub.data.branches for test in branch.rows.tests):
                for own, other in permutations(sides, 2):
                    if table.name in dict(_cells(own)):
                        links.append(sub.args[int(other.data[0][1:])] if other.op == "param" else other)
        return links

    def _linked(self, table: Stored) -> set[Column]:
        return {cell for cell in _cells(*self._links(table)) if cell[0] not in self._tables}

    def _leaves_rows_out(self, table: Stored) -> bool:
        """A series ends somewhere, so it misses some value of a column that nothing bounds."""
        linked = self._linked(table)
        tests = (part for part in self._parts if part.op == "in" and cell_of(part.args[0]) in linked)
        is_bounded = any(test.data.points and not test.data.inside[0] and not test.data.inside[-1] for test in tests)
        return bool(self._links(table)) and not is_bounded


def _cells(*terms: Term) -> set[Column]:
    """The columns that a value is made of. The test of a CASE only chooses among them."""
    cells: set[Column] = set()
    stack = list(terms)
    while stack:
        term = stack.pop()
        cells.update(filter(None, [cell_of(term)]))
        stack += term.args[term.op == "if" :]
    return cells
