"""Draws databases until the two numbers differ, then shrinks the rows."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from random import Random

from custodian_dagster.metrics.counterexamples.bench import Bench, Outcome
from custodian_dagster.metrics.counterexamples.program import SIDES, Linker
from custodian_dagster.metrics.counterexamples.results import CannotRun, Counterexample, Search
from custodian_dagster.metrics.counterexamples.sandbox import Database, OutOfTime, Sandbox
from custodian_dagster.metrics.counterexamples.totals import RollUp, roll_up
from custodian_dagster.metrics.counterexamples.tracing import Tracer
from custodian_dagster.metrics.engine import ColumnRef, Model, Project
from custodian_dagster.metrics.engine.faults import unforeseen
from custodian_dagster.model.text import counted

# The effort is counted in draws, so that the answer is the same on any machine. The deadline is a backstop.
_MOST_DRAWS = 300
_FEWEST_DRAWS = 20
_SQL_CHARACTERS_TO_RUN = 1_000_000
_MOST_SHRINKS = 4
_PATIENCE_FOR_TWO_NUMBERS = 16
_BUDGET_SPENT = Search(why_not="the run's searches have used up `metric_options.counterexample_budget`")

Wanted = Callable[[Counterexample], bool]


class Finder:
    def __init__(
        self, project: Project, models: Mapping[str, Model], *, seconds: float = 10.0, budget_seconds: float = math.inf
    ) -> None:
        """`seconds` bounds each search, and `budget_seconds` all of them together."""
        self._linker = Linker(project, models)
        self._seconds = seconds
        self._seconds_left = budget_seconds

    def bench(self, canonical: ColumnRef, candidate: ColumnRef) -> Bench:
        return Bench(self._linker.link(canonical, candidate))

    def roll_ups(self, canonical: ColumnRef, candidate: ColumnRef) -> list[RollUp]:
        try:
            program = self._linker.link(canonical, candidate)
            tracer = Tracer(program.query, program.tables)
            return [roll_up(tracer, side) for side in SIDES]
        except (CannotRun, RecursionError):
            raise
        except Exception as error:
            raise CannotRun(unforeseen(error, f"{canonical} and {candidate}")) from error

    def find(self, canonical: ColumnRef, candidate: ColumnRef, wanted: Wanted | None = None) -> Search:
        """With `wanted`, other rows count as if the numbers agreed on them."""
        if self._seconds_left <= 0:
            return _BUDGET_SPENT
        started = time.monotonic()
        search = self._search(canonical, candidate, min(self._seconds, self._seconds_left), wanted)
        self._seconds_left -= time.monotonic() - started
        return search

    def _search(self, canonical: ColumnRef, candidate: ColumnRef, seconds: float, wanted: Wanted | None) -> Search:
        try:
            bench = self.bench(canonical, candidate)
            with Sandbox(seconds) as sandbox:
                bench.set_up(sandbox)
                return _Hunt(bench, sandbox, wanted).run()
        except CannotRun as error:
            return Search(why_not=str(error))
        except RecursionError:
            return Search(why_not="the SQL is nested too deeply")
        except OutOfTime:
            if seconds < self._seconds:
                return _BUDGET_SPENT
            return Search(why_not=f"the search reached its limit of {self._seconds:g} s")
        except Exception as error:
            return Search(why_not=unforeseen(error, f"{canonical} and {candidate}"))


class _Hunt:
    def __init__(self, bench: Bench, sandbox: Sandbox, wanted: Wanted | None) -> None:
        self._wanted = wanted
        self._bench = bench
        self._sandbox = sandbox
        self._draws = min(max(_SQL_CHARACTERS_TO_RUN // bench.size, _FEWEST_DRAWS), _MOST_DRAWS)
        self._compared = 0

    def run(self) -> Search:
        for attempt, (database, outcome) in enumerate(self._differences(), start=1):
            if found := self._confirmed(self._shrunk(database, outcome)):
                return Search(found)
            if attempt == _MOST_SHRINKS:
                return Search(why_not="the rows that differed broke a declared key, or depended on order or grain")
        if len(self._bench.failures) > self._compared:
            return Search(why_not=f"the SQL fails on generated rows ({self._bench.failures[0]})")
        if self._compared:
            return Search(why_not=f"the numbers agreed on {counted(self._compared, 'generated database')}")
        return Search(why_not="the two grains could not be brought to one number")

    def _outcome(self, database: Database) -> Outcome | None:
        outcome = self._bench.run(self._sandbox, database)
        if outcome and outcome.differs and self._wanted:
            return replace(outcome, differs=self._wanted(self._bench.counterexample(database, outcome)))
        return outcome

    def _differences(self) -> Iterator[tuple[Database, Outcome]]:
        random = Random(0)
        sizes = (3, 4, 8, 6, 12) if all(way.adds_up for way in self._bench.roll_ups) else (3, 2, 4, 6, 3, 8)
        waiting: tuple[int, Database, Outcome] | None = None
        for draw in range(self._draws):
            # A long chain of joins lets few rows through, and few rows shrink quickly: so dense and small first.
            dense = draw < 8 or draw % 7 == 0
            database = self._bench.draw(
                random,
                2 + draw % 2 if dense else sizes[draw % len(sizes)],
                dense=dense,
                nulls=0.0 if draw < 8 else random.choice((0.0, 0.15, 0.35)),
                odd=draw >= self._draws // 4 and draw % 2 == 1,
            )
            outcome = self._outcome(database)
            self._compared += outcome is not None
            if outcome and outcome.differs:
                if outcome.both_count:
                    yield database, outcome
                elif waiting is None:
                    waiting = (draw, database, outcome)
            if waiting and (draw - waiting[0] >= _PATIENCE_FOR_TWO_NUMBERS or draw == self._draws - 1):
                yield waiting[1:]
                waiting = None

    def _shrunk(self, database: Database, best: Outcome) -> Database:
        def attempt(smaller: Database) -> bool:
            nonlocal database, best
            outcome = self._outcome(smaller)
            if not (outcome and outcome.differs):
                return False
            if outcome.both_count < best.both_count or outcome.doubtful > best.doubtful:
                return False
            database, best = smaller, outcome
            return True

        for table in database:
            if database[table]:
                attempt({**database, table: ()})
        chunk = max(map(len, database.values()), default=0)
        while chunk:
            chunk, removed = (chunk + 1) // 2, False
            for table in database:
                for start in reversed(range(0, len(database[table]), chunk)):
                    rows = database[table]
                    removed |= attempt({**database, table: rows[:start] + rows[start + chunk :]})
            if chunk == 1 and not removed:
                break
        # A NULL that stays is then one that matters.
        for table, columns in self._bench.columns.items():
            for position, domain in enumerate(columns.values()):
                if any(row[position] is None for row in database[table]):
                    filler = (domain.tested or domain.plain)[0]
                    filled = tuple(
                        (*row[:position], filler, *row[position + 1 :]) if row[position] is None else row
                        for row in database[table]
                    )
                    attempt({**database, table: filled})
        return database

    def _confirmed(self, database: Database) -> Counterexample | None:
        outcome = self._outcome(database)
        if outcome is None or outcome.doubtful:
            return None
        # A tie in a window or under a LIMIT is the engine's choice, and proves nothing.
        backwards = self._outcome({table: rows[::-1] for table, rows in database.items()})
        if not (backwards and backwards.differs and self._bench.keeps_model_keys(self._sandbox, database)):
            return None
        return self._bench.counterexample(database, outcome)
