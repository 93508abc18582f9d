"""What dbt needs and builds: by the configured manifest, or else by its nodes in the catalogue."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from custodian_dagster.dbt.needs import LOADED_FROM, PROPERTY, needs_of_id, needs_of_node
from custodian_dagster.dbt.references import (
    Node,
    all_nodes,
    datasets_of,
    open_manifest,
    platform_of,
    references_in,
    relation_of,
)
from custodian_dagster.detectors.sweep.model.evidence import Build, DbtFacts
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.lineage import same_table_name

_BUILT = ("model.", "seed.", "snapshot.")


class Project:
    def __init__(self, estate: Estate, manifest_path: Path | None) -> None:
        self._estate = estate
        self.references: dict[str, list[str]] = {}
        self._needs: dict[str, list[str]] = defaultdict(list)
        self._models: set[str] = set()
        self._name: str | None = None
        self._ids: Collection[str] = ()
        self._known: dict[str, list[str]] = defaultdict(list)
        self._schemas: dict[str | None, set[str]] = defaultdict(set)
        self._shared: set[str] = set()
        self._left_behind = _left_behind(estate)
        if manifest_path:
            with open_manifest(manifest_path) as manifest:
                self._read_manifest(manifest)
        self._read_catalogue()

    def _read_manifest(self, manifest: Node) -> None:
        nodes, about = all_nodes(manifest), manifest.get("metadata") or {}
        self.references = references_in(self._estate, nodes)
        self._name, self._ids = about.get("project_name"), nodes.keys()
        relations = [(key, relation_of(node)) for key, node in nodes.items() if node.get("schema")]
        relations += _exports(nodes, {name.rpartition(".")[0] for key, name in relations if key.startswith(_BUILT)})
        for key, urn in datasets_of(self._estate, relations):
            table = self._estate.lineage.primary(urn)
            exported = [f"dbt exports {key} to it."] * key.startswith("saved_query.")
            self._needs[table] += exported or needs_of_node(key, nodes[key])
            if key.startswith("model."):
                self._models.add(table)
        stored = [each for each in relations if (nodes[each[0]].get("config") or {}).get("materialized") != "ephemeral"]
        self._add_relations(platform_of(about.get("adapter_type") or ""), stored)

    def _read_catalogue(self) -> None:
        """A node that the manifest has, or should have, is the manifest's to speak for."""
        by_platform = defaultdict(list)
        for node in self._estate.datasets:
            if not (key := _unique_id(node)) or self._has_left(node):
                continue
            table = self._estate.table(node.urn)[0]
            self._needs[table.urn] += needs_of_id(key)
            if key not in self._ids:
                with suppress(ValueError, TypeError):
                    self._needs[table.urn] += map(str, json.loads(node.custom_properties.get(PROPERTY, "[]")))
                by_platform[table.platform].append((key, node.local_name))
                if key.startswith("model."):
                    self._models.add(table.urn)
        for platform, relations in by_platform.items():
            self._add_relations(platform, relations)

    def _add_relations(self, platform: str | None, relations: list[tuple[str, str]]) -> None:
        built = {name.casefold() for key, name in relations if key.startswith(_BUILT)}
        self._schemas[platform].update(name.rpartition(".")[0] for name in built)
        for key, name in relations:
            schema, _, table = name.casefold().rpartition(".")
            self._known[table].append(name)
            # Something other than dbt writes to a schema that holds a source.
            if key.startswith("source.") and name.casefold() not in built:
                self._shared.add(schema)

    def _has_left(self, node: Entity) -> bool:
        key = _unique_id(node)
        return key not in self._ids and (key.split(".")[1:2] == [self._name] or node.urn in self._left_behind)

    def _is_known(self, name: str) -> bool:
        return any(same_table_name(each, name) for each in self._known.get(name.rpartition(".")[2].casefold(), ()))

    def is_stray(self, platform: str | None, name: str) -> bool:
        table = name.rpartition(".")[2]
        schemas = (schema for schema in self._schemas.get(platform, ()) if schema and schema not in self._shared)
        return any(same_table_name(f"{schema}.{table}", name) for schema in schemas) and not self._is_known(name)

    def facts(self, in_warehouse: Collection[str]) -> DbtFacts:
        if not (self._known or self._ids):
            return DbtFacts(self._needs)
        builds = {urn: build for urn in self._estate.primaries if (build := self._build(urn, urn in in_warehouse))}
        return DbtFacts(
            {urn: list(dict.fromkeys(needs)) for urn, needs in self._needs.items() if needs},
            builds,
            has_usage=any(member.latest_usage for urn in self._models for member in self._estate.table(urn)),
        )

    def _build(self, urn: str, in_warehouse: bool) -> Build | None:
        estate, members = self._estate, self._estate.table(urn)
        nodes = [member for member in members if member.platform == "dbt"]
        if urn in self._models:
            return Build.CURRENT if in_warehouse or self._shows_a_build(members) else None
        if not all(map(self._has_left, nodes)) or self._is_known(members[0].local_name):
            return None
        former = (estate.entities[each] for each in estate.lineage.former_siblings(urn))
        if any(_unique_id(node).startswith(_BUILT) for node in (*nodes, *former)):
            return Build.DROPPED
        return Build.STRAY if self.is_stray(members[0].platform, members[0].local_name) else None

    def _shows_a_build(self, members: list[Entity]) -> bool:
        """A project that was only parsed has models that nobody ever built."""
        producers = (self._estate.entities[urn] for urn in self._estate.lineage.producers(members[0].urn))
        return any(each.type == "dataProcessInstance" for each in producers) or any(
            "catalog_type" in member.custom_properties or (member.platform != "dbt" and member.columns_json)
            for member in members
        )


def _unique_id(entity: Entity) -> str:
    return entity.custom_properties.get("dbt_unique_id", "") if entity.platform == "dbt" else ""


def _left_behind(estate: Estate) -> set[str]:
    """Loading removes nothing. These are the nodes that the newest loaded manifest of their project lacks."""
    loads = [
        (*stamp.partition(" ")[::2], node)
        for node in estate.datasets
        if (stamp := node.custom_properties.get(LOADED_FROM))
    ]
    newest = dict(sorted((project, time) for project, time, _ in loads))
    current = {_unique_id(node) for project, time, node in loads if time == newest[project]}
    return {node.urn for _, _, node in loads if _unique_id(node) not in current}


def _exports(nodes: Mapping[str, Node], schemas: Collection[str]) -> Iterator[tuple[str, str]]:
    """The tables that saved queries are written to. One that names no schema goes to the project's own."""
    for key, node in nodes.items():
        for export in node.get("exports") or ():
            config = export.get("config") or {}
            named = ".".join(filter(None, (config.get("database"), config.get("schema_name"))))
            for schema in [named] if config.get("schema_name") else schemas:
                yield key, f"{schema}.{config.get('alias') or export['name']}"
