"""Running a Dagster job in this process, on the instance that the UI shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from custodian_dagster.cli.terminal import note, progress_bar
from custodian_dagster.defs.alerting import alert_for_run
from custodian_dagster.defs.assembly import pipeline_definitions
from custodian_dagster.defs.failures import EXIT_STATUS
from custodian_dagster.defs.instance import using_instance
from custodian_dagster.defs.resources import RESOURCE
from custodian_dagster.defs.run_history import prune_runs
from custodian_dagster.defs.wiring import CENSUS, DAILY_JOB, FINDINGS, LAUNCHER_TAG, REPORT, WRITEBACK, Wiring
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings
from custodian_dagster.model.times import day
from custodian_dagster.model.writes import Receipts
from custodian_dagster.settings import Settings
from custodian_dagster.storage.pruning import prune

# A backlog is worked off over several commands, so that none is held up for long.
_RUNS_PRUNED_AT_ONCE = 100


@dataclass(frozen=True)
class DailyRun:
    """What the steps of one run gave. A step that failed or did not run gives None."""

    run_id: str
    as_of: datetime
    estate: Estate | None
    results: Mapping[str, Any]
    findings: Findings | None
    receipts: Receipts | None
    report: str | None
    checks: Mapping[str, bool]
    error: CustodianError | None


def execute(
    settings: Settings,
    build: Callable[[Wiring], dg.JobDefinition],
    *,
    options: Mapping[str, Any] | None = None,
    ops: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    tags: Mapping[str, str] | None = None,
    **arguments: Any,
) -> dg.ExecuteInProcessResult:
    """`options` configure the `custodian` resource, and `ops` each op by name. See `failure_of` for the outcome."""
    config: dict[str, Any] = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    if options:
        config["resources"] = {RESOURCE: {"config": dict(options)}}
    if ops:
        config["ops"] = {name: {"config": values} for name, values in ops.items()}
    tags = {**(tags or {}), LAUNCHER_TAG: "cli_dry_run" if dry_run else "cli"}
    for warning in settings.deployment_warnings:
        note(warning)
    with using_instance(settings) as instance:
        with progress_bar() as progress:
            job = build(Wiring(settings, progress=progress, by_command=True))
            result = job.execute_in_process(config, instance, raise_on_error=False, tags=tags, **arguments)
        for notice in [] if dry_run else alert_for_run(settings, instance, result.run_id):
            note(notice)
    return result


def failure_of(result: dg.ExecuteInProcessResult) -> CustodianError | None:
    """Why the run failed, with the exit status that goes with it."""
    if result.success:
        return None
    event = next(iter(result.get_step_failure_events()), None)
    if event is None:
        causes = [
            each.event_specific_data
            for each in result.all_events
            if each.is_run_failure or each.is_resource_init_failure
        ]
        return CustodianError(
            f"The run {result.run_id} failed: {getattr(causes[0], 'error', None) or 'it was stopped'}"
        )
    failure = event.step_failure_data
    if (told := failure.user_failure_data) and told.description:
        error = CustodianError(told.description)
        status = told.metadata.get(EXIT_STATUS)
        error.exit_status = int(str(status.value)) if status else 1
        return error
    cause = failure.error
    while cause and cause.cause:
        cause = cause.cause
    return CustodianError(
        f"The step {event.step_key} failed unexpectedly: {cause.message.strip() if cause else 'no reason was given'}\n"
        f"The stack trace is in the run {result.run_id}, which `custodian ui` shows."
    )


def run_daily(
    settings: Settings, detectors: Sequence[str], as_of: datetime | None, options: Mapping[str, Any]
) -> DailyRun:
    time = as_of or datetime.now(UTC)
    if time.date() < settings.history_start:
        settings = settings.model_copy(update={"history_start": time.date()})
    if (executor := settings.deployment.executor) != "in_process":
        note(f"This command runs in its own process. The {executor} executor serves schedules, sensors and the UI.")
    result = execute(
        settings,
        lambda wiring: pipeline_definitions(wiring).resolve_job_def(DAILY_JOB),
        options={**options, "as_of": as_of.isoformat() if as_of else ""},
        dry_run=not options["write"],
        partition_key=day(time),
        asset_selection=Wiring(settings).pipeline(detectors),
    )
    return outcome_of(settings, result, detectors, time)


def outcome_of(
    settings: Settings, result: dg.ExecuteInProcessResult, detectors: Sequence[str], time: datetime
) -> DailyRun:
    _tidy(settings)
    done = {event.asset_key.path[-1] for event in result.get_asset_materialization_events() if event.asset_key}

    def value(asset: str) -> Any:
        return result.asset_value(asset) if asset in done else None

    results = {name: value(all_detectors()[name].asset) for name in detectors if all_detectors()[name].asset in done}
    return DailyRun(
        run_id=result.run_id,
        as_of=next((each.judgement.as_of for each in results.values()), time),
        estate=value(CENSUS),
        results=results,
        findings=value(FINDINGS),
        receipts=value(WRITEBACK),
        report=value(REPORT).path if REPORT in done else None,
        checks={check.check_name: check.passed for check in result.get_asset_check_evaluations()},
        error=failure_of(result),
    )


def unstarted(as_of: datetime | None, error: CustodianError) -> DailyRun:
    """For a run that Dagster could not carry out or record."""
    return DailyRun("", as_of or datetime.now(UTC), None, {}, None, None, None, {}, error)


def _tidy(settings: Settings) -> None:
    """Someone who runs the command from cron has no daemon, and so no pruning schedule."""
    try:
        prune(settings, datetime.now(UTC))
        with using_instance(settings) as instance:
            prune_runs(settings, instance, datetime.now(UTC), _RUNS_PRUNED_AT_ONCE)
    except CustodianError as error:
        note(f"Old results were not pruned. {error}")
