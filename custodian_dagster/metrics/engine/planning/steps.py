"""The plan steps that both a SELECT and a set operation make: a union, DISTINCT and LIMIT."""

from sqlglot import exp

from custodian_dagster.metrics.engine.algebra.builders import compare
from custodian_dagster.metrics.engine.algebra.connectives import and_
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO, add
from custodian_dagster.metrics.engine.algebra.terms import FALSE, NULL, TRUE, col
from custodian_dagster.metrics.engine.planning.expressions import Names, Planner, Translator
from custodian_dagster.metrics.engine.planning.idioms import is_null_column, ordering
from custodian_dagster.metrics.engine.planning.plan import (
    WHOLE_ROW,
    Condition,
    Group,
    Node,
    Openness,
    Role,
    Select,
    Site,
    Source,
    Union,
)
from custodian_dagster.metrics.engine.planning.reading import Unreadable, printed
from custodian_dagster.metrics.engine.planning.scopes import Binding, Scope
from custodian_dagster.metrics.engine.planning.sqltypes import UNTYPED, widest
from custodian_dagster.metrics.engine.planning.uniqueness import derive_group, derive_select, derive_union


def union_of(nodes: list[Node], site: Site, *, by_name: bool) -> Node:
    first, inputs = nodes[0], []
    is_open = any(node.openness == Openness.OPEN for node in nodes)
    names = list(dict.fromkeys(name for node in nodes for name in node.types) if by_name or is_open else first.types)
    for node in nodes:
        if by_name or is_open:
            mapping = {name: name if name in node.types or node.openness else None for name in names}
        elif len(node.types) == len(names):
            mapping = dict(zip(names, node.types, strict=True))
        else:
            raise Unreadable("unites queries with different numbers of columns", "Supply every table's columns.")
        inputs.append((node, mapping))
    union = Union(inputs, site)
    union.openness = Openness.OPEN if is_open else Openness.CLOSED
    for name in names:
        types = [
            node.types.get(own, UNTYPED)
            for node, mapping in inputs
            if (own := mapping[name]) and not is_null_column(node, own)
        ]
        union.types[name] = widest(*types)
    derive_union(union)
    return union


def passing(node: Node, site: Site, atom: str = "s0") -> Select:
    select = Select([Source(atom, node, site)], [])
    for name, type_ in node.types.items():
        select.put(name, col(atom, name), type_)
    select.openness, select.starred = node.openness, select.sources[:1] if node.openness else []
    return select


def distinct_rows(node: Node, site: Site) -> Node:
    rows = passing(node, site)
    names = [*node.types, *([WHOLE_ROW] if node.openness == Openness.OPEN else [])]
    group = Group(rows, {name: col("s0", name) for name in names}, site)
    group.types, group.openness = dict(node.types), node.openness
    derive_group(group)
    return node if group.one_row_each else group


def limited(planner: Planner, node: Node, tree: exp.Expr) -> Node:
    """ORDER BY and LIMIT over finished rows."""
    if not tree.args.get("limit") and not tree.args.get("offset"):
        return node
    select = passing(node, planner.place(tree))
    scope = Scope(bindings=[Binding.of("", select.sources[0])])
    columns: list[exp.Expr] = [exp.column(name, quoted=True) for name in node.types]
    add_limit(select, tree, Translator(Names(planner, scope)), columns)
    derive_select(select)
    return select


def add_limit(select: Select, tree: exp.Expr, translator: Translator, items: list[exp.Expr]) -> None:
    limit, offset = tree.args.get("limit"), tree.args.get("offset")
    options = limit.args.get("limit_options") if limit else None
    if options and options.args.get("percent"):
        raise Unreadable("keeps a percentage of its rows, which is not analysed", "Filter on a rank instead.")
    size = limit and (limit.args.get("count") or limit.args.get("expression"))
    count = translator.value(size).term if size else ONE if limit else NULL
    skipped = translator.value(offset.expression).term if offset else ZERO
    if size is not None and size.name.lower() == "all":
        count = NULL
    order = ordering(tree, items)
    function = "rank" if options and options.args.get("with_ties") else "row_number"
    position = translator.window(function, [], order, [], "all")
    within = TRUE if count == NULL else FALSE if count == ZERO else compare("<=", position, add(count, skipped))
    text = " ".join(
        printed(tree.args[key], translator.names.planner.dialect)
        for key in ("order", "limit", "offset")
        if tree.args.get(key)
    )
    kept = and_(within, TRUE if skipped == ZERO else compare(">", position, skipped))
    select.late.append(Condition(kept, Role.FILTER, translator.names.planner.place(text)))
