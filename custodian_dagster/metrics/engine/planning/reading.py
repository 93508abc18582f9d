"""From text to a syntax tree, refusing what is too large, not rendered or not a query."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import sqlglot
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel, ParseError

from custodian_dagster.metrics.engine.inputs import Limits, Model
from custodian_dagster.metrics.engine.results import Fragment, Unknown
from custodian_dagster.model.errors import UsageError

RENDER_IT = "Supply the rendered SQL; for dbt, run `dbt compile`."
TEMPLATE_IN_TEXT = re.compile(
    r"\A\{[a-z_]\w*\}\Z|%\(\w+\)s|\{\{.*\}\}|\{%.*%\}|\$\{.+\}|<\[?Parameters\]?\..+>", re.DOTALL
)
_PLACEHOLDER = re.compile(r"__template_([0-9a-f]+)__")
_PIECES = re.compile(
    r"(?P<template>\{\{[^{}]{0,500}\}\}|\$\{[^{}]{0,500}\}|<\[?Parameters\]?\.[^<>\n]{1,200}>)|(?P<block>\{[%#]|\{\{)"
    r"|--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'|\"[^\"]*\"|`[^`]*`|(?P<open>[(\[]|\bcase\b)|(?P<close>[)\]]|\bend\b)"
    r"|(?P<prefixes>(?:(?:\bnot\b|[+~!]|-(?!-))\s*){8,})",
    re.DOTALL | re.IGNORECASE,
)
# sqlglot prints `x IS NOT NULL` as `NOT x IS NULL`, which its author would not recognise.
_NOT_FIRST = re.compile(r"('[^']*')|\bNOT ([\w.]+) (IS NULL|IN \()")
_NEGATED = {"IS NULL": " IS NOT NULL", "IN (": " NOT IN ("}
_FRAGMENT_LENGTH = 600


class Unreadable(Exception):
    def __init__(self, reason: str, settled_by: str) -> None:
        super().__init__(reason)
        self.reason, self.settled_by = reason, settled_by

    def about(self, model: str) -> Unknown:
        return Unknown(f"{model} {self.reason}.", self.settled_by, model)


@dataclass(frozen=True, eq=False)
class Place:
    """Part of a model's syntax tree. It is printed only if it becomes evidence."""

    tree: exp.Expr | str
    model: str
    dialect: str
    prefix: str = ""

    def fragment(self) -> Fragment:
        return self._fragment

    @cached_property
    def _fragment(self) -> Fragment:
        text = self.prefix + (self.tree if isinstance(self.tree, str) else printed(self.tree, self.dialect))
        return Fragment(text if len(text) <= _FRAGMENT_LENGTH else text[:_FRAGMENT_LENGTH] + " …", self.model)


def printed(tree: exp.Expr, dialect: str) -> str:
    try:
        text = tree.sql(dialect, comments=False, unsupported_level=ErrorLevel.IGNORE).strip()
        return with_templates(_NOT_FIRST.sub(lambda found: found[1] or found[2] + _NEGATED[found[3]], text))
    except Exception:  # On odd trees the printer also fails with built-in errors.
        return f"{tree.key.upper()} …"


def is_template(name: str) -> bool:
    return bool(_PLACEHOLDER.search(name) or TEMPLATE_IN_TEXT.search(name[:1_000]))


def with_templates(text: str) -> str:
    return _PLACEHOLDER.sub(lambda found: bytes.fromhex(found[1]).decode(errors="replace"), text)


def require_dialect(dialect: str) -> None:
    try:
        Dialect.get_or_raise(dialect)
    except ValueError as error:
        raise UsageError(f"{error} Use a sqlglot dialect name, such as postgres, snowflake or bigquery.") from error


@contextmanager
def _quiet_parser() -> Iterator[None]:
    # sqlglot logs the text of each statement that it does not know; here that becomes the model's problem.
    def drop(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("sqlglot")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


def _screened(sql: str, limits: Limits) -> str:
    """Checks size and depth before the parser sees the text, and turns `{{ x }}` into a name that parses."""
    if len(sql) > limits.sql_characters:
        raise Unreadable(
            f"has {len(sql):,} characters of SQL, past the limit of {limits.sql_characters:,}",
            "Split it into smaller models.",
        )
    depth = 0

    def screen(found: re.Match[str]) -> str:
        nonlocal depth
        if found.lastgroup == "block":
            raise Unreadable("holds unrendered Jinja", RENDER_IT)
        depth = max(0, depth + (found.lastgroup == "open") - (found.lastgroup == "close"))
        prefixes = len("".join(found[0].lower().replace("not", "!").split())) if found.lastgroup == "prefixes" else 0
        if depth + prefixes > limits.nesting:
            raise Unreadable(f"is nested more than {limits.nesting} levels deep", "Flatten it into CTEs or models.")
        if found.lastgroup == "template":
            return f"__template_{' '.join(found[0].split()).encode(errors='replace').hex()}__"
        return found[0]

    return _PIECES.sub(screen, sql.lstrip("\ufeff"))


def read_query(model: Model, limits: Limits) -> tuple[exp.Expr, list[str]]:
    """The model's query, and the column names that a CREATE VIEW gives it."""
    if model.problem:
        raise Unreadable(f"cannot be read: {model.problem.rstrip('.')}", "Supply its definition as rendered SQL.")
    if not model.sql or not model.sql.strip():
        raise Unreadable("has no SQL", RENDER_IT)
    sql = _screened(model.sql, limits)
    try:
        with _quiet_parser():
            parsed = sqlglot.parse(sql, read=model.dialect)
    except RecursionError:
        raise Unreadable("is nested too deeply to parse", "Flatten it into CTEs or models.") from None
    except Exception as error:  # On odd text the parser also fails with built-in errors.
        if _PLACEHOLDER.search(sql):
            raise Unreadable("holds an unrendered template", RENDER_IT) from None
        first = error.errors[0] if isinstance(error, ParseError) and error.errors else None
        detail = f"line {first['line']}, near {first['highlight'][:40]!r}" if first else str(error)[:80]
        raise Unreadable(
            f"does not parse as {model.dialect or 'standard'} SQL ({detail})", "Correct the SQL or its dialect."
        ) from None
    statements = [each for each in parsed if each is not None and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise Unreadable(f"holds {len(statements)} statements, not one query", "Supply a single SELECT.")
    tree: exp.Expr | None = statements[0]
    names: list[str] = []
    if isinstance(tree, exp.Create):
        if isinstance(tree.this, exp.Schema):
            names = [column.name.lower() for column in tree.this.expressions]
        tree = tree.expression
    if not isinstance(tree, exp.Select | exp.SetOperation | exp.Subquery):
        if _PLACEHOLDER.search(sql):
            raise Unreadable("holds an unrendered template", RENDER_IT)
        raise Unreadable("is not a query", "Supply the SELECT that defines it.")
    return tree, names
