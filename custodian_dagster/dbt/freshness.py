"""The freshness that dbt's sources declare: read from a manifest, and kept on loading, which DataHub's source omits."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from custodian_dagster.catalog.protocol import Json, Write
from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.model.errors import SettingsError

PROPERTY = "dbt_freshness"
"""The custom property of the source's dataset that holds `declared_freshness` as JSON."""
PROMISED_BY = "dbt_freshness_of"
"""The one that holds the id of that source, where the dataset is another node's."""
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True, slots=True)
class SourceFreshness:
    unique_id: str
    name: str
    relation: str
    platform: str
    declared: Json
    limits: list[timedelta]


def read_source_freshness(manifest_path: Path) -> list[SourceFreshness]:
    manifest = read_artifact(manifest_path, "Run `dbt parse`")
    try:
        platform = (manifest.get("metadata") or {}).get("adapter_type") or ""
        return [_source(unique_id, node, platform) for unique_id, node in (manifest.get("sources") or {}).items()]
    except MALFORMED as error:
        raise SettingsError(f"{manifest_path} is not a manifest as dbt writes it. Run `dbt parse` again.") from error


def _source(unique_id: str, node: Json, platform: str) -> SourceFreshness:
    parts = (node.get("database"), node.get("schema"), node.get("identifier") or node["name"])
    name, declared = f"{node.get('source_name') or node.get('schema')}.{node['name']}", declared_freshness(node)
    return SourceFreshness(unique_id, name, ".".join(filter(None, parts)), platform, declared, limits_of(declared))


def limits_of(declared: Json) -> list[timedelta]:
    """Those that are set of `warn_after` and `error_after`, in that order."""
    limits = [declared[key] for key in ("warn_after", "error_after") if key in declared]
    return [timedelta(**{f"{limit['period']}s": float(limit["count"])}) for limit in limits]


def declared_freshness(source: Json) -> Json:
    """Those of `warn_after`, `error_after`, `filter` and `loaded_at_field` that a manifest's source sets."""
    # dbt 1.9 and 1.10 moved these two under `config`, and go on writing them in both places.
    config = source.get("config") or {}
    freshness = source.get("freshness") or config.get("freshness") or {}
    limits = {key: freshness.get(key) or {} for key in ("warn_after", "error_after")}
    # dbt runs a table's query in place of the field, which the table may still inherit from its source.
    has_query = source.get("loaded_at_query") or config.get("loaded_at_query")
    declared = {
        **{key: limit for key, limit in limits.items() if limit.get("count") is not None and limit.get("period")},
        "filter": freshness.get("filter"),
        "loaded_at_field": None if has_query else source.get("loaded_at_field") or config.get("loaded_at_field"),
    }
    return {key: value for key, value in declared.items() if value}


def with_freshness(writes: Iterable[Write], manifest: Json) -> Iterator[Write]:
    sources = manifest.get("sources") or {}
    for write in writes:
        is_whole = write.aspect == "datasetProperties" and not write.patch
        custom = write.value.get("customProperties", {}) if is_whole else {}
        if declared := declared_freshness(sources.get(custom.get("dbt_unique_id"), {})):
            custom = {**custom, PROPERTY: json.dumps(declared, sort_keys=True)}
            yield replace(write, value={**write.value, "customProperties": custom})
        else:
            yield write
