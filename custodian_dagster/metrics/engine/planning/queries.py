"""Plans one model's query: its CTEs, set operations and literal rows, and the relations that it names."""

from collections.abc import Callable

from sqlglot import exp

from custodian_dagster.metrics.engine.algebra.builders import holds, same
from custodian_dagster.metrics.engine.algebra.connectives import and_, negate
from custodian_dagster.metrics.engine.algebra.terms import col, digest
from custodian_dagster.metrics.engine.planning.expressions import Names, Translator
from custodian_dagster.metrics.engine.planning.idioms import MAX_LITERAL_ROWS, continues_union
from custodian_dagster.metrics.engine.planning.plan import (
    Condition,
    Export,
    Node,
    Openness,
    Role,
    Select,
    Site,
    Source,
    Stored,
)
from custodian_dagster.metrics.engine.planning.reading import Place, Unreadable, printed
from custodian_dagster.metrics.engine.planning.scopes import Correlation, Scope
from custodian_dagster.metrics.engine.planning.selects import plan_select
from custodian_dagster.metrics.engine.planning.sqltypes import UNTYPED
from custodian_dagster.metrics.engine.planning.steps import distinct_rows, limited, passing, union_of
from custodian_dagster.metrics.engine.planning.subtotals import as_union
from custodian_dagster.metrics.engine.planning.uniqueness import derive_select

EPHEMERAL_PREFIX = "__dbt__cte__"
_NOT_ANALYSED = {
    "pivots": "PIVOT or UNPIVOT",
    "sample": "a table sample",
    "match": "MATCH_RECOGNIZE",
    "connect": "CONNECT BY",
    "version": "time travel",
    "when": "time travel",
    "changes": "a change feed",
    "prewhere": "PREWHERE",
}


def relation_name(table: exp.Table) -> tuple[str, ...]:
    return tuple(piece for part in table.parts for piece in part.name.lower().split("."))


class QueryPlanner:
    def __init__(
        self,
        model: str,
        dialect: str,
        text: str,
        find_relation: Callable[[tuple[str, ...]], Node],
        find_ephemeral: Callable[[str], Node | None],
    ) -> None:
        self.model, self.dialect, self._text = model, dialect, text
        self._find_relation, self._find_ephemeral = find_relation, find_ephemeral
        self._ctes: dict[str, Node] = {}
        self.pasted: list[Node] = []
        """The ephemeral models that the query itself selects from."""

    def place(self, tree: exp.Expr | str, prefix: str = "") -> Site:
        return Place(tree, self.model, self.dialect, prefix)

    def _unreadable(self, tree: exp.Expr, problem: Unreadable) -> Stored:
        """Stands in for a step that is not analysed. Only the very same text gives the same rows."""
        name = digest(self._text + printed(tree, self.dialect))
        table = Stored(name, {}, label=self.model, problem=problem.about(self.model))
        if isinstance(tree, exp.Select) and not tree.is_star:
            table.types = {name.lower(): UNTYPED for name in tree.named_selects}
        return table

    def _series_beneath(self, node: Node) -> str:
        """What a series is built on: another series, or literal rows somewhere in this model."""
        while isinstance(node, Export):
            node = node.query
        return node.name if isinstance(node, Stored) else self._text

    def series_like(self, node: Node, tree: exp.Expr, sources: list[Node]) -> Node:
        series = self.generated(tree, "".join(map(self._series_beneath, sources)))
        series.types, series.openness, series.keys = node.types, node.openness, node.keys
        return series

    def generated(self, tree: exp.Expr, beneath: str = "") -> Node:
        text = printed(tree, self.dialect)
        label = (
            f"{text[:40]} in {self.model}" if isinstance(tree, exp.Func | exp.Unnest) else f"the series in {self.model}"
        )
        table = Stored(f"series {digest(text + beneath)}", {}, label=label)
        if isinstance(tree, exp.Anonymous) and tree.name.lower() not in ("generator", "range"):
            table.problem = Unreadable(
                f"selects from the function {tree.name}, whose body is not known", "Supply its SQL as a model."
            ).about(self.model)
        else:
            table.generated, table.reads_tables = True, False
        return table

    def query(self, tree: exp.Expr, outer: Correlation | None) -> Node:
        visible = self._ctes
        try:
            for clause, what in _NOT_ANALYSED.items():
                if tree.args.get(clause):
                    raise Unreadable(f"uses {what}, which is not analysed", "Write that step as a plain SELECT.")
            self._define_ctes(tree, outer)
            if isinstance(tree, exp.Select):
                return plan_select(self, tree, outer)
            if isinstance(tree, exp.SetOperation):
                return limited(self, self._set_operation(tree, outer), tree)
            if isinstance(tree, exp.Subquery | exp.Paren):
                if isinstance(tree.this, exp.Table | exp.Subquery) and tree.this.args.get("joins"):
                    raise Unreadable("brackets a join in a way that is not analysed", "Write that join as a CTE.")
                return limited(self, self.query(tree.this, outer), tree)
            if isinstance(tree, exp.Values):
                return self._values(tree)
            if isinstance(tree, exp.Table) and tree.name:
                parts = relation_name(tree)
                node = self._ctes.get(parts[0]) if len(parts) == 1 else None
                if node and parts[0].startswith(EPHEMERAL_PREFIX):
                    self.pasted.append(node)
                return node or self._find_relation(parts)
            raise Unreadable(f"selects from {tree.key.upper()}, which is not analysed", "Write it as a plain SELECT.")
        except Unreadable as problem:
            table = self._unreadable(tree, problem)
            if (union := as_union(tree)) and not isinstance(plain := self.query(union, outer), Stored) and not outer:
                table.written_out, table.types = plain, dict.fromkeys(plain.types, UNTYPED)
            return table
        finally:
            self._ctes = visible

    def _define_ctes(self, tree: exp.Expr, outer: Correlation | None) -> None:
        if not (clause := tree.args.get("with_")):
            return
        self._ctes = dict(self._ctes)
        for cte in clause.expressions:
            name = cte.alias.lower()
            node = self._find_ephemeral(name) if name.startswith(EPHEMERAL_PREFIX) else None
            may_recur = clause.args.get("recursive") or self.dialect in ("tsql", "snowflake", "oracle", "sqlite")
            if node is None and may_recur and isinstance(cte.this, exp.SetOperation):
                tables = {relation_name(table) for table in cte.this.expression.find_all(exp.Table)}
                if tables == {(name,)} and not cte.this.this.find(exp.Table):
                    node = self.generated(cte)
                elif (name,) in tables:
                    node = self._unreadable(
                        cte, Unreadable("uses a recursive CTE, which is not analysed", "Store its result as a table.")
                    )
            self._ctes[name] = self.renamed(node or self.query(cte.this, outer), cte.alias_column_names)

    def relation(self, tree: exp.Expr, outer: Correlation | None) -> Node:
        return self.renamed(self.query(tree, outer), tree.alias_column_names)

    def renamed(self, node: Node, names: list[str]) -> Node:
        if not names:
            return node
        select = Select([Source("s0", node, self.place(self.model))], [])
        known = [*node.types, *(f"?{at}" for at in range(len(node.types), len(names)))]
        for at, old in enumerate(known):
            select.put(names[at].lower() if at < len(names) else old, col("s0", old), node.types.get(old, UNTYPED))
        derive_select(select)
        return select

    def _values(self, tree: exp.Values) -> Node:
        if len(tree.expressions) > MAX_LITERAL_ROWS:
            return self.generated(tree)
        translator, rows = Translator(Names(self, Scope())), []
        for row in tree.expressions:
            select = Select([], [])
            for at, cell in enumerate(row.expressions if isinstance(row, exp.Tuple) else [row], 1):
                select.put(f"column{at}", *translator.value(cell))
            derive_select(select)
            rows.append(select)
        return union_of(list(rows), self.place(tree), by_name=False)

    def _set_operation(self, tree: exp.SetOperation, outer: Correlation | None) -> Node:
        distinct, by_name = bool(tree.args.get("distinct")), bool(tree.args.get("by_name"))
        word = tree.key.upper() + ("" if distinct else " ALL")
        site = self.place(tree.expression, f"… {word} ")
        if isinstance(tree, exp.Union):
            parts, rest = [tree.expression], tree.this
            while type(rest) is exp.Union and continues_union(rest, distinct=distinct, by_name=by_name):
                parts.append(rest.expression)
                rest = rest.this
            union = union_of([self.query(part, outer) for part in (rest, *parts[::-1])], site, by_name=by_name)
            return distinct_rows(union, site) if distinct else union
        left, right = self.query(tree.this, outer), self.query(tree.expression, outer)
        mixed = isinstance(tree, exp.Intersect) and isinstance(tree.this, exp.Union | exp.Except)
        if (
            not distinct
            or by_name
            or mixed
            or len(left.types) != len(right.types)
            or Openness.OPEN in (left.openness, right.openness)
        ):
            raise Unreadable(f"uses {word} in a way that is not analysed", "Write it with EXISTS.")
        correlation = Correlation()
        pairs = zip(left.types, right.types, strict=True)
        equal = and_(*(same(correlation.borrow(col("s1", one)), col("s0", other)) for one, other in pairs))
        there = holds(correlation.term(Select([Source("s0", right, site)], [Condition(equal, Role.JOIN, site)]), None))
        kept = passing(left, site, "s1")
        kept.conditions.append(
            Condition(there if isinstance(tree, exp.Intersect) else negate(there), Role.FILTER, site)
        )
        derive_select(kept)
        return distinct_rows(kept, site)
