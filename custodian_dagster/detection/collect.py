"""Gathering a run's judgements for the write path."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from custodian_dagster.catalog.profiles import OwnerNames
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Judgement, Mark
from custodian_dagster.model.labels import INCIDENT_IMPACTED, Owned, is_own


def collect_findings(
    judgements: Iterable[Judgement], estate: Estate, started_at: datetime, owned: Mapping[str, Owned]
) -> Findings:
    whole = tuple(
        _with_clearing_marks(judgement, estate, owned.get(judgement.detector, Owned())) for judgement in judgements
    )
    tagged = tuple(entity.urn for entity in estate.rows if INCIDENT_IMPACTED in entity.tags)
    mentioned = {*tagged, *(urn for judgement in whole for urn in _mentioned(judgement))}
    names = {urn: estate.label(urn) for urn in mentioned if urn in estate.entities}
    names.update((term.urn, term.name) for judgement in whole for term in judgement.terms)
    complete = estate.coverage.complete
    removed = [entity for entity in estate.rows if complete and entity.removed and not is_own(entity.urn)]
    deleted = {
        each.detector: tuple(entity.urn for entity in removed if _carries(entity, owned.get(each.detector, Owned())))
        for each in whole
    }
    reused = estate.observed_at < started_at
    return Findings(whole, started_at, names, tagged, owned, deleted, complete, reused, estate.coverage.good)


def with_owner_names(findings: Findings, names: OwnerNames) -> Findings:
    """A census holds only the owners' urns, which are often opaque ids."""
    owners = [urn for finding in findings.rows for urn in finding.owners]
    return replace(findings, names={**findings.names, **dict(zip(owners, names.of(owners), strict=True))})


def _with_clearing_marks(judgement: Judgement, estate: Estate, owned: Owned) -> Judgement:
    """Adds an empty mark wherever the detector's labels are found and no longer wanted.

    The planner then need not read every judged entity again, only the marked ones.
    """
    _refuse_undeclared(judgement, owned)
    if not (owned.tags or owned.properties or owned.terms):
        return judgement
    marked = {mark.urn for mark in judgement.marks}
    judged = (estate.entities.get(urn) for urn in judgement.judged - marked)
    clearing = sorted(entity.urn for entity in judged if entity and _carries(entity, owned))
    return replace(judgement, marks=(*judgement.marks, *map(Mark, clearing)))


def _refuse_undeclared(judgement: Judgement, owned: Owned) -> None:
    """What a detector does not declare could be written, but would never be removed."""
    undeclared = {tag for mark in judgement.marks for tag in mark.tags if tag not in owned.tags}
    undeclared.update(urn for mark in judgement.marks for urn in mark.properties if urn not in owned.properties)
    if not owned.terms and any(mark.terms for mark in judgement.marks):
        undeclared.add("terms")
    if not owned.assertions and judgement.assertions:
        undeclared.add("assertions")
    if undeclared:
        raise ValueError(f"{judgement.detector} writes {', '.join(sorted(undeclared))}. Declare that in its `owns`.")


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
