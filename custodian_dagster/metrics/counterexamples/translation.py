"""Carries a query's meaning over to DuckDB where sqlglot's own translation would change it, and stops the clock."""

from datetime import datetime

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.counterexamples.results import CannotRun

CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)
_NAMES_FOR_NOW = {
    *("now", "getdate", "getutcdate", "sysdate", "sysdatetime", "systimestamp", "get_current_timestamp"),
    *("transaction_timestamp", "statement_timestamp", "clock_timestamp", "utc_timestamp"),
}


def make_explicit(query: exp.Query, dialect: str) -> None:
    """Spells out what pruning or another engine would read differently. Raises `CannotRun` for what cannot be."""
    for node in list(query.walk()):
        node.comments = None
        if isinstance(node, exp.Identifier):
            node.set("this", node.name.lower())
            node.set("quoted", True)
        elif isinstance(node, exp.Column):
            node.set("db", None)
            node.set("catalog", None)
        elif isinstance(node, exp.Anonymous) and not node.expressions and node.name.lower() in _NAMES_FOR_NOW:
            node.replace(exp.CurrentTimestamp())
        elif isinstance(node, exp.Cast) and node.to.is_type("decimal", "bigdecimal") and not node.to.expressions:
            # DuckDB would keep three decimals.
            node.set("to", exp.DataType.build("DECIMAL(38, 9)"))
        elif isinstance(node, exp.Bracket) and dialect == "postgres" and (rows := _first_match(node)):
            node.replace(rows)
        elif isinstance(node, exp.Join) and node.method == "NATURAL":
            raise CannotRun("a NATURAL JOIN depends on every column of its tables")
        elif dialect == "bigquery" and isinstance(node, exp.Func) and "WEEK" in node.text("unit").upper():
            raise CannotRun("BigQuery's weeks do not start when DuckDB's do")
    for select in query.find_all(exp.Select):
        group = select.args.get("group")
        if group and group.args.get("all") and not group.expressions:
            keys = [output.unalias().copy() for output in select.selects if not output.find(exp.AggFunc, exp.Window)]
            keys = [key for key in keys if key.find(exp.Column)]
            select.set("group", exp.Group(expressions=keys) if keys else None)


def _first_match(item: exp.Bracket) -> exp.Expr | None:
    """`(regexp_matches(text, pattern))[1]` gives a row if there is a match, where DuckDB's function is a test."""
    call, index = item.this.unnest(), item.expressions[0]
    is_call = isinstance(call, exp.Anonymous) and call.name.lower() == "regexp_matches" and len(call.expressions) == 2
    if not is_call or not index.is_int:
        return None
    one, group = exp.Literal.number(1), exp.Literal.number(index.to_py() + 1)  # sqlglot counts from 0.
    matches = exp.Anonymous(this="regexp_extract_all", expressions=[*call.expressions, group])
    return exp.Explode(this=exp.Anonymous(this="list_slice", expressions=[matches, one, one.copy()]))


def duckdb_ctes(query: exp.Select, now: datetime) -> str:
    """The query's WITH clause."""
    ctes: exp.With = query.args["with_"].copy()
    for node in reversed(list(ctes.walk())):
        if isinstance(node, CLOCKS):
            kind = "date" if isinstance(node, exp.CurrentDate) else "timestamp"
            node.replace(exp.cast(exp.Literal.string(now.date() if kind == "date" else now), kind))
        elif isinstance(node, exp.Div) and node.args.get("typed"):
            # As in PostgreSQL, DuckDB's // truncates between integers only.
            node.replace(exp.IntDiv(this=node.this, expression=node.expression))
        elif isinstance(node, exp.JSONBExtractScalar | exp.JSONBExtract) and node.expression.is_string:
            path = "".join(f".{step.strip()}" for step in node.expression.name.strip("{}").split(","))
            name = "json_extract_string" if isinstance(node, exp.JSONBExtractScalar) else "json_extract"
            node.replace(exp.Anonymous(this=name, expressions=[node.this, exp.Literal.string(f"${path}")]))
        elif isinstance(node, exp.Lambda):
            node.set("colon", True)  # DuckDB is dropping the arrow.
        elif isinstance(node, exp.SafeFunc):
            node.replace(exp.Try(this=node.this))
        elif isinstance(node, exp.IgnoreNulls) and isinstance(node.this, exp.ArrayAgg) and not node.find(exp.Limit):
            item = node.this.this
            while isinstance(item, exp.Order | exp.Distinct):
                item = item.this or item.expressions[0]
            node.replace(exp.Filter(this=node.this, expression=exp.Where(this=item.is_(exp.null()).not_())))
    try:
        return ctes.sql(dialect="duckdb", copy=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise CannotRun(f"DuckDB has no equivalent ({str(error).splitlines()[0].rstrip('.')})") from error
