"""Views that show each account its own rows, found from their SQL."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from custodian_dagster.warehouse.connection import Row

Name = tuple[str, str]
"""A schema, which may be empty, and a table or view."""

_WHO_IS_ASKING = (
    r"(current|session|system)_user(_id)?|(current|invoker|pg_has)_role|current_(available_roles|groups)"
    r"|is_((database_)?role_in_session|granted_to_invoker_role|(account_group_)?member)|user_is_member_of"
    r"|has_\w+_privilege|getvariable"
)
# A setting with a dot is an application's own, such as its tenant.
_ASKS = re.compile(rf"\b({_WHO_IS_ASKING})\b|current_setting\s*\(\s*'\w+\.", re.IGNORECASE)
_MENTION = re.compile(rf"\b(?i:{_WHO_IS_ASKING}|user(?=\()|current_setting)\b|\bUSER\b")
_CALL = re.compile(r'(\w+)"?\s*\(')
_FILTERS = (exp.Where, exp.Join, exp.Having, exp.Qualify, exp.Table)


def names_in(query: exp.Expr, schema: str = "") -> set[Name]:
    return {(table.db or schema, table.name) for table in query.find_all(exp.Table) if table.name}


def asking_functions(definitions: Iterable[Row]) -> set[str]:
    """From each function's name and code, those that ask who is reading, or call one that does."""
    functions = [(name.lower(), code or "") for name, code in definitions]
    found = {name for name, code in functions if _ASKS.search(code)}
    while found and (more := {name for name, code in functions if _calls(code, found)} - found):
        found |= more
    return found


def may_ask(sql: str, own_functions: Collection[str]) -> bool:
    """A quick look, which spares most views from being parsed."""
    return bool(_MENTION.search(sql)) or _calls(sql, own_functions)


def reached_views(names: set[Name], definitions: Callable[[set[Name]], Iterable[Row]], dialect: str) -> list[Row]:
    """Schema, name and SQL of the views among these names and behind them, as `definitions` gives them."""
    seen: set[Name] = set()
    views: list[Row] = []
    while names := names - seen:
        seen |= names
        rows, names = definitions(names), set()
        for schema, view, sql in rows:
            views.append((schema, view, sql or ""))
            if parsed := _parsed(sql or "", dialect):
                names |= names_in(parsed, schema)
    return views


def personal_view(views: Iterable[Row], dialect: str, own_functions: Collection[str] = ()) -> str | None:
    """One that filters by who is asking. A view that only masks a column, or notes who built it, hides no row."""
    texts = {(schema, view): sql for schema, view, sql in views}
    if not any(may_ask(sql, own_functions) for sql in texts.values()):
        return None
    personal: dict[Name, set[str]] = {}
    hiding: list[str] = []

    def personal_columns(view: Name) -> set[str]:
        if view not in personal:
            personal[view] = set()
            if parsed := _parsed(texts[view], dialect):
                read = {(schema.casefold(), name.casefold()) for schema, name in names_in(parsed)}
                behind = [each for each in texts if read & {tuple(map(str.casefold, each)), ("", each[1].casefold())}]
                columns = {column for each in behind for column in personal_columns(each)}
                hides, personal[view] = _trace(parsed, columns, dialect, own_functions)
            else:
                hides = may_ask(texts[view], own_functions)
            hiding.extend([view[1]] * hides)
        return personal[view]

    for view in texts:
        personal_columns(view)
    return next(iter(hiding), None)


def _trace(view: exp.Expr, inherited: set[str], dialect: str, own_functions: Collection[str]) -> tuple[bool, set[str]]:
    """Whether its rows depend on who is asking, and the names of the columns that do."""
    order = {id(scope.expression): place for place, scope in enumerate(traverse_scope(view))}
    uses = [
        *view.find_all(exp.Column),
        *(key for join in view.find_all(exp.Join) for key in join.args.get("using") or ()),
    ]

    def readers(alias: exp.Alias) -> Iterator[exp.Expr]:
        """An earlier step reads another column of that name, and so does the step that masks it under its own name."""
        name = alias.alias.casefold()
        is_mask = any(column.name.casefold() == name for column in alias.find_all(exp.Column))
        first = order.get(id(alias.parent_select), 0) + is_mask
        return (use for use in uses if use.name.casefold() == name and order.get(id(use.parent_select), first) >= first)

    pending: list[exp.Expr] = [use for use in uses if use.name.casefold() in inherited]
    pending += (node for node in view.find_all(exp.Func, exp.Column) if _tells(node, dialect, own_functions))
    aliases: dict[int, str] = {}
    while pending:
        node, hides = pending.pop(), False
        while node.parent:
            if isinstance(node.parent, exp.Select) and node.arg_key == "expressions":
                hides = False
                if isinstance(node, exp.Alias) and id(node) not in aliases:
                    aliases[id(node)] = node.alias.casefold()
                    pending += readers(node)
            node = node.parent
            hides |= isinstance(node, _FILTERS)
        if hides:
            return True, set()
    return False, {*inherited, *aliases.values()}


def _calls(sql: str, functions: Collection[str]) -> bool:
    return bool(functions) and any(name in functions for name in _CALL.findall(sql.lower()))


def _parsed(sql: str, dialect: str) -> exp.Expr | None:
    """None unless a query is found in it."""
    try:
        parsed = sqlglot.parse_one(sql, dialect=dialect)
        return parsed if traverse_scope(parsed) else None
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None


def _tells(node: exp.Expr, dialect: str, own_functions: Collection[str]) -> bool:
    name = _called(node, dialect)
    is_tenant = name == "current_setting" and "." in node.sql(dialect)
    return is_tenant or name == "user" or name in own_functions or bool(re.fullmatch(_WHO_IS_ASKING, name))


def _called(node: exp.Expr, dialect: str) -> str:
    if isinstance(node, exp.Func):
        return (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
    # PostgreSQL needs no brackets for some, and quotes a column of such a name.
    return node.name.lower() if dialect == "postgres" and node.sql(dialect) == node.name.upper() else ""
