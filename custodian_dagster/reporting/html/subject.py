"""All that one report is about."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Findings
from custodian_dagster.model.writes import Receipts
from custodian_dagster.render.links import Link, datahub_url
from custodian_dagster.reporting.html.parts import Cell
from custodian_dagster.settings import Settings

DETECTOR_TITLES = {
    "sweep": "Dead tables",
    "freshness": "Freshness",
    "schema": "Schemas",
    "drift": "Drift",
    "metrics": "Metrics",
}


@dataclass(frozen=True)
class Subject:
    settings: Settings
    estate: Estate
    findings: Findings
    receipts: Receipts
    results: Mapping[str, Any]
    """By detector. One that did not run is absent."""
    run_id: str = ""
    scope: str = ""

    @property
    def as_of(self) -> datetime:
        return max((judgement.as_of for judgement in self.findings.judgements), default=self.findings.started_at)

    @cached_property
    def due(self) -> list[Finding]:
        """What is not snoozed: the gravest first, then what affects most."""
        unsnoozed = (each for each in self.findings.rows if not each.snoozed_until)
        return sorted(unsnoozed, key=lambda each: (-each.severity.rank, -len(each.affected)))

    @property
    def not_run(self) -> dict[str, str]:
        """Titles by detector."""
        return {name: title for name, title in DETECTOR_TITLES.items() if name not in self.results}

    def url(self, urn: str | None, tab: str = "") -> str | None:
        return datahub_url(self.settings, urn, tab)

    def link(self, urn: str) -> Link:
        return Link(self.estate.label(urn), self.url(urn))

    def owners(self, urns: tuple[str, ...]) -> list[Link]:
        return [Link(self.estate.name(urn), self.url(urn)) for urn in urns]

    def entity(self, urn: str | None, otherwise: str = "") -> Cell:
        """Its name, over what tells it from its namesakes."""
        entity = self.estate.entities.get(urn or "")
        if entity is None:
            return Cell(otherwise or self.estate.name(urn or ""), kind="name")
        name, _, kind = self.estate.label(entity.urn).rpartition(" (")
        place = [kind.removesuffix(")"), *([entity.env] if entity.env and entity.env != "PROD" else [])]
        return Cell(name, note=" · ".join(place), url=self.url(urn), kind="name")
