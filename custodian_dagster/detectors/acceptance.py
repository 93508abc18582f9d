"""A person takes a schema change, a new distribution or a metric's difference as intended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.drift import findings as drift_findings
from custodian_dagster.detectors.drift.detector import baseline_record, read_baselines, read_monitors
from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline, TableBaselines
from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftState
from custodian_dagster.detectors.drift.rules.baselines import accepted
from custodian_dagster.detectors.drift.rules.monitors import Monitor
from custodian_dagster.detectors.schema.review import SchemaReview
from custodian_dagster.model.column_patterns import column_fits
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.text import one_line
from custodian_dagster.model.writes import Outcome, Receipts
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.lock import writer_lock
from custodian_dagster.storage.results import load_result
from custodian_dagster.writeback.apply import apply_plan
from custodian_dagster.writeback.plan import plan_writes
from custodian_dagster.writeback.watermarks import advance


@dataclass(frozen=True, slots=True)
class Acceptance:
    table: str
    by: str
    why: str = ""
    schema: bool = False
    drift: bool = False
    metric: str = ""
    """With none of these three, both the schema and the distributions."""
    columns: Sequence[str] = ()
    since: date | None = None
    """The first day of the new distribution, where that is not the day on which the drift was first seen."""

    @property
    def signature(self) -> str:
        return one_line(f"{self.by} ({self.why})" if self.why.strip() else self.by)


@dataclass(frozen=True)
class Accepted:
    sentences: tuple[str, ...]
    receipts: Receipts


def accept(request: Acceptance, run: Run, catalog: Catalog) -> Accepted:
    """Writes the decision and closes what it settles. Raises `Refused` if there is nothing to accept."""
    if not request.by.strip():
        raise UsageError("Say who accepts it, with --by NAME.")
    if request.since and (request.since > run.now.date() or request.schema):
        raise UsageError("--since names the first day of a new distribution. Give a day up to today, without --schema.")
    both = not (request.schema or request.drift or request.metric or request.since)
    estate = run.census(may_be_empty=bool(request.metric))
    if gap := run.records.gap:
        raise Refused(f"Nothing was accepted. {gap}")
    judgements: list[Judgement] = []
    sentences: list[str] = []
    review = None
    if request.metric:
        from custodian_dagster.detectors.metrics.acceptance import accept_metric

        metric = accept_metric(estate, run, request.table, request.metric, by=request.by, why=request.why)
        judgements.append(metric.judgement)
        sentences += metric.sentences
    wants_drift = both or request.drift or request.since
    monitors = _monitors_named(request.table, estate, run) if wants_drift else []
    if request.schema or (both and (not monitors or monitors[0].table)):
        review = SchemaReview(estate, run, frozenset())
        if taken := review.accept(estate.resolve(request.table).urn, request.signature, request.columns):
            judgements.append(review.result().judgement)
            sentences += [f"{estate.label(urn)}: {change.column} {change.detail}." for urn, change in taken]
    if monitors and (drift := _accept_drift(request, monitors, run)):
        judgements.append(drift[0])
        sentences += drift[1]
    if not judgements:
        what = "schema break or drift" if both else "schema break" if request.schema else "drift"
        where = f" in {', '.join(request.columns)}" if request.columns else ""
        hint = "To restart its drift baseline all the same, give --since DATE." if monitors else ""
        raise Refused(
            f"{request.table} has no {what}{where} to accept. For a metric, give --metric NAME. {hint}".strip()
        )

    with writer_lock(run.settings):
        findings = collect_findings(judgements, estate, run.now)
        plan = plan_writes(findings, catalog, run.state, run.settings.daily_limits, datetime.now(UTC))
        if len(plan.detectors) < len(judgements):
            raise Refused("A run wrote newer results meanwhile, so nothing was accepted. Run the command again.")
        # A decision stops the runs that began before it, but says nothing about which days may still be written.
        for detector in plan.detectors:
            advance(run.state, detector, datetime.now(UTC))
        receipts = apply_plan(plan, catalog, run.state, run.settings)
        if review and "schema" in plan.detectors and not receipts.having(Outcome.FAILED):
            review.save_baselines(replace=True)
    return Accepted(tuple(sentences), receipts)


def _monitors_named(name: str, estate: Estate, run: Run) -> list[Monitor]:
    monitors, _ = read_monitors(estate, run)
    if unlisted := [monitor for monitor in monitors if not monitor.table and monitor.name == name]:
        return unlisted
    table = estate.lineage.primary(estate.resolve(name).urn)
    return [monitor for monitor in monitors if monitor.table == table]


def _accept_drift(request: Acceptance, monitors: Sequence[Monitor], run: Run) -> tuple[Judgement, list[str]] | None:
    first = monitors[0]
    before = read_baselines(run).get(first.owner, TableBaselines())
    days = {(label, column): pin.since for label, column, pin in before.pins}
    if request.since or not days:
        # Dry runs pin nothing, so their last result says what drifted.
        path = Results(run.settings.storage_url).latest("drift_statistics")
        last: DriftResult | None = load_result(path) if path else None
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
        return None

    columns = {label: dict(baselines) for label, baselines in before.monitors.items()}
    sentences = []
    for (label, column), day in days.items():
        columns.setdefault(label, {})[column] = accepted(request.since or day, request.signature)
        sentences.append(f"{first.name}: the distribution of {column} from {request.since or day} on is its baseline.")
    after = TableBaselines(columns)
    reason = "" if after.pins else f"{request.signature} accepted the new distribution."
    judged = frozenset([first.table] if first.table else ())
    return Judgement(
        drift_findings.NAME,
        run.now,
        judged,
        undecided=frozenset() if reason else judged,
        closing_reasons=dict.fromkeys(judged, reason),
        assertions=tuple(drift_findings.drift_assertion(each, table, ()) for each in monitors for table in judged),
        records=(baseline_record(first.owner, first.name, replace(after, closing_reason=reason)),),
    ), sentences
