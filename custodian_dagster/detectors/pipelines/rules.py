"""What a new report changes. A run speaks only for what it ran."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from custodian_dagster.detectors.pipelines.model import Standing
from custodian_dagster.detectors.pipelines.settings import PipelineSettings
from custodian_dagster.model.run_reports import RunKind, RunReport, RunState

# A date, or a time with no zone, can lie that far after the load that brought it.
_AHEAD_OF_ITS_LOAD = timedelta(days=1)
_IDLE_AFTER = timedelta(days=1)


def updated(known: Mapping[str, Standing], reports: Iterable[RunReport], now: datetime) -> dict[str, Standing]:
    """Of two reports on one run, the first that is given stands, so give the fuller first."""
    standings = dict(known)
    once: dict[tuple[str, object], RunReport] = {}
    for report in reports:
        once.setdefault((report.key, report.run_id or report.at), report)
    for report in sorted(once.values(), key=lambda report: report.at):
        # A test that was skipped has said nothing.
        if report.kind is not RunKind.TEST or report.state is not RunState.SKIPPED:
            standings[report.key] = _following(standings.get(report.key), report, now)
    return standings


def built_unseen(
    standings: Mapping[str, Standing], newest_row: Callable[[RunReport], datetime | None]
) -> Iterator[RunReport]:
    """Successes whose record a later `dbt test` or `dbt docs generate` replaced, and which new rows give away.

    `newest_row` speaks only for tables that hold rows of their own. A view is judged by the tables that it held up.
    """
    failed = {key: each for key, each in standings.items() if each.failing_since and each.report.kind is RunKind.MODEL}
    held_up: dict[str, list[RunReport]] = {key: [] for key in failed}
    for each in standings.values():
        held_up.get(each.report.blocked_by, []).append(each.report)
    for key, each in failed.items():
        report = each.report
        newest = newest_row(report) or max(filter(None, map(newest_row, held_up[key])), default=None)
        if newest and newest > (each.skipped_at or report.at) + _AHEAD_OF_ITS_LOAD:
            yield replace(report, state=RunState.SUCCEEDED, at=newest, run_id="", error=None, is_inferred=True)


def left_idle(standings: Mapping[str, Standing], now: datetime) -> Iterator[RunReport]:
    """The last builds of the models that were built without fault, and then not for a day."""
    for report in (each.report for each in standings.values()):
        is_build = report.kind is RunKind.MODEL and report.run_id
        if is_build and report.state is RunState.SUCCEEDED and now - report.at > _IDLE_AFTER:
            yield report


def still_failing(failing: set[str], reports: Iterable[RunReport], options: PipelineSettings) -> set[str]:
    """The keys of what fails once these reports are in."""
    failing = set(failing)
    for report in sorted(reports, key=lambda report: report.at):
        if report.state is RunState.SKIPPED or options.excludes(report.name):
            continue
        counts = report.state is RunState.FAILED and (options.warnings or not report.is_warning)
        (failing.add if counts else failing.discard)(report.key)
    return failing


def _following(known: Standing | None, report: RunReport, now: datetime) -> Standing:
    if known is None:
        known = Standing(report)
    elif report.run_id and report.run_id == known.report.run_id and report.state is known.report.state:
        is_fuller = report.file or not known.report.file
        return replace(known, report=report) if is_fuller else known
    elif report.at < known.report.at <= now:
        return known
    if report.state is RunState.SUCCEEDED:
        return Standing(report, succeeded_at=report.at)
    if report.state is RunState.SKIPPED:
        return replace(known, skipped_at=report.at) if known.failing_since else replace(known, report=report)
    is_new = not known.failing_since or known.report.is_warning != report.is_warning
    return Standing(report, report.at if is_new else known.failing_since, known.succeeded_at)
