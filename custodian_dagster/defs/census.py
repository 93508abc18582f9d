"""The `latest_census` and `estate_census` assets."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.parquet_io import STORED_AT
from custodian_dagster.defs.resources import Steward
from custodian_dagster.defs.standing_checks import standing_check
from custodian_dagster.defs.summaries import check_result, summary
from custodian_dagster.defs.wiring import CENSUS, LATEST_CENSUS, Wiring
from custodian_dagster.detection.incremental import NeedsWholeCensus, merge_changes
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.estate import Estate
from custodian_dagster.reporting.headlines import census_headline
from custodian_dagster.storage.latest_census import census_header, load_latest
from custodian_dagster.storage.layout import Results

CHECK = "census_complete"


def latest_census_asset(wiring: Wiring) -> dg.AssetsDefinition:
    @wiring.asset(
        LATEST_CENSUS,
        "census",
        description="The last whole census, with the entities that changed since. The change sensor materializes it.",
        kinds={"datahub", "parquet"},
        partitions_def=None,
    )
    def latest_census(context: dg.AssetExecutionContext) -> dg.MaterializeResult:  # type: ignore[type-arg]
        steward: Steward = context.resources.custodian
        with clear_failures():
            try:
                steward.merged = estate = merge_changes(
                    steward.run(context), steward.scope.changed, steward.also_changed
                )
            except NeedsWholeCensus as reason:
                return dg.MaterializeResult(metadata=summary(f"Nothing was merged: {str(reason).rstrip('.')}."))
        stored = dg.MetadataValue.path(str(Results(wiring.settings.storage_url).changes))
        return dg.MaterializeResult(
            metadata={**summary(census_headline(estate)), STORED_AT: stored, "dagster/row_count": len(estate.rows)}
        )

    return latest_census


def _merged_by(run: Run, steward: Steward) -> Estate | None:
    """The census that this run's `latest_census` step made, if it had one that could."""
    if not run.scope.changed or steward.merged:
        return steward.merged if run.scope.changed else None
    results = Results(run.settings.storage_url)
    header = census_header(results.changes)
    return load_latest(results) if header and header.observed_at == run.now else None


def census_asset(wiring: Wiring) -> dg.AssetsDefinition:
    @wiring.asset(
        CENSUS,
        "census",
        description="One row for each entity that can hold lineage or use data, as the catalogue is now.",
        kinds={"datahub", "parquet"},
        deps=[wiring.key(LATEST_CENSUS)],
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
            run = context.resources.custodian.run(context)
            estate = _merged_by(run, context.resources.custodian) or run.census_to_judge(may_be_empty=may_be_empty)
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
        gaps, severity = estate.coverage.gaps, dg.AssetCheckSeverity.ERROR
        if estate.coverage.merged:
            key, passed = dg.AssetCheckKey(wiring.key(CENSUS), CHECK), "The changes were merged into a whole census."
            check = standing_check(context, key, gaps, severity, passed, as_of=run.as_of, scoped=True)
        else:
            check = check_result(CHECK, gaps, severity, "Every entity was read.")
        yield dg.MaterializeResult(value=estate, metadata=metadata, check_results=[check])

    return estate_census
