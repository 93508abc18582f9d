"""How a team's own assets and checks fared, read from the Dagster instance that they share with Custodian."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from custodian_dagster.dbt.run_results import harms_of_test
from custodian_dagster.defs.table_checks import CHECK as STATUS_CHECK
from custodian_dagster.defs.wiring import DBT_STEP, JOB_TAG
from custodian_dagster.model.run_reports import Reports, RunKind, RunReport, RunState, TableName
from custodian_dagster.render.links import dagster_run_url
from custodian_dagster.settings import Settings

_SOURCE = "Dagster"
_MOST_RUNS = 2000
_Event = dg.DagsterEventType
_EVENTS = {
    _Event.ASSET_MATERIALIZATION_PLANNED,
    _Event.ASSET_MATERIALIZATION,
    _Event.ASSET_CHECK_EVALUATION,
    _Event.STEP_FAILURE,
    _Event.STEP_SUCCESS,
    _Event.STEP_SKIPPED,
    _Event.RUN_FAILURE,
}


@dataclass(frozen=True)
class TeamRuns:
    instance: dg.DagsterInstance
    settings: Settings
    own_assets: Set[dg.AssetKey]

    def __call__(self, since: datetime) -> Reports:
        """A run that a person cancelled says nothing."""
        ended = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE], updated_after=since)
        runs = [record.dagster_run for record in self.instance.get_run_records(ended, limit=_MOST_RUNS)]
        theirs = [run for run in runs if JOB_TAG not in run.tags]
        tables: dict[dg.AssetKey, TableName] = {}
        reports = [report for run in theirs for report in _Run(self, run, tables).reports()]
        too_many = f"Only the latest {_MOST_RUNS:,} runs of the Dagster instance were read."
        return Reports(reports, too_many if len(runs) == _MOST_RUNS else None)


class _Run:
    def __init__(self, team: TeamRuns, run: dg.DagsterRun, tables: dict[dg.AssetKey, TableName]) -> None:
        self._team, self._run, self._tables = team, run, tables
        self._events: dict[dg.DagsterEventType, list[tuple[Any, datetime]]] = {kind: [] for kind in _EVENTS}
        for record in team.instance.get_records_for_run(run.run_id, of_type=_EVENTS).records:
            if (event := record.event_log_entry.dagster_event) and event.step_key != DBT_STEP:
                self._events[event.event_type].append((event, datetime.fromtimestamp(record.timestamp, UTC)))
        self._failed_in: dict[str, str] = {}
        """By step, the key of the first report that says why it failed."""

    def reports(self) -> Iterator[RunReport]:
        yield from self._checks()
        made = set()
        for event, at in self._events[_Event.ASSET_MATERIALIZATION]:
            if (asset := event.asset_key) not in self._team.own_assets:
                made.add(asset)
                # A run over a range of partitions fails as a whole, and any later one mends that.
                for partition in dict.fromkeys([event.partition, None]):
                    yield self._of_asset(asset, partition, event.step_key, RunState.SUCCEEDED, at)
        planned = {event.asset_key: event.step_key for event, _ in self._events[_Event.ASSET_MATERIALIZATION_PLANNED]}
        missing = {asset: step for asset, step in planned.items() if asset not in made | self._team.own_assets}
        if missing and self._run.is_failure:
            yield from self._not_made(missing)

    def _checks(self) -> Iterator[RunReport]:
        for event, at in self._events[_Event.ASSET_CHECK_EVALUATION]:
            check = event.event_specific_data
            if check.asset_key in self._team.own_assets or check.check_name == STATUS_CHECK:
                continue
            about = {name: entry.value for name, entry in check.metadata.items()}
            # dagster-dbt says which test of which invocation it was, so dbt's own results can stand for it.
            key = str(about.get("unique_id") or f"check {check.asset_key.to_user_string()} {check.check_name}")
            is_warning = not check.passed and check.severity is dg.AssetCheckSeverity.WARN
            rows = about.get("dagster_dbt/failed_row_count")
            if not (check.passed or is_warning):
                self._failed_in.setdefault(event.step_key, key)
            yield RunReport(
                key,
                RunKind.TEST,
                check.check_name,
                RunState.SUCCEEDED if check.passed else RunState.FAILED,
                at,
                _SOURCE,
                (self._table(check.asset_key),),
                str(about.get("invocation_id") or self._run.run_id),
                dagster_run_url(self._team.settings, self._run.run_id),
                error=None if check.passed else check.description,
                failing_rows=rows if isinstance(rows, int) and rows else None,
                is_warning=is_warning,
                harms=harms_of_test(check.check_name),
            )

    def _not_made(self, missing: Mapping[dg.AssetKey, str]) -> Iterator[RunReport]:
        partition = self._run.tags.get("dagster/partition")
        failures = {
            event.step_key: (event.event_specific_data.error, at) for event, at in self._events[_Event.STEP_FAILURE]
        }
        ended = {
            event.step_key for kind in (_Event.STEP_SUCCESS, _Event.STEP_SKIPPED) for event, _ in self._events[kind]
        }
        missing = {asset: step for asset, step in missing.items() if step not in ended}
        end, ended_at = next(iter(self._events[_Event.RUN_FAILURE]), (None, None))
        if not failures and end and ended_at:
            # The run died between or under its steps, as when its machine was lost.
            error = getattr(end.event_specific_data, "error", None) or end.message
            for asset in missing:
                report = self._of_asset(asset, partition, missing[asset], RunState.FAILED, ended_at)
                if asset == next(iter(missing)):
                    first = report.key
                    yield replace(report, error=_message(error))
                else:
                    yield replace(report, state=RunState.SKIPPED, blocked_by=first)
            return
        by_checks = set(self._failed_in)
        for asset, step in missing.items():
            if step in failures and step not in by_checks:
                report = self._of_asset(asset, partition, step, RunState.FAILED, failures[step][1])
                self._failed_in.setdefault(step, report.key)
                yield replace(report, error=_message(failures[step][0]))
        for asset, step in missing.items():
            if (step not in failures or step in by_checks) and ended_at:
                report = self._of_asset(asset, partition, step, RunState.SKIPPED, ended_at)
                yield replace(report, blocked_by=self._blocker(step))

    def _blocker(self, step: str) -> str:
        if len(self._failed_in) < 2:
            return next(iter(self._failed_in.values()), "")
        plan = self._team.instance.get_execution_plan_snapshot(self._run.execution_plan_snapshot_id or "")
        waits_for, steps = plan.step_deps if plan else {}, [step]
        for each in steps:
            steps += sorted(set(waits_for.get(each, ())) - set(steps))
        return next((self._failed_in[each] for each in steps if each in self._failed_in), "")

    def _of_asset(
        self, asset: dg.AssetKey, partition: str | None, step: str, state: RunState, at: datetime
    ) -> RunReport:
        name, run_id = asset.to_user_string(), self._run.run_id
        return RunReport(
            f"asset {name} {partition or ''}".strip(),
            RunKind.JOB,
            name,
            state,
            at,
            _SOURCE,
            (self._table(asset),),
            run_id,
            dagster_run_url(self._team.settings, run_id),
            step=f"step {step}" if step else "",
            partition=partition or "",
        )

    def _table(self, asset: dg.AssetKey) -> TableName:
        """As its last materialization names it. Dagster's database IO managers and dagster-dbt do."""
        if asset not in self._tables:
            last = self._team.instance.get_latest_materialization_event(asset)
            metadata = last.asset_materialization.metadata if last and last.asset_materialization else {}
            about = {name: str(entry.value) for name, entry in metadata.items() if isinstance(entry.value, str)}
            relation = about.get("dagster/table_name") or about.get("dagster/relation_identifier") or ""
            self._tables[asset] = TableName(
                relation.replace('"', ""), about.get("unique_id", ""), "", asset.to_user_string()
            )
        return self._tables[asset]


def _message(error: Any) -> str | None:
    """Dagster wraps what a step raised in an error of its own."""
    while getattr(error, "cause", None) and (error.cls_name or "").startswith(("Dagster", "RetryRequested")):
        error = error.cause
    return str(getattr(error, "message", error)).strip() if error else None
