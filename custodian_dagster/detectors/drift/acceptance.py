"""Taking a new distribution as intended."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.drift.findings import NAME, drift_assertion
from custodian_dagster.detectors.drift.measure.monitors import baseline_record, read_baselines, read_monitors
from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline, TableBaselines
from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftState
from custodian_dagster.detectors.drift.rules.baselines import accepted
from custodian_dagster.detectors.drift.rules.monitors import Monitor
from custodian_dagster.model.acceptance import Acceptance, Taken
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.column_patterns import column_fits
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement


def _monitors_named(name: str, estate: Estate, run: Run) -> list[Monitor]:
    monitors, _ = read_monitors(estate, run)
    if unlisted := [monitor for monitor in monitors if not monitor.table and monitor.name == name]:
        return unlisted
    table = estate.lineage.primary(estate.resolve(name).urn)
    return [monitor for monitor in monitors if monitor.table == table]


def accept_drift(
    request: Acceptance, estate: Estate, run: Run, latest: Callable[[], DriftResult | None]
) -> Taken | None:
    if not (request.drift or request.since or request.is_for_all):
        return None
    if not (monitors := _monitors_named(request.table, estate, run)):
        return Taken("drift")
    first = monitors[0]
    before = read_baselines(run).get(first.owner, TableBaselines())
    days = {(label, column): pin.since for label, column, pin in before.pins}
    if request.since or not days:
        # Dry runs pin nothing, so their last result says what drifted.
        last = latest()
        for row in last.rows if last else ():
            baseline = before.monitors.get(row.monitor, {}).get(row.column or "", ColumnBaseline())
            is_open = row.state is DriftState.DRIFTED and (baseline.accepted_from or date.min) < row.day
            if (
                (row.urn or row.target) == first.owner
                and row.column
                and (request.since or (is_open and not before.closing_reason))
            ):
                days.setdefault((row.monitor, row.column), row.day)
    days = {key: day for key, day in days.items() if not request.columns or column_fits(key[1], request.columns)}
    if not days:
        return Taken("drift", hint="To restart its drift baseline all the same, give --since DATE.")

    columns = {label: dict(baselines) for label, baselines in before.monitors.items()}
    sentences = []
    for (label, column), day in days.items():
        columns.setdefault(label, {})[column] = accepted(request.since or day, request.signature)
        sentences.append(f"{first.name}: the distribution of {column} from {request.since or day} on is its baseline.")
    after = TableBaselines(columns)
    reason = "" if after.pins else f"{request.signature} accepted the new distribution."
    judged = frozenset([first.table] if first.table else ())
    judgement = Judgement(
        NAME,
        run.now,
        judged,
        undecided=frozenset() if reason else judged,
        closings=dict.fromkeys(judged, Closing(Ending.ACCEPTED, reason)),
        assertions=tuple(drift_assertion(each, table, ()) for each in monitors for table in judged),
        records=(baseline_record(first.owner, first.name, replace(after, closing_reason=reason)),),
    )
    return Taken("drift", judgement, sentences)
