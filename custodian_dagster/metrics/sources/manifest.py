"""Reads a compiled dbt manifest of any version, and the `catalog.json` beside it."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.metrics.engine import Model, Table
from custodian_dagster.metrics.sources.assets import Asset, Source, dialect_of, plain_name
from custodian_dagster.metrics.sources.dbt_declarations import declared_in_meta, declared_metrics
from custodian_dagster.metrics.sources.dbt_facts import declared_facts
from custodian_dagster.metrics.sources.dbt_keys import Node, declared_keys
from custodian_dagster.metrics.sources.dbt_tests import failed_tests
from custodian_dagster.metrics.sources.loaded import Asserted, as_properties
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.urns import digest

NOT_COMPILED = "not compiled: run `dbt compile`"

_INCREMENTAL_BLOCK = re.compile(r"\{%-?\s*if\s+is_incremental\(\)\s*-?%\}((?:(?!\{%).)*)\{%-?\s*endif\s*-?%\}", re.S)
_BRANCH = re.compile(r"(\{%-?\s*(if|elif|else|endif)\b.*?%\})", re.S)
_READS_THE_CLOCK = re.compile(r"run_started_at|invocation_id|modules\.datetime|date_spine")
_READS_THE_DATA = re.compile(r"run_query|statement\(|get_single_value|get_column_values")
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/|\{#.*?#\}", re.S)


def read_manifest(path: Path, *, dialect: str | None = None) -> Source:
    manifest = read_artifact(path, "Run `dbt compile`, or correct `dbt.manifest` in the settings")
    return source_of(manifest, path, dialect=dialect)


def source_of(manifest: Node, path: Path, *, dialect: str | None = None) -> Source:
    """From a manifest that has been read from `path`."""
    metadata = manifest.get("metadata") or {}
    if not isinstance(manifest.get("nodes"), dict) or "/catalog/" in str(metadata.get("dbt_schema_version")):
        raise SettingsError(f"{path} is not a dbt manifest. Point `dbt.manifest` at target/manifest.json.")
    notes = []
    try:
        columns = _catalog_columns(path.with_name("catalog.json"))
    except SettingsError as error:
        columns = {}
        notes.append(f"{error} It was left out.")
    try:
        failed = _failed_tests(path.with_name("run_results.json"))
    except SettingsError as error:
        failed = set()
        notes.append(f"{error} It was left out, so no test counts as failed.")
    try:
        return _source(manifest, columns, dialect_of(metadata.get("adapter_type")) or dialect or "", notes, failed)
    except (AttributeError, KeyError, TypeError) as error:
        raise SettingsError(
            f"{path} is not laid out as dbt writes a manifest ({type(error).__name__}: {error}). "
            "Run `dbt compile` again."
        ) from error


def declared_properties(manifest: Node, run_results: Node) -> dict[str, dict[str, str]]:
    """By node id, the custom properties that carry the project's keys, facts and metrics into a catalogue."""
    failed = failed_tests(run_results)
    project = _source(manifest, {}, dialect_of(manifest["metadata"].get("adapter_type")) or "", [], failed)
    nodes = _relations_of(manifest)
    tests = (node for node in manifest["nodes"].values() if node["resource_type"] == "test")
    # A node with only tests that prove nothing must say so, or their assertions would be believed.
    tested = {parent for test in tests for parent in (test.get("depends_on") or {}).get("nodes") or ()}
    asserted = _asserted(manifest, nodes, failed)
    return as_properties(project, {key: each for key, each in asserted.items() if key in tested or each != Asserted()})


def _failed_tests(path: Path) -> set[str]:
    remedy = "Run `dbt build`"
    try:
        return failed_tests(read_artifact(path, remedy)) if path.exists() else set()
    except (AttributeError, KeyError, TypeError) as error:
        raise SettingsError(f"{path} is not dbt's run results. {remedy}.") from error


def _catalog_columns(path: Path) -> dict[str, dict[str, str]]:
    if not path.exists():
        return {}
    remedy = "Run `dbt docs generate`"
    catalog = read_artifact(path, remedy)
    try:
        return {
            node_id: {
                column.get("name", name): column.get("type") or ""
                for name, column in sorted(entry["columns"].items(), key=lambda item: item[1].get("index") or 0)
                # BigQuery lists the fields of a struct as columns too.
                if "." not in name
            }
            for section in ("nodes", "sources")
            for node_id, entry in (catalog.get(section) or {}).items()
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise SettingsError(f"{path} is not a dbt catalog. {remedy}.") from error


def _relations_of(manifest: Node) -> dict[str, Node]:
    return {
        node_id: node
        for node_id, node in {**manifest["nodes"], **(manifest.get("sources") or {})}.items()
        if node["resource_type"] in ("model", "seed", "snapshot", "source")
        and (node.get("config") or {}).get("enabled", True)
    }


def _asserted(manifest: Node, nodes: Mapping[str, Node], failed: Collection[str]) -> dict[str, Asserted]:
    keys = declared_keys(manifest, nodes, failed)
    facts = declared_facts(manifest, nodes, {node_id: _selected_as(node) for node_id, node in nodes.items()}, failed)
    return {node_id: Asserted(keys[node_id], facts[node_id]) for node_id in nodes}


def _source(
    manifest: Node, catalog: Mapping[str, dict[str, str]], dialect: str, notes: list[str], failed: Collection[str] = ()
) -> Source:
    nodes = _relations_of(manifest)
    asserted = _asserted(manifest, nodes, failed)
    names = _model_names({node_id: node for node_id, node in nodes.items() if node["resource_type"] == "model"})
    readers = Counter(
        node_id
        for exposure in (manifest.get("exposures") or {}).values()
        for node_id in (exposure.get("depends_on") or {}).get("nodes") or ()
    )
    compiled_on = str((manifest.get("metadata") or {}).get("generated_at") or "")[:10]
    assets: dict[str, Asset] = {}
    tables: dict[str, Table] = {}
    for node_id, node in nodes.items():
        documented = {name: column.get("data_type") for name, column in (node.get("columns") or {}).items()}
        columns = catalog.get(node_id) or {name: kind for name, kind in documented.items() if kind}
        relation = _relation(node)
        if node_id in names:
            model = _model(node, names[node_id], dialect, asserted[node_id], columns)
            if model.template and _may_be_given_a_date(node, manifest.get("macros") or {}):
                model = replace(model, compiled_on=compiled_on)
            known_as = (node_id, f"{node.get('package_name')}.{node['name']}", plain_name(relation))
            assets[node_id] = Asset(model, node["name"], names=known_as, readers=readers[node_id])
        else:
            # A seed and a source often describe one table. A snapshot holds history that its SQL does not show.
            twin = tables.get(plain_name(relation)) or Table(plain_name(relation))
            tables[twin.name] = Table(
                twin.name,
                (relation,),
                {**twin.columns, **columns},
                (*twin.keys, *asserted[node_id].keys),
                facts=(*twin.facts, *asserted[node_id].facts),
            )
    semantic = declared_metrics(manifest, assets)
    in_meta = declared_in_meta(nodes, assets)
    return Source(
        assets=(*assets.values(), *semantic.assets),
        tables=tuple(tables.values()),
        declarations=(*in_meta.declarations, *semantic.declarations),
        notes=(*notes, *in_meta.notes, *semantic.notes),
        recipes=semantic.recipes,
    )


def _model_names(models: Mapping[str, Node]) -> dict[str, str]:
    """Each model's own name, with its version and package where that alone is taken."""
    versioned = {
        node_id: node["name"]
        + (f".v{node['version']}" if str(node.get("version")) != str(node.get("latest_version")) else "")
        for node_id, node in models.items()
    }
    taken = Counter(name.lower() for name in versioned.values())
    return {
        node_id: name if taken[name.lower()] == 1 else node_id.removeprefix("model.")
        for node_id, name in versioned.items()
    }


def _relation(node: Node) -> str:
    parts = (node.get("database"), node.get("schema"), node.get("identifier") or node.get("alias") or node["name"])
    return str(node.get("relation_name") or ".".join(f'"{part}"' for part in parts if part))


def _selected_as(node: Node) -> str:
    is_ephemeral = (node.get("config") or {}).get("materialized") == "ephemeral"
    return str(node.get("alias") or node["name"]) if is_ephemeral else _relation(node)


def _may_be_given_a_date(node: Node, macros: Mapping[str, Node]) -> bool:
    """By a variable, or by a macro of its own package. Not where a date may come from the data, and move at will."""
    own: dict[str, str] = {}
    pending = [node]
    while pending:
        for key in (pending.pop().get("depends_on") or {}).get("macros") or ():
            if key not in own and key in macros and macros[key].get("package_name") == node.get("package_name"):
                own[key] = macros[key].get("macro_sql") or ""
                pending.append(macros[key])
    text = " ".join([node.get("raw_code") or node.get("raw_sql") or "", *own.values()])
    return (bool(own) or "var(" in text) and not _READS_THE_DATA.search(text)


def _model(node: Node, name: str, dialect: str, asserted: Asserted, columns: dict[str, str]) -> Model:
    materialized = (node.get("config") or {}).get("materialized")
    sql = node.get("injected_sql") or node.get("compiled_code") or node.get("compiled_sql")
    problem = None if sql else NOT_COMPILED
    if (language := node.get("language") or "sql") != "sql":
        sql, problem = None, f"{language.capitalize()}, not SQL"
    raw = node.get("raw_code") or node.get("raw_sql") or ""
    if sql and materialized == "incremental":
        sql = _without_load_windows(sql, raw)
    ephemeral = materialized == "ephemeral"
    return Model(
        name=name,
        sql=sql,
        dialect=dialect,
        relations=(_selected_as(node),),
        keys=asserted.keys,
        facts=asserted.facts,
        columns=columns,
        ephemeral=ephemeral,
        incremental=materialized == "incremental",
        default_schema=".".join(part for part in (node.get("database"), node.get("schema")) if part) or None,
        problem=problem,
        template=digest(raw) if _READS_THE_CLOCK.search(raw) else "",
    )


def load_logic(raw: str) -> list[str]:
    """The words of what `is_incremental()` switches on."""
    pieces, kept = _BRANCH.split(raw), []
    # For each open `if`: whether this branch is for later loads, and whether those after it are.
    branches: list[tuple[bool, bool]] = []
    for tag, keyword, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        follows = keyword != "if" and bool(branches) and branches.pop()[1]
        if keyword != "endif":
            is_negated = bool(re.search(r"not\s*\(?\s*is_incremental\(", tag))
            branches.append((follows or ("is_incremental()" in tag and not is_negated), follows or is_negated))
        if any(is_on for is_on, _ in branches):
            kept += [tag.strip("{%-}"), text]
    return _COMMENT.sub(" ", " ".join(kept)).lower().split()


def _without_load_windows(compiled: str, raw: str) -> str:
    """Takes out the filters that `is_incremental()` switched on: they pick the rows of a load, not of the table."""
    for block in _INCREMENTAL_BLOCK.findall(raw):
        clause = _COMMENT.sub(" ", block).strip()
        if not re.match(r"(where|and)\b", clause, re.I) or clause.endswith("}}"):
            continue
        pieces = (r"\s+".join(map(re.escape, piece.split())) for piece in re.split(r"\{\{.*?\}\}", clause, flags=re.S))
        matches = list(re.finditer(r"\s*(?>.{1,300}?\s*".join(pieces) + ")" * clause.count("{{"), compiled, re.S))
        # The same words elsewhere in the model may be a real filter.
        if len(matches) == 1:
            neutral = f"{clause.split(None, 1)[0].partition('(')[0]} 1 = 1"
            compiled = compiled[: matches[0].start()] + neutral + compiled[matches[0].end() :]
    return compiled
