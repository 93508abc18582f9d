"""Links two definitions and their upstream models into one DuckDB query over the few columns that they need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.schema import MappingSchema

from custodian_dagster.metrics.counterexamples.facts import bearing_on, columns_under
from custodian_dagster.metrics.counterexamples.open_tables import ColumnDemand
from custodian_dagster.metrics.counterexamples.pruning import (
    with_prunable_unions,
    without_idle_joins,
    without_unused_columns,
)
from custodian_dagster.metrics.counterexamples.results import CannotRun
from custodian_dagster.metrics.counterexamples.sandbox import quoted
from custodian_dagster.metrics.counterexamples.translation import make_explicit
from custodian_dagster.metrics.engine import ColumnRef, Fact, Limits, Model, Project
from custodian_dagster.metrics.engine.planning.reading import Unreadable, is_template, read_query
from custodian_dagster.model.text import one_line, shorten

SIDES = ("canonical", "candidate")
_MOST_MODELS = 120
_UNREPEATABLE = (exp.Rand, exp.Uuid, exp.TableSample)

Key = tuple[str, ...]


@dataclass(frozen=True)
class BaseTable:
    name: str
    types: Mapping[str, str]
    """As the catalogue gives them, which may be not at all."""
    keys: tuple[Key, ...]


@dataclass(frozen=True)
class Program:
    query: exp.Select
    """Has a CTE for each model, then `canonical` and `candidate`, each with the one column `value`."""
    whole: exp.Select
    """The same before idle joins were dropped, and with the columns of `model_keys`."""
    tables: Mapping[str, BaseTable]
    """By their names in the sandbox."""
    model_keys: tuple[tuple[str, Key], ...]
    """The declared keys of CTEs. Rows that break one are not legal."""
    facts: tuple[Fact, ...] = ()
    """Those on columns that the query reads, with the names of CTEs and tables. Nor are rows that break one."""


class Linker:
    """Parses and qualifies each model once, however many pairs run through it."""

    def __init__(self, project: Project, models: Mapping[str, Model]) -> None:
        self._project = project
        self._models = models
        self._handles: dict[str, str] = {}
        self._tables: dict[str, BaseTable] = {}
        self._owners: dict[str, Model] = {}
        self._parsed: dict[str, tuple[exp.Query, tuple[str, ...]]] = {}
        self._qualified: dict[tuple[str, tuple[tuple[str, ...], ...]], exp.Query] = {}

    def link(self, canonical: ColumnRef, candidate: ColumnRef) -> Program:
        try:
            return self._link(dict(zip(SIDES, (canonical, candidate), strict=True)))
        except SqlglotError as error:
            cause = shorten(one_line(str(error).partition("\n")[0]), 160).rstrip(".")
            raise CannotRun(f"the SQL could not be prepared for DuckDB ({cause})") from error

    def _link(self, sides: dict[str, ColumnRef]) -> Program:
        roots = {side: self._model_handle(self._models[ref.model]) for side, ref in sides.items()}
        order: dict[str, None] = {}
        for root in roots.values():
            self._visit(root, order, ())
        tables = {h: self._tables[h] for model in order for h in self._parsed[model][1] if h in self._tables}

        demand = ColumnDemand(
            {model: self._parsed[model][0] for model in order}, {h: table.types for h, table in tables.items()}
        )
        declared = [
            (model, tuple(column.lower() for column in key))
            for model in order
            for key in self._project.keys_of(self._owners[model].name)
        ]
        for model, key in [*declared, *((roots[side], (ref.column.lower(),)) for side, ref in sides.items())]:
            for column in key:
                demand.require(model, column)
        columns = {h: (*table.types, *sorted(demand.missing[h])) or ("_",) for h, table in tables.items()}

        ctes = {}
        for model in order:
            ctes[model] = self._qualify(model, columns).copy()
            columns[model] = tuple(ctes[model].named_selects)
        for side, ref in sides.items():
            if ref.column.lower() not in columns[roots[side]]:
                raise CannotRun(f"{ref.model} has no column {ref.column}")
            ctes[side] = _select(f"SELECT m.{quoted(ref.column.lower())} AS value FROM {roots[side]} AS m")
        keys = tuple((model, key) for model, key in declared if set(key) <= set(columns[model]))

        # The last SELECT only names what must survive the pruning.
        uses = [f"(SELECT {side}.value AS value FROM {side})" for side in sides]
        uses += [f"(SELECT m.{quoted(column)} AS k FROM {model} AS m)" for model, key in keys for column in key]
        query = _select(f"SELECT {', '.join(uses)}")
        query.set(
            "with_",
            exp.With(
                expressions=[
                    exp.CTE(this=body, alias=exp.TableAlias(this=exp.to_identifier(name)))
                    for name, body in ctes.items()
                ]
            ),
        )
        facts = self._facts(order, tables, columns)
        unpruned = query.copy() if facts else None
        whole = without_unused_columns(query)
        query = whole.copy()
        query.set("expressions", query.selects[: len(sides)])
        unique = {handle: table.keys for handle, table in tables.items()}
        unique |= {model: tuple(key for other, key in keys if other == model) for model, _ in keys}
        query = without_idle_joins(query, unique)
        if chance := query.find(*_UNREPEATABLE):
            raise CannotRun(f"{shorten(chance.sql(), 60)} gives another result each time")
        if unpruned and (facts := bearing_on(facts, query, unpruned, tables)):
            for relation, column in (each for fact in facts for each in columns_under(fact)):
                unpruned.append(
                    "expressions", _select(f"SELECT (SELECT m.{quoted(column)} AS k FROM {relation} AS m)").selects[0]
                )
            whole = without_unused_columns(unpruned)
        return Program(query, whole, tables, keys, tuple(facts))

    def _facts(
        self, models: Iterable[str], tables: Mapping[str, BaseTable], columns: Mapping[str, tuple[str, ...]]
    ) -> list[Fact]:
        handles = {table.name: handle for handle, table in tables.items()}
        handles |= {self._owners[handle].name: handle for handle in models}
        facts = (
            replace(fact, relation=handle, parent=handles.get(fact.parent, fact.parent))
            for name, handle in handles.items()
            for fact in self._project.facts_of(name)
        )
        return [fact for fact in facts if all(column in columns.get(each, ()) for each, column in columns_under(fact))]

    def _visit(self, model: str, order: dict[str, None], path: tuple[str, ...]) -> None:
        if model in order:
            return
        if model in path:
            raise CannotRun(f"{self._owners[model].name} depends on itself")
        if len(order) + len(path) >= _MOST_MODELS:
            raise CannotRun(f"the definitions run through more than {_MOST_MODELS} models")
        if model not in self._parsed:
            self._parsed[model] = self._parse(self._owners[model])
        for parent in self._parsed[model][1]:
            if parent in self._owners:
                self._visit(parent, order, (*path, model))
        order[model] = None

    def _handle(self, name: str) -> str:
        return self._handles.setdefault(name, f"relation_{len(self._handles)}_")

    def _model_handle(self, model: Model) -> str:
        self._owners[self._handle(model.name)] = self._models.get(model.name, model)
        return self._handle(model.name)

    def _parse(self, model: Model) -> tuple[exp.Query, tuple[str, ...]]:
        """The model's query, in lower case and with a handle for each relation; and those handles."""
        if problem := self._project.problem(model.name):
            raise CannotRun(problem.reason.rstrip("."))
        query = query_of(model)
        parents: dict[str, None] = {}
        make_explicit(query, model.dialect)
        for scope in traverse_scope(query):
            for table in scope.tables:
                stored = isinstance(table.this, exp.Identifier) and (table.db or table.name not in scope.cte_sources)
                if stored and (handle := self._rebind(table, model)):
                    parents[handle] = None
        return query, tuple(parents)

    def _rebind(self, table: exp.Table, model: Model) -> str | None:
        written = ".".join(quoted(part.name) for part in table.parts)
        found = self._project.resolve(written, within=model.name)
        if isinstance(found, Model) and found.name == model.name:
            own = self._project.plan(model.name).types
            _as_on_first_build(table, model, {name: own[name].temporal for name in self._project.columns(model.name)})
            return None
        if isinstance(found, Model):
            handle = self._model_handle(found)
        else:
            name = found.name if found else ".".join(part.name for part in table.parts)
            handle = self._handle(f"table {name}")
            types = {column.lower(): kind for column, kind in (found.columns if found else {}).items()}
            keys = tuple(tuple(column.lower() for column in key) for key in self._project.keys_of(name))
            types |= {column: "" for key in keys for column in key if column not in types}
            self._tables[handle] = BaseTable(name, types, keys)
        if not table.alias:
            table.set("alias", exp.TableAlias(this=table.this))
        table.set("this", exp.to_identifier(handle))
        table.set("db", None)
        table.set("catalog", None)
        return handle

    def _qualify(self, model: str, columns: Mapping[str, tuple[str, ...]]) -> exp.Query:
        query, parents = self._parsed[model]
        key = (model, tuple(columns[parent] for parent in parents))
        if key not in self._qualified:
            schema = {parent: dict.fromkeys(columns[parent], "UNKNOWN") for parent in parents}
            qualified = qualify(
                query.copy(),
                schema=MappingSchema(dict(schema), normalize=False),
                dialect="duckdb",
                validate_qualify_columns=False,
            )
            for group in qualified.find_all(exp.Group):
                # What is left as a position is a constant, and pruning would move it to another column.
                constant = exp.cast(exp.null(), "int")
                group.set("expressions", [constant.copy() if item.is_int else item for item in group.expressions])
            self._qualified[key] = with_prunable_unions(qualified)
        return self._qualified[key]


def query_of(model: Model) -> exp.Query:
    """The SELECT of a model, without a CREATE around it."""
    try:
        query, names = read_query(model, Limits())
    except Unreadable as error:
        raise CannotRun(f"{model.name} {error.reason}") from None
    while isinstance(query, exp.Subquery) and query.is_wrapper:
        query = query.this
    if not isinstance(query, exp.Query) or query.find(exp.DML, exp.Into):
        raise CannotRun(f"{model.name} is not a plain query")
    if any(is_template(node.name) for node in query.find_all(exp.Identifier, exp.Literal)):
        raise CannotRun(f"{model.name} holds an unrendered template")
    query = query.copy()
    for output, name in zip(list(query.selects), () if query.is_star else names, strict=False):
        output.replace(exp.alias_(output.unalias(), name))
    return query


def _select(sql: str) -> exp.Select:
    return sqlglot.parse_one(sql, read="duckdb").assert_is(exp.Select)


def _as_on_first_build(own_table: exp.Table, model: Model, is_time: Mapping[str, bool]) -> None:
    """An incremental model's test against itself only says what is new, and a lookup in itself finds nothing yet."""
    node: exp.Expr = own_table
    while node.parent and not isinstance(node.parent, exp.Where | exp.And):
        node = node.parent
    if node.parent:
        node.replace(exp.true())
    elif is_time and _is_only_looked_up(own_table):
        nulls = (f"NULL{'::TIMESTAMP' * is_time[name]} AS {quoted(name)}" for name in is_time)
        empty = _select(f"SELECT {', '.join(nulls)} WHERE FALSE")
        own_table.replace(empty.subquery(exp.to_identifier(own_table.alias_or_name, quoted=True)))
    else:
        raise CannotRun(f"{model.name} reads its own earlier rows")


def _is_only_looked_up(table: exp.Table) -> bool:
    """By an outer join, itself or through one CTE. A high-water mark is not, since no row would pass an empty one."""
    uses = [table]
    if not isinstance(table.parent, exp.Join) and (cte := table.find_ancestor(exp.CTE)):
        if cte.find(exp.AggFunc, exp.Limit):
            return False
        uses = [each for each in table.root().find_all(exp.Table) if each.name == cte.alias and not each.db]
    return all(isinstance(each.parent, exp.Join) and each.parent.side in ("LEFT", "FULL") for each in uses)
