"""Putting the sections together into the page and its CSV files."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files

from markupsafe import Markup

from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.render.blocks import Group
from custodian_dagster.render.html.environment import templates
from custodian_dagster.render.links import dagster_run_url
from custodian_dagster.render.section import Figure, Section
from custodian_dagster.render.sheets import csv_bytes
from custodian_dagster.render.tables import Tone, table
from custodian_dagster.reporting.html.sections import attention, coverage, statuses, trend, writes
from custodian_dagster.reporting.html.subject import Subject

PAGE = "report.html"


def report_sections(subject: Subject) -> list[Section]:
    """What needs a person, the verdicts, the trend, the coverage, each detector that ran, and the writes."""
    detectors = [_with_fair_figure(each, subject) for each in _detectors_sections(subject)]
    weekly = [trend.section(subject.weeks)] if subject.weeks else []
    return [
        attention.section(subject, detectors),
        *([statuses.section(subject)] if subject.verdicts else []),
        *weekly,
        coverage.section(subject),
        *detectors,
        writes.section(subject),
    ]


def report_files(subject: Subject, sections: list[Section]) -> Iterator[tuple[str, bytes]]:
    """Names and contents. The page comes last, so that it never links to a file that is not yet there."""
    yield from ((f"{each.name}.csv", csv_bytes(each.sheet)) for each in sections if each.sheet)
    style, theme, script = map(_static, ("report.css", "theme.js", "report.js"))
    by_name = {each.name: each for each in sections}
    page = templates(__package__).get_template("page.html")
    text = page.render(
        subject=subject,
        sections=sections,
        tiles=[_tile(by_name.get(name), title) for name, title in subject.titles.items()],
        extent=coverage.extent(subject.estate),
        cautions=attention.cautions(subject),
        card_of=attention.card,
        grouped=attention.grouped,
        most_findings=attention.MOST_FINDINGS,
        run_url=dagster_run_url(subject.settings, subject.run_id),
        style=Markup(style),
        theme=Markup(theme),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(theme)} {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
    )
    yield PAGE, text.encode(errors="replace")


def _detectors_sections(subject: Subject) -> Iterator[Section]:
    for name, detector in all_detectors().items():
        if result := subject.results.get(name):
            first, *rest = detector.view(result, subject)
            yield from (replace(first, name=name, blocks=[*first.blocks, _symptoms(subject, name)]), *rest)


def _symptoms(subject: Subject, detector: str) -> Group:
    """Why the section shows more faults than there are findings from it."""
    folded = [one for each in subject.findings.judgements if each.detector == detector for one in each.symptoms]
    listed = table(["Symptom", "It began in"], folded, lambda each: [each.title, subject.entity(each.root)])
    return Group("Symptoms", "Another finding explains each, and lists it.", [listed])


def _with_fair_figure(section: Section, subject: Subject) -> Section:
    """A figure is as grave as its detector's worst finding, and a partial census never earns a green one."""
    if (figure := section.figure) is None:
        return section
    if figure.tone is Tone.GOOD and not subject.estate.coverage.complete:
        return replace(section, figure=Figure(None, "no all-clear: partial census", Tone.UNKNOWN))
    worst = next((each for each in subject.due if each.detector == section.name), None)
    if worst and (figure.value or figure.tone is Tone.GOOD):
        tone = attention.SEVERITY_TONES[worst.severity] if figure.value else Tone.UNKNOWN
        return replace(section, figure=figure._replace(tone=tone))
    return section


def _tile(section: Section | None, title: str) -> Section:
    if section is None:
        return Section("coverage", title, "", Figure(None, "did not run", Tone.UNKNOWN))
    return replace(section, figure=section.figure or Figure(None, section.headline, Tone.PLAIN))


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
