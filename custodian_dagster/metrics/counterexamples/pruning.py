"""Cuts a qualified query down to what its last SELECT depends on."""

from collections.abc import Mapping, Sequence

from sqlglot import exp
from sqlglot.optimizer.eliminate_ctes import eliminate_ctes
from sqlglot.optimizer.pushdown_projections import pushdown_projections
from sqlglot.optimizer.scope import Scope, traverse_scope

Keys = Mapping[str, Sequence[tuple[str, ...]]]

_MOST_ROUNDS = 4


def without_unused_columns(query: exp.Select) -> exp.Select:
    return eliminate_ctes(pushdown_projections(query))


def with_prunable_unions(query: exp.Query) -> exp.Query:
    """Puts a plain SELECT over each input of a UNION ALL that must keep its columns, or the inputs would not match."""
    for union in list(query.find_all(exp.Union)):
        for branch in () if union.args.get("distinct") else (union.left, union.right):
            inner, names = branch.unnest(), branch.named_selects
            keeps_columns = inner.args.get("distinct") or inner.args.get("order") or _gives_rows(inner)
            if keeps_columns and isinstance(inner, exp.Query) and len(set(names)) == len(names) and not inner.is_star:
                columns = [exp.alias_(exp.column(name, "branch", quoted=True), name, quoted=True) for name in names]
                plain = exp.Select(expressions=columns)
                branch.replace(plain)
                plain.from_(inner.subquery("branch", copy=False), copy=False)
    return query


def _gives_rows(query: exp.Expr) -> bool:
    return isinstance(query, exp.Select) and any(
        output.find(exp.Explode, exp.Inline, exp.Unnest, exp.ExplodingGenerateSeries) for output in query.selects
    )


def without_idle_joins(query: exp.Select, keys: Keys) -> exp.Select:
    """Drops each LEFT JOIN that supplies no column and cannot repeat a row. `keys` are by table or CTE."""
    for _ in range(_MOST_ROUNDS):
        query = without_unused_columns(query)
        uniqueness = _Uniqueness(keys)
        if not sum(_drop_idle_joins(scope, uniqueness) for scope in traverse_scope(query)):
            return query
    return without_unused_columns(query)


def _drop_idle_joins(scope: Scope, uniqueness: "_Uniqueness") -> int:
    select, dropped = scope.expression, 0
    for join in reversed(list(select.args.get("joins") or ())):
        if join.side != "LEFT" or not uniqueness.matches_once(scope, join):
            continue
        inside, own = {id(column) for column in join.find_all(exp.Column)}, (join.alias_or_name, "")
        outside = (node for node in select.iter_expressions() if not isinstance(node, exp.With))
        if not any(c.table in own and id(c) not in inside for node in outside for c in node.find_all(exp.Column)):
            join.pop()
            dropped += 1
    return dropped


def _fixed_columns(condition: exp.Expr, alias: str) -> set[str]:
    """The joined side's columns that the condition pins to one value for each row of the other side."""
    fixed = set()
    for test in condition.flatten() if isinstance(condition, exp.And) else [condition.unnest()]:
        if isinstance(test, exp.EQ):
            for own, other in ((test.this, test.expression), (test.expression, test.this)):
                free = all(column.table != alias for column in other.find_all(exp.Column))
                if isinstance(own, exp.Column) and own.table == alias and free:
                    fixed.add(own.name)
    return fixed


class _Uniqueness:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._known: dict[tuple[int, frozenset[str]], bool] = {}

    def matches_once(self, scope: Scope, join: exp.Join) -> bool:
        """Whether a join gives at most one row for each row to its left, and no other."""
        alias, condition = join.alias_or_name, join.args.get("on")
        if join.side not in ("", "LEFT") or join.kind not in ("", "INNER", "OUTER") or not condition:
            return False
        return alias in scope.sources and self._holds(scope.sources[alias], _fixed_columns(condition, alias))

    def _holds(self, source: Scope | exp.Table, columns: set[str]) -> bool:
        asked = id(source), frozenset(columns)
        if asked not in self._known:
            self._known[asked] = False  # Ends the descent into a recursive CTE.
            self._known[asked] = self._follows(source, columns)
        return self._known[asked]

    def _follows(self, source: Scope | exp.Table, columns: set[str]) -> bool:
        select = source if isinstance(source, exp.Table) else source.expression
        name = source.name if isinstance(source, exp.Table) else select.parent.alias if select.parent else ""
        if any(columns.issuperset(key) for key in self._keys.get(name, ())):
            return True
        if isinstance(source, exp.Table) or not isinstance(select, exp.Select):
            return False
        if _gives_rows(select):
            return False
        values = [output.unalias() for output in select.selects if output.alias_or_name in columns]
        if group := select.args.get("group"):
            return bool(group.expressions) and all(key in values for key in group.expressions) and not _subtotals(group)
        first = select.args["from_"].alias_or_name if select.args.get("from_") else ""
        if select.args.get("laterals") or first not in source.sources:
            return False
        passed_on = {value.name for value in values if isinstance(value, exp.Column) and value.table == first}
        joins = select.args.get("joins") or ()
        return self._holds(source.sources[first], passed_on) and all(self.matches_once(source, each) for each in joins)


def _subtotals(group: exp.Group) -> bool:
    return group.find(exp.Rollup, exp.Cube, exp.GroupingSets) is not None
