"""The sensor that tells Slack of finished runs, sends what waited, and notices when the daily run is overdue."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import dagster as dg
import msgspec
from cronsim import CronSim

from custodian_dagster.alerts.ledger import Ledger, open_ledger, save_ledger
from custodian_dagster.alerts.transitions import note_overdue
from custodian_dagster.defs.alerting import NO_CHANNEL, note_finished_run, send_waiting
from custodian_dagster.defs.resources import scope_of
from custodian_dagster.defs.run_outcomes import is_dry_run_by_hand, looks_back, run_options, started_at
from custodian_dagster.defs.wiring import DAILY_JOB, JOB_TAG, Wiring, tick_seconds
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.text import counted
from custodian_dagster.model.times import CLOCK_SKEW, is_ahead
from custodian_dagster.settings import Settings

SENSOR = "custodian_alerts"
_LONGEST_INTERVAL = timedelta(seconds=30)
# Dagster gives a tick 60 seconds.
_LOCK_SECONDS, _READING_SECONDS, _SENDING_SECONDS = 5, 15, 20
# Runs are stamped by the clocks of their own machines, and show a moment later.
_OVERLAP = timedelta(minutes=2)
_LONGEST_CATCH_UP = timedelta(days=7)
_MOST_RUNS = 2000
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]


@dataclass(frozen=True)
class _Cursor:
    watching_since: datetime
    read_until: datetime


def definitions(wiring: Wiring) -> dg.Definitions:
    settings = wiring.settings

    @dg.sensor(
        name=SENSOR,
        description="Tells Slack of new findings, failed checks, failed runs and recoveries. It starts no run.",
        minimum_interval_seconds=tick_seconds(min(settings.watch.poll_interval, _LONGEST_INTERVAL)),
        default_status=dg.DefaultSensorStatus.RUNNING if settings.slack.is_on else dg.DefaultSensorStatus.STOPPED,
    )
    def custodian_alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        if not settings.slack.is_on:
            off = "Slack is off. Set SLACK_WEBHOOK_URL, or SLACK_BOT_TOKEN and SLACK_CHANNEL."
            return dg.SkipReason(NO_CHANNEL if settings.slack.bot_token else off)
        now = datetime.now(UTC)
        cursor = _read_cursor(context.cursor) or _Cursor(now, now)
        if is_ahead(cursor.read_until, now):
            cursor = _Cursor(min(cursor.watching_since, now), now - _LONGEST_CATCH_UP)
        try:
            with open_ledger(settings, _LOCK_SECONDS) as ledger:
                cursor = replace(cursor, read_until=_note_runs(wiring, context, ledger, cursor.read_until, now))
                _note_schedule(wiring, context.instance, ledger, cursor.watching_since, now)
                delivery = send_waiting(settings, ledger, _SENDING_SECONDS)
        except Refused:
            return dg.SkipReason("Another process is sending alerts.")
        context.update_cursor(msgspec.json.encode(cursor).decode())
        for problem in delivery.problems:
            context.log.warning(problem)
        sent = [f"Sent {counted(delivery.messages, 'message')}."] if delivery.messages else []
        return dg.SkipReason(" ".join([*sent, *delivery.problems]) or "Nothing new to tell.")

    return dg.Definitions(sensors=[custodian_alerts])


def _read_cursor(text: str | None) -> _Cursor | None:
    try:
        return msgspec.json.decode(text or "", type=_Cursor)
    except msgspec.DecodeError:
        return None


def _note_runs(
    wiring: Wiring, context: dg.SensorEvaluationContext, ledger: Ledger, since: datetime, now: datetime
) -> datetime:
    """Reads the runs that ended since then, oldest first, and gives the time that it got to."""
    deadline, keys = time.monotonic() + _READING_SECONDS, wiring.own_keys
    ended = dg.RunsFilter(
        statuses=_FINISHED,
        updated_after=max(since, now - _LONGEST_CATCH_UP) - _OVERLAP,
        updated_before=now + CLOCK_SKEW,
    )
    records = context.instance.get_run_records(ended, _MOST_RUNS, order_by="update_timestamp", ascending=True)
    for record in records:
        run = record.dagster_run
        if time.monotonic() > deadline:
            return record.update_timestamp
        if JOB_TAG in run.tags or not keys.isdisjoint(run.asset_selection or ()) or _is_from_here(wiring, context, run):
            note_finished_run(
                wiring.settings, context.instance, ledger, record, lambda key: key in keys or not wiring.merged
            )
    return now if len(records) < _MOST_RUNS else records[-1].update_timestamp


def _is_from_here(wiring: Wiring, context: dg.SensorEvaluationContext, run: dg.DagsterRun) -> bool:
    """In a location of Custodian's own, any run is its own, such as a build of the dbt models from the UI."""
    here, origin = context.code_location_origin, run.remote_job_origin
    return not wiring.merged and bool(here and origin and origin.location_name == here.location_name)


def _note_schedule(
    wiring: Wiring, instance: dg.DagsterInstance, ledger: Ledger, watching_since: datetime, now: datetime
) -> None:
    last_success = _last_daily_success(wiring, instance)
    due = first_due_after(wiring.settings, max(last_success or watching_since, watching_since))
    missed = due if due and now > due + wiring.settings.watch.overdue_after else None
    waiting = list(ledger.outbox)
    if missed or (last_success and last_success > watching_since):
        note_overdue(ledger, missed, last_success, now)
    if ledger.outbox != waiting:
        save_ledger(wiring.settings, ledger)


def first_due_after(settings: Settings, moment: datetime) -> datetime | None:
    due = next(CronSim(settings.schedule, moment.astimezone(ZoneInfo(settings.timezone))), None)
    return due.astimezone(UTC) if due else None


def _last_daily_success(wiring: Wiring, instance: dg.DagsterInstance) -> datetime | None:
    """When the last run began that had every detector, on every table, for its own day."""
    detectors = {wiring.key(detector.asset) for detector in all_detectors().values()}
    succeeded = dg.RunsFilter(job_name=DAILY_JOB, statuses=[dg.DagsterRunStatus.SUCCESS])
    cursor = None
    while records := instance.get_run_records(succeeded, limit=20, cursor=cursor):
        for record in records:
            run = record.dagster_run
            is_whole = detectors <= set(run.asset_selection or detectors) and not scope_of(run_options(run))
            if is_whole and not (looks_back(record) or is_dry_run_by_hand(run) or is_ahead(started_at(record))):
                return started_at(record)
        cursor = records[-1].dagster_run.run_id
    return None
