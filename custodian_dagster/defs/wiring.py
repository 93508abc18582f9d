"""What every definition is built from: the settings, the partitions and the names."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import dagster as dg

from custodian_dagster.catalog.census import Progress
from custodian_dagster.defs.executors import chosen_executor
from custodian_dagster.defs.parquet_io import IO_MANAGER
from custodian_dagster.defs.resources import RESOURCE
from custodian_dagster.detection.run import no_progress
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.settings import Settings
from custodian_dagster.storage.layout import Results

CENSUS, FINDINGS, WRITEBACK, REPORT = Results.CENSUS, "findings", "catalog_writeback", "steward_report"
LATEST_CENSUS = Results.LATEST_CENSUS
DBT_MANIFEST = "dbt_manifest"
DBT_STEP = "custodian_dbt_models"
DAILY_JOB = "custodian_daily"
JOB_TAG = "custodian/job"
"""On every run of ours, which tells them from another team's on the same instance."""
LAUNCHER_TAG = "custodian/launched_by"
PREFIX_TAG = "custodian/key_prefix"
_LOCATION_TAG = {".dagster/repository": "__repository__@custodian"}
"""Dagster puts it on the runs that it launches from workspace.yaml, and lists no other run beside a job."""


def tick_seconds(interval: timedelta) -> int:
    return max(int(interval.total_seconds()), 1)


def is_automated(run: dg.DagsterRun) -> bool:
    return "dagster/schedule_name" in run.tags or "dagster/sensor_name" in run.tags


@dataclass(frozen=True)
class Wiring:
    settings: Settings
    key_prefix: Sequence[str] = ()
    merged: bool = False
    """Whether the definitions join another team's, whose executor then applies."""
    progress: Progress = no_progress
    by_command: bool = False
    """Whether the command line runs the job, which it does in its own process."""

    @property
    def executor(self) -> dg.ExecutorDefinition | None:
        if self.merged:
            return None
        return dg.in_process_executor if self.by_command else self._chosen_executor

    @cached_property
    def _chosen_executor(self) -> dg.ExecutorDefinition:
        return chosen_executor(self.settings.deployment)

    @cached_property
    def partitions(self) -> dg.DailyPartitionsDefinition:
        start = min(self.settings.history_start, datetime.now(UTC).date())
        return dg.DailyPartitionsDefinition(start_date=start.isoformat(), end_offset=1)

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, asset])

    def asset(self, name: str, group: str, **arguments: Any) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
        """`@dg.asset` with our key, partitions, storage and the `custodian` resource."""
        shared: dict[str, Any] = {
            "key": self.key(name),
            "group_name": f"custodian_{group}",
            "partitions_def": self.partitions,
            "io_manager_key": IO_MANAGER,
            "required_resource_keys": {RESOURCE},
        }
        decorator: Callable[[Callable[..., Any]], dg.AssetsDefinition] = dg.asset(**shared | arguments)
        return decorator

    def check_spec(self, name: str, asset: str, description: str) -> dg.AssetCheckSpec:
        """The UI shows the description above a failure too, where a bare statement would contradict it."""
        condition = f"Passes when {description[0].lower()}{description[1:]}"
        return dg.AssetCheckSpec(name, asset=self.key(asset), description=condition, partitions_def=self.partitions)

    def detector_inputs(self) -> dict[str, dg.AssetIn]:
        """By detector name. Each is None unless the run has it; a run with no detector gets what the day has."""
        return {name: dg.AssetIn(self.key(detector.asset)) for name, detector in all_detectors().items()}

    def pipeline(
        self, detectors: Iterable[str] | None = None, *, census: bool = True, report: bool = True
    ) -> list[dg.AssetKey]:
        """The assets of a run of these detectors, or of all."""
        assets = [all_detectors()[name].asset for name in (all_detectors() if detectors is None else detectors)]
        first = [CENSUS, *([DBT_MANIFEST] if self.settings.dbt.project_dir else [])] if census else []
        return [self.key(asset) for asset in (*first, *assets, FINDINGS, WRITEBACK, *([REPORT] if report else []))]

    @property
    def own_keys(self) -> frozenset[dg.AssetKey]:
        return frozenset([self.key(LATEST_CENSUS), *self.pipeline()])

    def job_arguments(self, name: str) -> dict[str, Any]:
        """For `dg.define_asset_job` and `@dg.job`."""
        tags = {JOB_TAG: name, "dagster/max_runtime": f"{self.settings.deployment.max_runtime.total_seconds():.0f}"}
        return {"name": name, "tags": tags | (_LOCATION_TAG if self.by_command else {}), "executor_def": self.executor}
