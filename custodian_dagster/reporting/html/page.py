"""Putting the sections together into the page and its CSV files."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from custodian_dagster.model.text import counted, moment, printable, shorten
from custodian_dagster.render.links import dagster_run_url
from custodian_dagster.reporting.html.parts import Figure, Section, Tone
from custodian_dagster.reporting.html.sections import (
    attention,
    coverage,
    drift,
    freshness,
    metrics,
    models,
    schema,
    sweep,
    writes,
)
from custodian_dagster.reporting.html.sheets import csv_bytes
from custodian_dagster.reporting.html.subject import DETECTOR_TITLES, Subject

PAGE = "report.html"
_LONGEST_TEXT = 2000
_DETECTOR_SECTIONS: dict[str, Callable[[Subject, Any], Section]] = {
    "sweep": sweep.section,
    "freshness": freshness.section,
    "schema": schema.section,
    "drift": drift.section,
    "metrics": metrics.section,
}


def report_sections(subject: Subject) -> list[Section]:
    """What needs a person, the coverage, each detector that ran, and the writes."""
    return [_with_fair_figure(each, subject) for each in _sections(subject)]


def report_files(subject: Subject, sections: list[Section]) -> Iterator[tuple[str, bytes]]:
    """Names and contents. The page comes last, so that it never links to a file that is not yet there."""
    yield from ((f"{each.name}.csv", csv_bytes(each.sheet)) for each in sections if each.sheet)
    style, script = _static("report.css"), _static("report.js")
    by_name = {each.name: each for each in sections}
    page = (
        _templates()
        .get_template("page.html")
        .render(
            subject=subject,
            sections=sections,
            tiles=[by_name.get(name) or _not_run(name) for name in DETECTOR_TITLES],
            run_url=dagster_run_url(subject.settings, subject.run_id),
            style=Markup(style),
            script=Markup(script),
            policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
            "base-uri 'none'; form-action 'none'",
        )
    )
    yield PAGE, page.encode(errors="replace")


def _sections(subject: Subject) -> Iterator[Section]:
    yield attention.section(subject)
    yield coverage.section(subject)
    for name, section in _DETECTOR_SECTIONS.items():
        if result := subject.results.get(name):
            yield section(subject, result)
            if name == "drift" and result.models:
                yield models.section(subject, result)
    yield writes.section(subject)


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


def _not_run(name: str) -> Section:
    return Section("coverage", DETECTOR_TITLES[name], "", Figure(None, "did not run", Tone.UNKNOWN))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(moment=moment, counted=counted, thousands="{:,}".format, around_code=_around_code)
    return templates


def _inert(value: object) -> object:
    """Escaping does nothing about control characters, marks that reverse the text, or a megabyte in one name."""
    return printable(shorten(value, _LONGEST_TEXT)) if type(value) is str else value


def _around_code(text: str) -> list[str]:
    """Prose and `code` by turns."""
    return text.split("`") if text.count("`") % 2 == 0 else [text]


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
