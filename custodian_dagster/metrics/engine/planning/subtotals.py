"""Writes ROLLUP, CUBE and GROUPING SETS out as the UNION ALL of plain GROUP BYs that they stand for."""

from itertools import combinations, product

from sqlglot import exp

from custodian_dagster.metrics.engine.planning.expressions import MODIFIERS, is_aggregate

_MOST_SETS = 16
_SUBTOTALS = (exp.Rollup, exp.Cube, exp.GroupingSets)
_CLAUSES = ("expressions", "from_", "joins", "where", "group", "having", "with_", "order")

Keys = list[exp.Expr]


def as_union(tree: exp.Expr) -> exp.Expr | None:
    """None for any other query, and where the keys are more than bare columns or something acts on all the sets."""
    group = tree.args.get("group")
    if not isinstance(tree, exp.Select) or not group or not group.find(*_SUBTOTALS) or group.args.get("totals"):
        return None
    if tree.is_star or tree.find(exp.Window) or any(value and key not in _CLAUSES for key, value in tree.args.items()):
        return None
    parts = list(group.iter_expressions())
    keys = [key for key in group.walk() if not isinstance(key, (exp.Group, exp.Tuple, exp.Paren, *_SUBTOTALS))]
    names = {key.name.lower() for key in keys if isinstance(key, exp.Column)}
    spellings = {key.sql().lower() for key in keys if isinstance(key, exp.Column)}
    if (
        not all(isinstance(key, exp.Column | exp.Identifier) for key in keys)
        or any(isinstance(part, _SUBTOTALS) and not 0 < len(part.expressions) <= 8 for part in parts)
        or len(spellings) != len(names)
        or any(item.alias.lower() in names and item.unalias().name != item.alias for item in tree.expressions)
        or any(each.find(exp.Query) for each in _outputs(tree))
        or any(each.name.lower() in names and each.sql().lower() not in spellings for each in _bare_columns(tree))
    ):
        return None
    sets: list[Keys] = [[]]
    for part in parts:
        sets = [[*one, *other] for one, other in product(sets, _sets(part))]
        if len(sets) > _MOST_SETS:
            return None
    first, *others = (_grouped_by(tree, each, names) for each in sets)
    return exp.union(first, *others, distinct=False, copy=False) if others else first


def _columns(part: exp.Expr) -> Keys:
    return list(part.find_all(exp.Column, bfs=False))


def _sets(part: exp.Expr) -> list[Keys]:
    if isinstance(part, exp.GroupingSets):
        return [keys for each in part.expressions for keys in _sets(each)]
    if not isinstance(part, exp.Rollup | exp.Cube):
        return [_columns(part)]
    items, sizes = part.expressions, range(len(part.expressions), -1, -1)
    chosen = [each for size in sizes for each in (combinations(items, size) if part.key == "cube" else [items[:size]])]
    return [[key for item in each for key in _columns(item)] for each in chosen]


def _outputs(tree: exp.Expr) -> list[exp.Expr]:
    return [*tree.expressions, *filter(None, [tree.args.get("having")])]


def _bare_columns(tree: exp.Expr) -> list[exp.Column]:
    """Those that read a group's keys, as against an aggregate's rows."""

    def reads_rows(node: exp.Expr) -> bool:
        return isinstance(node, (exp.Anonymous, *MODIFIERS)) or (is_aggregate(node) and node.key != "grouping")

    return [node for each in _outputs(tree) for node in each.walk(prune=reads_rows) if isinstance(node, exp.Column)]


def _grouped_by(tree: exp.Select, keys: Keys, names: set[str]) -> exp.Select:
    absent = names - {key.name.lower() for key in keys}
    select = tree.copy()
    select.set("with_", None)
    select.set("order", None)
    select.set("group", exp.Group(expressions=[key.copy() for key in keys] or [exp.Tuple()]))
    items = select.expressions
    select.set("expressions", [each.as_(each.name) if isinstance(each, exp.Column) else each for each in items])
    for call in [call for each in _outputs(select) for call in each.find_all(exp.Grouping, exp.GroupingId)]:
        bits = "".join(str(int(each.name.lower() in absent)) for each in call.expressions)
        call.replace(exp.Literal.number(int(bits, 2)) if bits else exp.Anonymous(this="grouping_id"))
    for column in _bare_columns(select):
        if column.name.lower() in absent:
            column.replace(exp.null())
    return select
