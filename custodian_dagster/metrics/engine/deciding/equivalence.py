"""Proves two normal forms equal.

Branches over the same tables and value cut the possible rows into cells, by which of their conditions hold. Each total
is then a sum of cells, and the two metrics are equal if they are the same arithmetic over the cells.
"""

from custodian_dagster.metrics.engine.algebra.builders import holds, not_null
from custodian_dagster.metrics.engine.algebra.connectives import all_of, and_, negate, or_
from custodian_dagster.metrics.engine.algebra.polynomials import ZERO, add, monomials, scale
from custodian_dagster.metrics.engine.algebra.rewriting import renaming, substitution
from custodian_dagster.metrics.engine.algebra.solver import outcomes
from custodian_dagster.metrics.engine.algebra.terms import NULL, TRUE, Term, digest, walk
from custodian_dagster.metrics.engine.algebra.valuesets import Number, tidy
from custodian_dagster.metrics.engine.inputs import TooComplex
from custodian_dagster.metrics.engine.tracing.laws import Laws
from custodian_dagster.metrics.engine.tracing.rows import IGNORES_REPEATS, TOTAL, Body, Branch


def _given(branch: Branch, function: str) -> Term:
    """What holds of every row that matters: keys are not NULL, and a zero adds nothing to a total."""
    facts = [
        or_(negate(renaming({"": atom})(key.where)), all_of(not_null(table.field(atom, name)) for name in key.columns))
        for atom, table in branch.rows.tables.items()
        for key in table.unique
        if key.where != TRUE
    ]
    if function == TOTAL:
        facts += [holds(factor) for factors in list(monomials(branch.rows.values[0]))[:1] for factor in factors]
    return and_(*facts)


def _by_cells(bodies: list[Body], laws: Laws) -> dict[str, dict[str, Number]]:
    """For each body, how often it counts each cell."""
    alike: dict[tuple[str, str], list[tuple[Body, Branch]]] = {}
    for body in bodies:
        for branch in body.branches:
            alike.setdefault((body.function, branch.shape), []).append((body, branch))
    cells: dict[str, dict[str, Number]] = {body.id: {} for body in bodies}
    for (function, shape), members in alike.items():
        formulas = list(dict.fromkeys(branch.formula for _, branch in members))
        first = members[0][1]
        for outcome in outcomes(formulas, and_(_given(first, function), laws.about(first.rows, *formulas))):
            cell, held = f"{function}{shape}{outcome}", dict(zip(formulas, outcome, strict=True))
            for body, branch in members:
                if held[branch.formula]:
                    counts = cells[body.id]
                    counts[cell] = 1 if function in IGNORES_REPEATS else counts.get(cell, 0) + branch.rows.factor
    return cells


def equivalent(one: Term, other: Term, laws: Laws | None = None) -> bool:
    """False means not proven."""
    if one == other:
        return True
    subs = [term for term in walk(one, other) if term.op == "sub" and not term.args]
    try:
        cells = _by_cells([sub.data for sub in subs], laws or Laws())
        values = {}
        for sub in subs:
            counts = cells[sub.data.id]
            if sub.data.function == TOTAL:
                parts = (scale(Term("cell", (), cell, "number", True), times) for cell, times in counts.items())
                values[sub] = add(*parts)
            else:
                name = digest(f"{sub.data.function}{sorted((cell, tidy(times)) for cell, times in counts.items())}")
                values[sub] = Term("cell", (), name, sub.kind, sub.not_null)
        results = {substitution(values)(term) for term in (one, other)}
    except TooComplex:
        return False
    return len(results) == 1 or results == {ZERO, NULL}
