"""Reading a finished run out of Dagster's event log and the stored results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from custodian_dagster.alerts.outcome import CheckOutcome, Failure, RunOutcome
from custodian_dagster.defs.failures import EXIT_STATUS
from custodian_dagster.defs.parquet_io import STORED_AT
from custodian_dagster.defs.resources import RESOURCE, scope_of
from custodian_dagster.defs.standing_checks import CARRIED
from custodian_dagster.defs.wiring import FINDINGS, LAUNCHER_TAG, WRITEBACK, is_automated
from custodian_dagster.detection.causes.folding import fold_stored
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detection.recent_decisions import all_as_decided
from custodian_dagster.detectors.registry import all_detectors, ownership
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Severity
from custodian_dagster.model.writes import Receipts
from custodian_dagster.settings import Settings
from custodian_dagster.status.of_runs import verdicts
from custodian_dagster.storage.files import StorageError, location
from custodian_dagster.storage.latest_census import load_latest
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.watermarks import why_behind

_PARTITION_TAG = "dagster/partition"
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_Event = dg.DagsterEventType
_EVENTS = {
    _Event.ASSET_MATERIALIZATION,
    _Event.ASSET_CHECK_EVALUATION,
    _Event.STEP_SUCCESS,
    _Event.STEP_FAILURE,
    _Event.RUN_FAILURE,
}


def started_at(record: dg.RunRecord) -> datetime:
    return datetime.fromtimestamp(record.start_time or record.create_timestamp.timestamp(), UTC)


def run_options(run: dg.DagsterRun) -> dict[str, Any]:
    config: Any = run.run_config
    return dict(((config.get("resources") or {}).get(RESOURCE) or {}).get("config") or {})


def is_dry_run_by_hand(run: dg.DagsterRun) -> bool:
    return run.tags.get(LAUNCHER_TAG) == "cli_dry_run"


def looks_back(record: dg.RunRecord) -> bool:
    """Whether it measures an earlier day than the one on which it was asked for."""
    run = record.dagster_run
    # A schedule's run can be created a little after its time, and so after midnight.
    asked = record.create_timestamp.astimezone(UTC) - timedelta(minutes=15)
    return run.tags.get(_PARTITION_TAG, "9999") < asked.date().isoformat()


def read_outcome(
    settings: Settings, instance: dg.DagsterInstance, record: dg.RunRecord, owns: Callable[[dg.AssetKey], bool]
) -> RunOutcome | None:
    """None for a run that is to stay silent."""
    run, began = record.dagster_run, started_at(record)
    by_command = LAUNCHER_TAG in run.tags
    if is_dry_run_by_hand(run) or (looks_back(record) and not by_command):
        return None
    entries = (each.event_log_entry for each in instance.get_records_for_run(run.run_id, of_type=_EVENTS).records)
    events = [entry.dagster_event for entry in entries if entry.dagster_event]
    paths = {key.path[-1]: path for key, path in _stored_paths(events) if owns(key)}
    findings, is_intact = _findings(settings, paths, began)
    state = StateStore(settings.storage_url)
    findings = all_as_decided(findings, state)
    if run_options(run).get("as_of"):
        # An as-of time alerts when it is written, and not when newer results stand.
        current = (
            each for each in findings.judgements if not why_behind(state, each.detector, each.as_of, _END_OF_TIME)
        )
        findings = replace(findings, judgements=tuple(current))
    receipts: Receipts = (_load(paths.get(WRITEBACK), Receipts) if is_intact else None) or Receipts()
    scoped = bool(scope_of(run_options(run)))
    return RunOutcome(
        run_id=run.run_id,
        job="Custodian's assets" if run.job_name.startswith("__") else run.job_name,
        started_at=began,
        findings=findings,
        incidents=receipts.incidents,
        checks=tuple(_checks(events, owns)),
        failures=tuple(_failures(run, events, scoped)),
        succeeded_steps=frozenset(event.step_key or "" for event in events if event.is_step_success),
        succeeded=run.is_success,
        scoped=scoped,
        wrote=receipts.written,
        census=lambda: _latest_census(settings),
        verdicts=lambda urns: verdicts(settings, urns),
    )


def _stored_paths(events: Sequence[dg.DagsterEvent]) -> Iterator[tuple[dg.AssetKey, str]]:
    for event in events:
        if event.is_step_materialization:
            made = event.step_materialization_data.materialization
            if path := made.metadata.get(STORED_AT):
                yield made.asset_key, str(path.value)


def _load(path: str | None, kind: type) -> Any:
    """A result that is damaged must not keep the run's checks and failure from being told."""
    try:
        return load_result(location(path), kind) if path else None
    except StorageError:
        return None


def _latest_census(settings: Settings) -> Estate | None:
    try:
        return load_latest(Results(settings.storage_url))
    except StorageError:
        return None


def _findings(settings: Settings, paths: Mapping[str, str], began: datetime) -> tuple[Findings, bool]:
    """The run's own findings, and whether its `findings` file is still the one that it wrote.

    A run may fail before it has one, and a later run may replace it. Its detectors' files then serve, if they stand.
    """
    stored: Findings | None = _load(paths.get(FINDINGS), Findings)
    if stored and stored.started_at == began:
        return stored, True
    results = (_load(paths.get(detector.asset), detector.result) for detector in all_detectors().values())
    own = tuple(result.judgement for result in results if result and result.judgement.started_at == began)
    estate = _latest_census(settings) if own else None
    if estate:
        own = tuple(fold_stored(own, estate, StateStore(settings.storage_url), began))
    return collect_findings(own, estate, began, ownership()) if estate else Findings(own, began), False


def _checks(events: Sequence[dg.DagsterEvent], owns: Callable[[dg.AssetKey], bool]) -> Iterator[CheckOutcome]:
    detectors = {detector.asset: name for name, detector in all_detectors().items()}
    for event in events:
        check = event.event_specific_data
        if isinstance(check, dg.AssetCheckEvaluation) and owns(check.asset_key) and CARRIED not in check.metadata:
            failed: Any = check.metadata["failed"].value if "failed" in check.metadata else [check.description]
            yield CheckOutcome(
                check.check_name,
                check.asset_key.path[-1],
                check.passed,
                Severity.CRITICAL if check.severity is dg.AssetCheckSeverity.ERROR else Severity.WARNING,
                tuple(str(line) for line in failed if line),
                detectors.get(check.asset_key.path[-1]),
            )


def _failures(run: dg.DagsterRun, events: Sequence[dg.DagsterEvent], scoped: bool) -> Iterator[Failure]:
    if run.status is not dg.DagsterRunStatus.FAILURE:
        return
    by_hand = not is_automated(run)
    steps = [event for event in events if event.is_step_failure]
    for event in steps:
        failure = event.step_failure_data
        told = failure.user_failure_data
        if told and by_hand:
            # A refused decision and a mistyped scope are answers to the person who asked, and no fault.
            status = told.metadata.get(EXIT_STATUS)
            if _PARTITION_TAG not in run.tags or (scoped and status and status.value == UsageError.exit_status):
                continue
        yield Failure(event.step_key, told.description if told and told.description else _unexpected(failure.error))
    if not steps:
        end = next((event for event in events if event.is_run_failure), None)
        error = getattr(end.event_specific_data, "error", None) if end else None
        yield Failure(None, _unexpected(error) if error else (end and end.message) or "No reason was given.")


def _unexpected(error: Any) -> str:
    """Only its kind: the text of an error that nobody foresaw may quote a password or a warehouse's rows."""
    while error and error.cause:
        error = error.cause
    return f"An unexpected {getattr(error, 'cls_name', None) or 'error'}. The run's page has the details."
