"""Bringing what is known of each model, test and job up to date, from every place that records them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr

from custodian_dagster.dbt.run_results import SOURCE
from custodian_dagster.detection.departures import GRACE
from custodian_dagster.detection.measured import newest_rows
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.pipelines.measure.assertions import read_assertions
from custodian_dagster.detectors.pipelines.measure.catalogue_runs import catalogue_runs, loaded_runs
from custodian_dagster.detectors.pipelines.measure.dbt_files import read_dbt_files
from custodian_dagster.detectors.pipelines.measure.tables import TableFinder
from custodian_dagster.detectors.pipelines.model import Standing
from custodian_dagster.detectors.pipelines.rules import built_unseen, updated
from custodian_dagster.model.error_text import quotable
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.run_reports import RunReport, RunState
from custodian_dagster.model.times import is_ahead
from custodian_dagster.model.urns import entity_type

STATE_KEY = "pipelines/standings"
_RUN = "dataProcessInstanceProperties"
_PASSWORD = re.compile(r"://[^:/@]*:(.+)@")
# A run that ended while the last look was under way must not fall between two looks.
_OVERLAP = timedelta(minutes=10)


@dataclass(frozen=True)
class Memory:
    """Each dbt command replaces `run_results.json`, so what the last one did not run is known only from here."""

    standings: Mapping[str, Standing] = field(default_factory=dict)
    dagster_read_at: datetime | None = None
    as_of: datetime | None = None
    """The latest time that was judged. A look at an earlier one must not bring back failures that were too old."""
    removed_since: Mapping[str, datetime] = field(default_factory=dict)


@dataclass(frozen=True)
class Gathered:
    memory: Memory
    removed: frozenset[str]
    """Keys of what no longer exists."""
    problems: tuple[str, ...]
    """What could not be read."""
    notices: tuple[str, ...]


def gather(estate: Estate, run: Run, find_tables: TableFinder) -> Gathered:
    options = run.settings.pipelines
    memory: Memory = run.state.read(STATE_KEY, Memory) or Memory()
    time = min(run.as_of, run.now)
    time = time if is_ahead(memory.as_of, run.now) else max(time, memory.as_of or time)
    known, oldest, read_at = memory.standings, time - options.max_age, memory.dagster_read_at
    dbt = read_dbt_files(run.settings, needs_nodes=any(each.report.source == SOURCE for each in known.values()))
    problems: list[str | None] = [*dbt.problems]
    others: list[RunReport] = []
    removed: set[str] = set()
    notices = dbt.notices
    if options.catalogue:
        assertions, removed = read_assertions(run.catalog, known)
        others += [*_with_links(list(catalogue_runs(estate)), known, oldest, run), *assertions.reports]
        problems.append(assertions.problem)
        jobs = {key for key in known if entity_type(key) in ("dataJob", "dataFlow") and key not in estate.entities}
        removed |= jobs.difference(each.key for each in others)
    if options.dagster and run.read_orchestrator:
        since = max(read_at - _OVERLAP, oldest) if read_at and read_at <= run.now else oldest
        steps, read_at = run.read_orchestrator(since), run.now
        others += steps.reports
        notices += tuple(filter(None, [steps.problem]))
    recent = (each for each in others if each.at >= oldest or each.key in known)
    secrets = set(_secrets(run.settings))
    reports = [
        replace(each, error=quotable(each.error, secrets)) if each.error else each
        for each in (*dbt.reports, *loaded_runs(estate), *recent)
    ]
    standings = updated(known, reports, run.now)
    standings = updated(standings, built_unseen(standings, _newest_row(estate, run, find_tables)), run.now)
    # What is missing from a collapsed catalogue has not been removed.
    removed = removed | _deleted(standings, estate) if estate.coverage.complete else set()
    removed = (removed | _left_project(standings, dbt.nodes)) - dbt.nodes
    removed_since = {key: min(memory.removed_since.get(key, time), time) for key in removed if key in standings}
    kept = {
        key: each if options.quote_errors else replace(each, report=replace(each.report, error=None))
        for key, each in standings.items()
        if each.report.at >= oldest or each.failing_since or (each.report.source == SOURCE and key not in removed)
        if time - removed_since.get(key, time) < GRACE
    }
    memory = Memory(kept, read_at, time, removed_since)
    return Gathered(memory, frozenset(removed), tuple(filter(None, problems)), notices)


def _newest_row(estate: Estate, run: Run, find_tables: TableFinder) -> Callable[[RunReport], datetime | None]:
    """As freshness last measured it, in a table that only its dbt model writes."""
    measured = newest_rows(run.state, run.as_of)

    def of(report: RunReport) -> datetime | None:
        tables = find_tables(report.tables) if report.source == SOURCE else ()
        return next((measured.get(urn) for urn in tables if not any(each.is_view for each in estate.table(urn))), None)

    return of


def _left_project(standings: Mapping[str, Standing], nodes: frozenset[str]) -> set[str]:
    projects = set(map(_project, nodes))
    return {key for key, each in standings.items() if each.report.source == SOURCE and _project(key) in projects}


def _deleted(standings: Mapping[str, Standing], estate: Estate) -> set[str]:
    live: set[str] = set()
    deleted: set[str] = set()
    for entity in estate.rows if standings else ():
        key = entity.custom_properties.get("dbt_unique_id", entity.urn)
        if key in standings:
            (deleted if entity.removed else live).add(key)
    return deleted - live


def _project(unique_id: str) -> str:
    return unique_id.split(".")[:2][-1]


def _with_links(
    runs: list[tuple[RunReport, str]], known: Mapping[str, Standing], oldest: datetime, run: Run
) -> Iterator[RunReport]:
    """A census keeps no links, and only each job's last failure needs one."""
    last = {report.key: (report, urn) for report, urn in sorted(runs, key=lambda each: each[0].at)}
    failed = [
        urn for each, urn in last.values() if each.state is RunState.FAILED and (each.at >= oldest or each.key in known)
    ]
    stored = run.catalog.get(failed, [_RUN]) if failed else {}
    for report, urn in runs:
        yield replace(report, url=stored[urn].aspects.get(_RUN, {}).get("externalUrl")) if urn in stored else report


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        secret = value.get_secret_value()
        if password := _PASSWORD.search(secret):
            yield from (password[1], unquote(password[1]))
        elif "://" not in secret:
            yield secret
    elif isinstance(value, BaseModel):
        yield from _secrets(vars(value))
    elif isinstance(value, Mapping):
        yield from _secrets(tuple(value.values()))
    elif isinstance(value, tuple):
        yield from (secret for each in value for secret in _secrets(each))
