"""All that one report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from custodian_dagster.detection.snoozes import Snooze
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.findings import Finding, Findings
from custodian_dagster.model.writes import Receipts
from custodian_dagster.render import section
from custodian_dagster.render.commands import program
from custodian_dagster.render.links import Link
from custodian_dagster.reporting.trend import Week
from custodian_dagster.settings import Settings
from custodian_dagster.status.answers import Verdict


@dataclass(frozen=True)
class Subject(section.Subject):
    settings: Settings
    findings: Findings
    receipts: Receipts
    results: Mapping[str, Any]
    """By detector. One that did not run is absent."""
    run_id: str = ""
    scope: str = ""
    snoozes: Sequence[Snooze] = ()
    weeks: Sequence[Week] = ()
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    """By urn."""

    @cached_property
    def program(self) -> str:
        return program(self.settings)

    @property
    def as_of(self) -> datetime:
        return max((judgement.as_of for judgement in self.findings.judgements), default=self.findings.started_at)

    @cached_property
    def due(self) -> list[Finding]:
        """What is not snoozed: the gravest first, then what affects most."""
        unsnoozed = (each for each in self.findings.rows if not each.snoozed_until)
        return sorted(unsnoozed, key=lambda each: (-each.severity.rank, -len(each.affected)))

    @cached_property
    def snoozed(self) -> list[Finding]:
        return [each for each in self.findings.rows if each.snoozed_until]

    @cached_property
    def titles(self) -> dict[str, str]:
        return {name: detector.title for name, detector in all_detectors().items()}

    @property
    def not_run(self) -> dict[str, str]:
        """Titles by detector."""
        return {name: title for name, title in self.titles.items() if name not in self.results}

    def owners(self, urns: tuple[str, ...]) -> list[Link]:
        return [Link(self.owner_name(urn), self.url(urn)) for urn in urns]
