"""Whether the notice period of a retired table has been quiet. Always judged on the real clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from custodian_dagster.detectors.sweep.model.activity import Span
from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.detectors.sweep.rules.deadness import WAREHOUSE_UNREAD
from custodian_dagster.detectors.sweep.settings import SweepSettings
from custodian_dagster.model.deprecations import approval_time
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.retirement import Decision, Notice, NoticeState, user_name
from custodian_dagster.model.text import some_of
from custodian_dagster.model.times import day, latest

_HOLDS = {"retention", "legal_hold", "kept"}
_NOT_OBSERVED = "The notice was not observed"
_USUAL_BUCKET = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Retired:
    approval: Decision
    row: Deadness
    """The verdict that the table would have today if it were not deprecated."""
    consumers: Sequence[str] = ()
    """What reads it now. In a cycle that feeds nothing else, the other members."""


def judge_notice(estate: Estate, retired: Retired, policy: SweepSettings, now: datetime) -> Notice:
    """The first state that fits. It gives no drop statement: only `CLEAR` may be given one."""
    approval, row = retired.approval, retired.row
    removal_at = approval.until or approval.at
    state, detail = _trouble(estate, retired, policy) or _progress(estate, retired, removal_at, policy, now)
    consumers = tuple(retired.consumers)
    name = estate.label(row.urn)
    return Notice(row.urn, name, state, detail, approval.actor, approval.at, removal_at, consumers, row.size_bytes)


def _trouble(estate: Estate, retired: Retired, policy: SweepSettings) -> tuple[NoticeState, str] | None:
    members = estate.table(retired.row.urn)
    bare = [estate.label(member.urn) for member in members if not member.deprecation]
    if len(bare) == len(members):
        return NoticeState.INTERRUPTED, "Its deprecation was lifted or wiped, so its readers are no longer warned."
    if signs := list(_signs_of_use(estate, retired, policy)):
        return NoticeState.DISTURBED, " ".join(signs)
    if _HOLDS.intersection(retired.row.reasons):
        return NoticeState.HELD, " ".join(retired.row.evidence)
    for member in members:
        if member.deprecation and not approval_time(member.urn, member.deprecation):
            editor = user_name(member.deprecation.actor)
            return NoticeState.TAKEN_OVER, f"The deprecation was changed and now names {editor}, so it is left to them."
    if bare:
        return NoticeState.INTERRUPTED, f"The deprecation is missing from {some_of(bare)}."
    return None


def _signs_of_use(estate: Estate, retired: Retired, policy: SweepSettings) -> Iterator[str]:
    row, approved_at = retired.row, retired.approval.at
    # The approval found no read in this window, so one that shows there now was reported late.
    if row.last_read and row.last_read.end > approved_at - policy.read_window:
        yield f"Queried {row.last_read.when}, {_when(row.last_read, approved_at)}."
    if row.verdict is Verdict.IN_USE and retired.consumers:
        yield f"It now feeds {_labels(estate, retired.consumers)}."
    yield from row.dependants
    created_at = latest(*(member.created_at for member in estate.table(row.urn)))
    if created_at and created_at > approved_at:
        yield f"It was created again on {day(created_at)}, so it may not be the table that was approved."


def _when(read: Span, approved_at: datetime) -> str:
    if read.start >= approved_at:
        return "after the approval"
    if read.end > approved_at:
        return "in the usage period that spans the approval, so perhaps after it"
    return "which was reported only after the approval"


def _progress(
    estate: Estate, retired: Retired, removal_at: datetime, policy: SweepSettings, now: datetime
) -> tuple[NoticeState, str]:
    quiet, approved_at = retired.row.unread, retired.approval.at
    gap = _gap_in_usage(retired.row, approved_at, policy, now)
    if now < removal_at:
        outlook = f"There will be no drop statement as things stand: {gap}." if gap else "No read has been reported."
        return NoticeState.RUNNING, f"The notice runs until {day(removal_at)}. {outlook}"
    if not estate.coverage.complete:
        return NoticeState.UNOBSERVED, f"{_NOT_OBSERVED}: the census is partial, so a consumer may have been missed."
    if WAREHOUSE_UNREAD in retired.row.reasons:
        return NoticeState.UNOBSERVED, f"{_NOT_OBSERVED}: its warehouse could not be asked."
    if gap or quiet is None:
        return (
            NoticeState.UNOBSERVED,
            f"{_NOT_OBSERVED}: {gap}. Check the warehouse's own query log before dropping it.",
        )
    # A bucket that is still open has not counted all of its queries.
    if (quiet.end if quiet.end <= now else now - _USUAL_BUCKET) < removal_at:
        return (
            NoticeState.RUNNING,
            f"The notice ended on {day(removal_at)}, and usage for its last day is still to come.",
        )
    if waiting := [urn for urn in retired.consumers if not any(member.deprecation for member in estate.table(urn))]:
        return NoticeState.RUNNING, f"The notice was quiet, but {_labels(estate, waiting)} in its cycle is not retired."
    if waiting := [urn for urn in retired.consumers if _is_under_notice(estate, urn, now)]:
        return (
            NoticeState.RUNNING,
            f"The notice was quiet, but that of {_labels(estate, waiting)} in its cycle runs on.",
        )
    if estate.coverage.merged:
        return NoticeState.UNOBSERVED, "The notice seems quiet. Only a whole census can rule out a new consumer."
    clear = f"Usage was observed and zero from {day(approved_at)} to {day(removal_at)}, and since."
    return NoticeState.CLEAR, f"{clear} {retired.row.blind_spot}".strip()


def _is_under_notice(estate: Estate, urn: str, now: datetime) -> bool:
    ends = latest(*(member.deprecation.removal_at for member in estate.table(urn) if member.deprecation))
    return ends is not None and now < ends


def _gap_in_usage(row: Deadness, approved_at: datetime, policy: SweepSettings, now: datetime) -> str | None:
    if (quiet := row.unread) is None:
        return "its usage is not measured"
    # A verdict can bridge a missing day. A drop cannot: that may be the day of a monthly read.
    if (unbroken_from := max(quiet.start, row.resumed_at or quiet.start)) > approved_at:
        return f"usage is on record without a break only from {day(unbroken_from)}"
    if now - quiet.end > policy.usage_gap:
        return f"its usage has not been measured since {day(quiet.end)}"
    return None


def _labels(estate: Estate, urns: Sequence[str]) -> str:
    return some_of([estate.label(urn) for urn in urns], 3)
