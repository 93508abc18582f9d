"""A person takes a schema change, a new distribution or a metric's difference as intended."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.detection.census_acceptance import accept_census
from custodian_dagster.detection.collect import collect_findings, with_owner_names
from custodian_dagster.detection.detector import keep_state
from custodian_dagster.detection.looking_up import look_up_with_lineage
from custodian_dagster.detection.recent_decisions import note_decision
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import all_detectors, ownership
from custodian_dagster.model.acceptance import Acceptance, Taken
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.estate import Estate, NoSuchEntity
from custodian_dagster.model.writes import Outcome, Receipts
from custodian_dagster.render.commands import with_shared_program
from custodian_dagster.storage.lock import history_lock, writer_lock
from custodian_dagster.writeback.apply import apply_plan
from custodian_dagster.writeback.plan import plan_writes
from custodian_dagster.writeback.watermarks import advance


@dataclass(frozen=True)
class Accepted:
    sentences: tuple[str, ...]
    receipts: Receipts


def accept(request: Acceptance, run: Run, catalog: Catalog) -> Accepted:
    """Writes the decision and closes what it settles. Raises `Refused` if there is nothing to accept."""
    if not request.by.strip():
        raise UsageError("Say who accepts it, with --by NAME.")
    if request.census:
        if request.table or request.columns or not request.is_for_all:
            raise UsageError("--census is about the whole catalogue. Give it with no table, and only --by and --why.")
        return Accepted(*accept_census(request.signature, run, catalog))
    if not request.table.strip():
        raise UsageError("Name the table whose change is intended, or give --census for a smaller catalogue.")
    if request.since and (request.since > run.now.date() or request.schema):
        raise UsageError("--since names the first day of a new distribution. Give a day up to today, without --schema.")
    # A break is accepted with its echoes, and a metric's definition is as far upstream as its SQL goes.
    estate = look_up_with_lineage(
        run, [request.table], far=True, exact=bool(request.metric), may_be_empty=bool(request.metric)
    )
    if gap := run.records.gap:
        raise Refused(f"Nothing was accepted. {gap}")
    with ExitStack() as locks:
        answers: list[Taken] = []
        unknown = []
        for detector in all_detectors().values():
            if detector.accept:
                locks.enter_context(history_lock(run.settings, detector.name))
                try:
                    answers += filter(None, [detector.accept(request, estate, run)])
                except NoSuchEntity as error:
                    unknown.append(error)
        # A name outside the catalogue, such as that of a file with a drift rule, need not be known to all.
        if unknown and not (answers and request.is_for_all):
            raise unknown[0]
        if not any(each.judgement for each in answers):
            what = " or ".join(each.noun for each in answers)
            where = f" in {', '.join(request.columns)}" if request.columns else ""
            hints = ["For a metric, give --metric NAME.", *(each.hint for each in answers if each.hint)]
            raise Refused(f"{request.table} has no {what}{where} to accept. {' '.join(hints)}")
        return Accepted(
            tuple(line for each in answers for line in each.sentences), _write(answers, estate, run, catalog)
        )


def _write(answers: Sequence[Taken], estate: Estate, run: Run, catalog: Catalog) -> Receipts:
    judgements = [with_shared_program(each.judgement, run.settings) for each in answers if each.judgement]
    with writer_lock(run.settings):
        findings = with_owner_names(collect_findings(judgements, estate, run.now, ownership()), run.owner_names)
        plan = plan_writes(findings, catalog, run.state, run.settings.daily_limits, datetime.now(UTC))
        if len(plan.detectors) < len(judgements):
            raise Refused("A run wrote newer results meanwhile, so nothing was accepted. Run the command again.")
        # A decision stops the runs that began before it, but says nothing about which days may still be written.
        for detector in plan.detectors:
            advance(run.state, detector, datetime.now(UTC))
        receipts = apply_plan(plan, catalog, run.state, run.settings)
        for each in answers:
            if judgement := each.judgement:
                # What the acceptance has left standing, such as another column's break, is still news.
                settled = judgement.judged.difference(finding.urn for finding in judgement.findings)
                note_decision(run.state, settled if each.settled is None else each.settled, [judgement.detector])
        for each in () if receipts.having(Outcome.FAILED) else answers:
            keep_state(run.state, each.keep)
    return receipts
