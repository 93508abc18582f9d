"""Follows a column's value, and not its filters or joins, through the plan. Each column is visited once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from custodian_dagster.metrics.engine.algebra.builders import not_null
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO
from custodian_dagster.metrics.engine.algebra.terms import NULL, Term
from custodian_dagster.metrics.engine.planning.plan import WHOLE_ROW, Export, Group, Node, Select, Site, Stored, Union
from custodian_dagster.metrics.engine.results import ColumnRef

Column = tuple[Node, str]
_ROWS = "(rows)"
_ROLLS_UP = {"sum": {"sum", "count"}, "min": {"min"}, "max": {"max"}}


@dataclass(frozen=True)
class Trace:
    base_columns: frozenset[tuple[str, str]] = frozenset()
    aggregates: frozenset[str] = frozenset()
    windowed: bool = False
    origin: ColumnRef | None = None
    site: Site | None = None
    """Where the value was last computed, copies aside."""
    rolls_up_by: frozenset[str] = frozenset()
    """The aggregate that the value is, if it is no more than that."""
    is_literal: bool = False
    group: Group | None = None
    """Where it is aggregated, if it is no more than an aggregate."""
    parts: frozenset[ColumnRef] = frozenset()
    """The columns of other models that a UNION in this one stacks to give it."""


def copied(term: Term) -> Term:
    """The term without the rounding and NULL-to-zero wrappers that marts put on a measure."""
    while True:
        if term.op == "call" and term.data == "round":
            term = term.args[0]
        elif term.op == "if" and term.args[2] == ZERO and term.args[0] == not_null(term.args[1]):
            term = term.args[1]
        else:
            return term


def _is_indicator(term: Term) -> bool:
    return term in (ONE, ZERO, NULL) or (term.op == "if" and all(map(_is_indicator, term.args[1:])))


def _value_parts(*roots: Term) -> list[Term]:
    """The parts of a value, without the tests of its CASE expressions or the keys of its windows."""
    seen: dict[Term, None] = {}
    stack = list(roots)
    while stack:
        term = stack.pop()
        if term not in seen:
            seen[term] = None
            if term.op == "window":
                stack += term.args[term.data.partition + len(term.data.order) :]
            elif term.op != "subquery":
                stack += term.args[term.op == "if" :]
    return list(seen)


def _columns_read(select: Select, parts: Iterable[Term]) -> list[Column]:
    nodes = {source.atom: source.node for source in select.sources}
    return [
        (nodes[part.data[0]], part.data[1]) if part.op == "col" else (part.data.node, part.data.column)
        for part in parts
        if part.op == "col" or (part.op == "subquery" and part.data.column)
    ]


class Lineage:
    def __init__(self) -> None:
        self._traces: dict[Column, Trace] = {}

    def of(self, node: Node, name: str) -> Trace:
        stack = [(node, name)]
        while stack:
            column = stack[-1]
            if column in self._traces:
                stack.pop()
                continue
            inputs = inputs_of(*column)
            if missing := [each for each in inputs if each not in self._traces]:
                stack += missing
            else:
                self._traces[column] = self._combine(*column, inputs)
        return self._traces[node, name]

    def _seen_from_below(self, column: Column) -> Trace:
        trace, (node, name) = self._traces[column], column
        if not isinstance(node, Export) or trace.is_literal:
            return trace
        return Trace(
            trace.base_columns,
            trace.aggregates,
            trace.windowed,
            ColumnRef(node.model, name),
            trace.site,
            trace.rolls_up_by,
            group=trace.group,
        )

    def _combine(self, node: Node, name: str, inputs: list[Column]) -> Trace:
        if isinstance(node, Stored):
            return Trace(frozenset([(node.label, WHOLE_ROW if name == _ROWS else name)] if node.reads_tables else []))
        traces = [self._seen_from_below(each) for each in inputs]
        if isinstance(node, Export):
            return traces[0]
        columns = frozenset().union(*(each.base_columns for each in traces))
        aggregates = frozenset().union(*(each.aggregates for each in traces))
        windowed = any(each.windowed for each in traces)
        if isinstance(node, Union) or name == _ROWS:
            real = [each for each in traces if not each.is_literal] or traces or [Trace()]
            agreed = all((each.origin, each.rolls_up_by) == (real[0].origin, real[0].rolls_up_by) for each in real)
            kinds = frozenset().union(*(each.rolls_up_by for each in real))
            parts = frozenset(part for each in real for part in ([each.origin] if each.origin else each.parts))
            origin = real[0].origin if agreed else None
            return Trace(columns, aggregates, windowed, origin, real[0].site, kinds, parts=parts)
        if isinstance(node, Group) and name in node.aggregates:
            aggregate = node.aggregates[name]
            function = "count" if aggregate.written == "sum" and _is_indicator(aggregate.args[0]) else aggregate.written
            plain = len(traces) == 1 and bool(aggregate.args) and copied(aggregate.args[0]).op == "col"
            if function == "any_value" and plain:
                return traces[0]
            plain = plain and not aggregate.distinct and not aggregate.where.args
            if plain and traces[0].rolls_up_by and traces[0].rolls_up_by <= _ROLLS_UP.get(function, set()):
                return traces[0]
            own = frozenset([function])
            return Trace(columns, aggregates | own, windowed, None, aggregate.site, own, group=node)
        term, site = (node.key(name), None) if isinstance(node, Group) else node.output(name)  # type: ignore[attr-defined]
        if copied(term).op == "col":
            return traces[0]
        windows = {part.data.function for part in _value_parts(term) if part.op == "window"}
        aggregates |= windows & {"sum", "count", "min", "max"}
        return Trace(columns, aggregates, windowed or bool(windows), None, site, is_literal=term.op == "const")


def inputs_of(node: Node, name: str, parts_of: Callable[..., Iterable[Term]] = _value_parts) -> list[Column]:
    """The columns one step down. `parts_of` says which parts of an expression count."""
    if isinstance(node, Export):
        return [(node.query, name)]
    if isinstance(node, Union):
        return [(each, own) for each, names in node.inputs if (own := names.get(name, name))]
    if not isinstance(node, Group | Select):
        return []
    select = node.rows if isinstance(node, Group) else node
    rows: list[Column] = [(source.node, _ROWS) for source in select.sources[:1]]
    if name == _ROWS:
        return rows
    if isinstance(node, Select):
        return _columns_read(select, parts_of(node.output(name).term))
    if name in node.aggregates:
        return _columns_read(select, parts_of(*node.aggregates[name].args)) or rows
    return _columns_read(select, parts_of(node.key(name)))
