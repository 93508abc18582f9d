"""The unique keys that a dbt project declares, in tests, constraints, configuration and semantic models."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.sources.dbt_tests import generic_tests

Node = Mapping[str, Any]
Key = tuple[str, ...]

_UNIQUENESS_TESTS = {
    "unique",
    "unique_combination_of_columns",
    "expect_column_values_to_be_unique",
    "expect_compound_columns_to_be_unique",
    "primary_key",
    "unique_key",
}
_COLUMN_ARGUMENTS = ("combination_of_columns", "column_list", "column_names", "column_name")
_UNIQUE_CONSTRAINTS = ("primary_key", "unique")
# With these, `unique_key` names a slice to replace and may repeat.
_SLICE_STRATEGIES = ("append", "delete+insert", "insert_overwrite", "microbatch")


def declared_keys(
    manifest: Node, nodes: Mapping[str, Node], failed: Collection[str] = ()
) -> dict[str, tuple[Key, ...]]:
    """By node id. A test that failed also overrules whatever else declares that key."""
    found: dict[str | None, list[object]] = defaultdict(list)
    refuted: set[tuple[str | None, frozenset[str]]] = set()
    for node_id, node in nodes.items():
        found[node_id] += _own_keys(node)
    for test in generic_tests(manifest, nodes, failed):
        if test.name in _UNIQUENESS_TESTS:
            columns = next(filter(None, map(test.arguments.get, _COLUMN_ARGUMENTS)), None)
            found[test.subject] += [columns] if test.proves else []
            refuted.update([(test.subject, frozenset(key_of(columns)))] if test.failed else [])
    for semantic_model in (manifest.get("semantic_models") or {}).values():
        for entity in semantic_model.get("entities") or ():
            if entity.get("type") in ("primary", "unique"):
                for node_id in (semantic_model.get("depends_on") or {}).get("nodes") or ():
                    found[node_id].append(entity.get("expr") or entity["name"])
    keys = {node_id: dict.fromkeys(filter(None, map(key_of, found[node_id]))) for node_id in nodes}
    return {each: tuple(key for key in keys[each] if (each, frozenset(key)) not in refuted) for each in nodes}


def _own_keys(node: Node) -> Iterator[object]:
    config = node.get("config") or {}
    if node["resource_type"] == "snapshot":
        yield (config.get("snapshot_meta_column_names") or {}).get("dbt_scd_id") or "dbt_scd_id"
    elif config.get("materialized") == "incremental" and config.get("incremental_strategy") not in _SLICE_STRATEGIES:
        yield config.get("unique_key")
    for constraint in node.get("constraints") or ():
        if constraint.get("type") in _UNIQUE_CONSTRAINTS:
            yield constraint.get("columns")
    columns = node.get("columns") or {}
    for name, column in columns.items():
        if any(constraint.get("type") in _UNIQUE_CONSTRAINTS for constraint in column.get("constraints") or ()):
            yield name


def key_of(declared: object) -> Key:
    """An expression such as `a || '-' || b` can only be unique if the columns in it are, together."""
    columns: list[str] = []
    for text in declared if isinstance(declared, list) else [declared] if declared else []:
        if str(text).isidentifier():
            columns.append(str(text))
            continue
        try:
            parsed = sqlglot.parse_one(f"SELECT {str(text).replace('`', chr(34))}")
        except SqlglotError:
            return ()
        names = [column.name for column in parsed.find_all(exp.Column, bfs=False)]
        if not names or "{" in str(text):
            return ()
        columns += names
    return tuple(dict.fromkeys(column.lower() for column in columns))
