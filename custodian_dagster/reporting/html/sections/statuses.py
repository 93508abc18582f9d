"""The verdict of `custodian status` on each table that the run has news of."""

from collections import Counter

from custodian_dagster.render.blocks import Group
from custodian_dagster.render.section import Section, shares
from custodian_dagster.render.tables import Cell, Tone, badge, table
from custodian_dagster.reporting.html.subject import Subject
from custodian_dagster.status.answers import Status
from custodian_dagster.status.of_runs import MOST_TABLES

_GROUPS = {
    Status.BROKEN: ("Broken", "Each has a problem of its own.", Tone.CRITICAL),
    Status.AT_RISK: ("At risk", "Each suffers from a problem upstream.", Tone.WARNING),
    Status.UNKNOWN: ("Unknown", "No problem is known, but there is no all-clear.", Tone.UNKNOWN),
    Status.OK: ("OK", "Measured lately, and clean.", Tone.GOOD),
}
_TONES = {status: tone for status, (_, _, tone) in _GROUPS.items()}


def section(subject: Subject) -> Section:
    verdicts = subject.verdicts
    counts = shares(Counter(each.status for each in verdicts.values()), _TONES)

    def cells(urn: str) -> list[Cell | str]:
        status, reason = verdicts[urn]
        return [subject.entity(urn), badge(status, _TONES[status]), reason]

    def group(status: Status) -> Group:
        urns = sorted((urn for urn in verdicts if verdicts[urn].status is status), key=subject.estate.name)
        # The findings above already name the broken ones.
        return Group(
            *_GROUPS[status][:2], [table(["Name", "Status", "Why"], urns, cells)], open=status is Status.AT_RISK
        )

    headline = (
        f"Of what this run watches or found affected, up to {MOST_TABLES}: "
        f"{', '.join(f'{each.count_of:,} {each.label}' for each in counts)}. "
        "For any table, `custodian status` gives the answer as of now."
    )
    return Section("status", "Table status", headline, shares=counts, blocks=[*map(group, _GROUPS)])
