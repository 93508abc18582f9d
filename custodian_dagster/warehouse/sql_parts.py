"""Pieces of SQL that every dialect takes."""

from collections.abc import Sequence
from functools import cache

import sqlglot
from sqlglot import exp


@cache
def _template(text: str) -> exp.Expr:
    return sqlglot.parse_one(text)


def fill(template: str, **parts: exp.Expr | int) -> exp.Expr:
    """A piece of our own SQL with its `:name` placeholders filled. Users' names and values arrive only as parts."""
    filled = _template(template).copy()
    for placeholder in list(filled.find_all(exp.Placeholder)):
        placeholder.replace(exp.convert(parts[placeholder.name], copy=True))
    return filled


def as_label(value: exp.Expr, length: int, dialect: str) -> exp.Expr:
    """The start of a value as text that is compared byte by byte, whatever the column's collation."""
    collation = ' COLLATE "C"' if dialect in ("postgres", "duckdb") else ""
    return fill(f"SUBSTRING(CAST(:x AS TEXT), 1, :length){collation}", x=value, length=length)


def fenced(query: exp.Select, dialect: str) -> exp.Select:
    """Stops row-at-a-time engines from merging the query into its reader and computing its columns at every use."""
    if dialect == "sqlite":
        return query.limit(-1).offset(0, copy=False)
    return query.offset(0) if dialect == "postgres" else query


def search(value: exp.Expr, limits: Sequence[exp.Expr], below: type[exp.Binary], first: int = 0) -> exp.Expr:
    """The index of the first limit that the value is `below`, as a balanced tree of CASEs."""
    if not limits:
        return exp.Literal.number(first)
    middle = len(limits) // 2
    lower = exp.If(
        this=below(this=value.copy(), expression=limits[middle].copy()),
        true=search(value, limits[:middle], below, first),
    )
    return exp.Case(ifs=[lower], default=search(value, limits[middle + 1 :], below, first + middle + 1))
