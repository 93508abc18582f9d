"""Views that show each account its own rows, found from their SQL."""

import re
from collections.abc import Callable, Collection, Iterable

import sqlglot
from sqlglot import exp

from custodian_dagster.warehouse.connection import Row

Name = tuple[str, str]
"""A schema, which may be empty, and a table or view."""

WHO_IS_ASKING = (
    r"(current|session|system)_user(_id)?|(current|invoker|pg_has)_role|current_(available_roles|groups)"
    r"|is_((database_)?role_in_session|granted_to_invoker_role|(account_group_)?member)|user_is_member_of"
    r"|has_\w+_privilege"
)
"""The functions of all engines that tell, as a pattern that PostgreSQL reads too."""
_MENTION = re.compile(rf"\b(?i:{WHO_IS_ASKING}|user(?=\()|current_setting)\b|\bUSER\b")
_FILTERS = (exp.Where, exp.Join, exp.Having, exp.Qualify, exp.Table)


def names_in(query: exp.Expr, schema: str = "") -> set[Name]:
    return {(table.db or schema, table.name) for table in query.find_all(exp.Table) if table.name}


def personal_view(names: set[Name], definitions: Callable[[set[Name]], Iterable[Row]], dialect: str) -> str | None:
    """One among these names, or behind them. `definitions` gives schema, name and SQL of those that are views."""
    seen: set[Name] = set()
    while names := names - seen:
        seen |= names
        rows, names = definitions(names), set()
        for schema, view, sql in rows:
            if filters_by_account(sql or "", dialect):
                return str(view)
            if parsed := _parsed(sql or "", dialect):
                names |= names_in(parsed, schema)
    return None


def filters_by_account(sql: str, dialect: str, own_functions: Collection[str] = ()) -> bool:
    """A view that only masks a column, or notes who built it, hides no row. `own_functions` also tell who asks."""
    if not (own_functions or _MENTION.search(sql)):
        return False
    if (parsed := _parsed(sql, dialect)) is None:
        return True
    filtered = {each.name.casefold() for each in parsed.find_all(exp.Column) if each.find_ancestor(*_FILTERS)}
    for node in parsed.find_all(exp.Func, exp.Column):
        name = _called(node, dialect)
        # A setting with a dot is an application's own, such as its tenant.
        is_tenant = name == "current_setting" and "." in node.sql(dialect)
        if is_tenant or name in ("user", *own_functions) or re.fullmatch(WHO_IS_ASKING, name):
            alias = node.find_ancestor(exp.Alias)
            if node.find_ancestor(*_FILTERS) or (alias and alias.alias.casefold() in filtered):
                return True
    return False


def _parsed(sql: str, dialect: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(sql, dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None


def _called(node: exp.Expr, dialect: str) -> str:
    if isinstance(node, exp.Func):
        return (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
    # PostgreSQL needs no brackets for some, and quotes a column of such a name.
    return node.name.lower() if dialect == "postgres" and node.sql(dialect) == node.name.upper() else ""
