"""What needs a person today."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.model.writes import Outcome
from custodian_dagster.render.links import Link
from custodian_dagster.render.section import Figure, Section, Sheet, shares, sheet
from custodian_dagster.render.tables import Tone
from custodian_dagster.reporting.html.subject import Subject

MOST_FINDINGS, _MOST_AFFECTED, _MOST_FACTS = 150, 8, 20
SEVERITY_TONES = {Severity.CRITICAL: Tone.CRITICAL, Severity.WARNING: Tone.WARNING, Severity.INFO: Tone.INFO}


@dataclass(frozen=True)
class Card:
    finding: Finding
    tone: Tone
    detector: str
    facts: tuple[tuple[str, str], ...]
    owners: list[Link]
    affected: list[Link]
    url: str | None


@dataclass(frozen=True)
class Caution:
    """What limits how far the page can be trusted."""

    tone: Tone
    title: str
    text: str
    anchor: str


def section(subject: Subject) -> Section:
    due, snoozed = subject.due, subject.snoozed
    return Section(
        "findings",
        "Findings",
        verdict(subject),
        Figure(len(due), "findings", SEVERITY_TONES[due[0].severity]) if due else None,
        shares(Counter(each.severity for each in due), SEVERITY_TONES),
        sheet=_sheet([*due, *snoozed]),
    )


def verdict(subject: Subject) -> str:
    """The first words of the page."""
    if due := len(subject.due):
        return f"{counted(due, 'finding needs', 'findings need')} a person"
    if not subject.estate.coverage.complete:
        return "No all-clear: the census is partial"
    if failed := len(subject.receipts.having(Outcome.FAILED)):
        return f"No findings, but {counted(failed, 'write')} failed"
    if snoozed := len(subject.findings.rows):
        return f"Nothing new, and {counted(snoozed, 'finding is', 'findings are')} snoozed"
    return "Nothing that was judged needs a person"


def cautions(subject: Subject) -> Iterator[Caution]:
    if gaps := subject.estate.coverage.gaps:
        text = f"Nothing is staged, and what was not read may hide more. {some_of(gaps, 1).rstrip('.')}."
        if subject.estate.coverage.losses:
            text = " ".join(f"{gap.rstrip('.')}." for gap in gaps[:6])
        yield Caution(Tone.CRITICAL, "The census is partial.", text, "coverage")
    if failed := len(subject.receipts.having(Outcome.FAILED)):
        title = f"{counted(failed, 'write')} did not reach the catalogue."
        yield Caution(Tone.CRITICAL, title, "The next run sends them again.", "writes")
    if subject.not_run:
        names = ", ".join(subject.not_run.values())
        yield Caution(
            Tone.UNKNOWN, f"Not in this run: {names.lower()}.", "This page says nothing about them.", "coverage"
        )
    if subject.scope:
        yield Caution(Tone.UNKNOWN, "Only part of the estate was judged.", f"The scope is {subject.scope}.", "coverage")


def card(subject: Subject, finding: Finding) -> Card:
    return Card(
        finding,
        Tone.PLAIN if finding.snoozed_until else SEVERITY_TONES[finding.severity],
        subject.titles.get(finding.detector, finding.detector),
        finding.facts[:_MOST_FACTS],
        subject.owners(finding.owners),
        [subject.link(urn) for urn in finding.affected[:_MOST_AFFECTED]],
        subject.url(finding.urn, "Incidents" if finding.incident_type and subject.receipts.written else ""),
    )


def _sheet(findings: list[Finding]) -> Sheet | None:
    return sheet(
        ("severity", "detector", "title", "urn", "owners", "affected", "evidence", "next_step", "snoozed_until"),
        findings,
        owners=lambda each: " ".join(each.owners),
        affected=lambda each: len(each.affected),
        evidence=lambda each: "\n".join(f"{name}: {text}" for name, text in each.facts),
    )
