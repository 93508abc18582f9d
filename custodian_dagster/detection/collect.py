"""Gathering a run's judgements for the write path."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Judgement, Mark
from custodian_dagster.model.labels import OWNED, Owned, Tag, is_own


def collect_findings(judgements: Iterable[Judgement], estate: Estate, started_at: datetime) -> Findings:
    whole = tuple(_with_clearing_marks(judgement, estate) for judgement in judgements)
    tagged = tuple(entity.urn for entity in estate.rows if Tag.INCIDENT_IMPACTED in entity.tags)
    mentioned = {*tagged, *(urn for judgement in whole for urn in _mentioned(judgement))}
    names = {urn: estate.label(urn) for urn in mentioned if urn in estate.entities}
    names.update((term.urn, term.name) for judgement in whole for term in judgement.terms)
    return Findings(whole, started_at, names, tagged)


def _with_clearing_marks(judgement: Judgement, estate: Estate) -> Judgement:
    """Adds an empty mark wherever the detector's labels are found and no longer wanted.

    The planner then need not read every judged entity again, only the marked ones.
    """
    if not (owned := OWNED.get(judgement.detector)):
        return judgement
    marked = {mark.urn for mark in judgement.marks}
    judged = (estate.entities.get(urn) for urn in judgement.judged - marked)
    clearing = sorted(entity.urn for entity in judged if entity and _carries(entity, owned))
    return replace(judgement, marks=(*judgement.marks, *map(Mark, clearing)))


def _carries(entity: Entity, owned: Owned) -> bool:
    return (
        any(tag in entity.tags for tag in owned.tags)
        or any(urn in entity.properties for urn in owned.properties)
        or (owned.terms and any(map(is_own, entity.terms)))
    )


def _mentioned(judgement: Judgement) -> Iterable[str]:
    for finding in judgement.findings:
        yield from (finding.urn or "", *finding.affected, *finding.impacted)
    yield from (mark.urn for mark in judgement.marks)
    yield from (assertion.entity for assertion in judgement.assertions)
    yield from (urn for urns in judgement.impacts.values() for urn in urns)
