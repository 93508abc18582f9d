"""Plans one SELECT: its conditions, GROUP BY and select list. `joins` reads its FROM clause."""

from collections.abc import Iterator
from typing import Protocol

from sqlglot import exp

from custodian_dagster.metrics.engine.algebra.builders import compare, equated
from custodian_dagster.metrics.engine.algebra.connectives import conjuncts
from custodian_dagster.metrics.engine.algebra.polynomials import ONE
from custodian_dagster.metrics.engine.algebra.terms import Term
from custodian_dagster.metrics.engine.planning import joins
from custodian_dagster.metrics.engine.planning.expressions import Names, Translator, has_aggregate
from custodian_dagster.metrics.engine.planning.grouping import GROUPED, GroupedTranslator
from custodian_dagster.metrics.engine.planning.idioms import (
    MAX_LITERAL_ROWS,
    distinct_heading,
    is_plain_copy,
    keeps_a_row,
    literal_rows,
    ordering,
    possible_aggregate,
    select_item,
    windows_as_group,
)
from custodian_dagster.metrics.engine.planning.joins import FromClause, split_and
from custodian_dagster.metrics.engine.planning.plan import Condition, Group, Node, Openness, Role, Select, Site, Source
from custodian_dagster.metrics.engine.planning.reading import Unreadable, printed
from custodian_dagster.metrics.engine.planning.scopes import Correlation
from custodian_dagster.metrics.engine.planning.sqltypes import Typed
from custodian_dagster.metrics.engine.planning.steps import add_limit, distinct_rows, limited
from custodian_dagster.metrics.engine.planning.uniqueness import derive_group, derive_select


class Planner(joins.Planner, Protocol):
    def series_like(self, node: Node, tree: exp.Expr, sources: list[Node]) -> Node: ...


def plan_select(planner: Planner, tree: exp.Select, outer: Correlation | None) -> Node:
    clause = FromClause(planner, outer)
    if tree.args.get("from_"):
        clause.start(tree.args["from_"].this)
    for join in (*(tree.args.get("joins") or []), *(tree.args.get("laterals") or [])):
        clause.join(join)
    items: list[exp.Expr] = tree.expressions
    if len(clause.sources) == 1 and not clause.conditions and not clause.wrappers and is_plain_copy(tree):
        return clause.sources[0].node
    names = Names(planner, clause.scope, generate=clause.generate)
    names.aliases = {item.alias.lower(): item.this for item in reversed(items) if isinstance(item, exp.Alias)}
    names.windows = {window.name.lower(): window for window in tree.args.get("windows") or []}
    translator = Translator(names)
    where = _conditions(tree.args.get("where"), translator)
    for each in where:
        if not clause.is_load_window(each.term):
            is_join = any(
                len({*one.atoms, *other.atoms}) > 1 and one.atoms and other.atoms
                for one, other in filter(None, map(equated, conjuncts(each.term)))
            )
            clause.conditions.append(each._replace(role=Role.JOIN) if is_join else each)
    select, group = Select(clause.sources, clause.conditions), None

    tails = [tree.args[key] for key in ("having", "qualify", "order") if tree.args.get(key)]
    if tree.args.get("group") or tree.args.get("having") or any(map(has_aggregate, (*items, *tails))):
        group = _group(tree, select, translator)
        translator = GroupedTranslator(translator, group)
        select = Select([Source(GROUPED, group, group.site)], [])
    else:
        select.may_aggregate = possible_aggregate(items)
    _outputs(select, items, translator)
    translator.sees_aliases = True
    select.conditions += _conditions(tree.args.get("having"), translator, "HAVING ")
    select.late += _conditions(tree.args.get("qualify"), translator, "QUALIFY ")

    translator.prefers_aliases = True
    distinct = tree.args.get("distinct")
    if distinct and (on := distinct.args.get("on")):
        partition = [translator.value(select_item(each, items)).term for each in on.expressions or [on]]
        first = compare("=", translator.window("row_number", partition, ordering(tree, items), [], "all"), ONE)
        if select.late:
            raise Unreadable("uses DISTINCT ON after QUALIFY", "Write them as two steps.")
        select.late.append(Condition(first, Role.DEDUPLICATION, planner.place(distinct)))
    is_limited = tree.args.get("limit") or tree.args.get("offset")
    limit_here = is_limited and not distinct and not select.late
    if limit_here and not (group and not group.by and not tree.args.get("offset") and keeps_a_row(tree)):
        add_limit(select, tree, translator, items)
    clause.finish()
    for step in (select, group.rows) if group else (select,):
        _require_own_sources(step)
    if group:
        derive_group(group)
    derive_select(select)

    node: Node = select
    if distinct and not distinct.args.get("on"):
        node = windows_as_group(select) or distinct_rows(select, planner.place(distinct_heading(tree, planner.dialect)))
    if not node.reads_tables and clause.sources and not outer and literal_rows(node) > MAX_LITERAL_ROWS:
        return planner.series_like(node, tree, [source.node for source in clause.sources])
    return node if limit_here else limited(planner, node, tree)


def _require_own_sources(select: Select) -> None:
    """All that walks a plan relies on it, so a slip here must cost this model and no more."""
    terms = [each.term for each in select.outputs.values()] + [each.term for each in select.conditions + select.late]
    read = {atom for term in terms for atom in term.atoms if not atom.startswith("^")}
    if not read <= {source.atom for source in select.sources}:
        raise LookupError(read)


def _conditions(clause: exp.Expr | None, translator: Translator, word: str = "") -> list[Condition]:
    parts = split_and(clause.this) if clause else []
    return [
        Condition(translator.truth(part).true, Role.FILTER, translator.names.planner.place(part, word))
        for part in parts
    ]


def _group(tree: exp.Select, rows: Select, translator: Translator) -> Group:
    clause, items = tree.args.get("group"), tree.expressions
    if clause and (clause.find(exp.Rollup, exp.Cube, exp.GroupingSets) or clause.args.get("totals")):
        raise Unreadable("uses ROLLUP, CUBE or GROUPING SETS, whose subtotals repeat rows", "Compare a plain GROUP BY.")
    keys: list[exp.Expr] = []
    if (
        clause
        and any(item.is_star for item in items)
        and (clause.args.get("all") or any(each.is_int for each in clause.expressions))
    ):
        expanded = Select(rows.sources, [])
        _outputs(expanded, [item for item in items if item.is_star], translator)
        stars = [exp.column(name, quoted=True) for name in expanded.types]
        if expanded.openness == Openness.OPEN or sum(item.is_star for item in items) > 1:
            raise Unreadable(
                "groups by position under a `*` whose columns are not known", "Supply the tables' columns."
            )
        items = [each for item in items for each in (stars if item.is_star else [item])]
    if clause and clause.args.get("all"):
        measures = {item.alias.lower() for item in items if has_aggregate(item) and item.alias}
        keys = [
            item
            for item in items
            if not has_aggregate(item) and not item.find(exp.Window) and item.find(exp.Column)
            and not any(column.name.lower() in measures for column in item.find_all(exp.Column))
        ]  # fmt: skip
    elif clause:
        listed = [
            part
            for each in clause.expressions
            for part in (each.expressions if isinstance(each, exp.Tuple) else [each])
        ]
        keys = [select_item(each, items) for each in listed]
    terms: dict[Term, None] = {}
    lateral = translator.sees_aliases
    for key in keys:
        own = key.parent is not clause
        translator.sees_aliases = lateral or not own
        translator.prefers_aliases = translator.names.planner.dialect == "bigquery" and not own
        terms[translator.value(key).term] = None
    translator.sees_aliases, translator.prefers_aliases = lateral, False
    return Group(
        rows,
        {f"k{at}": term for at, term in enumerate(terms)},
        translator.names.planner.place(clause or "(no GROUP BY)"),
    )


def _outputs(select: Select, items: list[exp.Expr], translator: Translator) -> None:
    names = translator.names
    everything, names.aliases = names.aliases, {}
    for item in items:
        if item.is_star and isinstance(item, exp.Star | exp.Column):
            columns = list(_star(select, item, translator))
        else:
            name = item.alias_or_name if isinstance(item, exp.Alias | exp.Column | exp.Cast) else ""
            site = None if isinstance(item.unalias(), exp.Column) else translator.names.planner.place(item)
            columns = [(name.lower() or item.key, translator.value(item), site)]
        for name, value, site in columns:
            select.put(name if name not in select.outputs else f"{name}:{len(select.outputs)}", *value, site)
        if isinstance(item, exp.Alias):
            names.aliases.setdefault(item.alias.lower(), item.this)
    names.aliases = everything


def _star(select: Select, item: exp.Expr, translator: Translator) -> Iterator[tuple[str, Typed, Site | None]]:
    scope = translator.names.scope
    star, table = (item.this, item.table.lower()) if isinstance(item, exp.Column) else (item, "")
    bindings = [each for each in scope.bindings if not table or each.alias == table]
    if not bindings or star.args.get("ilike"):
        raise Unreadable(
            f"selects {printed(item, translator.names.planner.dialect)}, whose columns are not known",
            "List the columns.",
        )
    dropped = {each.name.lower() for each in star.args.get("except_") or []}
    replaced = {each.alias.lower(): each for each in star.args.get("replace") or []}
    renamed = {each.this.name.lower(): each.alias.lower() for each in star.args.get("rename") or []}
    merged = {} if table else scope.merged
    columns = [
        *merged.items(),
        *((name, each.read(name)) for each in bindings for name in each.names if name not in merged),
    ]
    listed = {name for name, _ in columns}
    for name in (name for name in (*replaced, *renamed) if name not in listed):
        columns.append((name, translator.value(exp.column(name, table or None, quoted=True))))
    for name, value in columns:
        if name in replaced:
            yield name, translator.value(replaced[name]), translator.names.planner.place(replaced[name])
        elif name not in dropped:
            grouped = isinstance(translator, GroupedTranslator)
            yield renamed.get(name, name), translator.per_group(value, name) if grouped else value, None  # type: ignore[attr-defined]
    for binding in bindings:
        if binding.openness and binding.source and not isinstance(translator, GroupedTranslator):
            select.starred.append(binding.source)
            select.openness = max(select.openness, binding.source.node.openness)
