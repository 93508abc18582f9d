"""One tick of the change sensor and the run that it asks for, in this process."""

from datetime import UTC, datetime, timedelta

import dagster as dg
from filelock import FileLock, Timeout

from custodian_dagster.cli.launch import execute, outcome_of
from custodian_dagster.cli.run_output import conclude, show_run
from custodian_dagster.cli.terminal import say
from custodian_dagster.defs.assembly import pipeline_definitions
from custodian_dagster.defs.extensions import changes
from custodian_dagster.defs.instance import instance_folder, using_instance
from custodian_dagster.defs.resources import RESOURCE
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import Refused
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore

_CURSOR = "changes/cursor"


def watch_once(settings: Settings) -> int:
    """Gives the exit status."""
    lock = FileLock(instance_folder(settings) / "daemon.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise Refused("Another `custodian watch` or `custodian ui` is already keeping watch here.") from None
    try:
        return _run(settings, request) if (request := _tick(settings)) else 0
    finally:
        lock.release()


def _tick(settings: Settings) -> dg.RunRequest | None:
    # Under the lock, a run that has not ended has died.
    at_once = settings.model_copy(update={"watch": settings.watch.model_copy(update={"run_timeout": timedelta()})})
    state = StateStore(settings.storage_url)
    with using_instance(settings) as instance:
        answer, cursor = changes.tick(Wiring(at_once), instance, state.read(_CURSOR, str), datetime.now(UTC))
    state.write(_CURSOR, cursor)
    if isinstance(answer, dg.SkipReason):
        say(answer.skip_message or "")
        return None
    say(changes.in_words(answer))
    return answer


def _run(settings: Settings, request: dg.RunRequest) -> int:
    def job(wiring: Wiring) -> dg.JobDefinition:
        definitions = dg.Definitions.merge(pipeline_definitions(wiring), changes.definitions(wiring))
        return definitions.resolve_job_def(changes.JOB)

    selection = request.asset_selection or ()
    result = execute(
        settings,
        job,
        options=request.run_config.get("resources", {}).get(RESOURCE, {}).get("config"),
        tags=request.tags,
        partition_key=request.partition_key,
        asset_selection=selection,
    )
    detectors = [name for name, each in all_detectors().items() if Wiring(settings).key(each.asset) in selection]
    outcome = outcome_of(settings, result, detectors, datetime.now(UTC))
    show_run(outcome, settings)
    return conclude(outcome)
