"""Bringing a census or a judgement in line with what people have decided since it was made."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from custodian_dagster.catalog.census import CENSUS_ASPECTS
from custodian_dagster.catalog.facts import entity_facts
from custodian_dagster.detection.run import Run
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Findings, Judgement
from custodian_dagster.model.times import is_ahead
from custodian_dagster.storage.state import StateStore

_KEY = "decisions/recent"
_KEPT_FOR = timedelta(days=90)
_ASPECTS = [name for name in CENSUS_ASPECTS["dataset"] if name in ("deprecation", "globalTags", "structuredProperties")]


@dataclass(frozen=True, slots=True)
class RecentDecision:
    at: datetime
    urns: frozenset[str]
    detectors: frozenset[str]
    is_snooze: bool = False
    until: datetime | None = None
    """Of a snooze. None where it ends one."""


def note_decision(
    state: StateStore,
    urns: Iterable[str],
    detectors: Iterable[str],
    *,
    is_snooze: bool = False,
    until: datetime | None = None,
) -> None:
    """Under the writer's lock."""
    now = datetime.now(UTC)
    decision = RecentDecision(now, frozenset(urns), frozenset(detectors), is_snooze, until)
    earlier = [each for each in decisions_since(state, now - _KEPT_FOR) if replace(each, at=now) != decision]
    state.write(_KEY, [*earlier, decision])


def decisions_since(state: StateStore, time: datetime) -> list[RecentDecision]:
    stored: list[RecentDecision] = state.read(_KEY, list[RecentDecision]) or []
    return [each for each in stored if each.at > time and not is_ahead(each.at)]


def with_decisions(estate: Estate, run: Run) -> Estate:
    """The census, with each table that was decided on since as it is now."""
    later = decisions_since(run.state, estate.observed_at)
    return read_again(estate, run, {urn for each in later if not each.is_snooze for urn in each.urns})


def read_again(estate: Estate, run: Run, urns: Collection[str]) -> Estate:
    """Only what a decision can change is taken over."""
    known = sorted(urn for urn in urns if urn in estate.entities and estate.entities[urn].type == "dataset")
    changed = {}
    for urn, stored in (run.catalog.get(known, _ASPECTS) if known else {}).items():
        now, before = entity_facts(stored, run.read_usage), estate.entities[urn]
        if (entity := replace(before, deprecation=now.deprecation, tags=now.tags, properties=now.properties)) != before:
            changed[urn] = entity
    return replace(estate, rows=tuple(changed.get(row.urn, row) for row in estate.rows)) if changed else estate


def overtaking(judgement: Judgement, state: StateStore) -> list[RecentDecision]:
    """The decisions that bear on the judgement, and that it cannot have known."""
    if (time := judgement.decided_until or judgement.started_at) is None:
        return []
    later = [each for each in decisions_since(state, time) if judgement.detector in each.detectors]
    about = judgement.judged.union(*map(_subjects, judgement.findings)) if later else frozenset()
    return [each for each in later if not about.isdisjoint(each.urns)]


def as_decided(judgement: Judgement, state: StateStore) -> Judgement:
    """A later snooze applies to it. Of a table with any other later decision it says nothing any more."""
    for decision in overtaking(judgement, state):
        theirs = {each.cause for each in judgement.findings if not decision.urns.isdisjoint(_subjects(each))}
        if decision.is_snooze:
            findings = (
                replace(each, snoozed_until=decision.until) if each.cause in theirs else each
                for each in judgement.findings
            )
            judgement = replace(judgement, findings=tuple(findings))
        else:
            judgement = replace(
                judgement,
                findings=tuple(each for each in judgement.findings if each.cause not in theirs),
                judged=judgement.judged - decision.urns,
            )
    return judgement


def all_as_decided(findings: Findings, state: StateStore) -> Findings:
    return replace(findings, judgements=tuple(as_decided(each, state) for each in findings.judgements))


def _subjects(finding: Finding) -> tuple[str, ...]:
    return (finding.urn or finding.cause,)
