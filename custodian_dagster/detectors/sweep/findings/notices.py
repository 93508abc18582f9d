"""What an approver should hear about a table that they retired."""

from collections.abc import Iterable, Iterator, Sequence

from custodian_dagster.detectors.sweep.findings.commands import commands
from custodian_dagster.model.closings import NO_LONGER_FOUND, Closing, Ending
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.model.retirement import Choice, Decision, Notice, NoticeState, user_name
from custodian_dagster.model.times import day

_CAUSE = "notice:"
_ALARMS = {
    NoticeState.DISTURBED: (
        "is retired, but is in use",
        "Do not drop it. Undo the approval with {restore}, or move its readers elsewhere.",
    ),
    NoticeState.HELD: (
        "is retired, but is now held",
        "Do not drop it. Undo the approval with {restore}.",
    ),
    NoticeState.INTERRUPTED: (
        "was approved for retirement, but is not deprecated throughout",
        "Start a new notice with {approve}, or keep it with {restore}.",
    ),
}


def is_about_notice(finding: Finding) -> bool:
    """Such a finding is on a deprecated table on purpose, and is no proposal to retire it."""
    return finding.cause.startswith(_CAUSE)


def decided_closings(standing: Iterable[Decision]) -> Iterator[tuple[str, Closing]]:
    """By cause, how a person's decision ends a proposal to retire a table, and a warning about its notice."""
    for decision in standing:
        if decision.choice is Choice.APPROVED:
            yield decision.table, Closing(Ending.RETIRED, decision.sentence)
            yield _CAUSE + decision.table, NO_LONGER_FOUND
        elif decision.choice is not Choice.WITHDRAWN:
            yield decision.table, Closing(Ending.OTHER, decision.sentence)


def notice_findings(detector: str, estate: Estate, notices: Sequence[Notice]) -> Iterator[Finding]:
    for notice in notices:
        if alarm := _ALARMS.get(notice.state):
            yield Finding(
                detector,
                cause=_CAUSE + notice.urn,
                severity=Severity.WARNING,
                title=f"{notice.name} {alarm[0]}",
                urn=notice.urn,
                facts=(
                    ("Evidence", notice.detail),
                    ("Approved", f"by {user_name(notice.approver)} on {day(notice.approved_at)}"),
                    ("Removal date", day(notice.removal_at)),
                ),
                next_step=alarm[1].format_map(commands(estate, [notice.urn])),
                affected=notice.consumers,
                owners=tuple(dict.fromkeys([notice.approver, *estate.owners(notice.urn)])),
                # Not the date of the last read, or a daily reader would be news every day.
                evidence=" ".join([notice.state, notice.approved_at.isoformat(), *sorted(notice.consumers)]),
            )
