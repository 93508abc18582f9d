"""Traces each fact once, and picks those that can bear on a pair of metrics."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from custodian_dagster.metrics.engine.algebra.terms import Term, at_most
from custodian_dagster.metrics.engine.deciding.cells import Cell, cell_of
from custodian_dagster.metrics.engine.explaining.portraits import tables_in
from custodian_dagster.metrics.engine.inputs import Limits, TooComplex
from custodian_dagster.metrics.engine.planning.breaches import breaches
from custodian_dagster.metrics.engine.planning.plan import Node, Stored
from custodian_dagster.metrics.engine.planning.reading import Place
from custodian_dagster.metrics.engine.planning.summaries import Summaries
from custodian_dagster.metrics.engine.results import Fact, FactKind
from custodian_dagster.metrics.engine.tracing.laws import Law, Laws
from custodian_dagster.metrics.engine.tracing.lineage import Lineage
from custodian_dagster.metrics.engine.tracing.nesting import Tracer
from custodian_dagster.metrics.engine.tracing.rows import Rows, parts_of


class Lawbook:
    def __init__(self, summaries: Summaries, lineage: Lineage, limits: Limits) -> None:
        self._summaries, self._lineage, self._limits = summaries, lineage, limits
        self._laws: dict[tuple[Fact, frozenset[Node], bool], Law | None] = {}

    def bearing_on(self, facts: Iterable[Fact], terms: Sequence[Term], frozen: dict[Node, Stored]) -> Laws:
        """The others can be kept by choosing values that the terms do not read."""
        reading = _Reading(terms)
        labels = {table.label for table in reading.tables.values()}
        laws = []
        for fact in facts:
            node = self._summaries.node(fact.relation)
            if node is None:
                continue
            sources = {table for name in fact.columns for table, _ in self._lineage.of(node, name).base_columns}
            if not frozen and labels.isdisjoint(sources):
                continue
            spellings = (self._law(fact, node, frozen, as_text) for as_text in (False, True))
            law = next((each for each in spellings if not each or reading.compares_alike(each)), None)
            if law and (kept := tuple(rows for rows in law.breaches if reading.meets(law, rows))):
                laws.append(replace(law, breaches=kept))
        return Laws(laws)

    def _law(self, fact: Fact, node: Node, frozen: dict[Node, Stored], as_text: bool) -> Law | None:
        if (key := (fact, frozenset(frozen), as_text)) not in self._laws:
            self._laws[key] = self._traced(fact, node, frozen, as_text)
        return self._laws[key]

    def _traced(self, fact: Fact, node: Node, frozen: dict[Node, Stored], as_text: bool) -> Law | None:
        site = Place(str(fact), fact.relation, "")
        tracer = Tracer(self._limits, exact=True, frozen=frozen)
        try:
            with at_most(self._limits.rewritings // 10):
                plan = breaches(fact, node, self._summaries.node(fact.parent), site, as_text=as_text)
                if plan is None:
                    return None
                return Law(fact, tuple(tracer.solve([tracer.start(plan, site)[0]], "exists")), site)
        except (TooComplex, RecursionError):
            return None


def _cells(*terms: Term) -> set[Cell]:
    parts = list(parts_of(*terms))
    keys = [part.data[0] if part.op == "lookup" else part.data for part in parts if part.op in ("lookup", "found")]
    return {*filter(None, map(cell_of, parts)), *((key.table.name, name) for key in keys for name in key.columns)}


def _compared_as_text(*terms: Term) -> set[tuple[Cell, bool]]:
    """For each column that meets a constant, whether that is a text."""
    tests = [part for part in parts_of(*terms) if part.op == "in" and part.data.points]
    return {(cell, not test.data.numeric) for test in tests if (cell := cell_of(test.args[0]))}


class _Reading:
    """What a pair of metrics reads."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.tables, self._cells, self._texts = tables_in(*terms), _cells(*terms), _compared_as_text(*terms)

    def compares_alike(self, law: Law) -> bool:
        """With no type to go by, 1 and '1' may be one value, and a law about one says nothing of the other."""
        return not any((cell, not is_text) in self._texts for cell, is_text in _compared_as_text(*law.own_tests))

    def meets(self, law: Law, breach: Rows) -> bool:
        own = [each.term for each in breach.conditions if each.site is law.site]
        if not any(table.name in self.tables for table in breach.tables.values()):
            return False
        if law.fact.kind is FactKind.REFERENCE:
            # Parents that are not read can be made up.
            parents = tables_in(*own).keys()
            if parents and parents.isdisjoint(self.tables):
                return False
        # A fact that every row breaks, as on a column of NULLs, would have the table empty and prove anything.
        return not self._cells.isdisjoint(_cells(*own))
