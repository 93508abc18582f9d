"""Brings fully traced rows to normal form, and closes them into terms.

A table that is joined on its whole key is folded into lookups, so an inner join, a LEFT JOIN with a filter, EXISTS, IN
and a scalar subquery all come out alike. Where repeats cannot matter, other joins become EXISTS.
"""

from collections.abc import Iterator
from itertools import count, islice, product

from custodian_dagster.metrics.engine.algebra.builders import compare, equated, holds, same, weight, when
from custodian_dagster.metrics.engine.algebra.connectives import all_of, any_of, conjuncts, negate
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO, add, scale
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter, renaming, rewriter, substitution
from custodian_dagster.metrics.engine.algebra.solver import implies, possible
from custodian_dagster.metrics.engine.algebra.terms import FALSE, FORMULAS, NULL, TRUE, Term, param, walk
from custodian_dagster.metrics.engine.planning.plan import Condition, Role, Site, Stored
from custodian_dagster.metrics.engine.tracing.equalities import (
    determines,
    equal_terms,
    fold,
    independent,
    is_key,
    use_constants,
    use_representatives,
)
from custodian_dagster.metrics.engine.tracing.laws import Laws
from custodian_dagster.metrics.engine.tracing.rows import (
    IGNORES_REPEATS,
    TOTAL,
    WEIGHTS,
    Body,
    Branch,
    Rows,
    canonical_order,
    outline,
    table_labels,
)


def _settle_cases(rows: Rows) -> None:
    """Takes the arm of each CASE that the conditions decide."""
    known = all_of(test for test in rows.tests if not any(part.op == "if" for part in walk(test)))

    def decided(term: Term) -> Term | None:
        if term.op != "if":
            return term if not term.args else None
        test, then, otherwise = term.args
        if implies(known, negate(test)):
            return change(otherwise)
        left = all_of(part for part in conjuncts(test) if not implies(known, part))
        return None if left == test else change(when(left, then, otherwise))

    change = rewriter(decided)
    rows.rewrite(change)


class Folder:
    def __init__(self, laws: Laws) -> None:
        self.laws, self._serials = laws, count()
        self.for_proof = False

    def fresh(self) -> str:
        return f"t{next(self._serials)}"

    def fresh_copy(self, rows: Rows) -> Rows:
        return rows.renamed({atom: self.fresh() for atom in rows.tables})

    def opened(self, sub: Term, branch: Branch, atoms: dict[str, str] | None = None) -> Rows:
        """The rows of a nested query, with its parameters filled in."""
        rows = branch.rows.renamed(atoms) if atoms is not None else self.fresh_copy(branch.rows)
        given = {f"@{at}": arg for at, arg in enumerate(sub.args)}
        rows.rewrite(leaf_rewriter(given, lambda leaf: given[leaf.data[0]]))
        return rows

    def finish(self, rows: Rows, function: str) -> Rows | None:
        """None if no row can pass."""
        if function in IGNORES_REPEATS:
            rows.conditions = [
                each for each in rows.conditions if each.term.op not in WEIGHTS or each.term.op == "pick"
            ]
            written = rows.copy()
            fold(written)
            self._drop_implied_exists(rows)
            self._spread(rows, everything=True)
            classes = equal_terms(rows)
            keys = {term: key for term, terms in classes.items() for key in terms if is_key(key, rows)}
            if function != "only":
                rows.values = tuple(
                    map(substitution({term: key for term, key in keys.items() if not is_key(term, rows)}), rows.values)
                )
            fold(rows, spare_values=True)
            self._push_into_exists(rows)
            rows.written = written
        else:
            self._spread(rows, everything=False)
        fold(rows, at_constants=self.for_proof)
        use_representatives(rows)
        if self.for_proof:
            use_constants(rows)
        for each in filter(None, (rows, rows.written)):
            self.laws.simplify(each)
        _settle_cases(rows)
        self._spell_latest(rows)
        self._drop_implied_exists(rows)
        return rows if possible(rows.formula()) else None

    def _spread(self, rows: Rows, *, everything: bool) -> None:
        """Turns lookups and EXISTS back into joins, so that what is folded does not depend on how it was written."""
        for _ in range(16):
            for condition in rows.conditions:
                term = condition.term
                subject = term.args[0] if term.op == "in" and term.data.holds(1) else TRUE
                if subject.op == "found" and (everything or all(is_key(arg, rows) for arg in subject.args)):
                    rows.conditions.remove(condition)
                    self._join_lookup(rows, subject, condition)
                    break
                if everything and subject.op == "sub" and subject.data.function == "exists" and subject.args:
                    branch, *alternatives = subject.data.branches
                    if not alternatives and not branch.rows.weights:
                        rows.conditions.remove(condition)
                        inner = self.opened(subject, branch)
                        rows.tables.update(inner.tables)
                        rows.conditions += [
                            each._replace(role=condition.role, site=condition.site) if equated(each.term) else each
                            for each in inner.conditions
                        ]
                        break
            else:
                return

    def _join_lookup(self, rows: Rows, found: Term, condition: Condition) -> None:
        key, atom = found.data, self.fresh()
        table: Stored = key.table

        def direct(term: Term) -> Term | None:
            if term == found:
                return ONE
            if term.op == "lookup" and term.data[0] is key and term.args == found.args:
                return table.field(atom, term.data[1].name)
            return None

        rows.rewrite(rewriter(direct))
        rows.tables[atom] = table
        links = [same(table.field(atom, name), value) for name, value in zip(key.columns, found.args, strict=True)]
        rows.require(all_of([*links, renaming({"": atom})(key.where)]), condition.role, condition.site)

    def _push_into_exists(self, rows: Rows) -> None:
        anchored = {atom for term in (*rows.values, *rows.weights) for atom in term.atoms} & rows.tables.keys()
        anchored = anchored or {atom for test in rows.tests if test.atoms - rows.tables.keys() for atom in test.atoms}
        loose = [atom for atom in rows.tables if atom not in anchored]
        if len(loose) == len(rows.tables):
            return
        while loose:
            component = {loose[0]}
            for _ in loose:
                component.update(
                    atom for test in rows.tests if test.atoms & component for atom in test.atoms if atom in loose
                )
            moved = [each for each in rows.conditions if each.term.atoms & component]
            rows.conditions = [each for each in rows.conditions if not each.term.atoms & component]
            tables = {atom: rows.tables.pop(atom) for atom in loose if atom in component}
            loose = [atom for atom in loose if atom not in component]
            link = next((each for each in moved if each.term.atoms - component), None)
            site = link.site if link else rows.sites.get(next(iter(tables.values())).name) or moved[0].site
            inner = self.finish(Rows(tables=tables, conditions=moved, sites=rows.sites), "exists")
            rows.require(self.exists([inner]) if inner else FALSE, link.role if link else Role.JOIN, site)

    def _spell_latest(self, rows: Rows) -> None:
        """A row that holds its group's MAX is one that no row of the group exceeds, which is how a rank says it."""
        for condition in list(rows.conditions):
            sides = equated(condition.term)
            for own, sub in (sides, sides[::-1]) if sides else ():
                if (
                    own.op != "field"
                    or sub.op != "sub"
                    or not sub.args
                    or sub.data.function not in ("min", "max")
                    or len(sub.data.branches) > 1
                ):
                    continue
                (branch,) = sub.data.branches
                if list(branch.rows.tables.values()) != [rows.tables.get(own.data.atom)] or branch.rows.weights:
                    continue
                itself = self.opened(sub, branch, dict.fromkeys(branch.rows.tables, own.data.atom))
                if itself.values != (own,) or not implies(rows.formula(), itself.formula()):
                    continue
                better = self.opened(sub, branch)
                better.require(
                    compare(">" if sub.data.function == "max" else "<", better.values[0], own),
                    Role.GROUPING,
                    condition.site,
                )
                better.values = ()
                rows.conditions.remove(condition)
                rows.rewrite(substitution({sub: own}))
                found = self.finish(better, "exists")
                rows.require(negate(self.exists([found] if found else [])), Role.DEDUPLICATION, condition.site)
                return self._spell_latest(rows)
        return None

    def _drop_implied_exists(self, rows: Rows) -> None:
        """An EXISTS that one of the joined rows already satisfies is true."""
        tables = set(rows.tables.values())
        for sub in [term for term in walk(*rows.terms()) if term.op == "sub" and term.data.function == "exists"]:
            if not any(
                tables.issuperset(each.rows.tables.values()) and not each.rows.weights for each in sub.data.branches
            ):
                continue
            others = (test for test in rows.tests if test.size <= sub.size or sub not in walk(test))
            if self._satisfies(rows, sub, all_of(others)):
                rows.rewrite(substitution({sub: ONE}))

    def _satisfies(self, rows: Rows, sub: Term, known: Term) -> bool:
        for branch in sub.data.branches:
            wanted = branch.rows.tables
            options = [[atom for atom, own in rows.tables.items() if own is table] for table in wanted.values()]
            for atoms in islice(product(*options), 0 if branch.rows.weights else 4):
                parts = self.opened(sub, branch, dict(zip(wanted, atoms, strict=True))).tests
                if all(implies(known, part) or self._is_satisfied_exists(rows, part, known) for part in parts):
                    return True
        return False

    def _is_satisfied_exists(self, rows: Rows, test: Term, known: Term) -> bool:
        sub = test.args[0] if test.op == "in" and test.data.holds(1) else TRUE
        return sub.op == "sub" and sub.data.function == "exists" and self._satisfies(rows, sub, known)

    def merged(self, branches: list[Rows]) -> list[Rows]:
        """Where repeats do not matter, branches that differ only in their conditions are one."""
        if len(branches) < 2:
            return branches
        alike: dict[str, list[Rows]] = {}
        for rows in branches:
            labelled = rows.renamed(table_labels(rows))
            alike.setdefault(Branch(labelled).shape, []).append(labelled)
        for first, *others in alike.values():
            if others:
                shared = set(first.tests).intersection(*(rows.tests for rows in others))
                rests = [
                    [each for each in rows.conditions if each.term not in shared and each.term.op not in WEIGHTS]
                    for rows in (first, *others)
                ]
                first.conditions = [each for each in first.conditions if each not in rests[0]]
                if all(rests):
                    first.require(
                        any_of(all_of(each.term for each in rest) for rest in rests), Role.FILTER, rests[0][0].site
                    )
                first.written = None
        return [self.fresh_copy(first) for first, *_ in alike.values()]

    def deduplicated(self, branches: list[Rows], role: Role, site: Site) -> list[Rows]:
        """The same rows, weighted so that those with equal values count once between them."""
        telling = independent(branches[0]) if len(branches) == 1 else range(len(branches[0].values) if branches else 0)
        result = []
        for rows in branches:
            own = [_undisguised(value) if len(branches) == 1 else value for value in rows.values]
            share = TRUE
            if len(branches) > 1 or rows.tables.keys() - determines(own, rows):
                peers = []
                for other in map(self.fresh_copy, branches):
                    theirs = [_undisguised(value) if len(branches) == 1 else value for value in other.values]
                    other.require(all_of(same(theirs[at], own[at]) for at in telling), Role.GROUPING, site)
                    other.values = (ONE,)
                    peers.append(self.finish(other, TOTAL))
                share = weight("share", self.total([each for each in peers if each], has_own_row=True))
            rows = rows.copy()
            rows.require(share, role, site)
            if rows.written:
                rows.written = rows.written.copy()
                if (
                    share != TRUE
                    or len(rows.written.tables) != len(rows.tables)
                    or set(map(repr, rows.written.tables.values())) != set(map(repr, rows.tables.values()))
                ):
                    rows.written.require(Term("share", rows.written.values), role, site)
            result.append(rows)
        return result

    def total(self, branches: list[Rows], *, has_own_row: bool = False) -> Term:
        """With `has_own_row` the outer row is one of these, so it passes any test that they all share."""
        split = [_hoisted(rows) for rows in branches]
        shared = set.intersection(*(set(tests) for tests, _ in split)) if has_own_row and split else set()
        parts = []
        for tests, rows in split:
            factor, rows.factor = rows.factor, 1
            value = closed(TOTAL, [rows]) if rows.tables or rows.weights else rows.values[0]
            parts.append(scale(when(all_of(test for test in tests if test not in shared), value, ZERO), factor))
        return add(*parts)

    def exists(self, branches: list[Rows]) -> Term:
        parts = []
        for tests, rows in map(_hoisted, branches):
            rows.values = ()
            parts.append(all_of([*tests, holds(closed("exists", [rows])) if rows.tables or rows.weights else TRUE]))
        return any_of(parts)

    def other(self, function: str, branches: list[Rows]) -> Term:
        if not branches:
            return NULL
        if len(branches) > 1 or function not in ("only", "min", "max"):
            return closed(function, branches)
        tests, rows = _hoisted(branches[0])
        (value,) = rows.values
        if value.atoms.isdisjoint(rows.tables):
            needless = set(_true_unless_null(value))
            return when(all_of(part for part in conjuncts(self.exists(branches)) if part not in needless), value, NULL)
        return when(all_of(tests), closed(function, [rows]), NULL)


def _true_unless_null(value: Term) -> Iterator[Term]:
    """Tests that need no stating, because the value is NULL wherever they fail."""
    if value.op == "lookup":
        yield holds(value.data[0].found(value.args))
    for arg in value.args if value.op in ("lookup", "poly", "call", "trunc") else ():
        yield from conjuncts(negate(same(arg, NULL)))
        yield from _true_unless_null(arg)


def _undisguised(value: Term) -> Term:
    """Casting to text keeps different values apart."""
    return value.args[0] if value.op == "call" and value.data == "text" else value


def _hoisted(rows: Rows) -> tuple[list[Term], Rows]:
    """Takes out the tests that read only the outer query."""
    rows = rows.copy()
    outer = [
        each for each in rows.conditions if each.term.op not in WEIGHTS and each.term.atoms.isdisjoint(rows.tables)
    ]
    rows.conditions = [each for each in rows.conditions if each not in outer]
    return [each.term for each in outer], rows


def closed(function: str, branches: list[Rows]) -> Term:
    """An aggregate as a term whose arguments are all that it reads from outside."""
    outside: dict[Term, Term] = {}
    opened = []
    for rows in branches:

        def abstracted(term: Term, own: frozenset[str] = frozenset(rows.tables)) -> Term | None:
            if term.atoms <= own:
                return term
            if term.op in (*FORMULAS, *WEIGHTS, "same", "linear") or term.atoms & own:
                return None
            return outside.setdefault(term, param(f"*{len(outside)}", term.kind))

        opened.append(rows.copy())
        opened[-1].rewrite(rewriter(abstracted))
    values = {leaf.data[0]: term for term, leaf in outside.items()}
    order = canonical_order(sorted(values, key=lambda atom: outline(values[atom], {})), opened)
    names = {atom: f"@{at}" for at, atom in enumerate(order)}
    body = Body(function, (Branch(rows.renamed(table_labels(rows) | names)) for rows in opened))
    kinds = {rows.values[0].kind for rows in branches if rows.values}
    if function == TOTAL:
        whole = all(rows.values[0].whole and type(rows.factor) is int for rows in branches)
        kind = "int" if whole else "number"
    else:
        kind = (
            "bool"
            if function == "exists"
            else kinds.pop()
            if function in ("only", "min", "max") and len(kinds) == 1
            else ""
        )
    return Term("sub", tuple(values[atom] for atom in order), body, kind, function in (TOTAL, "exists"))
