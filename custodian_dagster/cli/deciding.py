"""Launching the job for a decision, and showing what came of it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from custodian_dagster.catalog.opening import describe_catalog, open_catalog
from custodian_dagster.cli.launch import execute, failure_of
from custodian_dagster.cli.run_output import show_receipts
from custodian_dagster.cli.terminal import note, progress_bar, say
from custodian_dagster.defs.deciding import decision_job
from custodian_dagster.defs.extensions.decisions import OPS
from custodian_dagster.detection.run import Run
from custodian_dagster.retirement.review import Decided
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore


def decide(
    settings: Settings, job: str, config: Mapping[str, Any], *, op: dg.OpDefinition | None = None, dry_run: bool = False
) -> None:
    """Raises if it was refused or did not verify. The approving op is not among `OPS`, so its command passes it."""
    step = op or OPS[job]
    result = execute(
        settings,
        lambda wiring: decision_job(wiring, job, step),
        ops={step.name: {key: value for key, value in config.items() if value is not None}},
        dry_run=dry_run,
    )
    if any(event.is_successful_output for event in result.all_events):
        _show(result.output_for_node(step.name))
    if error := failure_of(result):
        raise error


def _show(decided: Decided) -> None:
    for line in decided.lines:
        say(line)
    if decided.receipts.rows or not decided.receipts.notices:
        show_receipts(decided.receipts, hint=" Add --yes to apply them.")
    for notice in decided.receipts.notices:
        note(notice)


@contextmanager
def looking(settings: Settings) -> Iterator[Run]:
    """For the commands that only show what is there."""
    now = datetime.now(UTC)
    with closing(open_catalog(settings)) as catalog, progress_bar() as progress:
        yield Run(settings, catalog, StateStore(settings.storage_url), now, now, progress=progress)


def source_of(run: Run) -> str:
    return describe_catalog(run.catalog.info())
