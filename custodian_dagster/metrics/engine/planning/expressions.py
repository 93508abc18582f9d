"""Translates the expressions of one SELECT into terms: names, CASE, aggregates, windows and subqueries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from sqlglot import exp
from sqlglot.helper import camel_to_snake_case

from custodian_dagster.metrics.engine.algebra.builders import holds, when
from custodian_dagster.metrics.engine.algebra.connectives import and_
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO, const
from custodian_dagster.metrics.engine.algebra.terms import NULL, TRUE, Opaque, Term, col
from custodian_dagster.metrics.engine.algebra.timeline import DAYS_IN
from custodian_dagster.metrics.engine.planning.plan import Condition, Node, Openness, Role, Select, Site, Source, Window
from custodian_dagster.metrics.engine.planning.predicates import Truth, comparison, of_value, predicate
from custodian_dagster.metrics.engine.planning.reading import Unreadable, is_template, with_templates
from custodian_dagster.metrics.engine.planning.scalars import alike, as_digit, interval, number_in, quotient
from custodian_dagster.metrics.engine.planning.scopes import Correlation, Scope
from custodian_dagster.metrics.engine.planning.spellings import plain_value, respelled
from custodian_dagster.metrics.engine.planning.sqltypes import BIGINT, BOOL, DECIMAL, INT, TEXT, UNTYPED, Type, Typed
from custodian_dagster.metrics.engine.planning.temporal import RULES

MODIFIERS = (exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
_RANDOM = (exp.Rand, exp.Randn, exp.Uuid)
_NO_LATERAL_ALIASES = ("postgres", "bigquery", "tsql", "trino", "presto", "athena", "mysql", "oracle")
WHOLE_AVERAGE = ("redshift", "tsql")
_SYNONYMS = {"stddevsamp": "stddev", "variancepop": "var_pop", "logicalor": "max", "logicaland": "min"}


class Planner(Protocol):
    model: str
    dialect: str

    def place(self, tree: exp.Expr | str, prefix: str = "") -> Site: ...

    def query(self, tree: exp.Expr, outer: Correlation | None) -> Node: ...


@dataclass
class Names:
    """What the expressions of one SELECT share."""

    planner: Planner
    scope: Scope
    aliases: dict[str, exp.Expr] = field(default_factory=dict)
    windows: dict[str, exp.Window] = field(default_factory=dict)
    expanding: set[str] = field(default_factory=set)
    generate: Callable[[exp.Expr, list[Term]], Typed] | None = None


def own_parts(tree: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes of an expression, without those of its subqueries."""
    return tree.walk(prune=lambda node: isinstance(node, exp.Query))


def is_aggregate(node: exp.Expr) -> bool:
    if isinstance(node, exp.Max | exp.Min) and node.expressions:
        return False
    if not isinstance(respelled(node) if isinstance(node, exp.Anonymous) else node, exp.AggFunc):
        return False
    while isinstance(node.parent, MODIFIERS) and node.arg_key == "this":
        node = node.parent
    return not (isinstance(node.parent, exp.Window) and node.arg_key == "this")


def gives_rows(node: exp.Expr) -> bool:
    """UNNEST and its like. In `x IN UNNEST(list)` it only names the list."""
    return isinstance(node, exp.Explode | exp.Unnest | exp.ExplodingGenerateSeries) and node.arg_key != "unnest"


def has_aggregate(tree: exp.Expr) -> bool:
    return any(map(is_aggregate, own_parts(tree)))


class Translator:
    """Reads expressions over the rows of the FROM clause."""

    def __init__(self, names: Names) -> None:
        self.names, self.dialect = names, names.planner.dialect
        self.sees_aliases = self.dialect not in _NO_LATERAL_ALIASES
        self.prefers_aliases = False
        self._values: dict[int, tuple[exp.Expr, Typed]] = {}
        self._queries: dict[int, tuple[Correlation, Node]] = {}

    def value(self, node: exp.Expr) -> Typed:
        if id(node) not in self._values:
            self._values[id(node)] = node, self.translate(node)
        return self._values[id(node)][1]

    def truth(self, node: exp.Expr) -> Truth:
        while isinstance(node, exp.Paren):
            node = node.this
        return predicate(self, node) or of_value(self.value(node).term)

    def translate(self, node: exp.Expr) -> Typed:
        if isinstance(node, exp.Column):
            return self.column(node)
        if isinstance(node, exp.Alias | exp.Paren):
            return self.value(node.this)
        if isinstance(node, exp.Literal | exp.National | exp.RawString):
            return _literal(node)
        if isinstance(node, exp.Null):
            return Typed(NULL, UNTYPED)
        if isinstance(node, exp.Boolean):
            return Typed(const(int(node.this)), BOOL)
        if (rule := RULES.get(type(node))) and (known := rule(self, node)):
            return known
        if isinstance(node, exp.Case | exp.If | exp.DecodeCase):
            return self._case(node)
        if isinstance(node, exp.Window):
            return self._window(node)
        if isinstance(node, exp.Query):
            return self._scalar_query(node)
        if plain := plain_value(node, self.dialect):
            return self.value(plain)
        if truth := predicate(self, node):
            return Typed(when(truth.true, ONE, when(truth.false, ZERO, NULL)), BOOL)
        if isinstance(node, exp.Interval) and (span := interval(self, node)) and span[1] in DAYS_IN:
            return (
                Typed(const(span[0].data * DAYS_IN[span[1]]), DECIMAL) if span[0].kind == "int" else self._opaque(node)
            )
        if is_aggregate(node):
            raise Unreadable(f"uses {node.key.upper()} where no aggregate may stand", "Correct the SQL.")
        return self._opaque(node)

    def column(self, node: exp.Column) -> Typed:
        table, name = node.table.lower(), node.name.lower()
        if is_template(name):
            return Typed(Term("opaque", (), Opaque(with_templates(name), "template")), UNTYPED)
        if not table and self.prefers_aliases and (aliased := self._aliased(name)):
            return aliased
        found = self.find(table, name, Openness.CLOSED)
        if not found and not table and self.sees_aliases:
            found = self._aliased(name)
        found = found or self.find(table, name, Openness.OPEN) or self.find(table, name, Openness.LISTED)
        if not found and table and not self.names.scope.binding(table):
            return self._struct_field(node)
        if not found and name in ("sysdate", "current_timestamp"):
            return self.value(exp.CurrentTimestamp())
        return found or Typed(Term("opaque", (), Opaque(node.sql(), "missing")), UNTYPED)

    def find(self, table: str, name: str, openness: Openness) -> Typed | None:
        return self.names.scope.find(table, name, openness)

    def _struct_field(self, node: exp.Column) -> Typed:
        parts = [part.name.lower() for part in node.parts]
        qualified = len(parts) > 2 and self.names.scope.binding(parts[0])
        holder = self.column(exp.column(parts[1], parts[0]) if qualified else exp.column(parts[0]))
        path = ".".join(parts[2 if qualified else 1 :])
        return Typed(Term("opaque", (holder.term,), Opaque(f"field {path}", "builtin")), UNTYPED)

    def accepts_alias(self, name: str, tree: exp.Expr) -> bool:
        if has_aggregate(tree):
            return False
        # `amount * 2 as amount` shows that a source has the column, and the source's wins.
        return self.prefers_aliases or not any(column.name.lower() == name for column in tree.find_all(exp.Column))

    def _aliased(self, name: str) -> Typed | None:
        tree = self.names.aliases.get(name)
        if tree is None or name in self.names.expanding or not self.accepts_alias(name, tree):
            return None
        self.names.expanding.add(name)
        preferred, self.prefers_aliases = self.prefers_aliases, False
        try:
            return self.value(tree)
        finally:
            self.names.expanding.discard(name)
            self.prefers_aliases = preferred

    def _case(self, node: exp.Expr) -> Typed:
        if isinstance(node, exp.If):
            tests, arms, default = [self.truth(node.this).true], [node.args["true"]], node.args.get("false")
        elif isinstance(node, exp.DecodeCase):
            subject, *rest = node.expressions
            default = rest.pop() if len(rest) % 2 else None
            tests = [self.truth(exp.NullSafeEQ(this=subject.copy(), expression=each.copy())).true for each in rest[::2]]
            arms = rest[1::2]
        else:
            default, arms = node.args.get("default"), [each.args["true"] for each in node.args["ifs"]]
            tests = [
                (
                    comparison("=", self.value(node.this), self.value(each.this))
                    if node.this
                    else self.truth(each.this)
                ).true
                for each in node.args["ifs"]
            ]
        (*values, result), type_ = alike(
            *map(self.value, arms), self.value(default) if default else Typed(NULL, UNTYPED)
        )
        for test, value in zip(reversed(tests), reversed(values), strict=True):
            result = when(test, value, result)
        return Typed(result, type_)

    def _opaque(self, node: exp.Expr) -> Typed:
        args: list[Term] = []
        name = self.describe(node, args)
        if gives_rows(node) and self.names.generate:
            return self.names.generate(node, args)
        if isinstance(node, _RANDOM):
            data = Opaque(f"{node.key} in {self.names.planner.model}", "random")
        elif isinstance(node, exp.Placeholder | exp.Parameter | exp.SessionParameter):
            data, args = Opaque(node.sql(self.dialect), "template"), []
        elif isinstance(node, exp.Anonymous):
            data = Opaque(node.name.lower(), "function")
        elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
            inner = self._opaque(node.expression).term
            data, args = Opaque(f"{node.this.sql().lower()}.{inner.data.name}", "function"), list(inner.args)
        else:
            data = Opaque(name.replace(node.key, camel_to_snake_case(type(node).__name__).lower(), 1), "builtin")
        type_ = BOOL if isinstance(node, exp.Predicate | exp.RegexpLike) else UNTYPED
        return Typed(Term("opaque", tuple(args), data, type_.kind), type_)

    def describe(self, node: exp.Expr, args: list[Term]) -> str:
        """The node's name with its options, while its operands are added to `args`."""
        options = []
        for key, given in sorted(node.args.items(), key=lambda item: (item[0] != "this", item[0])):
            for part in given if isinstance(given, list) else [given]:
                if isinstance(part, exp.Order | exp.Ordered | exp.Distinct | exp.Limit | exp.HavingMax):
                    options.append(self.describe(part, args))
                elif isinstance(part, exp.Var | exp.DataType | exp.JSONPath | exp.Identifier | exp.Star):
                    options.append(f"{key}={part.sql()}")
                elif isinstance(part, exp.Expr):
                    options.append(key)
                    args.append(self.value(part).term)
                elif part:
                    options.append(f"{key}={part}")
        return f"{node.key}({','.join(options)})"

    def _planned(self, query: exp.Expr) -> tuple[Correlation, Node]:
        if id(query) not in self._queries:
            correlation = Correlation(self.find)
            self._queries[id(query)] = correlation, self.names.planner.query(query, correlation)
        return self._queries[id(query)]

    def _scalar_query(self, query: exp.Expr) -> Typed:
        correlation, node = self._planned(query)
        name = next(iter(node.types), "?")
        return Typed(correlation.term(node, name), node.types.get(name, UNTYPED))

    def any_row(self, query: exp.Expr, values: list[Typed], test: Callable[[list[Typed], list[Typed]], Term]) -> Term:
        correlation, node = self._planned(query)
        columns = node.types or {f"?{at}": UNTYPED for at in range(max(len(values), 1))}
        row = [Typed(col("s0", name), type_) for name, type_ in columns.items()]
        borrowed = [Typed(correlation.borrow(each.term), each.type) for each in values]
        site = self.names.planner.place(query.parent or query)
        rows = Select([Source("s0", node, site)], [Condition(test(borrowed, row), Role.JOIN, site)])
        return holds(correlation.term(rows, None))

    def unpack(self, node: exp.Expr) -> tuple[exp.Expr, str, list[Typed], Term, bool]:
        """An aggregate or window function as: the call, its name, its arguments, its filter, and DISTINCT."""
        where, extra, suffix = TRUE, [], ""
        while isinstance(node, MODIFIERS):
            if isinstance(node, exp.Filter):
                where = self.truth(node.expression.this).true
            elif isinstance(node, exp.WithinGroup):
                extra = [self.value(each.this) for each in node.expression.expressions]
                suffix += " desc" * any(each.args.get("desc") for each in node.expression.expressions)
            elif isinstance(node, exp.IgnoreNulls):
                suffix += " ignore nulls"
            node = node.this
        if isinstance(node, exp.Anonymous):
            node = respelled(node) or node
        if isinstance(node, exp.Anonymous):
            return node, f"?{node.name.lower()}", [*map(self.value, node.expressions), *extra], where, False
        name, operand = _SYNONYMS.get(node.key, node.key), node.args.get("this")
        distinct = isinstance(operand, exp.Distinct)
        if name in ("percentilecont", "percentiledisc") and not suffix:
            value, share = (extra[0], self.value(node.this)) if extra else map(self.value, (node.this, node.expression))
            if share.term.op == "const":
                name = "median" if (name, share.term.data) == ("percentilecont", 0.5) else f"{name} {share.term.data}"
                return node, name, [value], where, False
        if name in ("count", "countif", "sum", "avg", "min", "max", "median", "stddev", "approxdistinct"):
            given = operand.expressions if distinct else [operand, *node.expressions]  # type: ignore[union-attr]
            if distinct and len(given) == 1 and isinstance(given[0], exp.Tuple):
                return node, "count rows", [*map(self.value, given[0].expressions)], where, True
            if any(isinstance(each, exp.Column) and each.is_star for each in given) or (distinct and given[0].is_star):
                raise Unreadable("counts whole rows of a table, which is not analysed", "Count a column instead.")
            args = [Typed(ONE, INT) if not each or each.is_star else self.value(each) for each in given]
            if name in ("sum", "avg"):
                args = [Typed(as_digit(each.term), INT) if each.type == BOOL else each for each in args]
            if name == "countif":
                return node, "count", [Typed(ONE, INT)], and_(where, holds(args[0].term)), distinct
            return node, name, args, where, distinct and name not in ("min", "max")
        terms: list[Term] = []
        described = self.describe(node, terms)
        plain = all(key in ("this", "offset", "default") or not value for key, value in node.args.items())
        name = (
            node.sql_name().lower()
            if plain and not distinct and isinstance(node, exp.Func) and not node.find(exp.Order)
            else described
        ) + suffix
        return node, name, [*(Typed(term, UNTYPED) for term in terms), *extra], where, False

    def _window(self, node: exp.Window) -> Typed:
        clauses = dict(node.args)
        for _ in self.names.windows:
            if (named := clauses.pop("alias", None)) and (base := self.names.windows.get(named.name.lower())):
                clauses = {**base.args, **{key: value for key, value in clauses.items() if value}}
        _, name, args, where, distinct = self.unpack(node.this)
        partition = [self.value(each).term for each in clauses.get("partition_by") or []]
        order = clauses["order"].expressions if clauses.get("order") else []
        frame = clauses["spec"].sql().upper() if clauses.get("spec") else "running" if order else "all"
        if "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING" in frame and name in ("sum", "count", "avg", "min", "max"):
            frame, order = "all", []
        elif frame == "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW":
            frame = "running"
        values = [when(where, each.term, NULL) for each in args]

        def over(function: str) -> Typed:
            term = self.window(function, partition, order, values, frame, distinct)
            return Typed(term, result_type(function, args, self.dialect))

        if name == "avg":
            return quotient(over("sum"), over("count"), typed=self.dialect in WHOLE_AVERAGE)
        return over(name)

    def window(
        self,
        function: str,
        partition: list[Term],
        order: list[exp.Expr],
        args: list[Term],
        frame: str,
        distinct: bool = False,
    ) -> Term:
        order = [each for each in order if self.value(each.this).term not in partition]
        directions = tuple((bool(each.args.get("desc")), bool(each.args.get("nulls_first"))) for each in order)
        keys = [self.value(each.this).term for each in order]
        counts = function in ("row_number", "rank", "dense_rank", "count", "limit")
        data = Window(function, len(partition), directions, frame, distinct)
        return Term("window", (*partition, *keys, *args), data, "int" if counts else "", counts)


def result_type(function: str, args: list[Typed], dialect: str) -> Type:
    if function in ("count", "row_number", "rank", "dense_rank", "approxdistinct"):
        return BIGINT
    given = args[0].type if args else UNTYPED
    if function == "sum" and (given.integer or given == BOOL):
        return Type("decimal", 0) if dialect == "postgres" and given == BIGINT else BIGINT
    return given if function in ("sum", "min", "max") else DECIMAL if function in ("median", "stddev") else UNTYPED


def _literal(node: exp.Expr) -> Typed:
    text = node.name
    if not isinstance(node, exp.Literal) or node.is_string:
        return (
            Typed(Term("opaque", (), Opaque(text, "template")), UNTYPED)
            if is_template(text)
            else Typed(const(text), TEXT)
        )
    number = number_in(text)
    if number is None:
        return Typed(Term("opaque", (), Opaque(text, "builtin")), DECIMAL)
    if text.isdigit():
        return Typed(number, INT)
    return Typed(number, Type("decimal", next((n for n in range(12) if number.data * 10**n % 1 == 0), None)))
