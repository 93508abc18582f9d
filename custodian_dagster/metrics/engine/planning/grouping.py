"""Translates the expressions of a SELECT that has GROUP BY or aggregates."""

from sqlglot import exp

from custodian_dagster.metrics.engine.algebra.builders import not_null
from custodian_dagster.metrics.engine.algebra.connectives import and_
from custodian_dagster.metrics.engine.algebra.polynomials import ZERO
from custodian_dagster.metrics.engine.algebra.terms import NULL, TRUE, col
from custodian_dagster.metrics.engine.planning.expressions import (
    MODIFIERS,
    WHOLE_AVERAGE,
    Translator,
    gives_rows,
    has_aggregate,
    is_aggregate,
    own_parts,
    result_type,
)
from custodian_dagster.metrics.engine.planning.plan import Aggregate, Group, Openness
from custodian_dagster.metrics.engine.planning.predicates import Truth, of_value
from custodian_dagster.metrics.engine.planning.reading import Unreadable
from custodian_dagster.metrics.engine.planning.scalars import quotient
from custodian_dagster.metrics.engine.planning.spellings import respelled
from custodian_dagster.metrics.engine.planning.sqltypes import INT, Type, Typed
from custodian_dagster.metrics.engine.planning.uniqueness import identifies

GROUPED = "g"
"""The atom by which the outputs of a grouped SELECT read its keys and aggregates."""


class GroupedTranslator(Translator):
    """Reads expressions over the groups of a SELECT, adding the aggregates that it meets to the group."""

    def __init__(self, rows: Translator, group: Group) -> None:
        super().__init__(rows.names)
        self.rows, self.group = rows, group
        self._keys = {term: name for name, term in group.by.items()}

    def accepts_alias(self, name: str, tree: exp.Expr) -> bool:
        return True

    def _key(self, node: exp.Expr) -> Typed | None:
        if not self._keys or isinstance(node, exp.Column | exp.Literal | exp.Alias | exp.Paren):
            return None
        for part in node.walk():
            if isinstance(part, exp.Window | exp.Query) or is_aggregate(part):
                return None
        value = self.rows.value(node)
        name = self._keys.get(value.term)
        return Typed(col(GROUPED, name), value.type) if name else None

    def truth(self, node: exp.Expr) -> Truth:
        key = self._key(node)
        return of_value(key.term) if key else super().truth(node)

    def translate(self, node: exp.Expr) -> Typed:
        if isinstance(node, exp.Grouping | exp.GroupingId):
            return Typed(ZERO, INT)  # A plain GROUP BY has no subtotals.
        inner = node
        while isinstance(inner, MODIFIERS):
            inner = inner.this
        if is_aggregate(inner):
            return self._aggregate(node)
        if key := self._key(node):
            return key
        if gives_rows(node):
            raise Unreadable("makes several rows of one group, which is not analysed", "Group in a step of its own.")
        if isinstance(node, exp.Anonymous) and not has_aggregate(node) and not respelled(node):
            columns = [self.rows.value(each).term for each in own_parts(node) if isinstance(each, exp.Column)]
            if any(term.atoms and term not in self._keys for term in columns):
                return self._aggregate(node)
        return super().translate(node)

    def column(self, node: exp.Column) -> Typed:
        name = node.name.lower()
        if not node.table and name not in self.names.expanding and name in self.names.aliases:
            plain = self.rows.find("", name, Openness.CLOSED) or self.rows.find("", name, Openness.OPEN)
            if (not plain or plain.term not in self._keys) and (aliased := self._aliased(name)):
                return aliased
        return super().column(node)

    def find(self, table: str, name: str, openness: Openness) -> Typed | None:
        found = self.rows.find(table, name, openness)
        return found and self.per_group(found, name)

    def per_group(self, value: Typed, name: str) -> Typed:
        if not any(atom[0] == "s" for atom in value.term.atoms):
            return value
        if value.term not in self._keys and self.dialect == "postgres" and self.group.by:
            # Postgres allows a bare column only where the keys determine it.
            self._keys[value.term] = f"k{len(self.group.by)}"
            self.group.by[self._keys[value.term]] = value.term
        if key := self._keys.get(value.term):
            return Typed(col(GROUPED, key), value.type)
        bare = Aggregate("any_value", (value.term,), TRUE, False, "any_value", self.names.planner.place(name))
        return self._added(bare, value.type)

    def _added(self, aggregate: Aggregate, type_: Type) -> Typed:
        known = self.group.aggregates
        name = next((name for name, each in known.items() if each == aggregate), f"a{len(known)}")
        known.setdefault(name, aggregate)
        self.group.types[name] = type_
        return Typed(col(GROUPED, name), type_)

    def _aggregate(self, node: exp.Expr) -> Typed:
        _, name, args, where, distinct = self.rows.unpack(node)
        terms = [each.term for each in args]
        if name == "count rows":
            name = "count"
        elif name in ("count", "sum", "avg", "min", "max"):
            if len(terms) == 1 and terms[0].op == "if" and terms[0].args[2] == NULL:
                where, terms = and_(where, terms[0].args[0]), [terms[0].args[1]]
            if len(terms) > 1:
                where = and_(where, *map(not_null, terms))
        written = "count_distinct" if name == "count" and distinct else name
        if distinct and identifies(self.group.rows, terms) and len(terms) == 1:
            distinct = False
        site = self.names.planner.place(node)

        def added(function: str) -> Typed:
            aggregate = Aggregate(function, tuple(terms), where, distinct, written, site)
            return self._added(aggregate, result_type(function, args, self.dialect))

        if name == "avg":
            total = added("sum")
            return quotient(total, added("count"), typed=self.dialect in WHOLE_AVERAGE)
        return added(name)
