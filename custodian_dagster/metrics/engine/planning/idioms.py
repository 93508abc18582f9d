"""Small facts about queries and their plans, which let the planner recognise common ways of writing SQL."""

import math
from functools import cache

from sqlglot import exp

from custodian_dagster.metrics.engine.algebra.polynomials import ONE
from custodian_dagster.metrics.engine.algebra.rewriting import substitution
from custodian_dagster.metrics.engine.algebra.terms import NULL, TRUE, by_id, col, walk
from custodian_dagster.metrics.engine.planning.plan import Aggregate, Group, Node, Select, Source, Stored, Union
from custodian_dagster.metrics.engine.planning.reading import Unreadable, printed
from custodian_dagster.metrics.engine.planning.spellings import respelled
from custodian_dagster.metrics.engine.planning.uniqueness import derive_group, derive_select

MAX_LITERAL_ROWS = 24
"""More rows than this, made from no table, are taken as a generated series."""


def is_null_column(node: Node, name: str) -> bool:
    return isinstance(node, Select) and name in node.outputs and node.outputs[name].term == NULL


def continues_union(union: exp.Union, *, distinct: bool, by_name: bool) -> bool:
    """Whether a union on the left of another can join it in one step."""
    if any(union.args.get(key) for key in ("limit", "offset", "with_")) or bool(union.args.get("by_name")) != by_name:
        return False
    return distinct or not union.args.get("distinct")


def is_plain_copy(tree: exp.Select) -> bool:
    first, *others = tree.expressions or [None]
    if others or not isinstance(first, exp.Star) or any(first.args.values()):
        return False
    return all(key in ("expressions", "from_", "with_", "order") or not value for key, value in tree.args.items())


def keeps_a_row(tree: exp.Select) -> bool:
    size = tree.args["limit"].args.get("count") or tree.args["limit"].args.get("expression")
    return size is None or (size.is_int and size.to_py() > 0)


def select_item(key: exp.Expr, items: list[exp.Expr]) -> exp.Expr:
    """A position in GROUP BY or ORDER BY stands for that item of the select list."""
    if not key.is_int:
        return key
    if not 1 <= int(key.name) <= len(items) or any(item.is_star for item in items[: int(key.name)]):
        raise Unreadable(f"refers to column {key.name}, which its select list does not show", "Name the column.")
    return items[int(key.name) - 1]


def ordering(tree: exp.Expr, items: list[exp.Expr]) -> list[exp.Expr]:
    order = tree.args["order"].expressions if tree.args.get("order") else []
    return [exp.Ordered(**{**each.args, "this": select_item(each.this, items).unalias().copy()}) for each in order]


def distinct_heading(tree: exp.Select, dialect: str) -> str:
    shown = ", ".join(printed(item, dialect) for item in tree.expressions[:6])
    return f"SELECT DISTINCT {shown}{', …' * (len(tree.expressions) > 6)}"


def possible_aggregate(items: list[exp.Expr]) -> str:
    """The name of an unknown function, if the select list reads no column outside of such functions."""

    def is_unknown(node: exp.Expr) -> bool:
        return isinstance(node, exp.Anonymous) and not respelled(node)

    names = []
    for node in (node for item in items for node in item.walk(prune=is_unknown)):
        if isinstance(node, exp.Column | exp.Star | exp.Window):
            return ""
        names += [node.name.lower()] if is_unknown(node) else []
    return next(iter(names), "")


def listed_items(tree: exp.Expr) -> list[exp.Expr]:
    """The few plain items of `UNNEST([a, b])`."""
    if not isinstance(tree, exp.Unnest) or len(tree.expressions) != 1 or tree.args.get("offset"):
        return []
    (array,) = tree.expressions
    is_plain = isinstance(array, exp.Array) and not array.find(exp.Struct, exp.Tuple, exp.Query, exp.Anonymous)
    return list(array.expressions) if is_plain and len(array.expressions) <= MAX_LITERAL_ROWS else []


def literal_rows(query: Node) -> float:
    """How many rows a query that reads no table may give."""

    @cache
    def rows(node: Node) -> float:
        if isinstance(node, Stored):
            return math.inf
        if isinstance(node, Union):
            return sum(rows(each) for each, _ in node.inputs)
        if isinstance(node, Select):
            return math.prod(rows(source.node) for source in node.sources)
        return rows(node.rows if isinstance(node, Group) else node.query)  # type: ignore[attr-defined]

    return rows(query)


def windows_as_group(select: Select) -> Node | None:
    """`SELECT DISTINCT k, SUM(x) OVER (PARTITION BY k)` is a GROUP BY."""
    outputs = select.outputs.values()
    windows = {term: each.site for each in outputs for term in walk(each.term) if term.op == "window"}
    partitions = {frozenset(term.args[: term.data.partition]) for term in windows}
    if len(partitions) != 1 or select.late or select.openness:
        return None
    (keys,) = partitions
    whole = all(term.data.frame == "all" and term.data.function in ("sum", "count", "min", "max") for term in windows)
    site = next(filter(None, windows.values()), None)
    if not whole or not site or not keys <= {each.term for each in outputs}:
        return None
    group = Group(
        Select(select.sources, select.conditions), {f"k{at}": key for at, key in enumerate(by_id(keys) or [ONE])}, site
    )
    columns = {key: col("w", name) for name, key in group.by.items()}
    for at, (term, place) in enumerate(windows.items()):
        function, args = term.data.function, term.args[term.data.partition :]
        group.aggregates[f"a{at}"] = Aggregate(function, args, TRUE, term.data.distinct, function, place or site)
        columns[term] = col("w", f"a{at}")
    result, regroup = Select([Source("w", group, site)], []), substitution(columns)
    for name, output in select.outputs.items():
        result.put(name, regroup(output.term), select.types[name], output.site)
    if any(output.term.atoms - {"w"} for output in result.outputs.values()):
        return None
    derive_group(group)
    derive_select(result)
    return result
