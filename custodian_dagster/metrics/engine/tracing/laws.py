"""Facts in normal form, and what they say about the rows under an aggregate.

A fact is traced like a metric, as the rows that would break it. So one that is tested on a model holds for just those
rows of the base tables that reach the model, whatever filters and joins lie between.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

from custodian_dagster.metrics.engine.algebra.builders import equated, holds, is_null, lookup
from custodian_dagster.metrics.engine.algebra.connectives import all_of, and_, conjuncts, negate, or_, plain_test
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter, renaming, rewriter, substitution
from custodian_dagster.metrics.engine.algebra.solver import implies, tests_in
from custodian_dagster.metrics.engine.algebra.terms import FALSE, TRUE, Term, walk
from custodian_dagster.metrics.engine.algebra.valuesets import NOT_NULL, ValueSet
from custodian_dagster.metrics.engine.planning.plan import Site, UniqueKey
from custodian_dagster.metrics.engine.results import Fact
from custodian_dagster.metrics.engine.tracing.equalities import representatives
from custodian_dagster.metrics.engine.tracing.rows import Body, Branch, Rows, table_labels

_MOST_MATCHES = 8


@dataclass(frozen=True, eq=False)
class Law:
    fact: Fact
    breaches: tuple[Rows, ...]
    site: Site
    """Of the conditions that the fact itself adds, as against those of the models beneath it."""

    @property
    def own_tests(self) -> list[Term]:
        return [each.term for rows in self.breaches for each in rows.conditions if each.site is self.site]


class Laws:
    def __init__(self, laws: Sequence[Law] = ()) -> None:
        self.each = tuple(laws)
        # Where one of several tied rows is kept, the fact says nothing about any given one.
        self._breaches = [(rows, rows.formula()) for law in laws for rows in law.breaches if not rows.weights]

    @cached_property
    def broken(self) -> list[Term]:
        """For each law, whether any row breaks it."""
        bodies = (
            Body("exists", (Branch(rows.renamed(table_labels(rows))) for rows in law.breaches)) for law in self.each
        )
        return [Term("sub", (), body, "bool", True) for body in bodies]

    def about(self, rows: Rows, *terms: Term) -> Term:
        """What holds of these rows, and of those that they and the terms look up."""
        if not self._breaches:
            return TRUE
        looked_up = {
            (part.data[0] if part.op == "lookup" else part.data).found(part.args): None
            for part in walk(*rows.terms(), *terms)
            if part.op in ("lookup", "found")
        }
        return all_of(part for breach, formula in self._breaches for part in _kept(breach, formula, rows, looked_up))

    def never_null(self, value: Term, rows: Rows) -> bool:
        return value.not_null or (bool(self._breaches) and and_(self.about(rows, value), is_null(value)) == FALSE)

    def simplify(self, rows: Rows) -> None:
        """Spells each test in one way for the values that the laws allow, so that a test which they decide is gone."""
        known = self.about(rows)
        if known == TRUE:
            return
        known = and_(known, substitution(representatives(rows))(known))
        governed = {test.args[0] for test in tests_in(known)}
        governed |= {part.data[0].found(part.args) for part in governed if part.op == "lookup"}
        tested = {part.args[0] for part in walk(*rows.terms()) if part.op == "in"}
        # One subject at a time, each given the others, or two tests could each be dropped on the other's account.
        for subject in sorted(governed & tested, key=lambda term: (-term.size, term.id)):
            if subject.op == "same":
                continue
            others = [test for test in rows.tests if test.op == "in" and subject not in walk(test)]
            premise = and_(known, *(test for test in others if not equated(test)))
            if premise == FALSE:
                rows.rewrite(lambda term: FALSE if term in others else term)  # noqa: B023
                return
            if allowed := _allowed(subject, premise):
                _restrict(rows, subject, allowed)


def _kept(breach: Rows, formula: Term, rows: Rows, looked_up: dict[Term, None]) -> Iterator[Term]:
    options = [
        [atom for atom, own in rows.tables.items() if own.name == table.name] for table in breach.tables.values()
    ]
    for atoms in islice(product(*options), _MOST_MATCHES):
        yield negate(renaming(dict(zip(breach.tables, atoms, strict=True)))(formula))
    if len(breach.tables) == 1:
        ((atom, table),) = breach.tables.items()
        for found in looked_up:
            if found.data.table.name == table.name:
                yield or_(negate(holds(found)), negate(_at_key(formula, atom, found.data, found.args)))


def _at_key(formula: Term, atom: str, key: UniqueKey, values: tuple[Term, ...]) -> Term:
    bound = dict(zip(key.columns, values, strict=True))

    def looked_up(leaf: Term) -> Term:
        column = leaf.data._replace(atom="")
        return bound.get(column.name) or lookup(Term("lookup", values, (key, column), leaf.kind), values)

    return leaf_rewriter([atom], looked_up)(formula)


def _allowed(subject: Term, premise: Term) -> ValueSet | None:
    test = next((each for each in conjuncts(premise) if each.op == "in" and each.args[0] == subject), None)
    if test is None and subject.op == "found" and implies(premise, holds(subject)):
        test = holds(subject)
    return test.data if test else None


def _restrict(rows: Rows, subject: Term, allowed: ValueSet) -> None:
    def restricted(term: Term) -> Term | None:
        if term.op != "in" or term.args[0] != subject:
            return None if term.args else term
        passing = allowed.both(term.data)
        if passing == allowed:
            return TRUE
        if passing == allowed.both(NOT_NULL):
            passing = NOT_NULL
        return plain_test(subject, passing) if passing.null or any(passing.inside) else FALSE

    rows.rewrite(rewriter(restricted))
