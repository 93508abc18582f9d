"""How far the columns of a dbt node can be trusted. Where `catalog.json` lacks it, they may be only the documented."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from graphlib import TopologicalSorter

from custodian_dagster.catalog.protocol import Json, Write
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate

PROPERTY = "dbt_columns"
"""The custom property of a loaded node that says where its columns come from."""
CATALOG, CODE, DOCUMENTATION = "catalog", "code", "documentation"
KEPT = "dbt_columns_kept"
"""Set where the last load told less, and the columns are those of an earlier one."""
_SEMANTIC = {"semantic_model", "semantic_view"}


def catalogued(catalog: Json) -> dict[str, Json]:
    """By node id, the entries of a `catalog.json` that list columns."""
    entries = {**(catalog.get("nodes") or {}), **(catalog.get("sources") or {})}
    return {key: entry for key, entry in entries.items() if entry.get("columns")}


def with_column_origins(writes: Iterable[Write], manifest: Json, catalog: Json) -> Iterator[Write]:
    origins = _origins({**manifest["nodes"], **(manifest.get("sources") or {})}, catalogued(catalog))
    for write in writes:
        is_whole = write.aspect == "datasetProperties" and not write.patch
        custom = write.value.get("customProperties", {}) if is_whole else {}
        origin = origins.get(custom.get("dbt_unique_id", ""))
        yield (
            replace(write, value={**write.value, "customProperties": custom | {PROPERTY: origin}}) if origin else write
        )


def _origins(nodes: dict[str, Json], listed: dict[str, Json]) -> dict[str, str]:
    parents = {key: (node.get("depends_on") or {}).get("nodes") or () for key, node in nodes.items()}
    origins: dict[str, str] = {}
    for key in filter(nodes.__contains__, TopologicalSorter(parents).static_order()):
        node, config = nodes[key], nodes[key].get("config") or {}
        sql, above = node.get("compiled_code") or node.get("compiled_sql"), set(map(origins.get, parents[key]))
        is_ephemeral = config.get("materialized") == "ephemeral"
        # DataHub's source reads the SQL of a node with no documented column, and a star takes its parents' columns.
        is_inferred = sql and (is_ephemeral or not node.get("columns"))
        if key in listed or (is_ephemeral and sql and above <= {CATALOG}):
            origins[key] = CATALOG
        elif is_inferred:
            origins[key] = DOCUMENTATION if "*" in str(sql) and DOCUMENTATION in above else CODE
        else:
            origins[key] = CODE if (config.get("contract") or {}).get("enforced") else DOCUMENTATION
    return origins


def has_only_some_columns(entity: Entity, estate: Estate) -> bool:
    """Also for what DataHub's own ingestion wrote, which names the manifest and, if it found the node, the catalog."""
    pending, seen = [entity], {entity.urn}
    for node in pending:
        custom = node.custom_properties
        if PROPERTY in custom:
            if custom[PROPERTY] == DOCUMENTATION:
                return True
        elif custom.get("materialization") == "ephemeral":
            parents = (estate.entities.get(urn) for urn in node.upstreams if urn not in seen)
            pending += filter(None, parents)
            seen.update(node.upstreams)
        elif "manifest_schema" in custom and "catalog_type" not in custom and _SEMANTIC.isdisjoint(custom.values()):
            return True
    return False
