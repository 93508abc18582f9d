"""The verdict of `custodian status` on each table that the run has news of."""

from collections import Counter

from custodian_dagster.render.section import Section, shares
from custodian_dagster.render.tables import Cell, Tone, badge, table
from custodian_dagster.reporting.html.subject import Subject
from custodian_dagster.status.answers import Status

_TONES = {
    Status.BROKEN: Tone.CRITICAL,
    Status.AT_RISK: Tone.WARNING,
    Status.UNKNOWN: Tone.UNKNOWN,
    Status.OK: Tone.GOOD,
}
_HEADLINE = (
    "What `custodian status` said, when this page was made, of up to 250 that the run measured or found affected. "
    "BROKEN has a problem of its own, AT_RISK has one upstream, and only OK is an all-clear."
)


def section(subject: Subject) -> Section:
    verdicts = subject.verdicts
    ranked = sorted(verdicts, key=lambda urn: (list(Status).index(verdicts[urn].status), subject.estate.name(urn)))

    def cells(urn: str) -> list[Cell | str]:
        status, reason = verdicts[urn]
        return [subject.entity(urn), badge(status, _TONES[status]), reason]

    return Section(
        "status",
        "Table status",
        _HEADLINE,
        shares=shares(Counter(each.status for each in verdicts.values()), _TONES),
        blocks=[table(["Table", "Status", "Why"], ranked, cells)],
    )
