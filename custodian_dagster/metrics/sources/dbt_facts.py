"""What a dbt project asserts besides keys, in tests and constraints: NOT NULL, references and accepted values."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.engine import Fact, FactKind
from custodian_dagster.metrics.sources.dbt_tests import Node, generic_tests, names_called, node_called

_NOT_NULL_TESTS = ("not_null", "expect_column_values_to_not_be_null")
_VALUES_TESTS = {"accepted_values": "values", "expect_column_values_to_be_in_set": "value_set"}
_REFERENCE_TESTS = ("relationships", "relationships_where", "foreign_key")
_COLUMN = re.compile(r"""\s*(?:(\w+)|"([^"]+)"|`([^`]+)`|\[([^\]]+)\])\s*""")
_PARENT_WITH_COLUMNS = re.compile(r"\s*(.+?)\s*\(([^()]+)\)\s*", re.S)

Locate = Callable[[object], str | None]
"""The name in SQL of what a `ref(…)` or `source(…)` means."""


def declared_facts(
    manifest: Node, nodes: Mapping[str, Node], relations: Mapping[str, str], failed: Collection[str] = ()
) -> dict[str, tuple[Fact, ...]]:
    """By node id. A test that failed also overrules a constraint, which many warehouses do not enforce."""

    def locate(among: Collection[str], text: object) -> str | None:
        if not names_called(text)[0]:
            return str(text) if text and "{" not in str(text) else None
        return relations.get(node_called(text, among, nodes) or "")

    found: dict[str | None, list[Fact]] = defaultdict(list)
    refuted: set[tuple[str | None, Fact]] = set()
    for node_id, node in nodes.items():
        found[node_id] += _constrained(node, partial(locate, nodes))
    for test in generic_tests(manifest, nodes, failed):
        if fact := tested_fact(test.name, test.arguments, partial(locate, test.parents)):
            found[test.subject] += [fact] if test.proves else []
            refuted.update([(test.subject, fact)] if test.failed else [])
    return {
        node_id: tuple(fact for fact in dict.fromkeys(found[node_id]) if (node_id, fact) not in refuted)
        for node_id in nodes
    }


def tested_fact(test: str, arguments: Node, locate: Locate) -> Fact | None:
    def given(*names: str) -> object:
        return next((arguments[name] for name in names if arguments.get(name)), None)

    columns = _columns(given("column_name", "fk_column_name", "fk_column_names", "column_names"))
    if test in _REFERENCE_TESTS:
        parent_columns = _columns(given("field", "pk_column_name", "pk_column_names"))
        return _reference(columns, locate(given("to", "pk_table_name")), parent_columns)
    if len(columns) != 1:
        return None
    if test in _NOT_NULL_TESTS:
        return Fact(FactKind.NOT_NULL, "", columns)
    listed = given(_VALUES_TESTS.get(test, ""))
    if not isinstance(listed, list) or any("{" in str(value) for value in listed):
        return None
    is_quoted = all(str(arguments.get(name, True)).lower() != "false" for name in ("quote", "quote_values"))
    return _accepted(columns, [str(value) if is_quoted else _constant(_parsed(value)) for value in listed])


def _constrained(node: Node, locate: Locate) -> Iterator[Fact]:
    constraints = [(each, each.get("columns")) for each in node.get("constraints") or ()]
    for name, column in (node.get("columns") or {}).items():
        constraints += [(each, name) for each in column.get("constraints") or ()]
    for constraint, names in constraints:
        kind, columns, expression = constraint.get("type"), _columns(names), constraint.get("expression")
        if kind == "not_null":
            yield from (Fact(FactKind.NOT_NULL, "", (column,)) for column in columns)
        elif kind == "check":
            yield from _checked(_parsed(expression))
        elif kind == "foreign_key":
            parent, parent_columns = constraint.get("to"), constraint.get("to_columns")
            if not parent and (written := _PARENT_WITH_COLUMNS.fullmatch(str(expression))):
                parent, parent_columns = written[1], written[2].split(",")
            yield from filter(None, [_reference(columns, locate(parent), _columns(parent_columns))])


def _checked(check: exp.Expr | None) -> Iterator[Fact]:
    """The parts of a CHECK that say `x IS NOT NULL` or `x IN (…)`."""
    check = check and check.unnest()
    if isinstance(check, exp.And):
        for part in check.flatten():
            yield from _checked(part)
    elif isinstance(check, exp.In) and isinstance(check.this, exp.Column):
        yield from filter(None, [_accepted((check.this.name.lower(),), list(map(_constant, check.expressions)))])
    elif isinstance(check, exp.Not) and isinstance(test := check.this, exp.Is) and isinstance(test.this, exp.Column):
        yield from [Fact(FactKind.NOT_NULL, "", (test.this.name.lower(),))] * isinstance(test.expression, exp.Null)


def _reference(columns: tuple[str, ...], parent: str | None, parent_columns: tuple[str, ...]) -> Fact | None:
    is_whole = parent and columns and len(columns) == len(parent_columns)
    return Fact(FactKind.REFERENCE, "", columns, str(parent), parent_columns) if is_whole else None


def _accepted(columns: tuple[str, ...], values: list[str | None]) -> Fact | None:
    if not values or None in values:
        return None
    return Fact(FactKind.ACCEPTED_VALUES, "", columns, values=tuple(map(str, values)))


def _columns(given: object) -> tuple[str, ...]:
    """Empty where any is an expression: that `a || b` is never NULL says nothing certain of `a`."""
    names = [_COLUMN.fullmatch(str(each)) for each in (given if isinstance(given, list) else [given] if given else [])]
    return tuple(name[name.lastindex or 0].lower() for name in names if name) if all(names) else ()


def _parsed(sql: object) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(str(sql))
    except (SqlglotError, RecursionError):
        return None


def _constant(value: exp.Expr | None) -> str | None:
    if value is not None and value.is_string:
        return value.name
    return value.sql() if value is not None and (value.is_number or isinstance(value, exp.Boolean)) else None
