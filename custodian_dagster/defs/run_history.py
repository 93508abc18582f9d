"""Pruning Dagster's own record of old runs."""

import shutil
from datetime import datetime
from itertools import islice
from pathlib import Path

import dagster as dg
from dagster._core.storage.event_log import SqliteEventLogStorage

from custodian_dagster.defs.wiring import DAILY_JOB, JOB_TAG
from custodian_dagster.settings import Settings


def prune_runs(settings: Settings, instance: dg.DagsterInstance, now: datetime, at_most: int | None = None) -> int:
    """Gives the number of runs deleted. On an instance that others may share, only those of our jobs are."""
    keep = settings.deployment.retention
    if not keep.enabled:
        return 0
    is_ours = Path(instance.root_directory).resolve() == (settings.home / "dagster").resolve()
    jobs = [] if is_ours else [job for _, values in instance.get_run_tags([JOB_TAG]) for job in values]
    if not (is_ours or jobs):
        return 0
    before = now - max(keep.run_history, settings.deployment.max_runtime)
    old = instance.get_run_ids(dg.RunsFilter(created_before=before, tags={JOB_TAG: jobs} if jobs else None))
    # Dagster knows from a run's events that a partition is materialized, and the overdue alert needs the last success.
    daily = {JOB_TAG: DAILY_JOB}
    spared = {
        *instance.get_run_ids(dg.RunsFilter(tags=daily, created_after=now - keep.partitions)),
        *instance.get_run_ids(dg.RunsFilter(tags=daily, statuses=[dg.DagsterRunStatus.SUCCESS]), limit=1),
    }
    doomed = list(islice((run_id for run_id in reversed(old) if run_id not in spared), at_most))
    for run_id in doomed:
        _delete(instance, run_id)
    return len(doomed)


def _delete(instance: dg.DagsterInstance, run_id: str) -> None:
    """Dagster empties a run's SQLite file, which then takes as much room as before."""
    instance.delete_run(run_id)
    if isinstance(events := instance.event_log_storage, SqliteEventLogStorage):
        for end in ("", "-wal", "-shm"):
            Path(events.path_for_shard(run_id) + end).unlink(missing_ok=True)
    shutil.rmtree(Path(instance.storage_directory(), run_id), ignore_errors=True)
