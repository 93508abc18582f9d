"""What a dbt project's manifest says of each table in the catalogue, which may be behind it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.dbt.needs import group_owners
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.lineage import same_table_name

Node = Mapping[str, Any]

_SECTIONS = ("nodes", "sources", "exposures", "metrics", "semantic_models", "saved_queries", "functions")
# A test guards a table; it does not need it.
_NO_CONSUMERS = ("test.", "unit_test.")
# Any other adapter has the same name as its DataHub platform.
_PLATFORMS = {"sqlserver": "mssql", "synapse": "mssql", "fabric": "mssql", "alloydb": "postgres"}


def platform_of(adapter: str) -> str:
    return _PLATFORMS.get(adapter, adapter)


@contextmanager
def open_manifest(path: Path) -> Iterator[dict[str, Any]]:
    """JSON of another shape, wherever the block comes upon it, is a `SettingsError`."""
    manifest = read_artifact(path)
    try:
        if "nodes" not in manifest:
            raise ValueError("it has no `nodes`")
        yield manifest
    except (ValueError, AttributeError, TypeError, KeyError) as error:
        raise SettingsError(
            f"{path} is not a dbt manifest ({error}). Run `dbt compile`, or correct `dbt` in the settings."
        ) from None


def all_nodes(manifest: Node) -> dict[str, Node]:
    return {key: node for section in _SECTIONS for key, node in (manifest.get(section) or {}).items()}


def relation_of(node: Node) -> str:
    name = node.get("identifier") or node.get("alias") or node.get("name", "")
    return ".".join(filter(None, (node.get("database"), node.get("schema"), name)))


def datasets_of(estate: Estate, relations: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """From pairs of a node's id and its relation, pairs of that id and the urn of each dataset of that name."""
    by_last_part = defaultdict(list)
    for key, relation in relations:
        by_last_part[relation.rpartition(".")[2].casefold()].append((key, relation))
    for entity in estate.datasets:
        for key, relation in by_last_part.get(entity.name.rpartition(".")[2].casefold(), ()):
            if same_table_name(relation, entity.local_name):
                yield key, entity.urn


def dbt_references(estate: Estate, manifest_path: Path) -> dict[str, list[str]]:
    """By dataset urn, the ids of the models, exposures, metrics and functions that refer to it."""
    with open_manifest(manifest_path) as manifest:
        return references_in(estate, all_nodes(manifest))


def references_in(estate: Estate, nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    callers = defaultdict(list)
    for key, node in nodes.items():
        if not key.startswith(_NO_CONSUMERS):
            for parent in (node.get("depends_on") or {}).get("nodes") or ():
                if parent != key and parent in nodes:
                    callers[parent].append(key)
    references: dict[str, list[str]] = defaultdict(list)
    for key, urn in datasets_of(estate, ((key, relation_of(nodes[key])) for key in callers)):
        references[urn] += callers[key]
    return references


def with_group_owners(estate: Estate, manifest_path: Path | None) -> Estate:
    """DataHub's dbt source takes no owner from a group. A bad manifest is left for the detectors to report."""
    owners: dict[str, list[str]] = defaultdict(list)
    if manifest_path:
        with suppress(SettingsError), open_manifest(manifest_path) as manifest:
            by_node = group_owners(manifest)
            relations = [(key, relation_of(manifest["nodes"][key])) for key in by_node]
            for key, urn in datasets_of(estate, relations) if relations else ():
                owners[urn] += [owner.urn for owner in by_node[key]]
    if not owners:
        return estate
    rows = (
        replace(row, owners=tuple(dict.fromkeys([*row.owners, *owners[row.urn]]))) if row.urn in owners else row
        for row in estate.rows
    )
    return replace(estate, rows=tuple(rows))
