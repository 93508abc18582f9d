"""What a dbt project's manifest says depends on each table. The catalogue may be behind it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.lineage import same_table_name

_SECTIONS = ("nodes", "sources", "exposures", "metrics", "semantic_models", "saved_queries")
# A test guards a table; it does not need it.
_NO_CONSUMERS = ("test.", "unit_test.")


def dbt_references(estate: Estate, manifest_path: Path) -> dict[str, list[str]]:
    """By dataset urn, the ids of the models, exposures and metrics that refer to it."""
    manifest = read_artifact(manifest_path)
    try:
        nodes = {key: node for section in _SECTIONS for key, node in (manifest.get(section) or {}).items()}
        if "nodes" not in manifest:
            raise ValueError("it has no `nodes`")
        relations = _referenced_relations(nodes)
    except (ValueError, AttributeError, TypeError) as error:
        raise SettingsError(
            f"{manifest_path} is not a dbt manifest ({error}). Run `dbt compile`, or correct `dbt` in the settings."
        ) from None
    references: dict[str, list[str]] = defaultdict(list)
    for entity in estate.datasets:
        for relation, callers in relations.get(entity.name.rpartition(".")[2].casefold(), ()):
            if same_table_name(relation, entity.local_name):
                references[entity.urn] += callers
    return references


def _referenced_relations(nodes: dict[str, Any]) -> dict[str, list[tuple[str, list[str]]]]:
    """By the last part of a relation's name: its whole name, and what refers to it."""
    callers = defaultdict(list)
    for key, node in nodes.items():
        if not key.startswith(_NO_CONSUMERS):
            for parent in (node.get("depends_on") or {}).get("nodes") or ():
                if parent != key and parent in nodes:
                    callers[parent].append(key)
    relations = defaultdict(list)
    for key, keys in callers.items():
        node = nodes[key]
        name = node.get("identifier") or node.get("alias") or node.get("name", "")
        relation = ".".join(filter(None, (node.get("database"), node.get("schema"), name)))
        relations[name.casefold()].append((relation, keys))
    return relations
