"""Reads a FROM clause into inner and left-joined sources. RIGHT, FULL, SEMI and ANTI joins are rewritten to these."""

from collections.abc import Callable
from typing import Protocol

from sqlglot import exp

from custodian_dagster.metrics.engine.algebra.builders import coalesce, holds, same, when
from custodian_dagster.metrics.engine.algebra.connectives import and_, negate
from custodian_dagster.metrics.engine.algebra.polynomials import const
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter
from custodian_dagster.metrics.engine.algebra.terms import NULL, TRUE, Term, col, walk
from custodian_dagster.metrics.engine.planning import expressions
from custodian_dagster.metrics.engine.planning.expressions import Names, Translator
from custodian_dagster.metrics.engine.planning.idioms import listed_items
from custodian_dagster.metrics.engine.planning.plan import (
    Condition,
    Node,
    Openness,
    Role,
    Select,
    Site,
    Source,
    Stored,
    Union,
)
from custodian_dagster.metrics.engine.planning.predicates import comparison
from custodian_dagster.metrics.engine.planning.reading import Unreadable
from custodian_dagster.metrics.engine.planning.scalars import alike
from custodian_dagster.metrics.engine.planning.scopes import Binding, Correlation, Scope
from custodian_dagster.metrics.engine.planning.sqltypes import INT, UNTYPED, Typed
from custodian_dagster.metrics.engine.planning.steps import union_of
from custodian_dagster.metrics.engine.planning.uniqueness import derive_select, matches_once

_BUILDS_A_LIST = (exp.Array, exp.GenerateSeries, exp.GenerateDateArray, exp.GenerateTimestampArray, exp.Query)


class Planner(expressions.Planner, Protocol):
    def relation(self, tree: exp.Expr, outer: Correlation | None) -> Node: ...

    def generated(self, tree: exp.Expr) -> Node: ...


def split_and(tree: exp.Expr) -> list[exp.Expr]:
    tree = tree.unnest() if isinstance(tree, exp.Paren) else tree
    return [part for each in tree.flatten() for part in split_and(each)] if isinstance(tree, exp.And) else [tree]


def _exists(sources: list[Source], conditions: list[Condition], on: Condition) -> Term:
    """Whether these sources have a row that meets a condition which also reads other sources."""
    correlation = Correlation()
    borrow = leaf_rewriter(on.term.atoms - {source.atom for source in sources}, correlation.borrow)
    return holds(correlation.term(Select(sources, [*conditions, on._replace(term=borrow(on.term))]), None))


class FromClause:
    def __init__(self, planner: Planner, outer: Correlation | None) -> None:
        self.planner, self.scope = planner, Scope(outer)
        self.sources: list[Source] = []
        self.conditions: list[Condition] = []
        self.wrappers: list[Select] = []
        self._atoms = 0
        self._generated: dict[exp.Expr, Typed] = {}

    def finish(self) -> None:
        """Call once every column that the SELECT needs has been read."""
        for wrapper in self.wrappers:
            derive_select(wrapper)

    def _source(self, node: Node, site: Site) -> Source:
        self._atoms += 1
        return Source(f"s{self._atoms}", node, site)

    def _translator(self) -> Translator:
        return Translator(Names(self.planner, self.scope))

    def start(self, tree: exp.Expr) -> None:
        inner = tree.this if isinstance(tree, exp.Subquery) and not tree.alias else tree
        if isinstance(inner, exp.Table | exp.Subquery) and inner.args.get("joins"):
            tree = inner
        self._attach(tree, self.planner.place(tree, "FROM "))
        for join in tree.args.get("joins") or []:
            self.join(join)

    def _attach(self, tree: exp.Expr, site: Site) -> tuple[Source | None, Term]:
        """Adds a relation, and returns it with the condition that ties it to the rows before it."""
        inner = tree.this if isinstance(tree, exp.Lateral | exp.Table | exp.TableFromRows) else tree
        if isinstance(tree, exp.Lateral) and isinstance(inner, exp.Query):
            return None, self._lateral_query(tree)
        if items := listed_items(inner):
            return self._attach_list(tree, items, site), TRUE
        tie, is_function = TRUE, isinstance(inner, exp.Func | exp.Unnest)
        if is_function and any(column.name for column in inner.find_all(exp.Column)):
            translator = self._translator()
            source, tie = self._generator(
                inner, [translator.value(each).term for each in inner.find_all(exp.Column)], site
            )
        elif is_function:
            source = self._source(self.planner.generated(inner), site)
        else:
            source = self._source(self.planner.relation(tree, self.scope.outer), site)
        binding = Binding.of((tree.alias or (tree.name if isinstance(tree, exp.Table) else "")).lower(), source)
        if is_function:
            named = [name.lower() for name in tree.alias_column_names] or [binding.alias]
            renamed = {name: f"value{at or ''}" for at, name in enumerate(named)}
            binding.names, binding.openness = dict.fromkeys(renamed), Openness.LISTED
            binding.read = lambda name: Typed(col(source.atom, renamed.get(name, name)), UNTYPED)
        self.sources.append(source)
        self.scope.bindings.append(binding)
        return source, tie

    def _attach_list(self, tree: exp.Expr, items: list[exp.Expr], site: Site) -> Source:
        """UNNEST of a list that is written out: a row for each position, and the item at that position."""
        values, type_ = alike(*map(self._translator().value, items))
        rows = [Select([], []) for _ in items]
        for at, row in enumerate(rows):
            row.put("position", const(at), INT)
            derive_select(row)
        source, item = self._source(union_of(list(rows), site, by_name=False), site), NULL
        for at, value in enumerate(values):
            item = when(same(col(source.atom, "position"), const(at)), value, item)
        names = dict.fromkeys(name.lower() for name in tree.alias_column_names or [tree.alias])
        self.sources.append(source)
        self.scope.bindings.append(
            Binding(tree.alias.lower(), names, Openness.LISTED, lambda _: Typed(item, type_), source)
        )
        return source

    def _attach_bracketed(self, tree: exp.Subquery, site: Site) -> tuple[Source | None, Term]:
        """`a JOIN (b JOIN c ON ...) ON ...`: one source, whose tables keep their names."""
        inner = FromClause(self.planner, self.scope.outer)
        inner.start(tree)
        select = Select(inner.sources, inner.conditions)
        source = self._source(select, site)

        def pack(leaf: Term) -> Term:
            select.put(".".join(leaf.data), leaf, UNTYPED)
            return col(source.atom, ".".join(leaf.data))

        atoms, inner.sources = [each.atom for each in inner.sources], []
        inner._reroute(leaf_rewriter(atoms, pack))
        self.wrappers += [*inner.wrappers, select]
        self.sources.append(source)
        self.scope.bindings += inner.scope.bindings
        self.scope.merged |= inner.scope.merged
        return source, TRUE

    def _generator(self, function: exp.Expr, inputs: list[Term], site: Site) -> tuple[Source, Term]:
        """UNNEST and its like, as a join to a table that lists the elements of each input."""
        shape = function.transform(lambda node: exp.Placeholder() if isinstance(node, exp.Column) else node)
        shape.set("alias", None)
        table = self.planner.generated(shape)
        assert isinstance(table, Stored)
        is_stored = not isinstance(shape, exp.GenerateSeries) and not shape.find(*_BUILDS_A_LIST)
        table.generated, table.unnested = False, "stored" if is_stored else "computed"
        table.add_key([*(f"input {at}" for at in range(len(inputs))), "position"])
        source = self._source(table, site)
        return source, and_(*(same(col(source.atom, f"input {at}"), term) for at, term in enumerate(inputs)))

    def generate(self, function: exp.Expr, inputs: list[Term]) -> Typed:
        """A function in the select list that gives several rows. Written twice, as in GROUP BY, it gives them once."""
        if function not in self._generated:
            site = self.planner.place(function)
            source, tie = self._generator(function, inputs, site)
            self.sources.append(source)
            self.conditions.append(Condition(tie, Role.JOIN, site))
            self._generated[function] = Typed(col(source.atom, "value"), UNTYPED)
        return self._generated[function]

    def _lateral_query(self, tree: exp.Lateral) -> Term:
        correlation = Correlation(self.scope.find)
        node = self.planner.query(tree.this, correlation)
        if not node.single_row:
            raise Unreadable("uses a LATERAL subquery that may give several rows", "Write it as a plain join.")
        self.scope.bindings.append(
            Binding(
                (tree.alias or tree.this.alias).lower(),
                dict.fromkeys(node.types),
                Openness.CLOSED,
                lambda name: Typed(correlation.term(node, name), node.types[name]),
            )
        )
        return holds(correlation.term(node, None))

    def join(self, join: exp.Expr) -> None:
        side, kind, method = (join.text(key).upper() for key in ("side", "kind", "method"))
        if method in ("ASOF", "POSITIONAL") or join.args.get("match_condition"):
            raise Unreadable(f"uses an {method or 'ASOF'} join, which is not analysed", "Write it as a plain join.")
        tree = join if isinstance(join, exp.Lateral) else join.this
        if isinstance(tree, exp.Lateral) and (tree.args.get("outer") or tree.args.get("cross_apply") is False):
            side = "LEFT"
        site, before = self.planner.place(join), Scope(None, list(self.scope.bindings), dict(self.scope.merged))
        if (
            isinstance(tree, exp.Subquery)
            and not tree.alias
            and isinstance(tree.this, exp.Table)
            and tree.this.args.get("joins")
        ):
            if join.args.get("using") or method or kind in ("SEMI", "ANTI"):
                raise Unreadable("joins a bracketed join other than with ON", "Write the bracketed join as a CTE.")
            source, tie = self._attach_bracketed(tree, site)
        else:
            source, tie = self._attach(tree, site)
        parts = [Condition(tie, Role.JOIN, site)]
        if on := join.args.get("on"):
            translator = self._translator()
            for part in split_and(on):
                term = translator.truth(part).true
                links = sum(atom[0] == "s" for atom in term.atoms) > 1
                parts.append(
                    Condition(term, Role.JOIN, site)
                    if links
                    else Condition(term, Role.FILTER, self.planner.place(part))
                )
        right = self.scope.bindings[-1]
        using = [each.name.lower() for each in join.args.get("using") or []]
        if method == "NATURAL":
            if any(binding.openness == Openness.OPEN for binding in self.scope.bindings):
                raise Unreadable("uses a NATURAL join on tables whose columns are not known", "Supply their columns.")
            using = [name for name in right.names if any(name in each.names for each in before.bindings)]
        for name in using:
            left = next(filter(None, (before.find("", name, openness) for openness in Openness)), None)
            if left and left.term.op == "opaque":
                left = next(each.read(name) for each in before.bindings if each.openness or name in each.names)
            if left is None:
                raise Unreadable(f"joins USING ({name}), which its left side lacks", "Correct the SQL.")
            own = right.read(name)
            parts.append(Condition(comparison("=", left, own).true, Role.JOIN, site))
            merged = {"RIGHT": own.term, "FULL": coalesce(left.term, own.term)}.get(side, left.term)
            self.scope.merged[name] = Typed(merged, left.type)
        whole = Condition(and_(*(part.term for part in parts)), Role.JOIN, site)

        if source is None:
            if side and whole.term != tie:
                raise Unreadable("joins a LATERAL subquery on a condition", "Move the condition into the subquery.")
            self.conditions += [] if side else parts
        elif source.node.reads_itself and source.node.single_row:
            source.outer = True  # the high-water mark of an incremental load
        elif kind in ("SEMI", "ANTI"):
            self.sources.pop()
            self.scope.bindings.pop()
            exists = _exists([source], [], whole)
            self.conditions.append(Condition(exists if kind == "SEMI" else negate(exists), Role.FILTER, site))
        elif side == "LEFT":
            source.outer, source.on = True, whole.term
            source.single = matches_once(source.node, source.atom, source.on)
        elif side:
            self._keep_right(whole, full=side == "FULL")
        else:
            self.conditions += parts

    def _keep_right(self, on: Condition, *, full: bool) -> None:
        *lefts, right = self.sources
        left = Select(lefts, self.conditions)
        self.wrappers.append(left)
        packed = self._source(left, on.site)

        def pack(leaf: Term) -> Term:
            name = ".".join(leaf.data)
            left.put(name, leaf, UNTYPED)
            return col(packed.atom, name)

        through = leaf_rewriter([source.atom for source in lefts], pack)
        on = on._replace(term=through(on.term))
        if not full:
            packed.outer, packed.on = True, on.term
            self.sources, self.conditions = [right, packed], []
            self._reroute(through)
            return
        matched = Select([packed, Source(right.atom, right.node, on.site, True, on.term)], [])
        alone = Select([right], [on._replace(term=negate(_exists([packed], [], on)), role=Role.OUTER_JOIN)])
        self.wrappers += [matched, alone]
        both = self._source(Union([(matched, {}), (alone, {})], on.site), on.site)

        def unite(leaf: Term) -> Term:
            name = ".".join(leaf.data)
            matched.put(name, leaf, UNTYPED)
            alone.put(name, leaf if leaf.data[0] == right.atom else NULL, UNTYPED)
            return col(both.atom, name)

        united = leaf_rewriter([packed.atom, right.atom], unite)
        self.sources, self.conditions = [both], []
        self._reroute(lambda term: united(through(term)))

    def _reroute(self, through: Callable[[Term], Term]) -> None:
        def rerouted(read: Callable[[str], Typed]) -> Callable[[str], Typed]:
            return lambda name: read(name)._replace(term=through(read(name).term))

        for binding in self.scope.bindings:
            if binding.source not in self.sources:
                binding.read, binding.source = rerouted(binding.read), None
        self.scope.merged = {name: each._replace(term=through(each.term)) for name, each in self.scope.merged.items()}

    def is_load_window(self, formula: Term) -> bool:
        """Whether a condition reads the model's own table, as an incremental load does."""
        own = {source.atom for source in self.sources if source.node.reads_itself and source.node.single_row}
        return bool(own & formula.atoms) or (
            formula.untraced and any(term.op == "subquery" and term.data.node.reads_itself for term in walk(formula))
        )
