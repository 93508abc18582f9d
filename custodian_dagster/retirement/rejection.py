"""Saying no: rejecting a candidate, restoring a retired table, and taking either back.

None of these needs a complete census or a listed approver, since keeping a table can break nothing.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime, timedelta

from custodian_dagster.catalog.protocol import Catalog, StoredEntity
from custodian_dagster.detection.looking_up import look_up_with_lineage
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.model.deprecations import approval_time
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.retirement import Choice, Decision, user_name
from custodian_dagster.model.text import moment
from custodian_dagster.model.times import parse_time
from custodian_dagster.retirement.deprecations import ASPECT, approved_with, in_force, read_deprecations
from custodian_dagster.retirement.people import actor_urn, reason_text
from custodian_dagster.retirement.review import (
    ONLY_LOCAL,
    Decided,
    Review,
    Writer,
    deciding,
    has_failed,
    length_of,
    refusal,
    verdict_text,
)
from custodian_dagster.writeback.draft import Draft, version_of


def end_of(until: str, length: str, now: datetime, default: timedelta, *, is_long: bool = True) -> datetime:
    """From a date or a length of time, of which at most one is given."""
    if until and length:
        raise UsageError("Both an end date and a length of time are given. Keep one.")
    span = length_of(length, "The length of time", default, is_long=is_long)
    end = parse_time(until, "The end date") if until else now + span
    if end <= now:
        raise UsageError(f"The end date {moment(end)} has passed; it is now {moment(now)}. Give a later one.")
    return end


def _deciding_on(names: Sequence[str], run: Run, catalog: Catalog) -> AbstractContextManager[tuple[Review, Writer]]:
    return deciding(run, catalog, read=lambda run: look_up_with_lineage(run, names))


def reject(
    run: Run, catalog: Catalog, reasons: Mapping[str, str], by: str, *, until: str = "", length: str = ""
) -> Decided:
    """`reasons` says, by table name, why each is to be kept."""
    actor, reasons = actor_urn(by), {name: reason_text(why, required=True) for name, why in reasons.items()}
    with _deciding_on(list(reasons), run, catalog) as (review, writer):
        end = end_of(until, length, review.now, run.settings.retirement.keep_for)
        named, problems = review.tables(list(reasons))
        whys = {table: reasons[name] for name, table in named.items()}
        rows = review.verdicts(whys)
        problems += filter(None, (_objection_to_rejecting(review, rows[table]) for table in whys))
        if problems:
            raise refusal("rejected", problems)
        decisions = [
            _with_signals(
                review, rows[table], Decision(Choice.REJECTED, _urns(review, table), actor, review.now, end, why)
            )
            for table, why in whys.items()
        ]
        return _keep(review, writer, review.draft(whys), decisions)


def _objection_to_rejecting(review: Review, row: Deadness) -> str | None:
    name, members = review.estate.label(row.urn), review.estate.table(row.urn)
    if any(approval_time(member.urn, member.deprecation) for member in members):
        return f"{name} is already retired. `custodian restore` undoes that, and counts as a rejection."
    if row.urn in review.staged or row.verdict is Verdict.CANDIDATE or review.decisions.latest(_urns(review, row.urn)):
        return None
    return (
        f"{name} is not staged, and is no candidate: {verdict_text(row)} "
        "To protect a table in advance, tag it custodian.keep."
    )


def restore(
    run: Run, catalog: Catalog, names: Sequence[str], by: str, *, why: str = "", until: str = "", length: str = ""
) -> Decided:
    actor, why = actor_urn(by), reason_text(why, required=False)
    with _deciding_on(names, run, catalog) as (review, writer):
        end = end_of(until, length, review.now, run.settings.retirement.keep_for)
        named, problems = review.tables(names)
        tables = list(dict.fromkeys(named.values()))
        stored = read_deprecations(review, tables)
        problems += filter(None, (_objection_to_restoring(review, table, stored) for table in tables))
        if problems:
            raise refusal("restored", problems)
        draft = review.draft(tables)
        decisions: list[Decision] = []
        for table, row in review.verdicts(tables).items():
            if any(table in decision.urns for decision in decisions):
                continue
            latest = review.decisions.latest(urns := approved_with(review, table))
            displaced = latest.displaced if latest else {}
            decision = Decision(Choice.RESTORED, urns, actor, review.now, end, why, displaced=displaced)
            _plan_lifting(review, draft, decision, stored)
            decisions.append(_with_signals(review, row, decision))
        return _keep(review, writer, draft, decisions)


def _objection_to_restoring(review: Review, table: str, stored: Mapping[str, StoredEntity]) -> str | None:
    name = review.estate.label(table)
    found = {urn: deprecation for urn in approved_with(review, table) if (deprecation := in_force(stored.get(urn)))}
    if any(approval_time(urn, deprecation) for urn, deprecation in found.items()):
        return None
    if found:
        return (
            f"The deprecation of {name} was written or changed by {user_name(next(iter(found.values())).actor)} "
            "outside Custodian, which undoes only its own. Lift it in DataHub."
        )
    if review.decisions.approval(review.estate, table):
        return None
    return f"{name} is not retired, so there is nothing to restore. To keep a staged table, use `custodian reject`."


def _plan_lifting(review: Review, draft: Draft, decision: Decision, stored: Mapping[str, StoredEntity]) -> None:
    for urn in decision.urns:
        name, found = review.estate.label(urn), in_force(stored.get(urn))
        if approval_time(urn, found):
            # An aspect cannot be deleted through the calls that we use.
            value = {**decision.displaced.get(urn, {"note": "", "actor": decision.actor}), "deprecated": False}
            draft.put(urn, ASPECT, value, "lift the deprecation", name=name, if_version=version_of(stored[urn], ASPECT))
        elif found:
            draft.notices.append(f"{name} stays deprecated: {user_name(found.actor)} wrote that. Lift it in DataHub.")


def withdraw(run: Run, catalog: Catalog, names: Sequence[str], by: str, *, why: str = "") -> Decided:
    """Ends a reprieve early. The table is then judged like any other: nothing is staged or deprecated here."""
    actor, why = actor_urn(by), reason_text(why, required=False)
    with _deciding_on(names, run, catalog) as (review, writer):
        named, problems = review.tables(names)
        tables, kept = list(dict.fromkeys(named.values())), review.decisions.kept(review.now)
        problems += [
            f"{review.estate.label(table)} is not being kept by a rejection or a restore."
            for table in tables
            if kept.keys().isdisjoint(_urns(review, table))
        ]
        if problems:
            raise refusal("withdrawn", problems)
        draft = review.draft(tables)
        decisions = [Decision(Choice.WITHDRAWN, _urns(review, table), actor, review.now, why=why) for table in tables]
        review.plan_decisions(draft, decisions)
        return _concluded(review, writer, draft, decisions)


def _urns(review: Review, table: str) -> tuple[str, ...]:
    return review.estate.lineage.siblings(table)


def _with_signals(review: Review, row: Deadness, decision: Decision) -> Decision:
    """The evidence that was turned down: today's, or else that of the decision which this one follows."""
    if row.verdict is Verdict.CANDIDATE:
        return replace(decision, score=row.score, signals=row.signals)
    earlier = review.decisions.latest(decision.urns)
    return replace(decision, score=earlier.score, signals=earlier.signals) if earlier else decision


def _keep(review: Review, writer: Writer, draft: Draft, decisions: Sequence[Decision]) -> Decided:
    review.plan_decisions(draft, decisions)
    review.plan_unstaging(draft, [decision.table for decision in decisions])
    if not draft.records.in_catalog:
        draft.notices.append(f"{ONLY_LOCAL} For one that outlasts that folder, tag the table custodian.keep.")
    return _concluded(review, writer, draft, decisions)


def _concluded(review: Review, writer: Writer, draft: Draft, decisions: Sequence[Decision]) -> Decided:
    if has_failed(writer.apply(draft)):
        return Decided((), writer.receipts, "The decision is not fully written. Give it again to complete it.")
    return Decided(tuple(f"{review.estate.label(each.table)}: {each.sentence}" for each in decisions), writer.receipts)
