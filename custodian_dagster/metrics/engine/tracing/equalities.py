"""What the equalities among some rows imply: which tables are mere lookups, and which values fix the others."""

from custodian_dagster.metrics.engine.algebra.builders import equated, fixed_value, holds, lookup, same
from custodian_dagster.metrics.engine.algebra.connectives import conjuncts
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter, renaming, substitution
from custodian_dagster.metrics.engine.algebra.solver import implies
from custodian_dagster.metrics.engine.algebra.terms import TRUE, Term
from custodian_dagster.metrics.engine.planning.plan import UniqueKey
from custodian_dagster.metrics.engine.tracing.rows import Rows, outline


def equal_terms(rows: Rows) -> dict[Term, list[Term]]:
    """For each term in an equality, all the terms that equal it."""
    classes: dict[Term, list[Term]] = {}
    for test in rows.tests:
        if sides := equated(test):
            one, other = (classes.setdefault(side, [side]) for side in sides)
            if one is not other:
                one += other
                classes.update(dict.fromkeys(other, one))
    return classes


def is_key(term: Term, rows: Rows) -> bool:
    return term.op == "field" and term.data.atom in rows.tables and {term.data.name} in rows.tables[term.data.atom].keys


def _preference(term: Term, rows: Rows) -> tuple[object, ...]:
    return not term.atoms.isdisjoint(rows.tables), term.size, outline(term, {})


def _key_applies(key: UniqueKey, atom: str, rows: Rows) -> bool:
    return key.where == TRUE or implies(rows.formula(), renaming({"": atom})(key.where))


def _fold_one(rows: Rows, atom: str, classes: dict[Term, list[Term]], at_constants: bool) -> bool:
    table = rows.tables[atom]
    fixed = {test.args[0]: value for test in conjuncts(rows.formula()) if (value := fixed_value(test)) is not None}
    for key in table.unique:
        columns = [table.field(atom, name) for name in key.columns]
        options = [
            [fixed[column]] if column in fixed else [each for each in classes.get(column, []) if atom not in each.atoms]
            for column in columns
        ]
        if (
            all(options)
            and (at_constants or any(column in classes for column in columns))
            and _key_applies(key, atom, rows)
        ):
            values = tuple(min(each, key=lambda term: _preference(term, rows)) for each in options)
            _replace_by_lookups(rows, atom, key, dict(zip(columns, values, strict=True)))
            return True
    return False


def _replace_by_lookups(rows: Rows, atom: str, key: UniqueKey, bound: dict[Term, Term]) -> None:
    values = tuple(bound.values())
    links = [each for each in rows.conditions if any(side in bound for side in equated(each.term))]
    link = next(iter(links or (each for each in rows.conditions if atom in each.term.atoms)))
    del rows.tables[atom]

    def looked_up(leaf: Term) -> Term:
        return bound.get(leaf) or lookup(Term("lookup", values, (key, leaf.data._replace(atom="")), leaf.kind), values)

    rows.rewrite(leaf_rewriter([atom], looked_up))
    rows.require(holds(lookup(key.found(values), values)), link.role, link.site)


def fold(rows: Rows, *, spare_values: bool = False, at_constants: bool = False) -> None:
    while (classes := equal_terms(rows)) or at_constants:
        valued = {atom for value in rows.values for atom in value.atoms}
        free = {atom for term in classes for atom in term.atoms} - rows.tables.keys()
        tied = {
            atom for terms in classes.values() if any(t.atoms & free for t in terms) for t in terms for atom in t.atoms
        }
        atoms = [atom for atom, table in rows.tables.items() if table.unique and not (spare_values and atom in valued)]
        atoms.sort(key=lambda atom: rows.tables[atom].name, reverse=True)
        atoms.sort(key=lambda atom: (atom not in tied, atom in valued))
        if not any(_fold_one(rows, atom, classes, at_constants) for atom in atoms):
            return


def representatives(rows: Rows) -> dict[Term, Term]:
    return {term: min(terms, key=lambda each: _preference(each, rows)) for term, terms in equal_terms(rows).items()}


def use_constants(rows: Rows) -> bool:
    """Puts in the value of each column that a condition fixes. True if that changed anything."""
    pins = {each.term: value for each in rows.conditions if (value := fixed_value(each.term)) is not None}
    fixed = {pin.args[0]: value for pin, value in pins.items() if pin.args[0].op in ("field", "lookup")}
    before, filled = list(rows.terms()), substitution(fixed)
    rows.rewrite(lambda term: term if term in pins and term.args[0] in fixed else filled(term))
    return bool(fixed) and before != list(rows.terms())


def use_representatives(rows: Rows) -> None:
    """Of several equal columns, all conditions and values speak of the same one."""
    chosen = representatives(rows)
    if not chosen:
        return
    links = [each for each in rows.conditions if equated(each.term)]
    rows.conditions = [each for each in rows.conditions if not equated(each.term)]
    rows.rewrite(substitution({term: best for term, best in chosen.items() if term.op in ("field", "lookup")}))
    for link in links:
        for side in equated(link.term):
            rows.require(same(side, chosen[side]), link.role, link.site)


def determines(values: list[Term], rows: Rows) -> set[str]:
    """The tables whose row is known once these values are."""
    known = {*values, *(test.args[0] for test in conjuncts(rows.formula()) if fixed_value(test) is not None)}
    classes = equal_terms(rows)
    known.update(
        each for term, terms in classes.items() if term in known or term.atoms.isdisjoint(rows.tables) for each in terms
    )
    return {
        atom
        for atom, table in rows.tables.items()
        for key in table.unique
        if all(table.field(atom, name) in known for name in key.columns) and _key_applies(key, atom, rows)
    }


def independent(rows: Rows) -> list[int]:
    """The positions of the values that tell rows apart; the others follow from these."""
    kept = sorted(range(len(rows.values)), key=lambda at: (-rows.values[at].size, outline(rows.values[at], {})))
    pinned = {test.args[0] for test in conjuncts(rows.formula()) if fixed_value(test) is not None}
    for at in list(kept):
        others = [rows.values[other] for other in kept if other != at]
        atoms = determines(others, rows)

        def follows(term: Term, others: list[Term] = others, atoms: set[str] = atoms) -> bool:
            if term in others or term in pinned or (term.atoms & rows.tables.keys()) <= atoms:
                return True
            return bool(term.args) and all(map(follows, term.args))

        if follows(rows.values[at]):
            kept.remove(at)
    return kept
