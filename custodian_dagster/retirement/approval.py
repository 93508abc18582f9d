"""Approving a retirement: the only code that deprecates. Only the `custodian_approve` job may import it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from custodian_dagster.catalog.protocol import Catalog, Json, StoredEntity
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.model.deprecations import approval_time, sealed
from custodian_dagster.model.entity import Deprecation
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.retirement import Choice, Decision, user_name
from custodian_dagster.model.text import markdown_inline, sentences
from custodian_dagster.model.times import day, to_millis
from custodian_dagster.model.writes import Outcome
from custodian_dagster.retirement.deprecations import ASPECT, in_force, read_deprecations
from custodian_dagster.retirement.people import approver_urn, reason_text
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
from custodian_dagster.writeback.draft import Draft, aspect_of, is_removed, version_of

Stored = Mapping[str, StoredEntity]


def approve(
    run: Run,
    catalog: Catalog,
    names: Sequence[str],
    by: str,
    *,
    notice: str = "",
    replacement: str = "",
    why: str = "",
) -> Decided:
    """Every table is checked before any is changed."""
    policy = run.settings.retirement
    actor, why = approver_urn(by, policy), reason_text(why, required=False)
    # DataHub keeps milliseconds, and the record must agree with the deprecation.
    period = timedelta(seconds=round(length_of(notice, "The notice", policy.notice).total_seconds()))
    # A whole census: an edge is stored on its consumer, and nothing shows that the change log has lost one.
    with deciding(run, catalog) as (review, writer):
        if gaps := review.estate.coverage.gaps:
            raise Refused(
                f"Nothing was approved: the census is partial, so a consumer may have been missed. {sentences(gaps)}"
            )
        named, problems = review.tables(names)
        tables = list(dict.fromkeys(named.values()))
        rows = review.verdicts(tables)
        stored = read_deprecations(review, tables)
        problems += filter(None, (_objection(review, rows[table], stored) for table in tables))
        successor = _successor(review, replacement, tables, problems) if replacement else None
        if problems:
            raise refusal("approved", problems)
        terms = Decision(
            Choice.APPROVED, (), actor, review.now, review.now.replace(microsecond=0) + period, why, successor
        )
        return _retire(review, writer, [rows[table] for table in tables], terms, stored)


def _objection(review: Review, row: Deadness, stored: Stored) -> str | None:
    name, urns = review.estate.label(row.urn), review.estate.lineage.siblings(row.urn)
    for urn in urns:
        if urn not in stored or is_removed(stored[urn]):
            return f"{review.estate.label(urn)} has just been deleted from the catalogue."
        if (found := in_force(stored[urn])) and not approval_time(urn, found):
            return (
                f"{review.estate.label(urn)} is already deprecated by {user_name(found.actor)}, and Custodian never "
                "overwrites that. Change it in DataHub, or lift it there first."
            )
    approval = review.decisions.approval(review.estate, row.urn)
    is_staged = row.urn in review.staged
    is_recorded = approval is review.decisions.latest(urns)
    if approval and is_recorded and _is_deprecated(urns, stored) and not review.is_still_marked(row.urn):
        return f"{name} is already retired. {approval.sentence} `custodian restore` undoes that."
    if row.verdict is not Verdict.CANDIDATE:
        state = "no longer a candidate" if is_staged or approval else "not staged, and is no candidate"
        return f"{name} is {state}: {verdict_text(row)}"
    if not is_staged and not approval:
        return f"{name} is not staged, whatever its tags say. `custodian sweep --write` stages candidates."
    return None


def _is_deprecated(urns: Sequence[str], stored: Stored) -> bool:
    return all(in_force(stored[urn]) for urn in urns)


def _successor(review: Review, name: str, tables: Sequence[str], problems: list[str]) -> str | None:
    named, unknown = review.tables([name])
    problems += (f"The replacement: {problem}" for problem in unknown)
    if (urn := named.get(name)) and (urn in tables or any(member.deprecation for member in review.estate.table(urn))):
        problems.append(f"The replacement {review.estate.label(urn)} is itself to be retired. Name a table that stays.")
    return urn


def _retire(review: Review, writer: Writer, rows: Sequence[Deadness], terms: Decision, stored: Stored) -> Decided:
    """A table is unstaged only once all of its deprecations are read back, so a failure can simply be retried."""
    draft = review.draft(row.urn for row in rows)
    decisions = [_plan_table(review, draft, row, terms, stored) for row in rows]
    failed = {receipt.urn for receipt in writer.apply(draft).having(Outcome.FAILED)}
    done = [decision for decision in decisions if failed.isdisjoint(decision.urns)]
    if done:
        draft = review.draft(decision.table for decision in done)
        review.plan_decisions(draft, [each for each in done if each != review.decisions.latest(each.urns)])
        review.plan_unstaging(draft, [decision.table for decision in done])
        if not draft.records.in_catalog:
            draft.notices.append(f"{ONLY_LOCAL} The deprecation itself is enough to watch and restore the table.")
        writer.apply(draft)
    lines = tuple(f"{review.estate.label(each.table)} is deprecated. {each.sentence}" for each in done)
    advice = "The approval is unfinished. Approve again to complete it, or use `custodian restore` to undo it."
    return Decided(lines, writer.receipts, advice if has_failed(writer.receipts) else "")


def _plan_table(review: Review, draft: Draft, row: Deadness, terms: Decision, stored: Stored) -> Decision:
    urns = review.estate.lineage.siblings(row.urn)
    earlier = review.decisions.approval(review.estate, row.urn)
    if earlier and _is_deprecated(urns, stored):
        # Only the bookkeeping of that approval is missing, so its name and dates stand.
        latest = review.decisions.latest(urns)
        if latest is earlier:
            return earlier
        if latest is None or latest.at < earlier.at:
            return replace(earlier, score=row.score, signals=row.signals, size_bytes=row.size_bytes)
    displaced = dict(earlier.displaced) if earlier else {}
    for urn in urns:
        current = aspect_of(stored[urn], ASPECT)
        if current.get("note") and not current.get("deprecated"):
            displaced[urn] = current
        draft.put(
            urn,
            ASPECT,
            _deprecation(urn, row, terms),
            f"deprecate, for removal on {day(terms.until or terms.at)}",
            name=review.estate.label(urn),
            if_version=version_of(stored[urn], ASPECT),
        )
    return replace(
        terms, urns=urns, score=row.score, signals=row.signals, displaced=displaced, size_bytes=row.size_bytes
    )


def _deprecation(urn: str, row: Deadness, terms: Decision) -> Json:
    reason = [f"{terms.by} says: {terms.why.rstrip('.')}."] if terms.why else []
    note = markdown_inline(" ".join([f"Retired as unused, with a score of {row.score:.2f}.", *row.evidence, *reason]))
    deprecation = sealed(urn, Deprecation(terms.actor, note, terms.until, terms.replacement), terms.at)
    return {
        "deprecated": True,
        "actor": deprecation.actor,
        "note": deprecation.note,
        "decommissionTime": to_millis(terms.until or terms.at),
        **({"replacement": terms.replacement} if terms.replacement else {}),
    }
