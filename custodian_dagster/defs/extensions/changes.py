"""The `datahub_changes` sensor, and the job that it starts."""

import uuid
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import dagster as dg
import msgspec

from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.protocol import CatalogError
from custodian_dagster.changes.effects import Changes
from custodian_dagster.changes.watcher import Position, look
from custodian_dagster.defs.resources import RESOURCE
from custodian_dagster.defs.wiring import DBT_MANIFEST, LATEST_CENSUS, Wiring, tick_seconds
from custodian_dagster.detection.incremental import NeedsWholeCensus, mergeable_header
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.times import day
from custodian_dagster.settings import Settings
from custodian_dagster.storage.layout import Results

SENSOR, JOB = "datahub_changes", "custodian_changes"
REQUEST_TAG, CAUSE_TAG = "custodian/request", "custodian/changed"
CENSUS_TAG = "custodian/census"
LOOK_SECONDS = 8.0
_REQUEST_TIMEOUT = timedelta(seconds=10)
_MOST_ATTEMPTS = 3


@dataclass
class _Request:
    key: str
    changes: Changes
    attempt: int = 1


@dataclass
class _Cursor:
    position: Position = field(default_factory=Position)
    waiting: Changes = field(default_factory=Changes)
    """Seen, and not yet given to a run."""
    request: _Request | None = None
    """The last run that was asked for, until it has succeeded."""


def definitions(wiring: Wiring) -> dg.Definitions:
    watch = wiring.settings.watch
    job = dg.define_asset_job(
        **wiring.job_arguments(JOB),
        selection=[wiring.key(LATEST_CENSUS), *wiring.pipeline(report=False)],
        description="What the sensor starts: reads what changed, runs the detectors that it affects, and writes.",
    )

    @dg.sensor(
        name=SENSOR,
        description="Folds the catalogue's changes into one run of the detectors that they affect.",
        job=job,
        minimum_interval_seconds=tick_seconds(watch.poll_interval),
        default_status=dg.DefaultSensorStatus.RUNNING if watch.enabled else dg.DefaultSensorStatus.STOPPED,
    )
    def datahub_changes(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            answer, cursor = tick(wiring, context.instance, context.cursor, datetime.now(UTC))
        except CustodianError as error:
            return dg.SkipReason(str(error))
        context.update_cursor(cursor)
        if isinstance(answer, dg.RunRequest):
            # A tick's own dialog lists only the assets that it asks for.
            context.log.info(in_words(answer))
        return answer

    return dg.Definitions(jobs=[job], sensors=[datahub_changes])


def tick(
    wiring: Wiring, instance: dg.DagsterInstance, cursor_text: str | None, now: datetime
) -> tuple[dg.RunRequest | dg.SkipReason, str]:
    """With the next cursor. Raises if the catalogue cannot be read, and the old one then stands."""
    cursor = _read_cursor(cursor_text)
    return _tick(wiring, instance, cursor, now), msgspec.json.encode(cursor, order="sorted").decode()


def in_words(request: dg.RunRequest) -> str:
    return f"Changed: {request.tags[CAUSE_TAG]}. The census is {request.tags[CENSUS_TAG].rstrip('.')}."


def _read_cursor(text: str | None) -> _Cursor:
    try:
        return msgspec.json.decode(text, type=_Cursor) if text else _Cursor()
    except msgspec.DecodeError:
        # Someone has edited it. A position with a time and no offset is a gap, which one run covers.
        return _Cursor(Position(known_until=datetime.now(UTC)))


def _tick(
    wiring: Wiring, instance: dg.DagsterInstance, cursor: _Cursor, now: datetime
) -> dg.RunRequest | dg.SkipReason:
    settings = wiring.settings
    try:
        with closing(open_catalog(_impatient(settings))) as catalog:
            seen = look(catalog, settings.storage_url, cursor.position, now, LOOK_SECONDS)
    except CustodianError as error:
        raise CatalogError(f"The catalogue could not be read, so its changes wait for the next tick. {error}") from None
    cursor.position = seen.position
    cursor.waiting.merge(seen.changes)
    attempt, said = 1, "Nothing changed that a detector rests on."
    if request := cursor.request:
        records = instance.get_run_records(dg.RunsFilter(tags={REQUEST_TAG: request.key}), limit=1)
        run = records[0].dagster_run if records else None
        if run and not run.is_finished and now - records[0].create_timestamp < settings.watch.run_timeout:
            waiting = f": {cursor.waiting.in_words()}" if cursor.waiting else ""
            return dg.SkipReason(
                f"The run {run.run_id[:8]} is under way. Further changes go into the next one{waiting}."
            )
        # A run that a person cancelled is not started again.
        is_settled = run and run.status in (dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.CANCELED)
        if not is_settled and request.attempt < _MOST_ATTEMPTS:
            cursor.waiting.merge(request.changes)
            attempt = request.attempt + 1
        elif not (run and run.is_success):
            cursor.waiting.merge(request.changes.as_idle())
            why = "The run was cancelled" if is_settled else f"{_MOST_ATTEMPTS} runs have failed"
            said = f"{why}, so this waits for the daily run: {request.changes.in_words()}."
    changes, cursor.waiting, cursor.request = cursor.waiting, Changes(), None
    changes.detectors -= {name for name, each in all_detectors().items() if not each.wakes_on.applies(settings)}
    if not (detectors := [name for name in all_detectors() if name in changes.detectors]):
        cursor.waiting = changes.as_idle()
        return dg.SkipReason(f"{said} {seen.remark}".strip())
    cursor.request = _Request(uuid.uuid4().hex, changes, attempt)
    whole, words = _why_whole(settings, changes, now), changes.in_words()
    options = {"changed": sorted(changes.urns), "also_changed": sorted(changes.idle - changes.urns)}
    return dg.RunRequest(
        # The key is what the UI shows of a tick's request before its run exists.
        run_key=f"{words} [{cursor.request.key[:12]}]",
        partition_key=day(now),
        asset_selection=[*([] if whole else [wiring.key(LATEST_CENSUS)]), *_assets(wiring, detectors)],
        run_config={} if whole else {"resources": {RESOURCE: {"config": options}}},
        tags={
            REQUEST_TAG: cursor.request.key,
            CAUSE_TAG: words,
            CENSUS_TAG: f"whole, as {whole}" if whole else "incremental",
        },
    )


def _why_whole(settings: Settings, changes: Changes, now: datetime) -> str | None:
    if changes.is_unlisted or not changes.urns:
        return "too much changed, or not all of it is known"
    try:
        mergeable_header(Results(settings.storage_url), now)
    except NeedsWholeCensus as reason:
        return str(reason)
    return None


def _impatient(settings: Settings) -> Settings:
    """The next tick is the retry."""
    limits = {"retries": 0, "timeout": min(settings.datahub.timeout, _REQUEST_TIMEOUT)}
    return settings.model_copy(update={"datahub": settings.datahub.model_copy(update=limits)})


def _assets(wiring: Wiring, detectors: list[str]) -> list[dg.AssetKey]:
    """No change in the catalogue alters the dbt project, so it is compiled only if it never was."""
    manifest = wiring.settings.dbt.manifest_path
    spared = wiring.key(DBT_MANIFEST) if manifest and manifest.exists() else None
    return [key for key in wiring.pipeline(detectors, report=False) if key != spared]
