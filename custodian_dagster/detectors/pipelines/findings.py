"""From how each model, test and job stands to the report's rows, and to one finding for each failure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from shlex import quote

from custodian_dagster.detectors.pipelines.model import RECORD, Onset, PipelineRow, Standing
from custodian_dagster.detectors.pipelines.settings import PipelineSettings
from custodian_dagster.model.closings import TABLE_RETIRED, Closing, Ending
from custodian_dagster.model.damage import Damage, Harm, words_of
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.findings import Finding, Judgement, Record, Severity
from custodian_dagster.model.reach import Reach
from custodian_dagster.model.run_reports import RunKind, RunReport, RunState, TableName
from custodian_dagster.model.text import counted, moment, some_of
from custodian_dagster.model.urns import entity_type

NAME = "pipelines"
ERROR = "Error"
_NAMES_SHOWN = 10
# A record whose key is the cause itself would have to be written before its incident.
_ONSET_OF = "onset of "
_WATCHED = ("dashboard", "chart", "mlModel")


@dataclass(frozen=True, slots=True)
class _Case:
    standing: Standing
    tables: tuple[str, ...]
    state: RunState
    ended: Closing | None
    """Why it no longer counts at all."""

    @property
    def report(self) -> RunReport:
        return self.standing.report

    @property
    def cause(self) -> str:
        return self.report.step or self.report.key


class Ruling:
    def __init__(
        self,
        estate: Estate,
        standings: Mapping[str, Standing],
        removed: frozenset[str],
        find_tables: Callable[[Iterable[TableName]], tuple[str, ...]],
        options: PipelineSettings,
        scope: frozenset[str] | None,
    ) -> None:
        """`scope` is None for a run that has none, which alone judges what has no table."""
        self._estate, self._find_tables, self._options, self._scope = estate, find_tables, options, scope
        self._cases = {key: self._case(standings[key], key in removed) for key in sorted(standings)}
        self._skipped: dict[str, list[_Case]] = defaultdict(list)
        for case in self._cases.values():
            if blocker := self._blocker(case):
                self._skipped[blocker.cause].append(case)
        self._reach = Reach(estate, sum(case.state is RunState.FAILED for case in self._cases.values()))

    def _case(self, standing: Standing, is_removed: bool) -> _Case:
        report = standing.report
        tables = self._find_tables(report.tables)
        members = [member for urn in tables for member in self._estate.table(urn)]
        ended = None
        if is_removed:
            ended = Closing(Ending.RULE_REMOVED, f"the {report.kind} {report.name} no longer exists.")
        elif self._options.excludes(report.name) or any(
            name_matches(pattern, each) for pattern in self._options.exclude for each in members
        ):
            ended = Closing(Ending.RULE_REMOVED, "`pipelines.exclude` now leaves it out.")
        elif tables and all(any(member.deprecation for member in self._estate.table(urn)) for urn in tables):
            ended = TABLE_RETIRED
        only_warns = report.is_warning and not self._options.warnings
        return _Case(standing, tables, RunState.SUCCEEDED if only_warns else report.state, ended)

    def _blocker(self, case: _Case) -> _Case | None:
        blocker = self._cases.get(case.report.blocked_by) if case.state is RunState.SKIPPED else None
        return blocker if blocker and blocker.state is RunState.FAILED and not (blocker.ended or case.ended) else None

    def _in_scope(self, case: _Case) -> bool:
        return self._scope is None or not self._scope.isdisjoint(case.tables)

    def _target(self, case: _Case) -> str | None:
        """Where its incident goes: on its first table, or else on its job."""
        job = case.report.key if self._estate.lineage.is_live(case.report.key) else None
        return next(iter(case.tables), job if entity_type(job or "") in ("dataJob", "dataFlow") else None)

    def rows(self) -> tuple[PipelineRow, ...]:
        """The worst first. The partitions of one asset are one row."""
        rows = [
            self._row(case, urn)
            for case in self._cases.values()
            if self._in_scope(case) and not case.ended
            for urn in case.tables or (None,)
        ]
        rows.sort(key=lambda row: (list(RunState).index(row.state), not row.warned, row.name, -row.at.timestamp()))
        once: dict[object, PipelineRow] = {}
        for row in rows:
            once.setdefault((row.urn, row.kind, row.name, row.source), row)
        return tuple(once.values())

    def _row(self, case: _Case, urn: str | None) -> PipelineRow:
        report, blocker = case.report, self._blocker(case)
        return PipelineRow(
            urn,
            report.kind,
            report.name,
            case.state,
            report.error,
            report.at,
            root=next(iter(blocker.tables), None) if blocker else None,
            source=report.source,
            failing_rows=report.failing_rows,
            warned=case.state is not report.state,
            blocked_by=blocker.report.name if blocker else None,
            url=report.url,
        )

    def judgement(self, as_of: datetime, notices: tuple[str, ...], onsets: Mapping[str, Onset]) -> Judgement:
        """Nothing closes for being absent: only a later success, or a removal, ends a failure."""
        by_cause: dict[str, list[_Case]] = defaultdict(list)
        for case in filter(self._in_scope, self._cases.values()):
            by_cause[case.cause].append(case)
        findings, closings, records = [], {}, []
        for cause, cases in by_cause.items():
            if failed := [case for case in cases if case.state is RunState.FAILED and not case.ended]:
                since = _failing_since(failed, onsets.get(_ONSET_OF + cause))
                findings.append(finding := self._finding(cause, failed, since))
                if finding.incident_type:
                    data, title = {"since": since.isoformat()}, "Custodian record: when a failure began"
                    records.append(Record(RECORD, _ONSET_OF + cause, data, title, for_incident=finding.incident_urn))
            elif closing := next(filter(None, map(_closing, sorted(cases, key=_newest_first))), None):
                closings[cause] = closing
                records += [Record(RECORD, _ONSET_OF + cause, None)] * (_ONSET_OF + cause in onsets)
        targets = (urn for cases in by_cause.values() for case in cases for urn in (*case.tables, self._target(case)))
        judged = frozenset(member for urn in targets if urn for member in self._estate.lineage.siblings(urn))
        return Judgement(
            NAME,
            as_of,
            judged,
            tuple(findings),
            # A job that writes no table is both the cause and the urn.
            undecided=judged.difference(closings),
            closings=closings,
            records=tuple(records),
            notices=notices,
        )

    def _finding(self, cause: str, failed: list[_Case], since: datetime) -> Finding:
        estate, case = self._estate, min(failed, key=_newest_first)
        report, skipped = case.report, self._skipped[cause]
        tables = tuple(dict.fromkeys(urn for each in failed for urn in each.tables))
        urn = self._first_of(tables) or self._target(case)
        is_test = report.kind is RunKind.TEST
        not_built = tuple(table for each in skipped for table in each.tables)
        downstream, caveats = self._reach.downstream(list(dict.fromkeys([*tables, *not_built])))
        watched = [each for each in downstream if entity_type(each) in _WATCHED]
        facts = {
            report.kind.capitalize(): f"{report.name} ({', '.join(filter(None, (report.source, report.file)))})",
            "Partitions": some_of(sorted({each.report.partition for each in failed} - {""})),
            "Failing rows": f"{report.failing_rows:,}" if report.failing_rows and not _is_unit_test(report) else "",
            ERROR: self._error(report),
            "Run": report.url or "",
            "Failing since": moment(since),
            "Last success": moment(case.standing.succeeded_at) if case.standing.succeeded_at else "",
            "Also writes": some_of([estate.name(each) for each in tables if each != urn], _NAMES_SHOWN),
            "Skipped": some_of(list(dict.fromkeys(each.report.name for each in skipped)), _NAMES_SHOWN),
            **dict(caveats),
        }
        return Finding(
            NAME,
            cause,
            Severity.CRITICAL if skipped or (downstream and not is_test) else Severity.WARNING,
            _title(report, estate.name(urn) if tables and urn else None),
            urn,
            tuple((label, text) for label, text in facts.items() if text),
            _next_step(report, has_skips=bool(skipped)),
            affected=tuple(each for each in dict.fromkeys([*tables, *not_built, *watched]) if each != urn),
            owners=estate.owners(*filter(None, (urn, report.key))),
            incident_type="OPERATIONAL" if urn else None,
            impacted=tuple(each for each in watched if entity_type(each) == "mlModel"),
            evidence=since.isoformat(timespec="minutes"),
            gist=report.error or "",
            damage=Damage(
                report.harms,
                since=case.standing.succeeded_at,
                by=since,
                until=report.at,
                columns=report.columns,
                tables=self._find_tables(report.reads) or tables,
                stops=not_built if is_test else (*(each for each in tables if each != urn), *not_built),
                mentions=words_of(report.error or ""),
                recorded_at=report.at,
                is_secondhand=report.kind is not RunKind.MODEL,
                is_test=is_test,
            ),
        )

    def _first_of(self, tables: Sequence[str]) -> str | None:
        """One that none of the others feeds."""
        lineage = self._estate.lineage
        fed = {lineage.primary(urn) for table in tables for urn in lineage.consumers(table)}
        return min(tables, key=lambda urn: (urn in fed, urn), default=None)

    def _error(self, report: RunReport) -> str:
        if report.failing_rows and (report.error or "Got ").startswith("Got "):
            return ""
        if not self._options.quote_errors:
            return "withheld by `pipelines.quote_errors`"
        return report.error or ("" if report.kind is RunKind.TEST else "none was recorded")


def _failing_since(failed: Sequence[_Case], onset: Onset | None) -> datetime:
    since = min(each.standing.failing_since or each.report.at for each in failed)
    has_history = any(each.standing.succeeded_at for each in failed)
    return min(since, onset.since) if onset and not has_history else since


def _newest_first(case: _Case) -> float:
    return -case.report.at.timestamp()


def _closing(case: _Case) -> Closing | None:
    report = case.report
    if case.ended or case.state is not RunState.SUCCEEDED:
        return case.ended
    if report.is_warning:
        return Closing(Ending.OTHER, f"the test {report.name} now only warns.")
    if report.is_inferred:
        seen = f"rows of {moment(report.at)} have come through it"
        return Closing(Ending.RECOVERED, f"the model {report.name} has been built since: {seen}.")
    verb = "passed" if report.kind is RunKind.TEST else "succeeded"
    return Closing(Ending.RECOVERED, f"the {report.kind} {report.name} {verb} at {moment(report.at)}.")


def _is_unit_test(report: RunReport) -> bool:
    """It runs the model's SQL on rows of its own, and its count of failures is not one of rows."""
    return report.key.startswith("unit_test.")


def _title(report: RunReport, table: str | None) -> str:
    if report.kind is RunKind.MODEL:
        return f"{table or f'The model {report.name}'} failed to build"
    if report.kind is RunKind.JOB:
        return f"{table} was not loaded: {report.name} failed" if table else f"The job {report.name} failed"
    if _is_unit_test(report):
        outcome = f"unit test {report.name} {'failed' if report.failing_rows else 'could not run'}"
        return f"{table}: the {outcome}" if table else f"The {outcome}"
    ran = report.harms != (Harm.NOT_BUILT,)
    rows = f" on {counted(report.failing_rows, 'row')}" if report.failing_rows else ""
    outcome = f"{report.name} failed{rows}" if ran else f"{report.name} could not run"
    return f"{table}: the test {outcome}" if table else f"The test {outcome}"


def _next_step(report: RunReport, *, has_skips: bool) -> str:
    if report.source != "dbt" or report.kind is RunKind.JOB:
        what = "the data or the test" if report.kind is RunKind.TEST else "the job"
        return f"Read the run's log, mend {what}, and run it again."
    name = quote(report.name)
    if report.kind is RunKind.MODEL:
        return f"Mend the model, then run `dbt build --select {name}+`."
    skipped = ", and build what was skipped" if has_skips else ""
    what = "the model" if report.harms == (Harm.NOT_BUILT,) else "the rows"
    return f"Mend {what} or the test, check with `dbt test --select {name}`{skipped}."
