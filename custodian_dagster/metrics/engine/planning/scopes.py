"""Resolves the names in one SELECT to columns of its sources."""

from collections.abc import Callable
from dataclasses import dataclass, field

from custodian_dagster.metrics.engine.algebra.terms import Opaque, Term, col, param
from custodian_dagster.metrics.engine.planning.plan import Node, Openness, Source, Subquery, serial
from custodian_dagster.metrics.engine.planning.sqltypes import UNTYPED, Typed


@dataclass
class Binding:
    """A name of the FROM clause."""

    alias: str
    names: dict[str, None]
    openness: Openness
    read: Callable[[str], Typed]
    source: Source | None = None

    @classmethod
    def of(cls, alias: str, source: Source) -> "Binding":
        types = source.node.types

        def read(name: str) -> Typed:
            return Typed(col(source.atom, name), types.get(name, UNTYPED))

        return cls(alias, dict.fromkeys(types), source.node.openness, read, source)


class Correlation:
    """Collects the outer values that a subquery uses, and stands a parameter in for each."""

    def __init__(self, find: Callable[[str, str, Openness], Typed | None] | None = None) -> None:
        self._find, self._serial = find, serial()
        self._parameters: dict[Term, Term] = {}

    def borrow(self, value: Term) -> Term:
        if value.op == "const":
            return value
        return self._parameters.setdefault(value, param(f"^{self._serial}.{len(self._parameters)}"))

    def find(self, table: str, name: str, openness: Openness) -> Typed | None:
        found = self._find(table, name, openness) if self._find else None
        return found and Typed(self.borrow(found.term), found.type)

    def term(self, node: Node, column: str | None) -> Term:
        data = Subquery(node, column, tuple(self._parameters.values()))
        return Term("subquery", tuple(self._parameters), data, "" if column else "bool", column is None)


@dataclass
class Scope:
    outer: Correlation | None = None
    bindings: list[Binding] = field(default_factory=list)
    merged: dict[str, Typed] = field(default_factory=dict)
    """Columns that USING has merged."""

    def binding(self, alias: str) -> Binding | None:
        return next((each for each in reversed(self.bindings) if each.alias == alias), None)

    def find(self, table: str, name: str, openness: Openness) -> Typed | None:
        """With CLOSED, only listed columns are found; otherwise, those that a source this open may hold."""
        if table:
            binding = self.binding(table)
            if binding and (name in binding.names or binding.openness):
                return binding.read(name)
            return self.outer.find(table, name, openness) if self.outer and not binding else None
        if name in self.merged:
            return self.merged[name]
        holders = [each for each in self.bindings if name in each.names or (openness and each.openness >= openness)]
        if len(holders) > 1:
            return Typed(
                Term("opaque", tuple(each.read(name).term for each in holders), Opaque(name, "ambiguous")), UNTYPED
            )
        if holders:
            return holders[0].read(name)
        # A name belongs to the nearest scope that can hold it.
        if self.outer and (openness or all(each.openness < Openness.OPEN for each in self.bindings)):
            return self.outer.find(table, name, openness)
        return None
