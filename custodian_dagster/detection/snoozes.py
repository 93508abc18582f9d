"""Quieting findings until a date."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.detection.recent_decisions import decisions_since
from custodian_dagster.detection.run import Run
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Judgement, Record
from custodian_dagster.model.text import markdown_text, moment

RECORD = "snooze"
EVERY_DETECTOR = "*"


@dataclass(frozen=True, slots=True)
class Snooze:
    detector: str
    urn: str
    until: datetime
    by: str
    why: str

    @property
    def sentence(self) -> str:
        return f"Snoozed by {self.by} until {moment(self.until)}: {self.why}"

    def covers(self, detector: str) -> bool:
        return self.detector in (detector, EVERY_DETECTOR)


@dataclass(frozen=True, slots=True)
class _Stored:
    until: Annotated[datetime, msgspec.Meta(tz=True)]
    by: str
    why: str


def read_snoozes(records: RecordBook) -> list[Snooze]:
    """Those that have run out too, the first to end first."""
    found = []
    for key, data in records.typed(RECORD, _Stored).items():
        detector, _, urn = key.partition(" ")
        found.append(Snooze(detector, urn, data.until, data.by, data.why))
    return sorted(found, key=lambda snooze: (snooze.until, snooze.urn, snooze.detector))


def standing_snoozes(run: Run, findings: Iterable[Finding]) -> list[Snooze]:
    """For showing. The catalogue is asked only if a finding or the local state says that there is one."""
    ends = [each.until for each in decisions_since(run.state, datetime.min.replace(tzinfo=UTC)) if each.is_snooze]
    if not any(end and end > run.now for end in (*ends, *(each.snoozed_until for each in findings))):
        return []
    return [each for each in read_snoozes(run.records) if each.until > run.now]


def snooze_of(finding: Finding, estate: Estate, snoozes: Iterable[Snooze]) -> Snooze | None:
    """The one that lasts longest."""
    urns = estate.lineage.siblings(finding.urn) if finding.urn and finding.snoozed_until else ()
    theirs = (each for each in snoozes if each.urn in urns and each.covers(finding.detector))
    return max(theirs, key=lambda each: each.until, default=None)


def snooze_record(estate: Estate, urn: str, detector: str, until: datetime | None, by: str, why: str) -> Record:
    """With no `until`, the record that ends a snooze."""
    key, title = f"{detector} {urn}", f"Custodian: findings on {estate.name(urn)} are snoozed"
    if until is None:
        return Record(RECORD, key, None)
    which = "All findings" if detector == EVERY_DETECTOR else f"The {detector} findings"
    text = markdown_text(f"{which} are quiet until {moment(until)}, as {by} asked: {why}")
    return Record(RECORD, key, {"until": until.isoformat(), "by": by, "why": why}, title, text, (urn,))


def with_snoozes(judgement: Judgement, estate: Estate, run: Run) -> Judgement:
    """A snoozed finding stays visible, but opens no incident, sends no alert and fails no check."""
    if not judgement.findings or not (snoozes := run.records.typed(RECORD, _Stored)):
        return judgement

    def quieted(finding: Finding) -> Finding:
        urns = estate.lineage.siblings(finding.urn) if finding.urn else ()
        keys = [f"{detector} {urn}" for detector in (finding.detector, EVERY_DETECTOR) for urn in urns]
        until = max((snoozes[key].until for key in keys if key in snoozes), default=None)
        return replace(finding, snoozed_until=until) if until and until > run.now else finding

    return replace(judgement, findings=tuple(map(quieted, judgement.findings)))
