"""The `pipeline_failures` sensor. A failed build is told within minutes, by a run that can also find its cause."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import dagster as dg
import msgspec

from custodian_dagster.defs.team_runs import TeamRuns
from custodian_dagster.defs.wiring import JOB_TAG, Wiring, tick_seconds
from custodian_dagster.detectors.pipelines.measure.dbt_files import read_dbt_files
from custodian_dagster.detectors.pipelines.rules import still_failing
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.times import day

SENSOR, JOB = "pipeline_failures", "custodian_failures"
_UNDER_WAY = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
_FIRST_LOOK_BACK = timedelta(hours=1)


@dataclass
class _Cursor:
    looked_at: datetime
    failing: set[str] = field(default_factory=set)


def definitions(wiring: Wiring) -> dg.Definitions:
    settings, interval = wiring.settings, wiring.settings.pipelines.poll_interval
    detectors = [name for name, detector in all_detectors().items() if detector.wakes_on.on_failure]
    job = dg.define_asset_job(
        **wiring.job_arguments(JOB),
        selection=wiring.pipeline(detectors, report=False),
        description="Reads the failed runs and tests, and measures what may have caused them.",
    )
    if interval is None:
        return dg.Definitions(jobs=[job])

    @dg.sensor(
        name=SENSOR,
        description="Starts a run when a dbt model, a test or one of your assets begins to fail, or stops failing.",
        job=job,
        minimum_interval_seconds=tick_seconds(interval),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def pipeline_failures(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        now = datetime.now(UTC)
        recent = dg.RunsFilter(tags={JOB_TAG: JOB}, statuses=_UNDER_WAY, created_after=now - settings.watch.run_timeout)
        if context.instance.get_run_ids(recent, limit=1):
            return dg.SkipReason("A run is under way. Further failures go into the next one.")
        cursor = _read_cursor(context.cursor, now)
        reports = read_dbt_files(settings, needs_nodes=False).reports
        if settings.pipelines.dagster:
            reports += TeamRuns(context.instance, settings, wiring.own_keys)(cursor.looked_at).reports
        failing = still_failing(cursor.failing, reports, settings.pipelines)
        context.update_cursor(msgspec.json.encode(_Cursor(now, failing), order="sorted").decode())
        if failing == cursor.failing:
            return dg.SkipReason("Nothing has begun to fail, or stopped failing.")
        return dg.RunRequest(partition_key=day(now))

    return dg.Definitions(jobs=[job], sensors=[pipeline_failures])


def _read_cursor(text: str | None, now: datetime) -> _Cursor:
    try:
        return msgspec.json.decode(text or "", type=_Cursor)
    except msgspec.DecodeError:
        return _Cursor(now - _FIRST_LOOK_BACK)
