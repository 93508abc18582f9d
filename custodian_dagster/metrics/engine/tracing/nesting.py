"""Traces aggregates: the metric's own, and those of subqueries, windows and outer joins, each once."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from custodian_dagster.metrics.engine.algebra.builders import (
    at_most_one,
    compare,
    is_null,
    is_zero,
    not_null,
    same,
    weight,
    when,
)
from custodian_dagster.metrics.engine.algebra.connectives import all_of, and_, or_
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO, add, monomials, scale
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter, rewriter
from custodian_dagster.metrics.engine.algebra.solver import implies
from custodian_dagster.metrics.engine.algebra.terms import (
    FALSE,
    LEAVES,
    NULL,
    UNTRACED,
    Opaque,
    Term,
    at_most,
    col,
    digest,
    param,
    walk,
)
from custodian_dagster.metrics.engine.inputs import Limits, TooComplex
from custodian_dagster.metrics.engine.planning.plan import (
    Export,
    Group,
    Node,
    Output,
    Role,
    Site,
    Source,
    Stored,
    Window,
)
from custodian_dagster.metrics.engine.planning.uniqueness import keeps_first
from custodian_dagster.metrics.engine.tracing.folding import closed
from custodian_dagster.metrics.engine.tracing.laws import Laws
from custodian_dagster.metrics.engine.tracing.rows import TOTAL, WEIGHTS, Rows
from custodian_dagster.metrics.engine.tracing.unfolding import Over
from custodian_dagster.metrics.engine.tracing.ungrouping import Ungrouper

MAX_NESTING = 24
RANKS = ("row_number", "rank", "dense_rank")
SKIP_NULLS = ("sum", "count", "min", "max", "median", "stddev", "variance", "approxdistinct", "percentile", "var_pop")
_POSITIONAL = ("lag", "lead", "first_value", "last_value", "nth_value", "ntile", "percent_rank", "cume_dist", "?")


def _precedes(theirs: list[Term], own: list[Term], order: tuple[tuple[bool, bool], ...]) -> Term:
    result = FALSE
    for one, other, (descending, nulls_first) in reversed(list(zip(theirs, own, order, strict=True))):
        by_null = and_(is_null(one), not_null(other)) if nulls_first else and_(not_null(one), is_null(other))
        result = or_(compare(">" if descending else "<", one, other), by_null, and_(same(one, other), result))
    return result


class Tracer(Ungrouper):
    def __init__(
        self,
        limits: Limits,
        *,
        exact: bool = False,
        frozen: dict[Node, Stored] | None = None,
        for_proof: bool = False,
        laws: Laws | None = None,
    ) -> None:
        """`for_proof` allows rewritings that would confuse an explanation.

        A keep-first-row step becomes a DISTINCT where it can, and a column that a condition fixes becomes a constant.
        """
        super().__init__(limits, exact=exact, frozen=frozen, laws=laws)
        self.folder.for_proof = for_proof
        self._terms: dict[Hashable, Term] = {}
        self._groups: dict[Hashable, list[Rows]] = {}
        self._sealed: dict[Node, Stored] = {}
        self._depth = 0

    def solve(self, starts: list[Rows], function: str) -> list[Rows]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise TooComplex(f"nests more than {MAX_NESTING} subqueries, windows and outer joins")
        branches = super().solve(starts, function)
        self._depth -= 1
        return branches

    def branches(self, function: str, starts: list[Rows], site: Site, *, distinct: bool = False) -> list[Rows]:
        """The rows under an aggregate. Those of a sum or count are to be totalled."""
        starts = [rows.copy() for rows in starts]
        for rows in starts:
            rows.trail = rows.trail or (Output(ONE, site),)
            if function.startswith(SKIP_NULLS) and (function != "sum" or distinct) and (len(rows.values) == 1):
                rows.require(not_null(rows.values[0]), Role.NULL_ARGUMENT, site)
        if distinct:
            found = self.folder.deduplicated(self.solve(starts, "distinct"), Role.DISTINCT_ARGUMENT, site)
            for rows in (*found, *filter(None, (each.written for each in found))):
                rows.values = (ONE,) if function == "count" else rows.values
            if function == "sum" and any(rows.values[0].op in ("poly", "if") for rows in found):
                return self.solve([replace(rows, written=None) for rows in found], TOTAL)
            return found
        if function == "count":
            starts = [replace(rows, values=(ONE,)) for rows in starts]
        return self.solve(starts, TOTAL if function in ("sum", "count") else function)

    def any_value(self, starts: list[Rows], site: Site) -> list[Rows]:
        """The rows that keep a sum from being NULL."""
        starts = [rows.copy() for rows in starts]
        for rows in starts:
            rows.require(not_null(rows.values[0]), Role.NULL_ARGUMENT, site)
            rows.values = ()
        return self.solve(starts, "exists")

    def aggregate(self, function: str, rows: Rows, site: Site, *, distinct: bool = False, own: bool = False) -> Term:
        """A nested aggregate, with SQL's own answer over no rows."""
        branches = self.branches(function, [rows], site, distinct=distinct)
        if function == "count":
            return self.folder.total(branches, has_own_row=own)
        if function == "sum":
            return when(self.folder.exists(self.any_value([rows], site)), self.folder.total(branches), NULL)
        if function == "exists":
            return when(self.folder.exists(branches), ONE, ZERO)
        return self.folder.other(function, branches)

    def outermost(self, function: str, starts: list[Rows], site: Site, *, distinct: bool) -> Term:
        """One of the metric's own aggregates. A sum over no rows is 0."""
        branches = self.branches(function, starts, site, distinct=distinct)
        if function in ("sum", "count"):
            return closed(TOTAL, branches)
        if function in ("min", "max") and len(branches) == 1 and branches[0].values[0].op == "poly":
            (rows,) = branches
            (factors, factor), *others = monomials(rows.values[0]).items() or [((), 0)]
            if not others and len(factors) == 1:
                # MAX(x / 100) is MAX(x) / 100.
                function = function if factor > 0 else {"min": "max", "max": "min"}[function]
                return scale(closed(function, [replace(rows, values=factors, written=None)]), factor)
        return closed(function, branches)

    def _once(self, key: Hashable, outer: tuple[Term, ...], trace: Callable[[list[Term]], Term]) -> Term:
        """Traces with stand-ins for the outer values, so that the result serves every use."""
        stand_ins = [param(f"?{at}", term.kind, term.not_null) if term.atoms else term for at, term in enumerate(outer)]
        key = key, *stand_ins, *self.borrowed.values()
        if key not in self._terms:
            self._terms[key] = trace(stand_ins)
        values = {f"?{at}": term for at, term in enumerate(outer)}
        return leaf_rewriter(values, lambda leaf: values[leaf.data[0]])(self._terms[key])

    def trace_nested(self, rows: Rows) -> bool:
        if not any(term.untraced for term in rows.terms()):
            return False
        conditions, rows.conditions = rows.conditions, []
        for term, role, site in conditions:
            over = term.args[0] if keeps_first(term) else NULL
            if over.op == "over" and over.data.window.data.function in RANKS:
                window = over.data.window.data
                role = Role.DEDUPLICATION if window.partition else role
                others = [each.term for each in conditions if each.term != term]
                if self.folder.for_proof and (share := self._share_of_partition(over, rows, others)) is not None:
                    rows.require(share, role, site)
                    continue
                rows.require(is_zero(self._window(over, "earlier")), role, site)
                if window.function == "row_number":
                    rows.require(weight("pick", self._window(over, "tied")), role, site)
            else:
                rows.require(term, role, site)

        def traced(term: Term) -> Term | None:
            if term.op not in UNTRACED:
                return None if term.untraced else term
            term = Term(term.op, tuple(map(change, term.args)), term.data)
            return self._subquery(term, rows) if term.op == "subquery" else self._over(term)

        change = rewriter(traced)
        rows.rewrite(change)
        return True

    def _share_of_partition(self, over: Term, rows: Rows, tests: list[Term]) -> Term | None:
        """Where only the partition's columns are read, it does not matter which row is kept: that is a DISTINCT."""
        window: Window = over.data.window.data
        keys = over.args[: window.partition]
        if window.function != "row_number" or not keys or len(rows.tables) != 1 or rows.outer:
            return None

        def reads_only_keys(term: Term) -> bool:
            return term in keys or (term.op != "field" and not term.untraced and all(map(reads_only_keys, term.args)))

        if any(each.untraced or each.op in WEIGHTS for each in (*tests, *keys)):
            return None
        if not all(map(reads_only_keys, rows.values)):
            return None
        unordered = Term("window", over.data.window.args[: len(keys)], window._replace(order=()))
        peers = self._window(Term("over", keys, replace(over.data, window=unordered)), "tied")
        if peers.op != "sub" or len(peers.data.branches) != 1:
            return None
        (branch,) = peers.data.branches
        if list(branch.rows.tables.values()) != list(rows.tables.values()) or branch.rows.weights:
            return None
        # A test that every row of the partition has passed already cannot tell them apart.
        passed = self.folder.opened(peers, branch, dict(zip(branch.rows.tables, rows.tables, strict=True))).formula()
        return weight("share", peers) if all(reads_only_keys(each) or implies(passed, each) for each in tests) else None

    def _subquery(self, term: Term, around: Rows) -> Term:
        node, column, parameters = term.data

        def trace(_: list[Term]) -> Term:
            site = next(iter(around.sites.values()))
            rows, atom = self.start(node, site)
            rows.values = (col(atom, column),) if column else ()
            return self.aggregate("only" if column else "exists", rows, site)

        values = {leaf.data[0]: value for leaf, value in zip(parameters, term.args, strict=True)}
        outside = self.borrowed
        typed = {
            atom: param(atom, value.kind, self.laws.never_null(value, around)) if value.atoms else value
            for atom, value in values.items()
        }
        self.borrowed = outside | typed
        traced = self._once((node, column), (), trace)
        self.borrowed = outside
        return leaf_rewriter(values, lambda leaf: values[leaf.data[0]])(traced)

    def _over(self, term: Term) -> Term:
        window: Window = term.data.window.data
        if window.function == "dense_rank":
            return add(self._window(term, "earlier values"), ONE)
        if window.function in RANKS:
            earlier = self._window(term, "earlier")
            tied = self._window(term, "tied") if window.function == "row_number" else ONE
            return add(earlier, ONE) if at_most_one(tied) else Term("row_number", (earlier, tied), None, "int", True)
        if window.frame in ("all", "running") and not (window.order and window.function.startswith(_POSITIONAL)):
            return self._window(term, window.frame)
        name = f"{window.function} over {window.order} {window.frame} {window.distinct}"
        args = (self._window(term, "listed"), *term.args[window.partition :])
        return Term("opaque", args, Opaque(name, "function" if name[0] == "?" else "builtin"))

    def _window(self, term: Term, which: str) -> Term:
        """An aggregate over the part of a row's partition that `which` names."""
        over: Over = term.data
        window: Window = over.window.data
        split, end = window.partition, window.partition + len(window.order)

        def trace(own: list[Term]) -> Term:
            rows = Rows()
            through, _ = self.enter(rows, over.rows)
            theirs = list(map(through, over.window.args))
            shared = end if which == "tied" else split
            rows.require(all_of(map(same, theirs[:shared], own)), Role.GROUPING, over.site)
            ordered = theirs[split:end], own[split:end]
            if which.startswith("earlier"):
                rows.require(_precedes(*ordered, window.order), Role.GROUPING, over.site)
            elif which == "running":
                tied = all_of(map(same, *ordered))
                rows.require(or_(_precedes(*ordered, window.order), tied), Role.GROUPING, over.site)
            if which in ("all", "running"):
                rows.values = tuple(theirs[end:])
                if window.function == "count" and len(rows.values) > 1:
                    rows.require(not_null(rows.values[-1]), Role.FILTER, over.site)
                return self.aggregate(window.function, rows, over.site, distinct=window.distinct)
            if which == "listed":
                rows.values = tuple(theirs[split:])
                return self.aggregate("listed", rows, over.site)
            rows.values = (*ordered[0], ONE) if which == "earlier values" else (ONE,)
            return self.aggregate("count", rows, over.site, distinct=which == "earlier values", own=which == "tied")

        return self._once((over.rows, over.window, which), term.args, trace)

    def matches(self, source: Source) -> Term:
        """How many rows a LEFT JOIN matches. A relation too involved to tell is taken as a table with no known key."""
        if source.node not in self._sealed:
            depth, borrowed = self._depth, self.borrowed
            try:
                with at_most(self.limits.rewritings // 15):
                    return self.joined("count", source)
            except TooComplex:
                if borrowed:
                    raise
                self._depth, self.borrowed = depth, borrowed
            node, join = source.node, source.site.fragment()
            label = (
                node.model if isinstance(node, Export) else f"the relation in `{join.sql.partition(' ON ')[0][:80]}`"
            )
            name = digest(node.model if isinstance(node, Export) else f"{join}{list(node.types)}")
            self._sealed[node] = Stored(name, dict(node.types), label=label)
        return self.joined("count", replace(source, node=self._sealed[source.node]))

    def joined(self, function: str, source: Source, name: str = "") -> Term:
        """An aggregate over the rows that a LEFT JOIN matches."""
        outer = tuple(term for term in walk(source.on) if term.op in LEAVES and term.data[0] != source.atom)

        def condition(atom: str, stand_ins: list[Term]) -> Term:
            values = dict(zip(outer, stand_ins, strict=True))
            return leaf_rewriter(source.on.atoms, lambda leaf: values.get(leaf) or col(atom, leaf.data[1]))(source.on)

        def trace(stand_ins: list[Term]) -> Term:
            rows, atom = self.start(source.node, source.site)
            rows.require(condition(atom, stand_ins), Role.JOIN, source.site)
            rows.values = (col(atom, name),) if name else (ONE,) if function == "count" else ()
            return self.aggregate(function, rows, source.site)

        on = condition("joined", [param(f"?{at}") for at in range(len(outer))])
        return self._once((source.node, on, function, name), outer, trace)

    def distinct_keys(self, group: Group, role: Role) -> list[Rows]:
        if (key := (group, role, *self.borrowed.values())) not in self._groups:
            rows = Rows()
            through, _ = self.enter(rows, group.rows)
            rows.values = tuple(map(through, group.by.values()))
            self._groups[key] = self.folder.deduplicated(self.solve([rows], "distinct"), role, group.site)
        return self._groups[key]
