"""Searches for a legal database of a few rows on which two normal forms give different numbers.

DIVERGENT is ruled only once such rows are found, so two definitions that agree in a way that the normal form does not
capture are UNKNOWN and never wrongly DIVERGENT. The rows must also be legal whatever the missing facts turn out to be:
a table with no known key is taken as unique on the columns that join it, and a column of unknown type holds whole
numbers or whole days.
"""

import math
import random
from collections.abc import Collection, Sequence
from contextlib import suppress

from custodian_dagster.metrics.engine.algebra.connectives import conjuncts
from custodian_dagster.metrics.engine.algebra.functions import INEXACT, OUT_OF_DOMAIN
from custodian_dagster.metrics.engine.algebra.terms import WHOLE_KINDS, Term, walk
from custodian_dagster.metrics.engine.algebra.valuesets import Value
from custodian_dagster.metrics.engine.deciding.assumptions import assumed_keys
from custodian_dagster.metrics.engine.deciding.cells import Cell, Cells, cell_of
from custodian_dagster.metrics.engine.deciding.evaluation import (
    MANY_ROWS,
    MAX_WORK,
    TODAY,
    Database,
    Evaluator,
    Row,
    is_count,
)
from custodian_dagster.metrics.engine.planning.plan import Stored
from custodian_dagster.metrics.engine.tracing.laws import Laws
from custodian_dagster.metrics.engine.tracing.rows import Body, Branch, bodies_in, parts_of

MAX_ROWS = 6
_MOST_READINGS = 16


def _count_alike(*sides: Term) -> bool:
    """Whether a rough model of LIMIT 100 or HAVING COUNT(*) > 100 would err in the same way on both sides."""
    tests = [[part for part in parts_of(side) if part.op == "in" and is_count(part.args[0])] for side in sides]
    ours, theirs = ({test.args[0] for test in each} for each in tests)
    shapes = [{(_kind_of_count(test.args[0]), test.data) for test in each} for each in tests]
    return not ours or not theirs or ours == theirs or shapes[0] == shapes[1]


def _kind_of_count(subject: Term) -> tuple[str, bool]:
    return subject.op, subject.op == "row_number" and subject.args[0].op == "const"


class Search:
    def __init__(
        self,
        one: Term,
        other: Term,
        tables: dict[str, Stored],
        unique: Sequence[Term] = (),
        today: int = TODAY,
        laws: Laws | None = None,
        unsure: Collection[str] = (),
    ) -> None:
        """`unique` are aggregates whose rows' values must not repeat or be NULL: the keys declared on models.

        `unsure` names the opaque functions on whose values the difference must not depend.
        """
        self.tables, self.random = tables, random.Random(0)
        laws = laws or Laws()
        terms = one, other, *unique, *laws.broken
        self.bodies = list(bodies_in(one, other, *unique))
        key_tests = [key.where for table in tables.values() for key in table.unique]
        parts = [*parts_of(*terms), *walk(*key_tests)]
        tests = [part for part in parts if part.op == "in"]
        cuts = {point for test in tests if is_count(test.args[0]) and test.data.numeric for point in test.data.points}
        is_mixed = any(part.op == "linear" and any(map(is_count, walk(part))) for part in parts)
        is_alike = _count_alike(one, other)
        large = sorted(cut for cut in cuts if cut > MANY_ROWS and is_alike and not is_mixed)
        self.evaluator = Evaluator(large, {}, today, ties_go_last=is_alike)
        self.evaluator.unsure, self._may_guess = unsure, True
        self.needs_many_rows = max(cuts, default=0) > 2
        self.reads_clock = any(part.op in ("now", "today") for part in parts)
        self.is_inexact = any(part.op == "call" and part.data in INEXACT for part in parts) or any(
            body.function.startswith("stddev") for body in self.bodies
        )
        cells = Cells(terms, tables, self.evaluator)
        self.columns, self.kinds, self.linked, self.pools = cells.columns, cells.kinds, cells.linked, cells.pools
        self._required: set[Cell] = set()
        for test in (test for law in laws.each for test in law.own_tests):
            self._avoid(test)
        self._broken = [self.evaluator.compile(term) for term in laws.broken]
        self.sides = self.evaluator.compile(one), self.evaluator.compile(other)
        self.unique = [[self.evaluator.scan(branch, sure=True) for branch in term.data.branches] for term in unique]
        self.assumed = [(table.name, names) for table, names in assumed_keys(one, other)]
        self._under: dict[Term, list[Cell]] = {}
        ours, theirs = (
            {part for part in parts_of(side) if part.op in ("in", "field", "lookup")} for side in (one, other)
        )
        self.differing = sorted(ours ^ theirs, key=lambda term: (term.size, term.id))[:40]
        self.saw_numbers = False
        """Whether any database gave a result other than 0 or NULL."""

    def _avoid(self, breach: Term) -> None:
        """Tries first, and mostly, the values that a fact allows. Others may stand in rows that it does not cover."""
        subject = breach.args[0] if breach.op == "in" else breach
        while subject.op == "call" and subject.data in ("lower", "trim", "text"):
            subject = subject.args[0]
        if (cell := cell_of(subject)) and cell in self.pools:
            self._required.update([cell] if breach.data.null else [])
            for each in self.linked[cell] if breach.data.points else ():
                pool = self.pools[each]
                refused = [value for value in pool if breach.data.holds(value)]
                self.pools[each] = [*(value for value in pool if value not in refused), *refused[:1]]

    def _seed(self, branches: Sequence[Branch]) -> Database:
        """One row a table, in which every join matches and the plain tests of these branches pass."""
        database = {
            table: [{name: self.pools[table, name][0] for name in names}] for table, names in self.columns.items()
        }
        for test in (test for branch in branches for test in conjuncts(branch.formula)):
            while test.op != "in" and test.args:
                test = self.random.choice(test.args)
            subject = test.args[0] if test.op == "in" else test
            while subject.op == "call" and subject.data in ("lower", "trim", "text"):
                subject = subject.args[0]
            cell = cell_of(subject)
            if cell and cell in self.pools and not test.data.holds(database[cell[0]][0][cell[1]]):
                value = next((value for value in self.pools[cell] if test.data.holds(value)), None)
                self._set_linked(database, cell, 0, value)
        return database

    def _set_linked(self, database: Database, cell: Cell, at: int, value: Value) -> None:
        old = database[cell[0]][at][cell[1]]
        database[cell[0]][at][cell[1]] = value
        for table, name in self.linked[cell]:
            if (table, name) != cell and (held := self._as_held((table, name), value)) is not None:
                for row in database[table]:
                    if row[name] == old:
                        row[name] = held

    def _as_held(self, cell: Cell, value: Value) -> Value:
        """None if the column cannot hold it. Columns joined through a cast, or of unknown type, may differ in kind."""
        kind = self.kinds[cell]
        if value is None or (type(value) is str) != (kind == "text"):
            return None
        return math.floor(value) if kind in WHOLE_KINDS else value

    def _cells_under(self, test: Term) -> list[Cell]:
        if test not in self._under:
            cells = (cell_of(part) for part in parts_of(test))
            keys = [
                (part.data.table.name, name) for part in walk(test) if part.op == "found" for name in part.data.columns
            ]
            self._under[test] = sorted({cell for cell in (*cells, *keys) if cell and cell in self.pools})
        return self._under[test]

    def _mutate(self, database: Database, aims: list[Term]) -> None:
        """One random change, most often to a column that one of the tests in `aims` reads."""
        pick = self.random.choice
        cells = self._cells_under(pick(aims)) if aims and self.random.random() < 0.7 else []
        move, table = self.random.random(), pick(cells)[0] if cells else pick(list(database))
        if move < 0.55 and self.pools:
            table, name = cell = pick(cells or list(self.pools))
            if database[table]:
                at = self.random.randrange(len(database[table]))
                value = (
                    None if self.random.random() < (0.03 if cell in self._required else 0.2) else pick(self.pools[cell])
                )
                if move < 0.15:
                    self._set_linked(database, cell, at, value)
                else:
                    database[table][at][name] = value
        elif move < 0.65 and database[table]:
            del database[table][self.random.randrange(len(database[table]))]
        elif len(database[table]) < MAX_ROWS:
            self._add_row(database, table, follow=move > 0.85)

    def _grow(self, database: Database) -> None:
        """Fills a table with rows that are alike, or that differ in one column."""
        table = self.random.choice(list(database))
        varied = self.random.choice([None, *self.columns[table]])
        while len(database[table]) < self.random.randint(MANY_ROWS, MAX_ROWS):
            self._add_row(database, table, follow=False)
        for row, value in zip(database[table], self.pools[table, varied] if varied else (), strict=False):
            row[varied or ""] = value
        for name in self.columns[table]:
            if self.kinds[table, name] == "number" and self.random.random() < 0.5:
                for at, row in enumerate(database[table], 1):
                    row[name] = at

    def _add_row(self, database: Database, table: str, *, follow: bool) -> None:
        """Copies a row under a new key. With `follow`, the rows that join to it are copied too."""
        rows, pick = database[table], self.random.choice
        row: Row = dict(pick(rows)) if rows else {name: self.pools[table, name][0] for name in self.columns[table]}
        keys = [key.columns for key in self.tables[table].unique] + [
            names for name, names in self.assumed if name == table
        ]
        for name in dict.fromkeys(pick(columns) for columns in keys if rows):
            old, taken = row[name], {each[name] for each in rows}
            unused = [value for value in self.pools[table, name] if value not in taken] or [None]
            row[name] = unused[0] if self.random.random() < 0.7 else pick(unused)
            for other, column in self.linked[table, name] if follow else ():
                if (
                    other != table
                    and len(database[other]) < MAX_ROWS
                    and (joined := [each for each in database[other] if each[column] == old])
                ):
                    database[other].append(copy := {**pick(joined), column: self._as_held((other, column), row[name])})
                    for key in self.tables[other].unique:
                        if column not in key.columns:
                            used = {each[key.columns[0]] for each in database[other]}
                            copy[key.columns[0]] = next(
                                (value for value in self.pools[other, key.columns[0]] if value not in used), None
                            )
        rows.append(row)

    def _is_legal(self, database: Database) -> bool:
        for name in database:
            for key in self.tables[name].unique:
                values = [tuple(row[column] for column in key.columns) for row in self.evaluator.rows_with(key)]
                if len(set(values)) < len(values) or any(None in each for each in values):
                    return False
        for name, columns in self.assumed:
            values = [each for row in database[name] if None not in (each := tuple(row[column] for column in columns))]
            if len(set(values)) < len(values):
                return False
        return True

    def _models_keep_their_keys(self) -> bool:
        for scans in self.unique:
            counts: dict[tuple[Value, ...], Value] = {}
            for values, times in (row for scan in scans for row in scan({})):
                counts[values] = counts.get(values, 0) + times
            if any(times > 1 or None in values for values, times in counts.items()):
                return False
        return True

    def _differs_on(self, database: Database) -> bool | None:
        """None if the database is not legal."""
        self.evaluator.load(database)
        try:
            if not self._is_legal(database) or any(broken({}) for broken in self._broken):
                return None
            if not self._numbers_differ(database):
                return False
            if self.evaluator.guessed and not (self._may_guess and self._differ_under_each_reading(database)):
                return False
            return self._models_keep_their_keys() or None
        except OUT_OF_DOMAIN:
            return None

    def _numbers_differ(self, database: Database) -> bool:
        self.evaluator.load(database)
        one, other = (side({}) or 0 for side in self.sides)
        self.saw_numbers = self.saw_numbers or bool(one)
        return not math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-9) if self.is_inexact else bool(one != other)

    def _differ_under_each_reading(self, database: Database) -> bool:
        """A function that lets every row through, or changes no value, must not undo the difference."""
        evaluator = self.evaluator
        readings = max(len(evaluator.choices.get(name, [1])) for name in evaluator.unsure)
        try:
            for evaluator.reading in range(min(readings, _MOST_READINGS)):
                with suppress(*OUT_OF_DOMAIN):
                    if not self._numbers_differ(database):
                        return False
            return True
        finally:
            evaluator.reading = None

    def run(self, trials: int, *, may_guess: bool = True) -> Database | None:
        """Unless `may_guess`, rows count only if no `unsure` function is asked for a value on them."""
        self._may_guess = may_guess
        tops: list[Body] = self.bodies[:8]
        seeds = [[branch] for body in tops for branch in body.branches[:4]]
        seeds.append([branch for body in reversed(self.bodies) for branch in body.branches])
        starts = [self._seed(branches) for branches in seeds]
        # Databases that got somewhere new, and those that got furthest, each with the tests that stopped its rows.
        kept: list[tuple[Database, list[Term]]] = []
        best: list[tuple[Database, list[Term]]] = []
        reached: set[frozenset[int]] = set()
        furthest, evaluator = -1, self.evaluator
        for trial in range(trials if self.columns else 1):
            if trial < len(starts):
                database = starts[trial]
            else:
                parents = (best if self.random.random() < 0.6 else kept) or [(each, []) for each in starts]
                parent, obstacles = self.random.choice(parents)
                database = {table: [dict(row) for row in rows] for table, rows in parent.items()}
                if self.needs_many_rows and self.random.random() < 0.2:
                    self._grow(database)
                aims = obstacles if obstacles and self.random.random() < 0.5 else self.differing
                for _ in range(self.random.choice((1, 1, 2, 2, 3, 5))):
                    self._mutate(database, aims)
            evaluator.salt = trial
            outcome = self._differs_on(database)
            if outcome:
                return database
            evaluator.work += len(self.pools) // 2
            if evaluator.work > MAX_WORK:
                break
            if outcome is None:
                continue
            passed = frozenset(evaluator.passed)
            tried = database, [evaluator.tests[serial] for serial in sorted(evaluator.failed - passed)]
            if passed not in reached:
                reached.add(passed)
                kept.append(tried)
            if len(passed) > furthest:
                furthest, best = len(passed), []
            if len(passed) == furthest:
                best = [*best[-15:], tried]
        return None
