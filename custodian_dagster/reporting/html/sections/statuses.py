"""The verdict of `custodian status` on each table that the run has news of."""

from collections import Counter

from custodian_dagster.render.section import Section, shares
from custodian_dagster.render.tables import Tone, badge, table
from custodian_dagster.reporting.html.subject import Subject
from custodian_dagster.status.answers import Status

TONES = {Status.BROKEN: Tone.CRITICAL, Status.AT_RISK: Tone.WARNING, Status.UNKNOWN: Tone.UNKNOWN, Status.OK: Tone.GOOD}


def section(subject: Subject) -> Section:
    verdicts = subject.verdicts
    ranked = sorted(verdicts, key=lambda urn: (list(Status).index(verdicts[urn].status), subject.estate.name(urn)))
    rows = table(
        ["Table", "Status", "Why"],
        ranked,
        lambda urn: [
            subject.entity(urn),
            badge(verdicts[urn].status, TONES[verdicts[urn].status]),
            verdicts[urn].reason,
        ],
    )
    headline = "What `custodian status` said when this page was made, of what this run measured or found affected."
    return Section(
        "status",
        "Table status",
        headline,
        None,
        shares(Counter(each.status for each in verdicts.values()), TONES),
        [rows],
    )
