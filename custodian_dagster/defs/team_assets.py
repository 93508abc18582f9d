"""The dependencies of the assets that share a code location with Custodian's."""

import gc

import dagster as dg

from custodian_dagster.model.assets import AssetInput

TABLE_METADATA = ("datahub_urn", "dagster/table_name", "dagster/relation_identifier")
DBT_UNIQUE_ID = "dagster_dbt/unique_id"


def loaded_dbt_projects(own_step: str) -> set[str]:
    """The names of those whose models this process has made into assets, in any step but ours.

    Definitions that are to be merged cannot see each other, so this asks Python for the instances.
    """
    gc.collect()
    every = (each for each in gc.get_referrers(dg.AssetsDefinition) if type(each) is dg.AssetsDefinition)
    theirs = (each for each in every if not (each.is_executable and each.node_def.name.startswith(own_step)))
    ids = (spec.metadata.get(DBT_UNIQUE_ID) for each in theirs for spec in each.specs)
    return {each.split(".")[1] for each in ids if isinstance(each, str) and each.startswith("model.")}


def team_asset_inputs(job: dg.JobDefinition, resource: str) -> list[AssetInput] | None:
    """None if the location has no asset but ours, which says nothing of those in another."""
    graph = job.asset_layer.asset_graph
    # A job's graph holds only its own assets, and leads back to the one that it was cut from.
    while graph.source_asset_graph is not graph:
        graph = graph.source_asset_graph
    ours = {
        key
        for each in graph.assets_defs
        if each.is_executable and (resource in each.required_resource_keys or each.node_def.name.startswith(resource))
        for key in each.keys
    }
    theirs = [node for node in graph.asset_nodes if node.key not in ours and (node.is_executable or node.parent_keys)]
    if not theirs:
        return None
    inputs = []
    for node in theirs:
        for parent in node.parent_keys - {node.key}:
            metadata = graph.get(parent).metadata if graph.has(parent) else {}
            table = next((metadata[name] for name in TABLE_METADATA if metadata.get(name)), None)
            name = table and str(getattr(table, "value", table))
            inputs.append(AssetInput(node.key.to_user_string(), tuple(parent.path), name))
    return inputs
