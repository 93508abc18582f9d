"""Reads the two sides of a change, and puts them on one footing: the same relations, and SQL wherever there is any."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.dbt.columns import catalogued
from custodian_dagster.metrics import Unknown
from custodian_dagster.metrics.sources.assets import Source, plain_name
from custodian_dagster.metrics.sources.manifest import load_logic, source_of
from custodian_dagster.model.errors import SettingsError, UsageError
from custodian_dagster.model.text import some_of

_Node = dict[str, Any]
_REMEDY = "Give a `target` folder or a manifest.json, as `dbt compile` writes them"
_SQL_KEYS = ("injected_sql", "compiled_code", "compiled_sql")
_LOADING = (
    *("materialized", "unique_key", "incremental_strategy", "incremental_predicates", "merge_update_columns"),
    *("merge_exclude_columns", "event_time", "begin", "batch_size", "column_types", "delimiter"),
    *("strategy", "updated_at", "check_cols", "hard_deletes", "invalidate_hard_deletes", "dbt_valid_to_current"),
)
_CHANGES_ROWS = re.compile(r"\b(delete\s+from|update\s.*\sset|insert\s+into|merge\s+into|truncate)\s", re.I | re.S)
_LAST_PART = r'"[^"]+"|`[^`.]+`|\[[^\]]+\]|[\w$]+'


@dataclass(frozen=True)
class Target:
    source: Source
    catalogued: set[str]
    """The models whose columns its `catalog.json` lists."""
    parents: dict[str, set[str]]
    """What each model or snapshot depends on, by the names that `source` gives them."""
    exposures: dict[str, list[str]]
    """By model."""
    snapshots: dict[str, tuple[str, str]]
    """By table, each snapshot's name and SQL."""


@dataclass(frozen=True)
class Targets:
    base: Target
    head: Target
    unseen_edits: dict[str, Unknown]
    """The seeds, snapshots and models that were edited in a way that no compiled SQL shows."""


def read_targets(base: Path, head: Path, dialect: str | None) -> Targets:
    paths = [path / "manifest.json" if path.is_dir() else path for path in (base, head)]
    old, new = manifests = [_manifest(path) for path in paths]
    projects = [manifest["metadata"].get("project_name") for manifest in manifests]
    if all(projects) and projects[0] != projects[1] and not old["nodes"].keys() & new["nodes"].keys():
        raise UsageError(f"{base} is of the dbt project {projects[0]} and {head} of {projects[1]}. Give two of one.")
    try:
        _move_into(new, old)
        edited = set(_edited(old, new))
        _share_compiled_sql(old, new, edited)
    except (AttributeError, KeyError, TypeError) as error:
        problem = f"{type(error).__name__}: {error}"
        raise SettingsError(f"{paths[0]} or {paths[1]} is not as dbt writes it ({problem}). {_REMEDY}.") from error
    for path, manifest in zip(paths, manifests, strict=True):
        models = [node for node in manifest["nodes"].values() if node["resource_type"] == "model"]
        if models and not any(map(_sql, models)):
            raise UsageError(f"{path} has no compiled SQL. Run `dbt compile`: `dbt parse` is not enough.")
    sources = [source_of(manifest, path, dialect=dialect) for manifest, path in zip(manifests, paths, strict=True)]
    names = _names(new, sources[1])
    unseen = {
        names[key]: doubt
        for key in sorted(edited & names.keys())
        if (doubt := _unseen(old["nodes"][key], new["nodes"][key], names[key]))
    }
    return Targets(_target(old, sources[0], paths[0]), _target(new, sources[1], paths[1]), unseen)


def _manifest(path: Path) -> _Node:
    manifest = read_artifact(path, _REMEDY)
    metadata = manifest["metadata"] = manifest.get("metadata") or {}
    is_catalog = not isinstance(metadata, dict) or "/catalog/" in str(metadata.get("dbt_schema_version"))
    if is_catalog or not isinstance(manifest.get("nodes"), dict):
        raise SettingsError(f"{path} is not a dbt manifest. {_REMEDY}.")
    return manifest


def _relations(manifest: _Node) -> dict[str, _Node]:
    nodes = {**manifest["nodes"], **(manifest.get("sources") or {})}
    return {
        key: node for key, node in nodes.items() if node["resource_type"] in ("model", "seed", "snapshot", "source")
    }


def _sql(node: _Node) -> str | None:
    return next((node[key] for key in _SQL_KEYS if node.get(key)), None)


def _move_into(head: _Node, base: _Node) -> None:
    """A pull request is compiled into a schema of its own, which is no change to any model."""
    known, moves = _relations(base), {}
    for key, node in _relations(head).items():
        if (twin := known.get(key)) and _differs_only_by_target(twin, node):
            if node.get("relation_name") and twin.get("relation_name"):
                moves[node["relation_name"]] = twin["relation_name"]
                node["relation_name"] = twin["relation_name"]
            node |= {part: twin.get(part) for part in ("database", "schema")}
    if not (moves := {old: new for old, new in moves.items() if old != new}):
        return
    schemas = {re.sub(f"(?:{_LAST_PART})$", "", name) for name in moves}
    relation = re.compile(f"(?:{'|'.join(map(re.escape, sorted(schemas, reverse=True)))})(?:{_LAST_PART})")
    for node in head["nodes"].values():
        for key in _SQL_KEYS:
            if node.get(key):
                node[key] = relation.sub(lambda found: moves.get(found[0], found[0]), node[key])


def _differs_only_by_target(old: _Node, new: _Node) -> bool:
    if any(old.get(key) != new.get(key) for key in ("identifier", "alias", "unrendered_database")):
        return False
    if new["resource_type"] != "source" or old.get("schema") == new.get("schema"):
        return True
    # A source that is pointed at another schema is other data, unless one template gives both.
    return old.get("unrendered_schema") == new.get("unrendered_schema") and "{" in (new.get("unrendered_schema") or "")


def _edited(base: _Node, head: _Node) -> Iterator[str]:
    """The nodes of both sides whose file, way of loading, or a macro that it calls, is another."""
    old, new = base.get("macros") or {}, head.get("macros") or {}
    callers = defaultdict(list)
    for key, macro in new.items():
        for called in (macro.get("depends_on") or {}).get("macros") or ():
            callers[called].append(key)
    pending = [key for key, macro in new.items() if macro.get("macro_sql") != old.get(key, {}).get("macro_sql")]
    macros = set(pending)
    while pending:
        more = set(callers[pending.pop()]) - macros
        macros |= more
        pending += more
    for key, node in head["nodes"].items():
        if (twin := base["nodes"].get(key)) and (
            any(node.get(part) != twin.get(part) for part in ("checksum", "raw_code", "raw_sql"))
            or _loading(node) != _loading(twin)
            or not macros.isdisjoint((node.get("depends_on") or {}).get("macros") or ())
        ):
            yield key


def _loading(node: _Node) -> _Node:
    """What decides a table's rows besides its SELECT."""
    config = node.get("config") or {}
    hooks = [*(config.get("pre-hook") or ()), *(config.get("post-hook") or ())]
    found: _Node = {"hooks": [hook for hook in hooks if _CHANGES_ROWS.search(str(hook))]}
    if config.get("materialized") in ("incremental", "snapshot", "seed"):
        found |= {key: config.get(key) for key in _LOADING}
        found["is_incremental()"] = load_logic(node.get("raw_code") or node.get("raw_sql") or "")
    return {key: value for key, value in found.items() if value}


def _share_compiled_sql(base: _Node, head: _Node, edited: set[str]) -> None:
    """`dbt build --select state:modified+` compiles only what it builds. The rest is as on the other side."""
    for key in (base["nodes"].keys() & head["nodes"].keys()) - edited:
        old, new = base["nodes"][key], head["nodes"][key]
        if new.get("checksum") or new.get("raw_code") or new.get("raw_sql"):
            for node, other in ((old, new), (new, old)):
                node |= {} if _sql(node) else {"compiled_code": _sql(other)}


def _unseen(old: _Node, new: _Node, name: str) -> Unknown | None:
    kind = new["resource_type"]
    if kind in ("seed", "snapshot"):
        return Unknown(f"The {kind} {new['name']} was edited.", "Run both versions on the warehouse.", name)
    if (new.get("language") or "sql") != "sql":
        return Unknown(f"{name} was edited, and is not SQL.", "Run both versions on the warehouse.", name)
    if not (_sql(old) and _sql(new)):
        return Unknown(f"{name} was edited, and is not compiled.", "Run `dbt compile` on both sides.", name)
    ours, theirs = _loading(old), _loading(new)
    # A table that is now built whole holds just what its SELECT gives.
    if ours != theirs and (theirs or ours.get("hooks")):
        what = some_of(sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)))
        return Unknown(f"{name} is loaded in another way ({what}).", "Load both versions twice, and compare.", name)
    return None


def _names(manifest: _Node, source: Source) -> dict[str, str]:
    """By dbt's id."""
    tables = {
        key: plain_name(node["relation_name"])
        for key, node in _relations(manifest).items()
        if node["resource_type"] != "model" and node.get("relation_name")
    }
    return tables | {asset.names[0]: asset.name for asset in source.assets if asset.names and not asset.host}


def _catalogued(path: Path) -> set[str]:
    try:
        return set(catalogued(read_artifact(path)))
    except (SettingsError, AttributeError, TypeError):
        return set()  # The notes of its source tell of a damaged one.


def _target(manifest: _Node, source: Source, path: Path) -> Target:
    names = _names(manifest, source)

    def parents(node: _Node) -> set[str]:
        return {names[key] for key in (node.get("depends_on") or {}).get("nodes") or () if key in names}

    nodes = {names[key]: node for key, node in manifest["nodes"].items() if key in names}
    exposures = defaultdict(list)
    for key, exposure in (manifest.get("exposures") or {}).items():
        for parent in parents(exposure):
            exposures[parent].append(exposure.get("name") or key.rpartition(".")[2])
    return Target(
        source,
        {names[key] for key in _catalogued(path.with_name("catalog.json")) if key in names},
        {name: parents(node) for name, node in nodes.items()},
        exposures,
        {
            name: (node["name"], _sql(node) or node.get("raw_code") or "")
            for name, node in nodes.items()
            if node["resource_type"] == "snapshot"
        },
    )
