"""The `estate_census` asset."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.summaries import check_result, summary
from custodian_dagster.defs.wiring import CENSUS, Wiring
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.reporting.headlines import census_headline

CHECK = "census_complete"


def census_asset(wiring: Wiring) -> dg.AssetsDefinition:
    @wiring.asset(
        CENSUS,
        "census",
        description="One row for each entity that can hold lineage or use data, as the catalogue is now.",
        kinds={"datahub", "parquet"},
        check_specs=[
            wiring.check_spec(
                CHECK,
                CENSUS,
                "The whole catalogue was read, and it has not collapsed.",
            )
        ],
    )
    def estate_census(context: dg.AssetExecutionContext) -> Iterator[Any]:
        selected = context.job_def.asset_layer.selected_asset_keys
        detectors = [each for each in all_detectors().values() if wiring.key(each.asset) in selected]
        may_be_empty = bool(detectors) and not any(each.needs_catalog(wiring.settings) for each in detectors)
        with clear_failures():
            estate = context.resources.custodian.run(context).census_to_judge(may_be_empty=may_be_empty)
        rows = [
            [
                kind,
                f"{counts.read:,}",
                "unknown" if counts.declared is None else f"{counts.declared:,}",
                counts.problem or "",
            ]
            for kind, counts in estate.coverage.entities.items()
            if counts.read or counts.problem
        ]
        metadata: dict[str, Any] = {
            **summary(census_headline(estate), ["Type", "Read", "Declared", "Gap"], rows),
            "datasets": len(estate.datasets),
            "lineage edges": sum(len(entity.upstreams) + len(entity.downstreams) for entity in estate.rows),
            "observed_at": dg.MetadataValue.timestamp(estate.observed_at),
            "dagster/row_count": len(estate.rows),
        }
        check = check_result(CHECK, estate.coverage.gaps, dg.AssetCheckSeverity.ERROR, "Every entity was read.")
        yield dg.MaterializeResult(value=estate, metadata=metadata, check_results=[check])

    return estate_census
