"""What needs a person today."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from custodian_dagster.detection.snoozes import snooze_of
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.model.text import counted, sentences
from custodian_dagster.model.writes import Outcome
from custodian_dagster.render.commands import with_program
from custodian_dagster.render.links import Link
from custodian_dagster.render.section import Figure, Section, Sheet, shares, sheet
from custodian_dagster.render.tables import Tone
from custodian_dagster.reporting.html.subject import Subject

MOST_FINDINGS, _MOST_AFFECTED, _MOST_FACTS = 150, 8, 20
_FEWEST_ALIKE, _MOST_ALIKE = 3, 60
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
    snooze: str = ""
    """Who asked for it, and why."""


@dataclass(frozen=True)
class Notes:
    """Findings of the least severity that say the same of different tables."""

    title: str
    findings: Sequence[Finding]
    """The first of them."""
    total: int


@dataclass(frozen=True)
class Caution:
    """What limits how far the page can be trusted."""

    tone: Tone
    title: str
    text: str
    anchor: str


def section(subject: Subject, others: Sequence[Section] = ()) -> Section:
    due, snoozed = subject.due, subject.snoozed
    return Section(
        "findings",
        "Findings",
        verdict(subject, others),
        Figure(len(due), "findings", SEVERITY_TONES[due[0].severity]) if due else None,
        shares(Counter(each.severity for each in due), SEVERITY_TONES),
        sheet=_sheet(subject, [*due, *snoozed]),
    )


def verdict(subject: Subject, others: Sequence[Section] = ()) -> str:
    """The first words of the page. `others` are the detectors' sections."""
    remarks = [remark for each in others for remark in each.remarks]
    more = ", and more" if len(remarks) > 2 else ""
    found = f"{(', ' if more else ' and ').join(remarks[:2])}{more}"
    if due := subject.due:
        # Mere notes must not bury what else was found.
        also = f", beside {found}" if found and due[0].severity is Severity.INFO else ""
        return f"{counted(len(due), 'finding needs', 'findings need')} a person{also}"
    if not subject.estate.coverage.complete:
        return "No all-clear: the census is partial"
    if failed := len(subject.receipts.having(Outcome.FAILED)):
        return f"No findings, but {counted(failed, 'write')} failed"
    if found:
        return f"No {'new ' * bool(subject.snoozed)}alerts, but {found}"
    if snoozed := len(subject.findings.rows):
        return f"Nothing new, and {counted(snoozed, 'finding is', 'findings are')} snoozed"
    if others and all(each.figure and each.figure.value is None for each in others):
        return "Nothing could be judged"
    if any(each.unjudged for each in others):
        return "No findings, but not everything could be judged"
    return "Nothing that was judged needs a person"


def cautions(subject: Subject) -> Iterator[Caution]:
    if gaps := subject.estate.coverage.gaps:
        text = f"Nothing is staged, and what was not read may hide more. {sentences(gaps, 1)}"
        if subject.estate.coverage.losses:
            text = sentences(gaps, 6)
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


def grouped(subject: Subject, findings: Sequence[Finding]) -> list[Finding | Notes]:
    """What the page lists, in the same order, with notes of one kind as one entry."""
    kinds: dict[object, list[Finding]] = defaultdict(list)
    for at, each in enumerate(findings):
        kinds[(each.detector, _wording(subject, each)) if each.severity is Severity.INFO else at].append(each)
    entries: list[Finding | Notes] = []
    for alike in kinds.values():
        if len(alike) < _FEWEST_ALIKE:
            entries += alike
        else:
            before, after = _wording(subject, alike[0])
            title = f"{before}{'each' if before else 'Each'} of {counted(len(alike), 'table')}{after}"
            entries.append(Notes(title, alike[:_MOST_ALIKE], len(alike)))
    return entries


def _wording(subject: Subject, finding: Finding) -> tuple[str, str]:
    """The title before and after the table's name."""
    estate, title = subject.estate, finding.title
    names = (estate.label(finding.urn), estate.name(finding.urn)) if finding.urn else ()
    # A table that is not in the catalogue has only the name in its rule.
    name = next(
        (each for each in (*names, *(word for word in title.split() if "." in word)) if each and each in title), ""
    )
    before, _, after = title.partition(name) if name else (title, "", finding.cause)
    return before, after


def card(subject: Subject, finding: Finding) -> Card:
    snooze = snooze_of(finding, subject.estate, subject.snoozes)
    return Card(
        finding,
        Tone.PLAIN if finding.snoozed_until else SEVERITY_TONES[finding.severity],
        subject.titles.get(finding.detector, finding.detector),
        finding.facts[:_MOST_FACTS],
        subject.owners(finding.owners),
        [subject.link(urn) for urn in finding.affected[:_MOST_AFFECTED]],
        subject.url(finding.urn, "Incidents" if finding.incident_type and subject.receipts.written else ""),
        snooze.sentence if snooze else "",
    )


def _sheet(subject: Subject, findings: list[Finding]) -> Sheet | None:
    return sheet(
        (
            *("severity", "detector", "title", "urn", "owners", "affected", "evidence", "next_step", "snoozed_until"),
            "owner_names",
        ),
        findings,
        next_step=lambda each: with_program(each.next_step, subject.program),
        owner_names=lambda each: ", ".join(map(subject.owner_name, each.owners)),
        owners=lambda each: " ".join(each.owners),
        affected=lambda each: len(each.affected),
        evidence=lambda each: "\n".join(f"{name}: {text}" for name, text in each.facts),
    )
