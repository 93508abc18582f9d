"""The report in brief, as the Markdown entries of the page on which Dagster opens."""

from collections.abc import Sequence

from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.text import markdown_text, moment, shorten
from custodian_dagster.render.markdown import markdown_link, section_entries, summary_entries
from custodian_dagster.render.section import Section
from custodian_dagster.reporting.causes import SNOOZED, Causes, snoozes_text
from custodian_dagster.reporting.html.sections.attention import cautions
from custodian_dagster.reporting.html.subject import Subject

_SHOWN = 6
_NOT_SERVED = "Set `report_url` for a link to the report."


def overview_entries(subject: Subject, sections: Sequence[Section], link: str | None) -> dict[str, str]:
    first, *rest = sections
    opening = f"**{markdown_link('Open the report', link)}** of {moment(subject.as_of)}" if link else _NOT_SERVED
    warnings = [markdown_text(each.title) for each in cautions(subject)]
    entries = {"summary": "\n\n".join([f"**{markdown_text(first.headline)}.**", *warnings, opening])}
    if subject.snoozes:
        entries[SNOOZED] = snoozes_text(subject, subject.snoozes)
    echoes = {name: all_detectors()[name].echoes(result) for name, result in subject.results.items()}
    entries |= Causes(subject, subject.findings.rows, echoes, subject.snoozes).entries(_SHOWN)
    rows = [[each.title, str(each.figure)] for each in rest if each.figure]
    rows += [[title, "did not run"] for title in subject.not_run.values()]
    entries |= summary_entries("detectors", "", ["Section", "Found"], rows, len(rows))
    for key, texts in (
        ("also found", [each.remarks for each in rest]),
        ("not judged", [each.unjudged for each in rest]),
    ):
        if lines := [f"- {markdown_text(shorten(text, 120))}" for group in texts for text in group]:
            entries[key] = "\n".join(lines)
    for trend in (each for each in rest if each.name == "trend"):
        entries |= section_entries([trend], first_key="trend")
    return entries
