"""Keeping a dbt source's freshness declaration when a project is loaded. DataHub's dbt source drops it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from custodian_dagster.catalog.protocol import Json, Write

PROPERTY = "dbt_freshness"
"""The custom property of the source's dataset that holds `declared_freshness` as JSON."""


def declared_freshness(source: Json) -> Json:
    """Those of `warn_after`, `error_after`, `filter` and `loaded_at_field` that a manifest's source sets."""
    # dbt 1.9 and 1.10 moved these two under `config`, and go on writing them in both places.
    config = source.get("config") or {}
    freshness = source.get("freshness") or config.get("freshness") or {}
    limits = {key: freshness.get(key) or {} for key in ("warn_after", "error_after")}
    declared = {
        **{key: limit for key, limit in limits.items() if limit.get("count") is not None and limit.get("period")},
        "filter": freshness.get("filter"),
        "loaded_at_field": source.get("loaded_at_field") or config.get("loaded_at_field"),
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
