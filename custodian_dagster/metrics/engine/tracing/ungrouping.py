"""Opens a GROUP BY that lies beneath an aggregate: as a roll-up, as a lookup, or as rows that each count a share."""

from custodian_dagster.metrics.engine.algebra.builders import equated, fixed_value, holds, not_null, when
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO, monomials, multiply
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter
from custodian_dagster.metrics.engine.algebra.terms import NULL, TRUE, Term, col, walk
from custodian_dagster.metrics.engine.planning.plan import Aggregate, Condition, Group, Output, Role, Select, Window
from custodian_dagster.metrics.engine.tracing.rows import IGNORES_REPEATS, TOTAL, WEIGHTS, Rows
from custodian_dagster.metrics.engine.tracing.unfolding import Over, Through, Unfolder


def _single_row(aggregate: Aggregate, through: Through) -> Term | None:
    """An aggregate over a group that has one row."""
    value = when(through(aggregate.where), through(aggregate.args[0]), NULL) if aggregate.args else NULL
    if aggregate.function == "count" and len(aggregate.args) == 1:
        return when(not_null(value), ONE, ZERO)
    return value if aggregate.function in ("sum", "min", "max", "any_value", "anyvalue") else None


def _grouped(group: Group, name: str, keys: dict[str, Term]) -> Term:
    """One of a group's aggregates, or with no name whether the group exists, for the given keys."""
    by = [group.by[key] for key in keys]
    aggregate = group.aggregates.get(name)
    if aggregate:
        function, distinct = aggregate.function, aggregate.distinct
        args = [when(aggregate.where, arg, NULL) for arg in aggregate.args]
        if len(args) > 1:
            args = [*aggregate.args, when(aggregate.where, ONE, NULL)]
    else:
        function, distinct, args = ("only", False, [group.key(name)]) if name else ("exists", False, [])
    window = Term("window", (*by, *args), Window(function, len(by), (), "all", distinct))
    over = Over(group.rows, window, aggregate.site if aggregate else group.site)
    return Term("over", tuple(keys.values()), over, "bool" if not name else "", function in ("count", "exists"))


def _narrowed(group: Group, rows: Rows, atom: str, function: str) -> Group:
    """The group with the tests of its keys moved beneath it, where they mean the same."""

    def reads_keys(term: Term) -> bool:
        names = [part.data[1] for part in walk(term) if part.op == "col"]
        return term.atoms == {atom} and not term.untraced and term.op not in WEIGHTS and set(names) <= group.by.keys()

    moved = [each for each in rows.conditions if reads_keys(each.term)]
    rows.conditions = [each for each in rows.conditions if not reads_keys(each.term)]
    if function == TOTAL and reads_keys(rows.values[0]):
        moved.append(Condition(not_null(rows.values[0]), Role.NULL_ARGUMENT, group.site))
    if not moved:
        return group
    beneath = leaf_rewriter([atom], lambda leaf: group.by[leaf.data[1]])
    conditions = [*group.rows.conditions, *(each._replace(term=beneath(each.term)) for each in moved)]
    return Group(Select(group.rows.sources, conditions), group.by, group.site)


class Ungrouper(Unfolder):
    def distinct_keys(self, group: Group, role: Role) -> list[Rows]:
        raise NotImplementedError

    def ungroup(self, rows: Rows, atom: str) -> Through:
        """Replaces each group by its rows. An aggregate that is still read becomes a window over the group."""
        group = rows.pending.pop(atom)
        assert isinstance(group, Group)
        through, _ = self.enter(rows, group.rows, atom)

        def column(leaf: Term) -> Term:
            name = leaf.data[1]
            if name not in group.aggregates:
                return through(group.key(name))
            single = _single_row(group.aggregates[name], through) if group.one_row_each else None
            return single or _grouped(group, name, {key: through(term) for key, term in group.by.items()})

        rows.rewrite(leaf_rewriter([atom], column))
        return through

    def aggregate_directly(self, rows: Rows, atom: str, aggregate: Aggregate) -> tuple[Term, ...]:
        """Opens a group down to the rows of one of its aggregates, and returns that aggregate's arguments."""
        through = self.ungroup(rows, atom)
        rows.require(through(aggregate.where), Role.FILTER, aggregate.site)
        rows.trail += (Output(Term("aggregate", aggregate.args, aggregate.written), aggregate.site),)
        rows.averaged = aggregate.written == "avg"
        return tuple(map(through, aggregate.args))

    def open_group(self, rows: Rows, atom: str, function: str) -> list[Rows]:
        group = rows.pending[atom]
        assert isinstance(group, Group)
        factors = next(iter(monomials(rows.values[0]))) if function == TOTAL else rows.values[:1]
        rolls_up = {TOTAL: ("sum", "count"), "min": ("min",), "max": ("max",)}.get(function, ())
        for factor in factors:
            aggregate = group.aggregates.get(factor.data[1]) if factor.op == "col" and factor.data[0] == atom else None
            if aggregate and aggregate.function in rolls_up and factors.count(factor) == 1:
                rows.values = (multiply(*(each for each in factors if each != factor)),)
                rows.conditions = [each for each in rows.conditions if each.term != not_null(factor)]
                if aggregate.distinct and not (self.folder.for_proof and group.one_row_each):
                    return self._open_distinct(rows, atom, aggregate)
                args = self.aggregate_directly(rows, atom, aggregate)
                if function != TOTAL or aggregate.function == "count":
                    rows.require(not_null(args[0]), Role.NULL_ARGUMENT, aggregate.site)
                if aggregate.function != "count":
                    rows.values = (multiply(rows.values[0], args[0]),)
                return [rows]
        if group.one_row_each or (group.by and function in IGNORES_REPEATS and function != "only"):
            self._ungroup_ignoring_repeats(rows, atom, group)
            return [rows]
        if self._look_up_group(rows, atom, function):
            return [rows]
        measured = any(
            term.op == "col" and term.data[0] == atom and term.data[1] in group.aggregates
            for term in walk(*rows.values)
        )
        regrouped = group.aggregates and (
            measured or rows.values == (ONE,) or any(value.untraced for value in rows.values)
        )
        role = Role.GROUPING if regrouped else Role.DEDUPLICATION
        return self._merge_group(rows, atom, _narrowed(group, rows, atom, function), role)

    def _ungroup_ignoring_repeats(self, rows: Rows, atom: str, group: Group) -> None:
        """A group whose SUM is not NULL is reached through one of the rows that it adds up."""
        present = {
            not_null(col(atom, name)): each
            for name, each in group.aggregates.items()
            if each.function in ("sum", "min", "max")
        }
        asked = next((each for each in rows.conditions if each.term in present), None)
        rows.conditions = [each for each in rows.conditions if not asked or each.term != asked.term]
        through = self.ungroup(rows, atom)
        if asked:
            aggregate = present[asked.term]
            rows.require(through(aggregate.where), Role.FILTER, aggregate.site)
            rows.require(not_null(through(aggregate.args[0])), asked.role, asked.site)

    def _open_distinct(self, rows: Rows, atom: str, aggregate: Aggregate) -> list[Rows]:
        """Adding up distinct counts is counting the groups of a finer grouping."""
        group = rows.pending[atom]
        assert isinstance(group, Group)
        present = not_null(aggregate.args[0]) if len(aggregate.args) == 1 else TRUE
        narrowed = [
            Condition(aggregate.where, Role.FILTER, aggregate.site),
            Condition(present, Role.NULL_ARGUMENT, aggregate.site),
        ]
        extra = {f"distinct {at}": arg for at, arg in enumerate(aggregate.args)}
        finer = Group(Select(group.rows.sources, [*group.rows.conditions, *narrowed]), group.by | extra, aggregate.site)
        if aggregate.function == "sum":
            rows.values = (multiply(rows.values[0], col(atom, "distinct 0")),)
        rows.trail += (Output(Term("aggregate", aggregate.args, aggregate.written), aggregate.site),)
        return self._merge_group(rows, atom, finer, Role.DISTINCT_ARGUMENT)

    def _merge_group(self, rows: Rows, atom: str, by: Group, role: Role) -> list[Rows]:
        """Replaces each group by its rows, each with its share of one."""
        group = rows.pending.pop(atom)
        assert isinstance(group, Group)
        result = []
        for inner in map(self.folder.fresh_copy, self.distinct_keys(by, role)):
            keys = dict(zip(by.by, inner.values, strict=True))

            def column(leaf: Term, keys: dict[str, Term] = keys) -> Term:
                return keys.get(leaf.data[1]) or _grouped(group, leaf.data[1], {key: keys[key] for key in group.by})

            result.append(piece := rows.copy())
            piece.tables.update(inner.tables)
            piece.sites = inner.sites | piece.sites
            piece.conditions += inner.conditions
            piece.driver = inner.driver if piece.driver == atom else piece.driver
            piece.rewrite(leaf_rewriter([atom], column))
        return result

    def _look_up_group(self, rows: Rows, atom: str, function: str) -> bool:
        """A group whose keys the conditions all fix is no table of its own: its aggregates become subqueries."""
        group = rows.pending[atom]
        assert isinstance(group, Group)
        keys: dict[str, Term] = {}
        link = None
        for condition in rows.conditions:
            sides = equated(condition.term)
            pairs = [sides, sides[::-1]] if sides else []
            if (value := fixed_value(condition.term)) is not None:
                pairs = [(condition.term.args[0], value)]
            for one, other in pairs:
                if one.op == "col" and one.data[0] == atom and one.data[1] in group.by and atom not in other.atoms:
                    keys.setdefault(one.data[1], other)
                    link = condition if sides or not link else link
        if group.by.keys() - keys.keys() - group.constants:
            return False
        keys = {name: keys[name] for name in group.by if name in keys}
        (value, *_) = rows.values or (ONE,)
        read = group.aggregates.get(value.data[1]) if value.op == "col" and value.data[0] == atom else None
        null_if_absent = function == "only" and read and read.function in ("sum", "min", "max")
        del rows.pending[atom]
        rows.rewrite(leaf_rewriter([atom], lambda leaf: keys.get(leaf.data[1]) or _grouped(group, leaf.data[1], keys)))
        if group.by and not null_if_absent:
            exists = holds(_grouped(group, "", keys))
            rows.require(exists, link.role if link else Role.JOIN, link.site if link else group.site)
        return True
