"""Freshness between the daily runs, since one run a day never sees a missed morning deadline."""

import dagster as dg

from custodian_dagster.defs.wiring import CENSUS, Wiring
from custodian_dagster.detectors.freshness.detector import DETECTOR
from custodian_dagster.model.times import day
from custodian_dagster.settings import Settings
from custodian_dagster.storage.layout import Results

JOB = "custodian_freshness"


def definitions(wiring: Wiring) -> dg.Definitions:
    settings, options = wiring.settings, wiring.settings.freshness_options
    job = dg.define_asset_job(
        **wiring.job_arguments(JOB),
        selection=wiring.pipeline(["freshness"], census=False, report=False),
        description="Measures freshness again on the latest census, and writes what changed.",
    )
    if options.schedule is None:
        return dg.Definitions(jobs=[job])

    @dg.schedule(
        job_name=JOB,
        description="Measures today's freshness again, without scanning the catalogue.",
        cron_schedule=options.schedule,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def custodian_freshness_schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        results = Results(settings.storage_url)
        is_declared = settings.freshness or options.promise_property or (options.dbt and settings.dbt.manifest_path)
        if not (is_declared or _last_run_had_promises(settings)):
            return dg.SkipReason("No freshness promise is declared. `custodian init` proposes some.")
        if results.latest(CENSUS) is None:
            return dg.SkipReason("There is no census to reuse yet. Run the daily job once.")
        return dg.RunRequest(partition_key=day(context.scheduled_execution_time))

    return dg.Definitions(jobs=[job], schedules=[custodian_freshness_schedule])


def _last_run_had_promises(settings: Settings) -> bool:
    """Those of a dbt project that was loaded into the catalogue are in no setting."""
    last = DETECTOR.latest(settings)
    return last is not None and any(row.promise for row in last.rows)
