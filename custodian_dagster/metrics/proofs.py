"""Rows on which two definitions differ, together with which of their differences those rows show.

A difference is at work on some rows if undoing it, and running both definitions again, changes a number.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from math import isclose

from sqlglot import exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.counterexamples.results import CannotRun, Counterexample, Search
from custodian_dagster.metrics.counterexamples.sandbox import OutOfTime, Sandbox
from custodian_dagster.metrics.counterexamples.search import Finder
from custodian_dagster.metrics.engine import ColumnRef, Difference, Fragment, Limits, Model, Pattern, Project
from custodian_dagster.metrics.engine.faults import unforeseen
from custodian_dagster.metrics.engine.planning.joins import split_and
from custodian_dagster.metrics.engine.planning.reading import Place, Unreadable, read_query

_MOST_UNDONE = 6
_FAILURES = (CannotRun, OutOfTime, RecursionError)
_OTHER_CAUSE = Search(why_not="the rows that were found differed for a reason that is not listed")

_Pair = tuple[ColumnRef, ColumnRef]


@dataclass(frozen=True)
class Proof:
    search: Search
    shows: tuple[int, ...] = ()
    """The positions of the differences that are at work. Empty where that could not be told."""


class Prover:
    def __init__(self, project: Project, models: Mapping[str, Model], *, seconds: float, budget_seconds: float) -> None:
        """`seconds` bounds each search, and `budget_seconds` all the work together."""
        self._project, self._models = project, models
        self._seconds, self._deadline = seconds, time.monotonic() + budget_seconds
        self.finder = Finder(project, models, seconds=seconds, budget_seconds=budget_seconds)

    def prove(self, pair: _Pair, differences: Sequence[Difference], wanted: int = 0) -> Proof:
        """Prefers rows that show the difference at `wanted`."""
        try:
            return self._prove(pair, differences, wanted)
        except Exception as error:
            return Proof(Search(why_not=unforeseen(error, f"{pair[0]} and {pair[1]}")))

    def _prove(self, pair: _Pair, differences: Sequence[Difference], wanted: int) -> Proof:
        search = self.finder.find(*pair)
        if search.found is None:
            return Proof(search)
        shows = self._at_work(pair, differences, search.found)
        if shows is None or wanted in shows:
            return Proof(search, shows or ())
        again = self._showing(pair, differences, wanted)
        if again and wanted in (shown := self._at_work(pair, differences, again) or ()):
            return Proof(Search(again), shown)
        return Proof(search, shows) if shows else Proof(_OTHER_CAUSE)

    def prove_in_time(self, pair: _Pair, differences: Sequence[Difference], wanted: int) -> tuple[Proof, bool]:
        """And whether no time limit can have cut it short, so that another try would give the same."""
        limit = min(self._deadline, time.monotonic() + self._seconds)
        return self.prove(pair, differences, wanted), time.monotonic() < limit

    def _showing(self, pair: _Pair, differences: Sequence[Difference], wanted: int) -> Counterexample | None:
        """Rows whose gap closes when this difference is undone, or else stays as it is when all the others are."""
        own = self._undoing([differences[wanted]])
        finder = own or self._undoing(each for at, each in enumerate(differences) if at != wanted)
        if finder is None:
            return None
        with _running(finder, pair, self._seconds) as run:

            def is_wanted(rows: Counterexample) -> bool:
                undone = run(rows)
                return undone is not None and (_agrees(undone) if own else not _has_moved(undone, rows))

            return self.finder.find(*pair, is_wanted).found

    def _undone(self, pair: _Pair, differences: Iterable[Difference], rows: Counterexample) -> Counterexample | None:
        if finder := self._undoing(differences):
            with _running(finder, pair, self._seconds) as run:
                return run(rows)
        return None

    def _at_work(self, pair: _Pair, differences: Sequence[Difference], rows: Counterexample) -> tuple[int, ...] | None:
        """None where it cannot be told."""
        if len(differences) == 1 and differences[0].canonical and differences[0].candidate:
            return (0,)
        moved, untried = [], []
        for at, difference in enumerate(differences):
            undone = self._undone(pair, [difference], rows) if at < _MOST_UNDONE else None
            if not undone:
                untried.append(at)
            elif _agrees(undone):
                return (at,)
            elif _has_moved(undone, rows):
                moved.append(at)
        if moved:
            return tuple(moved)
        # Two conditions may each reject the same row, so that undoing one alone changes nothing.
        tried = [at for at in range(len(differences)) if at not in untried]
        undone = self._undone(pair, (differences[at] for at in tried), rows) if len(tried) > 1 else None
        if undone and _agrees(undone):
            return tuple(tried)
        untried = [at for at in untried if not differences[at].minor] or untried
        sources = [at for at in untried if differences[at].pattern is Pattern.SOURCE_TABLE]
        return tuple(sources or untried) if len(sources or untried) <= 1 else None

    def _undoing(self, differences: Iterable[Difference]) -> Finder | None:
        """None if none of them can be undone, or time is up."""
        models = dict(self._models)
        for difference in differences:
            sides = [side for side in (difference.canonical, difference.candidate) if side]
            undone = dict(models)
            # The same words on both sides differ by what they read, and making both true would prove nothing.
            for side in sides if len({side.sql for side in sides}) == len(sides) else ():
                if not (model := side.model in undone and _without(undone[side.model], side, difference)):
                    break
                undone[side.model] = model
            else:
                models = undone
        left = self._deadline - time.monotonic()
        if left <= 0 or all(models[name] is model for name, model in self._models.items()):
            return None
        return Finder(self._project, models, seconds=self._seconds, budget_seconds=left)


def _without(model: Model, fragment: Fragment, difference: Difference) -> Model | None:
    """The model with a condition made true, or with a join that keeps its unmatched rows."""
    chooses_rows = difference.pattern in (Pattern.FILTER, Pattern.TIME_WINDOW)
    try:
        tree, renamed = read_query(model, Limits())
    except Unreadable:
        return None

    def is_quoted(node: exp.Expr, *prefixes: str) -> bool:
        return any(Place(node, "", model.dialect, each).fragment().sql == fragment.sql for each in ("", *prefixes))

    found = False
    for node in list(tree.find_all(exp.Where, exp.Having, exp.Qualify, exp.Join, exp.AggFunc, exp.Filter, exp.Alias)):
        if isinstance(node, exp.Join) and difference.needs_orphans and is_quoted(node):
            node.set("side", "FULL")
            node.set("kind", None)
            found = True
        elif not chooses_rows:
            continue
        elif isinstance(node, exp.AggFunc | exp.Filter | exp.Alias):
            # Only where it is the one test, since the fragment does not say which of several is meant.
            tests = [each.this for each in node.find_all(exp.If, exp.Where)]
            if len(tests) == 1 and not isinstance(tests[0], exp.And) and is_quoted(node):
                tests[0].replace(exp.true())
                found = True
        elif clause := node.args.get("on") if isinstance(node, exp.Join) else node.this:
            for part in split_and(clause):
                if is_quoted(part, "HAVING ", "QUALIFY "):
                    part.replace(exp.true())
                    found = True
    try:
        return replace(model, sql=tree.sql(model.dialect)) if found and not renamed else None
    except SqlglotError:
        return None


@contextmanager
def _running(
    finder: Finder, pair: _Pair, seconds: float
) -> Iterator[Callable[[Counterexample], Counterexample | None]]:
    """A way to get the numbers that the finder's definitions give on some rows, or None where they fail."""
    with Sandbox(seconds) as sandbox:
        bench = None
        with suppress(*_FAILURES):
            linked = finder.bench(*pair)
            linked.set_up(sandbox)
            bench = linked

        def run(rows: Counterexample) -> Counterexample | None:
            given: dict[str, list[dict[str, object]]] = {
                each.table: [dict(zip(each.columns, row, strict=True)) for row in each.rows] for each in rows.tables
            }
            with suppress(*_FAILURES):
                if bench and (outcome := bench.run(sandbox, database := bench.database(given))):
                    return bench.counterexample(database, outcome)
            return None

        yield run


def _agrees(rows: Counterexample) -> bool:
    return not _differ(rows.canonical, rows.candidate)


def _has_moved(one: Counterexample, other: Counterexample) -> bool:
    return _differ(one.canonical, other.canonical) or _differ(one.candidate, other.candidate)


def _differ(one: float | None, other: float | None) -> bool:
    return not isclose(one or 0.0, other or 0.0, rel_tol=1e-9, abs_tol=1e-6)
