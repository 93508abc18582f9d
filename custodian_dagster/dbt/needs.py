"""What a dbt project needs although no model refers to it, and who owns a model through its group."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from custodian_dagster.catalog.protocol import ABSENT, Json, Write

PROPERTY = "dbt_needs"
"""The custom property of a loaded node that holds its needs as JSON. DataHub's dbt source drops what they rest on."""
LOADED_FROM = "dbt_loaded_from"
"""The one that holds its manifest's project and time, by which a node that has since left the project is known."""
_TIME_SPINE = "It is the time spine of dbt's semantic layer."
_BY_TYPE = {
    "snapshot": "It is a dbt snapshot, whose history cannot be built again.",
    "semantic_model": "It is a semantic model of dbt, which its metrics are made from.",
}
_BEYOND_LINEAGE = ("semantic_models", "functions", "metrics", "saved_queries", "nodes")
_IN_LINEAGE_OR_NO_NEED = ("model.", "seed.", "snapshot.", "test.")


class GroupOwner(NamedTuple):
    urn: str
    name: str
    email: str


def needs_of_id(unique_id: str) -> list[str]:
    """What the id alone tells, which is all that a catalogue filled by DataHub's own ingestion has."""
    kind, *names = unique_id.split(".")
    if kind == "model" and names[1:2] == ["metricflow_time_spine"]:
        return [_TIME_SPINE]
    return [_BY_TYPE[kind]] if kind in _BY_TYPE else []


def needs_of_node(unique_id: str, node: Mapping[str, Any]) -> list[str]:
    needs = needs_of_id(unique_id)
    if node.get("time_spine") and _TIME_SPINE not in needs:
        needs.append(_TIME_SPINE)
    if "public" in (node.get("access"), (node.get("config") or {}).get("access")):
        needs.append("It is a public dbt model, which other projects may read.")
    return needs


def group_owners(manifest: Json) -> dict[str, list[GroupOwner]]:
    """By the id of each node in a group. An address is a user, as `meta.owner` is to DataHub; a bare name is a team."""
    by_group = {}
    for group in (manifest.get("groups") or {}).values():
        owner = group.get("owner") or {}
        name, emails = owner.get("name") or "", owner.get("email") or []
        people = [GroupOwner(f"urn:li:corpuser:{_part(each)}", name, each) for each in _listed(emails)]
        by_group[group["name"]] = people or [GroupOwner(f"urn:li:corpGroup:{_part(name or group['name'])}", name, "")]
    return {
        key: by_group[group]
        for key, node in (manifest.get("nodes") or {}).items()
        if (group := node.get("group") or (node.get("config") or {}).get("group")) in by_group
    }


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _part(text: str) -> str:
    return text.strip().replace(",", "%2C").replace("(", "%28").replace(")", "%29")


def with_needs(writes: Iterable[Write], manifest: Json) -> Iterator[Write]:
    """The writes of a loaded project, with its needs and its groups' owners, so that they hold without the manifest."""
    needs = defaultdict(list, {key: needs_of_node(key, node) for key, node in manifest["nodes"].items()})
    for section in _BEYOND_LINEAGE:
        for key, node in (manifest.get(section) or {}).items():
            if not key.startswith(_IN_LINEAGE_OR_NO_NEED):
                for parent in (node.get("depends_on") or {}).get("nodes") or ():
                    needs[parent].append(f"dbt refers to it in {key}.")
    owners, owned, about = group_owners(manifest), {}, manifest["metadata"]
    stamp = f"{about.get('project_name') or about.get('project_id')} {about.get('generated_at')}"
    for write in writes:
        is_whole = write.aspect == "datasetProperties" and not write.patch
        custom = write.value.get("customProperties", {}) if is_whole else {}
        if (key := custom.get("dbt_unique_id", "")) in owners:
            owned[write.urn] = owners[key]
        if key:
            added = {LOADED_FROM: stamp, **({PROPERTY: json.dumps(needs[key])} if needs.get(key) else {})}
            yield replace(write, value={**write.value, "customProperties": custom | added})
        else:
            yield write
    for urn, group in owned.items():
        # Added, as people may have given it other owners since the last load.
        yield Write(urn, "ownership", [_added(each.urn) for each in group], patch=True)
    for owner in dict.fromkeys(owner for group in owned.values() for owner in group if owner.name and owner.email):
        info = {"active": True, "displayName": owner.name, "email": owner.email}
        yield Write(owner.urn, "corpUserInfo", info, if_version=ABSENT)


def _added(owner: str) -> Json:
    step = owner.replace("~", "~0").replace("/", "~1")
    return {"op": "add", "path": f"/owners/{step}/DATAOWNER", "value": {"owner": owner, "type": "DATAOWNER"}}
