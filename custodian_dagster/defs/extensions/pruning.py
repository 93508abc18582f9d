"""Pruning old results, once a day."""

from datetime import UTC, datetime

import dagster as dg

from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.run_history import prune_runs
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.storage.pruning import prune

JOB = "custodian_prune"


def definitions(wiring: Wiring) -> dg.Definitions:
    @dg.op(out=dg.Out(dg.Nothing))
    def prune_custodian_results(context: dg.OpExecutionContext) -> dg.Output[None]:
        """Deletes what is older than `deployment.retention` allows."""
        with clear_failures():
            deleted = prune(wiring.settings, datetime.now(UTC))
            runs = prune_runs(wiring.settings, context.instance, datetime.now(UTC))
        files = {f"files of {kind}": count for kind, count in deleted.items()}
        return dg.Output(None, metadata={**files, "Dagster runs": runs})

    @dg.graph
    def custodian_prune() -> None:
        """Deletes old partitions, runs, receipts and reports. History and each asset's latest day stay."""
        prune_custodian_results()

    if not wiring.settings.deployment.retention.enabled:
        return dg.Definitions()
    schedule = dg.ScheduleDefinition(
        name=f"{JOB}_schedule",
        job_name=JOB,
        cron_schedule="40 3 * * *",
        execution_timezone=wiring.settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Prunes old results once a day.",
    )
    return dg.Definitions(jobs=[custodian_prune.to_job(**wiring.job_arguments(JOB))], schedules=[schedule])
