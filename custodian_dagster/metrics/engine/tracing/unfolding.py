"""Traces rows through plan steps down to base tables, opening only what the aggregate needs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from custodian_dagster.metrics.engine.algebra.builders import at_most_one, equated, is_zero, not_null, weight
from custodian_dagster.metrics.engine.algebra.connectives import all_of, and_, conjuncts, negate
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO, monomials, multiply, operands
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter, rewriter
from custodian_dagster.metrics.engine.algebra.solver import possible, tests_in
from custodian_dagster.metrics.engine.algebra.terms import FALSE, NULL, Term, col, walk
from custodian_dagster.metrics.engine.algebra.valuesets import ONLY_NULL, tidy
from custodian_dagster.metrics.engine.inputs import Limits, TooComplex
from custodian_dagster.metrics.engine.planning.plan import (
    Export,
    Group,
    Node,
    Role,
    Select,
    Site,
    Source,
    Stored,
    Union,
)
from custodian_dagster.metrics.engine.tracing.equalities import use_constants
from custodian_dagster.metrics.engine.tracing.folding import Folder
from custodian_dagster.metrics.engine.tracing.laws import Laws
from custodian_dagster.metrics.engine.tracing.rows import IGNORES_REPEATS, TOTAL, Rows

Through = Callable[[Term], Term]


@dataclass(frozen=True)
class Over:
    """The data of an `over` term: a window over the rows of a step. The term's arguments are the row's own keys."""

    rows: Select
    window: Term
    site: Site

    def __repr__(self) -> str:
        return f"{self.rows!r}{self.window.id}"


def is_fine_rounding(term: Term) -> bool:
    return term.op == "call" and term.data == "round" and term.args[1].data >= 2


def without_fine_rounding(term: Term) -> Term:
    change: Through = rewriter(lambda part: change(part.args[0]) if is_fine_rounding(part) else None)
    return change(term)


class Unfolder:
    """`ungrouping.Ungrouper` adds GROUP BY to this, and `nesting.Tracer` adds nested queries."""

    def __init__(
        self, limits: Limits, *, exact: bool, frozen: dict[Node, Stored] | None = None, laws: Laws | None = None
    ) -> None:
        self.limits, self.exact, self.frozen, self.laws = limits, exact, frozen or {}, laws or Laws()
        self.folder = Folder(self.laws)
        self.steps = 0
        self.roundings: list[Site] = []
        """Where rounding to cents or finer was passed over, unless `exact`."""
        self.stored: dict[str, Stored] = {}
        self.keyed: dict[Export, None] = {}
        self.possible_aggregates: set[str] = set()
        self.borrowed: dict[str, Term] = {}
        """What is known of the outer values of the correlated subqueries that are being traced."""

    def trace_nested(self, rows: Rows) -> bool:
        raise NotImplementedError

    def joined(self, function: str, source: Source, name: str = "") -> Term:
        raise NotImplementedError

    def matches(self, source: Source) -> Term:
        raise NotImplementedError

    def open_group(self, rows: Rows, atom: str, function: str) -> list[Rows]:
        raise NotImplementedError

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.limits.steps:
            raise TooComplex(f"takes more than {self.limits.steps:,} steps to trace")

    def start(self, node: Node, site: Site) -> tuple[Rows, str]:
        atom = self.folder.fresh()
        return Rows(pending={atom: node}, sites={atom: site}, driver=atom), atom

    def solve(self, starts: list[Rows], function: str) -> list[Rows]:
        """Branches of base tables which together give the same aggregate."""
        finished: list[Rows] = []
        work = starts[::-1]
        while work:
            if len(work) + len(finished) > self.limits.branches:
                raise TooComplex(f"splits into more than {self.limits.branches} branches")
            rows = work.pop()
            self.spend(1 + len(rows.conditions) // 4)
            following = self._advance(rows, function)
            if following is not None:
                work += following[::-1]
            elif done := self._finish(rows, function):
                finished.append(done)
        return self.folder.merged(finished) if function in IGNORES_REPEATS else finished

    def _finish(self, rows: Rows, function: str) -> Rows | None:
        self.spend(len(rows.conditions) * (1 + len(rows.tables)))
        if function == TOTAL and rows.trail and (site := rows.trail[-1].site):
            rows.require(not_null(rows.values[0]), Role.NULL_ARGUMENT, site)
        return self.folder.finish(rows, function)

    def _advance(self, rows: Rows, function: str) -> list[Rows] | None:
        """One step. None once nothing is left to open."""
        while atom := next((atom for atom, node in rows.pending.items() if not isinstance(node, Group | Union)), None):
            self.open(rows, atom)
            self._drop_unused_joins(rows, function)
        if rows.formula() == FALSE:
            return []
        if not self.exact and any(map(is_fine_rounding, walk(*rows.values))):
            self.roundings += [
                each.site for each in rows.trail if each.site and any(map(is_fine_rounding, walk(each.term)))
            ]
            self.roundings += [] if self.roundings else [each.site for each in rows.trail[:1] if each.site]
            rows.values = tuple(map(without_fine_rounding, rows.values))
        if self.folder.for_proof and use_constants(rows):
            return [rows]
        if function == TOTAL and (pieces := self._pieces(rows)) is not None:
            return pieces
        if self._promote_any(rows, function):
            return [rows]
        if rows.pending:
            valued = {atom for value in rows.values for atom in value.atoms}
            atom = min(rows.pending, key=lambda atom: atom not in valued)
            node = rows.pending[atom]
            if isinstance(node, Union):
                return [self.choose(rows.copy(), atom, at)[0] for at in range(len(node.inputs))]
            return self.open_group(rows, atom, function)
        if self.trace_nested(rows):
            return [rows]
        if rows.outer:
            return self._resolve_join(rows, function)
        return [rows] if function == TOTAL and self._pull_up_total(rows) else None

    def enter(
        self, rows: Rows, select: Select, parent: str = "", idle: Collection[str] = ()
    ) -> tuple[Through, list[str]]:
        """Adds a step's sources and conditions. Returns what moves its terms here, and its sources' new atoms."""
        atoms = {source.atom: self.folder.fresh() for source in select.sources}
        if select.may_aggregate:
            self.possible_aggregates.add(select.may_aggregate)

        def moved(term: Term) -> Term | None:
            if term.op == "col":
                return col(atoms[term.data[0]], term.data[1])
            if term.op == "window":
                own = term.args[: term.data.partition + len(term.data.order)]
                site = next((each.site for each in select.late if term in walk(each.term)), None)
                site = site or next(
                    (each.site for each in select.outputs.values() if each.site and term in walk(each.term)), None
                )
                over = Over(select, term, site or select.sources[0].site)
                return Term("over", tuple(map(through, own)), over, term.kind, term.not_null)
            if term.op == "param":
                return self.borrowed.get(term.data[0], term)
            return None if term.args else term

        through = rewriter(moved)
        for source in select.sources:
            if source.atom in idle:
                continue
            atom = atoms[source.atom]
            rows.sites[atom] = source.site
            if source.outer:
                rows.outer[atom] = replace(source, atom=atom, on=through(source.on))
            else:
                rows.pending[atom] = source.node
        if rows.driver == parent and atoms:
            rows.driver = next(iter(atoms.values()))
        for condition in select.conditions:
            rows.require(through(condition.term), condition.role, condition.site)
        self.spend(1 + len(select.sources) + len(rows.conditions) // 4)
        return through, list(atoms.values())

    def open(self, rows: Rows, atom: str, *, whole: bool = False) -> list[str]:
        """Opens a model, a table or a SELECT. Unless `whole`, lookups that nothing reads are left out."""
        node = rows.pending.pop(atom)
        while isinstance(node, Export):
            if node.declared:
                self.keyed[node] = None
            node = self.frozen.get(node, node.query)
        if isinstance(node, Stored) and node.written_out and self.folder.for_proof:
            node = node.written_out
        if isinstance(node, Stored):
            table = rows.tables[atom] = self.stored.setdefault(node.name, node)
            rows.sites.setdefault(node.name, rows.sites[atom])
            rows.driver = node.name if rows.driver == atom else rows.driver
            rows.rewrite(leaf_rewriter([atom], lambda leaf: table.field(atom, leaf.data[1])))
            return []
        if not isinstance(node, Select):
            rows.pending[atom] = node
            return []
        select = node
        through, atoms = self.enter(rows, select, atom, () if whole else _idle_lookups(select, rows, atom))
        for condition in select.late:
            rows.require(through(condition.term), condition.role, condition.site)
        used = [select.output(term.data[1]) for term in walk(*rows.values) if term.op == "col" and term.data[0] == atom]
        rows.trail += tuple(each for each in used if each.site and each.term.op != "col")
        rows.rewrite(leaf_rewriter([atom], lambda leaf: through(select.output(leaf.data[1]).term)))
        return atoms

    def choose(self, rows: Rows, atom: str, at: int) -> tuple[Rows, str]:
        """Keeps one input of a union."""
        union = rows.pending[atom]
        assert isinstance(union, Union)
        rows.pending[atom], names = union.inputs[at]

        def column(leaf: Term) -> Term:
            name = names.get(leaf.data[1], leaf.data[1])
            return NULL if name is None else col(atom, name)

        rows.rewrite(leaf_rewriter([atom], column))
        return rows, atom

    def _pieces(self, rows: Rows) -> list[Rows] | None:
        """A sum of sums, or of CASE arms, becomes several sums of plain products."""
        (value,) = rows.values
        if value in (NULL, ZERO):
            return []
        parts = monomials(value)
        site = next(
            (each.site for each in reversed(rows.trail) if each.site and any(t.op == "if" for t in walk(each.term))),
            None,
        )
        site = site or rows.trail[-1].site
        assert site
        factors = next(iter(parts), ())
        pieces = []
        if parts != {factors: 1} or not set(operands(value)) <= {*factors, ONE}:
            for factors, factor in parts.items():
                pieces.append(piece := rows.copy())
                piece.values, piece.factor = (multiply(*factors),), tidy(rows.factor * factor)
                piece.require(
                    all_of(not_null(each) for each in operands(value) if each not in factors), Role.NULL_ARGUMENT, site
                )
            return pieces
        case = next((each for each in factors if each.op == "if"), None)
        if case is None:
            return None
        test, then, otherwise = case.args
        for condition, arm, other in ((test, then, otherwise), (negate(test), otherwise, then)):
            if arm in (NULL, ZERO):
                continue
            pieces.append(piece := rows.copy())
            piece.values = (multiply(*(arm if each == case else each for each in factors)),)
            # The rest of `flag::int` is 0 or NULL. Within an arm of a larger CASE, that is no filter.
            within_arm = any(each.role is Role.CASE_ARM for each in rows.conditions)
            zero = other == ZERO or (other.op == "if" and other.args[1:] == (ZERO, NULL) and not within_arm)
            neutral = other == NULL or (zero and not rows.averaged)
            for part in conjuncts(condition):
                guards_value = all(
                    not each.data.points and each.args[0].atoms and each.args[0] in walk(arm) for each in tests_in(part)
                )
                is_nested = any(each.args[0].op == "sub" for each in tests_in(part)) and arm.op == "sub"
                piece.require(
                    part,
                    Role.NULL_ARGUMENT if guards_value or is_nested else Role.FILTER if neutral else Role.CASE_ARM,
                    site,
                )
        return pieces

    def _pull_up_total(self, rows: Rows) -> bool:
        """A sum of nested sums is one sum over the join."""
        (factors,) = monomials(rows.values[0])
        for sub in factors:
            if sub.op == "sub" and sub.data.function == TOTAL and factors.count(sub) == 1:
                (branch,) = sub.data.branches
                if not any(table in rows.tables.values() for table in branch.rows.tables.values()):
                    inner = self.folder.opened(sub, branch)
                    rows.tables.update(inner.tables)
                    rows.sites = inner.sites | rows.sites
                    rows.conditions += [
                        each._replace(role=Role.JOIN)
                        if equated(each.term) and each.term.atoms - inner.tables.keys()
                        else each
                        for each in inner.conditions
                    ]
                    rows.values = (multiply(inner.values[0], *(each for each in factors if each != sub)),)
                    rows.trail += inner.trail
                    rows.driver = inner.driver
                    return True
        return False

    def promote(self, rows: Rows, atom: str) -> None:
        """Makes a LEFT JOIN inner."""
        source = rows.outer.pop(atom)
        rows.pending[atom] = source.node
        parts = conjuncts(source.on)
        linked = {not_null(side) for part in parts for side in equated(part)}
        for part in parts:
            is_link = len(part.atoms) > 1 or any(part in conjuncts(each) for each in linked)
            rows.require(part, Role.OUTER_JOIN if is_link else Role.FILTER, source.site)

    def _promote_any(self, rows: Rows, function: str) -> bool:
        for atom in rows.outer:
            unmatched = leaf_rewriter([atom], lambda _: NULL)
            adds_nothing = function == TOTAL and unmatched(rows.values[0]) in (NULL, ZERO)
            if adds_nothing or all_of(unmatched(test) for test in rows.tests if atom in test.atoms) == FALSE:
                self.promote(rows, atom)
                return True
        return False

    def _drop_unused_joins(self, rows: Rows, function: str) -> None:
        while rows.outer:
            used = {atom for term in rows.values for atom in term.atoms}
            used.update(atom for each in rows.conditions for atom in each.term.atoms)
            used.update(atom for own, source in rows.outer.items() for atom in source.on.atoms if atom != own)
            idle = [
                atom
                for atom, each in rows.outer.items()
                if atom not in used and (each.single or function in IGNORES_REPEATS)
            ]
            if not idle:
                return
            for atom in idle:
                del rows.outer[atom]

    def _resolve_join(self, rows: Rows, function: str) -> list[Rows]:
        """A LEFT JOIN that stays outer becomes lookups, a weight, or its matched and its unmatched rows."""
        self._drop_unused_joins(rows, function)
        needed = {atom for own, source in rows.outer.items() for atom in source.on.atoms if atom != own}
        atom = next((atom for atom in rows.outer if atom not in needed), None)
        if atom is None:
            return [rows]
        source, matched = rows.outer[atom], rows.copy()
        del rows.outer[atom]
        matches = ONE if source.single else self.matches(source)
        if not at_most_one(matches):
            doubtful = _rests_on_keyless_tables(matches)
            is_anti_join = not possible(and_(source.on, *(test for test in rows.tests if atom in test.atoms)))
            if any(atom in term.atoms for term in rows.terms()) and (
                is_anti_join or not doubtful or function in IGNORES_REPEATS
            ):
                asks_absence = any(
                    test.atoms == {atom} and test.op == "in" and test.data == ONLY_NULL for test in rows.tests
                )
                self.promote(matched, atom)
                rows.rewrite(leaf_rewriter([atom], lambda _: NULL))
                absent = is_zero(self.joined("exists", source))
                rows.require(absent, Role.FILTER if is_anti_join or asks_absence else Role.OUTER_JOIN, source.site)
                return [rows] if is_anti_join else [matched, rows]
            rows.require(weight("doubt" if doubtful else "repeat", matches), Role.JOIN, source.site)
        rows.rewrite(leaf_rewriter([atom], lambda leaf: self.joined("only", source, leaf.data[1])))
        return [rows]


def _idle_lookups(select: Select, rows: Rows, atom: str) -> set[str]:
    idle = {source.atom for source in select.sources if source.outer and source.single}
    if idle:
        read = walk(*(term for term in rows.terms() if atom in term.atoms))
        outputs = [select.output(leaf.data[1]) for leaf in read if leaf.op == "col" and leaf.data[0] == atom]
        idle.difference_update(*(each.term.atoms for each in outputs))
        idle.difference_update(*(each.term.atoms for each in (*select.conditions, *select.late)))
        for source in reversed(select.sources):
            if source.atom not in idle:
                idle -= source.on.atoms
    return idle


def _rests_on_keyless_tables(matches: Term) -> bool:
    while matches.op == "if" and matches.args[2] == ZERO:
        matches = matches.args[1]
    if matches.op != "sub":
        return False
    (branch,) = matches.data.branches
    keyless = all(not table.keys for table in branch.rows.tables.values())
    return keyless and all(term.op != "repeat" for term in branch.rows.weights)
