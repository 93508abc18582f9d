"""Planning the `incident_impacted` tag, which stays on an asset while any open cause holds it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from custodian_dagster.catalog.registry import ASSET_TYPES
from custodian_dagster.model.findings import Mark, Record
from custodian_dagster.model.labels import IMPACT, INCIDENT_IMPACTED
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import entity_type
from custodian_dagster.model.writes import Stage
from custodian_dagster.writeback.draft import Draft
from custodian_dagster.writeback.entries import UNSIGNED
from custodian_dagster.writeback.marks import plan_marks
from custodian_dagster.writeback.pages import plan_records

RECORD = "impact"


@dataclass(frozen=True, slots=True)
class _Hold:
    tagged_on: dict[str, str]


def plan_impacts(draft: Draft, impacts: Mapping[str, Iterable[str]], daily_limit: int) -> list[str]:
    """Brings the given causes' holds up to date. Returns the urns that the daily limit leaves untagged."""
    today = day(draft.now)
    holds = {cause: each.tagged_on for cause, each in draft.records.typed(RECORD, _Hold).items()}
    earlier = dict(holds)
    if not all(draft.has_written(judgement.detector) for judgement in draft.findings.judgements):
        for urn in {urn for hold in holds.values() for urn in hold}:
            draft.seen_attached[urn] = draft.attached_to(urn) | {INCIDENT_IMPACTED}
    tagged_on = {urn: date for hold in holds.values() for urn, date in hold.items()}
    room = daily_limit - sum(date == today for date in tagged_on.values())
    touched = dict.fromkeys(draft.findings.impact_tagged)
    waiting: dict[str, None] = {}
    records = []
    for cause, urns in impacts.items():
        hold = {}
        for urn in (urn for urn in urns if entity_type(urn) in ASSET_TYPES):
            if urn not in tagged_on and room > 0:
                tagged_on[urn], room = today, room - 1
            if urn in tagged_on:
                hold[urn] = tagged_on[urn]
            else:
                waiting[urn] = None
        touched.update(dict.fromkeys([*holds.get(cause, ()), *hold]))
        holds[cause] = hold
        records.append(
            Record(RECORD, cause, {"tagged_on": hold} if hold else None, "Custodian record: impacted assets")
        )
    held = {urn for hold in holds.values() for urn in hold}
    judged = {urn for cause in impacts for urn in holds[cause]}
    marks = [
        Mark(urn, (INCIDENT_IMPACTED,) if urn in held else ()) for urn in touched if urn in judged or urn not in held
    ]
    plan_marks(draft, marks, IMPACT)
    # A hold may be the only sign that a tag without its source is ours, so it outlasts the tag.
    stripped = {each.urn for each in draft.changes if each.key == INCIDENT_IMPACTED and each.value == UNSIGNED}
    records = [replace(each, after=tuple(sorted(stripped.intersection(earlier.get(each.key, ()))))) for each in records]
    plan_records(draft, [record for record in records if not record.after], Stage.DECISIONS)
    plan_records(draft, [record for record in records if record.after], Stage.BOOKKEEPING)
    return list(waiting)
