"""Drift as people and programs see it: each watched column, and the health of what each model reads."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftRow, DriftState, Health, ModelHealth
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Failure
from custodian_dagster.model.text import counted, one_line, some_of
from custodian_dagster.render.blocks import Chart, Group, Place, first_of, only
from custodian_dagster.render.section import Section, Subject, figure, shares, sheet, tally
from custodian_dagster.render.tables import Cell, Tone, badge, number, table

_MOST_CHARTS, _MOST_PLOTS, _MOST_LINES = 20, 30, 10
_TONES = {
    DriftState.DRIFTED: Tone.WARNING,
    DriftState.UNMEASURED: Tone.UNKNOWN,
    DriftState.LEARNING: Tone.PLAIN,
    DriftState.STABLE: Tone.GOOD,
}
_FIELDS = (
    *("target", "column", "state", "day", "since", "reference", "psi", "ks_statistic", "ks_pvalue"),
    *("reference_rows", "current_rows", "detail", "values", "cause", "urn"),
)
_HEALTH_TONES = {Health.FAILING: Tone.CRITICAL, Health.UNKNOWN: Tone.UNKNOWN, Health.HEALTHY: Tone.GOOD}
_HEADER = ("Column", "State", "PSI", "KS", "Rows", "Evidence")


def drift_headline(result: DriftResult) -> str:
    if not result.rows:
        return "No column is watched. Add a `drift` rule with a time_column."
    counts = Counter(row.state for row in result.rows)
    drifted = counts.pop(DriftState.DRIFTED, 0)
    others = ", ".join(f"{counts[state]:,} {state.lower()}" for state in DriftState if counts[state])
    return f"{drifted:,} of {counted(len(result.rows), 'column')} drifted{': ' if others else ''}{others}."


def drift_evidence(row: DriftRow) -> str:
    since = f"drifted since {row.since}" if row.since and row.since != row.day else ""
    cause = f"likely cause: {row.cause_title}" if row.cause else ""
    return "; ".join(filter(None, (row.detail.rstrip("."), row.values, since, cause)))


def models_headline(result: DriftResult) -> str:
    counts = Counter(model.state for model in result.models)
    states = ", ".join(f"{counts[state]:,} {state.lower()}" for state in Health if counts[state])
    return f"The inputs of {counted(len(result.models), 'model')}: {states}."


def score(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def sections(result: DriftResult, subject: Subject) -> list[Section]:
    counts = Counter(row.state for row in result.rows)
    columns = table(_HEADER, result.rows, lambda row: _cells(subject, [row]))
    # In the terminal, columns that are unjudged for one reason share a line.
    alike = defaultdict(list)
    for row in (each for each in result.rows if each.state is not DriftState.STABLE):
        alike[row.target, row.state, drift_evidence(row), row.state is DriftState.DRIFTED and row.column].append(row)
    charted = [row for row in result.rows if row.bars]
    section = Section(
        "drift",
        "Drift",
        drift_headline(result),
        figure(
            counts[DriftState.DRIFTED],
            counts[DriftState.STABLE],
            f"drifted, of {counted(len(result.rows), 'column')}",
            Tone.WARNING,
            unknown=counts[DriftState.UNMEASURED] + counts[DriftState.LEARNING],
            idle="none could be judged yet" if result.rows else "no column watched",
        ),
        shares(counts, _TONES),
        [
            first_of(_MOST_CHARTS, "drifted column", charted, _chart, key="distributions", places=~Place.TERMINAL),
            Group("Watched columns", "The last complete day against its reference.", [columns], places=~Place.TERMINAL),
            only(Place.TERMINAL, table(_HEADER, [*alike.values()], partial(_cells, subject))),
        ],
        sheet(_FIELDS, result.rows),
        {state.lower(): counts[state] for state in DriftState} | _plots(result.rows),
        unjudged=tally((counts[DriftState.UNMEASURED] + counts[DriftState.LEARNING], "column", "watched for drift")),
    )
    return [section, models_section(subject, result)] if result.models else [section]


def _chart(row: DriftRow) -> Chart:
    return Chart(row.name, row.bars, f"reference: {row.reference}", str(row.day), drift_evidence(row))


def _cells(subject: Subject, alike: Sequence[DriftRow]) -> list[Cell | str]:
    row, names = alike[0], some_of([each.column for each in alike if each.column], 3)
    psi, ks, rows = (row.psi, row.ks_statistic, row.current_rows) if len(alike) == 1 else (None, None, None)
    return [
        Cell(
            names or row.target,
            row.target if names else "",
            subject.url(row.urn),
            kind="name",
            aliases=subject.aliases(row.urn),
        ),
        badge(row.state, _TONES[row.state]),
        *(number(psi, score(psi)), number(ks, score(ks)), number(rows)),
        Cell(drift_evidence(row), f"{row.day} against {row.reference}" if row.reference else ""),
    ]


def _plots(rows: Sequence[DriftRow]) -> dict[str, float]:
    scored = [row for row in rows if row.psi is not None and row.reason != "too_volatile"]
    plots = {"largest PSI": max(row.psi or 0.0 for row in scored)} if scored else {}
    # The order keeps the same columns plotted from day to day.
    scored.sort(key=lambda row: (row.state is not DriftState.DRIFTED, not row.features, row.name))
    # A key that cannot wrap pushes the summary off Dagster's page.
    plots |= {f"PSI of {one_line(row.name).replace('.', ' / ')}": row.psi or 0.0 for row in scored[:_MOST_PLOTS]}
    return {name: round(psi, 4) for name, psi in plots.items()}


def models_section(subject: Subject, result: DriftResult) -> Section:
    counts = Counter(model.state for model in result.models)
    fields = ("name", "state", "freshness", "schema", "drift", "problems", "gaps", "urn")
    failing, healthy, unknown = counts[Health.FAILING], counts[Health.HEALTHY], counts[Health.UNKNOWN]
    header = ["Model", "Health", "Freshness", "Schema", "Drift", "Why"]
    return Section(
        "models",
        "Models",
        models_headline(result),
        figure(failing, healthy, "failing", Tone.CRITICAL, unknown=unknown, idle="unknown"),
        shares(counts, _HEALTH_TONES),
        [table(header, result.models, partial(_model_cells, subject))],
        sheet(fields, result.models, problems=lambda it: "\n".join(it.problems), gaps=lambda it: "\n".join(it.gaps)),
    )


def _model_cells(subject: Subject, model: ModelHealth) -> list[Cell | str]:
    gaps = "\n".join(f"Not judged: {gap}" for gap in model.gaps[:_MOST_LINES])
    if len(model.gaps) > _MOST_LINES:
        gaps += f"\nAnd {len(model.gaps) - _MOST_LINES:,} more."
    return [
        Cell(model.name, url=subject.url(model.urn), kind="name"),
        *(badge(state, _HEALTH_TONES[state]) for state in (model.state, model.freshness, model.schema, model.drift)),
        Cell("\n".join(model.problems[:_MOST_LINES]), gaps),
    ]


def as_json(result: DriftResult) -> dict[str, Any]:
    return {"drift": list(msgspec.to_builtins(result.rows)), "models": msgspec.to_builtins(result.models)}


def failures(result: DriftResult, estate: Estate) -> list[Failure]:
    """Drift, a drift that was not seen to end, and a rule that cannot be measured at all."""
    snoozed = {finding.urn or finding.cause for finding in result.judgement.findings if finding.snoozed_until}
    measured = {
        (row.target, row.monitor) for row in result.rows if row.checks or row.state is not DriftState.UNMEASURED
    }
    lines = (
        Failure(row.urn, f"{name} is {row.state}: {drift_evidence(row)}")
        for row in result.rows
        if (row.urn or row.target) not in snoozed
        if row.state is DriftState.DRIFTED or row.since or (row.target, row.monitor) not in measured
        for name in [row.name if (row.target, row.monitor) in measured else row.target]
    )
    return list(dict.fromkeys(lines))
