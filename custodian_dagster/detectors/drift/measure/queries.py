"""The SQL that a drift rule gives: checking that it only reads, and finding the columns that it returns."""

from dataclasses import replace

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.warehouse.connection import Warehouse
from custodian_dagster.warehouse.sql_parts import fill
from custodian_dagster.warehouse.tables import Column, ColumnKind

_TYPE_FUNCTIONS = {"postgres": "PG_TYPEOF", "trino": "TYPEOF", "databricks": "TYPEOF", "bigquery": "TYPEOF"}


def _bad_sql(setting: str, problem: object) -> NotMeasurable:
    return NotMeasurable("bad_sql", f"the rule's `{setting}` {shorten(one_line(str(problem).splitlines()[0]), 300)}")


def _parse(sql: str, dialect: str, setting: str) -> exp.Expr:
    try:
        statements = [statement for statement in sqlglot.parse(sql, dialect=dialect) if statement]
    except SqlglotError as error:
        raise _bad_sql(setting, f"cannot be parsed: {error}") from None
    if len(statements) != 1 or statements[0].find(exp.DML, exp.DDL, exp.Into, exp.Command, exp.Lock):
        raise _bad_sql(setting, "must be one statement that only reads")
    return statements[0]


def parse_query(sql: str, dialect: str) -> exp.Query:
    query = _parse(sql, dialect, "query")
    if not isinstance(query, exp.Query):
        raise _bad_sql("query", "must be a SELECT")
    return query


def parse_condition(sql: str, dialect: str) -> exp.Expr:
    condition = _parse(sql, dialect, "where")
    if not isinstance(condition, exp.Condition | exp.Predicate):
        raise _bad_sql("where", "must be a condition, such as region = 'EU'")
    return exp.paren(condition)


def columns_of_query(warehouse: Warehouse, query: exp.Query) -> tuple[Column, ...]:
    dialect = warehouse.dialect
    if dialect == "duckdb":
        described = exp.Subquery(this=exp.Describe(this=query.copy()))
        types = dict(warehouse.run(exp.select("column_name", "column_type").from_(described)))
    else:
        types = _inferred_types(warehouse, query)
    if function := _TYPE_FUNCTIONS.get(dialect):
        # One row of NULLs that have the columns' types, so that no row is read.
        calls = [exp.Anonymous(this=function, expressions=[exp.column(name, "q", quoted=True)]) for name in types]
        nothing = exp.select("*").from_(query.subquery("features")).limit(0).subquery(exp.to_identifier("q", True))
        probe = exp.select(*(exp.cast(call, "text") for call in calls)).from_(exp.select("1 AS one").subquery("one"))
        types = dict(zip(types, warehouse.run(probe.join(nothing, on="1 = 1", join_type="left"))[0], strict=True))
    return tuple(warehouse.column(name, type_name) for name, type_name in types.items())


def _inferred_types(warehouse: Warehouse, query: exp.Query) -> dict[str, str]:
    """Each output's name and type, worked out from the tables that the query reads."""
    dialect = warehouse.dialect
    read = {(table.db.casefold(), table.name.casefold()) for table in query.find_all(exp.Table)}
    listed = [
        t for t in warehouse.tables() if read & {(t.schema.casefold(), t.name.casefold()), ("", t.name.casefold())}
    ]
    schema = MappingSchema(dialect=dialect)
    try:
        for table in warehouse.describe(listed):
            types = {column.expression().sql(dialect): _data_type(column, dialect) for column in table.columns}
            schema.add_table(table.expression(), types)
        typed = qualify(query.copy(), dialect=dialect, schema=schema, validate_qualify_columns=False)
        outputs = annotate_types(typed, schema=schema, dialect=dialect).selects
    except SqlglotError as error:
        raise _bad_sql("query", f"cannot be resolved: {error}") from None
    if any(output.is_star for output in outputs):
        raise _bad_sql("query", "selects * from something whose columns cannot be listed. Name the columns")
    if any(output.alias_or_name.startswith("_col_") for output in outputs):
        raise _bad_sql("query", "returns a column with no name. Name each with AS")
    # SQLite's values, not its expressions, have types.
    return {
        output.alias_or_name: output.type.sql(dialect) if output.type and dialect != "sqlite" else ""
        for output in outputs
    }


def _data_type(column: Column, dialect: str) -> exp.DataType:
    try:
        return exp.DataType.build(column.type_name or "unknown", dialect=dialect)
    except SqlglotError:
        return exp.DataType.build("unknown")


def with_sqlite_kinds(warehouse: Warehouse, relation: exp.Expr, columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """In SQLite, a column of no type or a numeric one is a number or a text by what most of its values are."""
    loose = [column for column in columns if not column.type_name or column.kind.is_number]
    if warehouse.dialect != "sqlite" or not loose:
        return columns
    vote = "SUM(CASE TYPEOF(:x) WHEN 'integer' THEN 1 WHEN 'real' THEN 1 WHEN 'text' THEN -1 END)"
    votes = warehouse.run(exp.select(*(fill(vote, x=column.expression()) for column in loose)).from_(relation))[0]
    kinds = {
        column: ColumnKind.FLOAT if balance > 0 else ColumnKind.TEXT
        for column, balance in zip(loose, votes, strict=True)
        if balance is not None and (balance < 0 or not column.type_name)
    }
    return tuple(replace(column, kind=kinds.get(column, column.kind)) for column in columns)
