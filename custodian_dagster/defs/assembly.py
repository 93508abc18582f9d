"""Putting the definitions together."""

import warnings
from collections.abc import Sequence
from typing import Any

import dagster as dg

from custodian_dagster.defs.census import census_asset, latest_census_asset
from custodian_dagster.defs.dbt import dbt_model_assets, manifest_asset
from custodian_dagster.defs.detection import detector_asset, findings_asset
from custodian_dagster.defs.parquet_io import IO_MANAGER, parquet_io_manager
from custodian_dagster.defs.report import report_asset
from custodian_dagster.defs.resources import RESOURCE, steward_resource
from custodian_dagster.defs.shard_io import SHARD_IO, shard_io_manager
from custodian_dagster.defs.wiring import DAILY_JOB, REPORT, Wiring
from custodian_dagster.defs.writeback import writeback_asset
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.times import day
from custodian_dagster.plugins import modules_of

# Partitioned checks are a preview of Dagster's, which the pins hold still.
warnings.filterwarnings("ignore", category=dg.PreviewWarning, message=".*partition.*")


def resources(wiring: Wiring) -> dict[str, Any]:
    detectors = {wiring.key(detector.asset) for detector in all_detectors().values()}
    return {
        RESOURCE: steward_resource(wiring.settings, wiring.progress),
        IO_MANAGER: parquet_io_manager(wiring.settings, detectors),
        SHARD_IO: shard_io_manager(wiring.settings),
    }


def pipeline_definitions(wiring: Wiring, dbt_models: Sequence[dg.AssetKey] = ()) -> dg.Definitions:
    """The daily job and its assets. All that a run from the command line needs to load."""
    assets = [
        latest_census_asset(wiring),
        census_asset(wiring),
        *([manifest_asset(wiring, dbt_models)] if wiring.settings.dbt.project_dir else []),
        *(detector_asset(wiring, detector) for detector in all_detectors().values()),
        findings_asset(wiring),
        writeback_asset(wiring),
        report_asset(wiring),
    ]
    # Dagster opens a job's graph too large for its pane, so the description leads to the answer.
    start = REPORT if wiring.merged else f"[{REPORT}](/assets/{REPORT})"
    job = dg.define_asset_job(
        **wiring.job_arguments(DAILY_JOB),
        selection=wiring.pipeline(),
        description="Takes a census, runs every detector, writes the findings back and proves each write. "
        f"Its last asset, {start}, says what needs a person.",
    )
    return dg.Definitions(assets=assets, jobs=[job], resources=resources(wiring))


def all_definitions(wiring: Wiring, *, dbt_models: bool = True) -> dg.Definitions:
    @dg.schedule(
        job_name=DAILY_JOB,
        description="Runs every detector on today's partition.",
        cron_schedule=wiring.settings.schedule,
        execution_timezone=wiring.settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def custodian_daily_schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(partition_key=day(context.scheduled_execution_time))

    models = [dbt_model_assets(wiring)] if dbt_models and wiring.settings.dbt.project_dir else []
    leaves = [key for each in models for key in each.keys - {dep.asset_key for spec in each.specs for dep in spec.deps}]
    return dg.Definitions.merge(
        pipeline_definitions(wiring, sorted(leaves)),
        dg.Definitions(assets=models, schedules=[custodian_daily_schedule]),
        *(module.definitions(wiring) for module in modules_of("custodian_dagster.defs.extensions")),
    )
