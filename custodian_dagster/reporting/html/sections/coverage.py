"""How much of the catalogue was read, and which detectors ran."""

from custodian_dagster.model.estate import Estate, TypeCoverage
from custodian_dagster.model.text import counted
from custodian_dagster.render.blocks import Facts, Group
from custodian_dagster.render.section import Figure, Section
from custodian_dagster.render.tables import Cell, Tone, badge, number, table
from custodian_dagster.reporting.headlines import census_headline
from custodian_dagster.reporting.html.subject import Subject

_MOST_OPEN_NOTICES = 5


def section(subject: Subject) -> Section:
    coverage = subject.estate.coverage
    types = [(kind, counts) for kind, counts in coverage.entities.items() if counts.read or counts.problem]
    types.sort(key=lambda item: (not item[1].problem, -item[1].read))
    notices = [notice for judgement in subject.findings.judgements for notice in judgement.notices]
    notices = list(dict.fromkeys([*notices, *subject.receipts.notices]))
    missing = subject.not_run
    remedy = f"`custodian run --only {','.join(missing)}` runs {'them' if len(missing) > 1 else 'it'}."
    facts = [
        ("Tables", _siblings(subject.estate)),
        ("Ran", ", ".join(title for name, title in subject.titles.items() if name in subject.results)),
        ("Did not run", f"{', '.join(missing.values())}. {remedy}" if missing else ""),
        ("Scope", subject.scope),
    ]
    read = table(["Entity type", "Read", "Declared", "State"], types, _cells)
    meaning = "What was read, against the catalogue's own count."
    return Section(
        "coverage",
        "Coverage",
        census_headline(subject.estate),
        None if coverage.complete else Figure(len(coverage.gaps), "gaps", Tone.CRITICAL),
        blocks=[Facts(facts), _notices(notices), Group("Entity types", meaning, [read], open=not coverage.complete)],
    )


def _notices(notices: list[str]) -> Group:
    listed = table(["Notice"], notices, lambda text: [text])
    return Group("Notices", "What limited this run.", [listed], open=len(notices) <= _MOST_OPEN_NOTICES)


def extent(estate: Estate) -> str:
    datasets = len(estate.datasets)
    others = counted(sum(not entity.removed for entity in estate.rows) - datasets, "other entity", "other entities")
    kind = "complete" if estate.coverage.complete else "partial"
    return f"From a {kind} census of {counted(datasets, 'dataset')} and {others}."


def _siblings(estate: Estate) -> str:
    """Why the sections count fewer tables than the census has datasets."""
    datasets, tables = len(estate.datasets), len(estate.primaries)
    why = "since siblings, such as a dbt model and the table that it builds, count once"
    return f"{datasets:,} datasets are {counted(tables, 'table')}, {why}." if tables < datasets else ""


def _cells(item: tuple[str, TypeCoverage]) -> list[Cell | str]:
    kind, counts = item
    state = badge("gap", Tone.CRITICAL, counts.problem) if counts.problem else badge("complete", Tone.PLAIN)
    return [kind, number(counts.read), number(counts.declared, "unknown" if counts.declared is None else None), state]
