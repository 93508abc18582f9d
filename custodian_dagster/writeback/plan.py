"""From findings to the changes that would make the catalogue agree with them."""

from dataclasses import replace
from datetime import datetime

from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.model.findings import Document, Finding, Findings, Judgement, Mark, Record
from custodian_dagster.model.labels import Owned
from custodian_dagster.model.text import counted, markdown_text
from custodian_dagster.model.writes import Plan, Stage
from custodian_dagster.settings.root import DailyLimits
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.assertions import plan_assertions
from custodian_dagster.writeback.census_record import plan_census_record
from custodian_dagster.writeback.draft import Draft, is_removed
from custodian_dagster.writeback.impacts import plan_impacts
from custodian_dagster.writeback.incidents import IncidentPlanner
from custodian_dagster.writeback.marks import check_attached, plan_definitions, plan_marks
from custodian_dagster.writeback.pages import plan_documents, plan_records, plan_terms
from custodian_dagster.writeback.watermarks import why_behind

GENERATION_KEY = "last_write"
_OVERFLOW_LINES = 500


def plan_writes(
    findings: Findings, catalog: CatalogReader, state: StateStore, limits: DailyLimits, now: datetime
) -> Plan:
    """Reads the primary store, not the census: it may have changed since."""
    generation = state.read(GENERATION_KEY)
    draft = Draft.begin(catalog, state, findings, now)
    # A run still reports what it measured, and its census fails. Any other writer is refused by `plan_records`.
    if (gap := draft.records.gap) and all(each.detector in draft.owned for each in findings.judgements):
        draft.notices.append(f"Findings were measured but not written. {gap}")
        return finish(draft, generation=generation)
    judgements = [judgement for judgement in findings.judgements if _is_current(draft, state, judgement)]
    asserting = any(draft.owned.get(judgement.detector, Owned()).assertions for judgement in judgements)
    assertions = list_own(catalog, "assertion").whole() if asserting else []
    for judgement in judgements:
        draft.detector = judgement.detector
        draft.notices += judgement.notices
        plan_terms(draft, judgement.terms)
        if owned := draft.owned.get(judgement.detector):
            own_terms = {term.urn for term in judgement.terms}
            marks = [mark for mark in judgement.marks if mark.urn in judgement.judged or mark.urn in own_terms]
            plan_marks(draft, [*marks, *_of_deleted(draft, judgement.detector, marks)], owned)
        plan_documents(draft, judgement.documents)
        plan_assertions(draft, judgement, assertions)
    _plan_incidents(draft, judgements, limits)
    if judgements:
        plan_census_record(draft)
    check_attached(draft, [judgement.detector for judgement in judgements])
    plan_definitions(draft, [mark for judgement in judgements for mark in judgement.marks])
    return finish(draft, tuple(judgement.detector for judgement in judgements), generation)


def finish(draft: Draft, detectors: tuple[str, ...] = (), generation: str | None = None) -> Plan:
    return Plan(
        rows=tuple(sorted(draft.changes, key=lambda change: change.stage)),
        incidents=tuple(draft.incidents),
        local_records=tuple(draft.local_records),
        notices=tuple(dict.fromkeys(draft.notices)),
        detectors=detectors,
        generation=generation,
        attached={
            urn: tuple(sorted(labels))
            for urn, labels in draft.seen_attached.items()
            if labels != draft.attached.get(urn, set())
        },
    )


def _of_deleted(draft: Draft, detector: str, marks: list[Mark]) -> list[Mark]:
    """Empty marks for the entities that still carry the detector's labels, and are still soft-deleted."""
    urns = set(draft.findings.deleted_with_labels.get(detector, ())).difference(mark.urn for mark in marks)
    return [Mark(urn) for urn, entity in draft.read(sorted(urns), ["status"]).items() if is_removed(entity)]


def _is_current(draft: Draft, state: StateStore, judgement: Judgement) -> bool:
    reason = why_behind(state, judgement.detector, judgement.as_of, judgement.started_at or draft.findings.started_at)
    if reason:
        draft.notices += [*judgement.notices, f"{judgement.detector} was measured but not written: {reason}."]
    return reason is None


def _plan_incidents(draft: Draft, judgements: list[Judgement], limits: DailyLimits) -> None:
    planner = IncidentPlanner(draft, limits.incidents)
    for judgement in judgements:
        draft.detector = judgement.detector
        _plan_own_records(draft, judgement, planner.plan(judgement), planner.overflow)
    draft.detector = ""
    others = {f"{each.detector}:{cause}": urns for each in judgements for cause, urns in each.impacts.items()}
    untagged = plan_impacts(draft, {**planner.impacts, **others}, limits.impact_tags)
    pages = []
    for judgement in judgements:
        titles = [finding.title for finding in planner.overflow if finding.detector == judgement.detector]
        theirs = {urn for found in judgement.findings for urn in found.impacted}.union(*judgement.impacts.values())
        names = [draft.findings.name(urn) for urn in untagged if urn in theirs]
        pages.append(_overflow_page(draft, judgement.detector, titles, names))
    if draft.records.in_catalog:
        plan_documents(draft, pages)


def _plan_own_records(draft: Draft, judgement: Judgement, closing: tuple[str, ...], overflow: list[Finding]) -> None:
    """Only its baseline can close an incident, so a record is forgotten after the incidents that are `closing`."""
    held_back = {finding.incident_urn for finding in overflow}
    first = {urn for record in judgement.records for urn in record.after}
    stages: dict[Stage, list[Record]] = {Stage.DEFINITIONS: [], Stage.DECISIONS: [], Stage.BOOKKEEPING: []}
    for record in judgement.records:
        if record.data is None:
            stages[Stage.BOOKKEEPING].append(replace(record, after=closing))
        elif record.for_incident not in held_back or draft.records.get(record.kind, record.key):
            stages[Stage.DEFINITIONS if record.urn in first else Stage.DECISIONS].append(record)
    for stage, records in stages.items():
        plan_records(draft, records, stage)


def _overflow_page(draft: Draft, detector: str, incidents: list[str], impacted: list[str]) -> Document:
    sections = []
    for noun, setting, lines in (("incident", "incidents", incidents), ("impact tag", "impact_tags", impacted)):
        if lines:
            notice = f"{detector}: daily_limits.{setting} is reached, which holds back {counted(len(lines), noun)}."
            draft.notices.append(notice)
            sections += [notice, "\n".join(f"- {markdown_text(line)}" for line in lines[:_OVERFLOW_LINES])]
    title = f"Custodian: {detector} findings over the daily limit"
    return Document("overflow", detector, title, "\n\n".join(sections), withdrawn=not sections)
