"""Keeping a dbt project's metrics, and what its tests prove, when it is loaded."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from custodian_dagster.catalog.protocol import Json, Write


def with_declarations(writes: Iterable[Write], manifest: Json, run_results: Json) -> Iterator[Write]:
    from custodian_dagster.metrics.sources.manifest import declared_properties  # It loads sqlglot.

    properties = declared_properties(manifest, run_results)
    for write in writes:
        is_whole = write.aspect == "datasetProperties" and not write.patch
        custom = write.value.get("customProperties", {}) if is_whole else {}
        added = properties.get(custom.get("dbt_unique_id", ""))
        yield replace(write, value={**write.value, "customProperties": custom | added}) if added else write
