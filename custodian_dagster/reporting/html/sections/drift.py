"""Drift: a chart of each column that moved, and the statistics of all."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

from markupsafe import Markup

from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftRow, DriftState
from custodian_dagster.model.text import counted
from custodian_dagster.reporting.charts import data_uri, drift_chart
from custodian_dagster.reporting.drift_headlines import drift_evidence, drift_headline, score
from custodian_dagster.reporting.html.parts import Cell, Section, Sheet, Tone, badge, figure, number, shares, table
from custodian_dagster.reporting.html.subject import DETECTOR_TITLES, Subject

_MOST_CHARTS = 12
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


@dataclass(frozen=True)
class Chart:
    name: str
    source: Markup
    """A base64 data URI of our own making, which must not be shortened as text is."""
    caption: str


def section(subject: Subject, result: DriftResult) -> Section:
    counts = Counter(row.state for row in result.rows)
    drawn = [row for row in result.rows if row.bars]
    charts = [Chart(row.name, Markup(data_uri(drift_chart(row))), drift_evidence(row)) for row in drawn[:_MOST_CHARTS]]
    header = ["Column", "State", "PSI", "KS", "Rows", "Evidence"]
    return Section(
        "drift",
        DETECTOR_TITLES["drift"],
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
        {"charts": charts, "charts_total": len(drawn), "columns": table(header, result.rows, partial(_cells, subject))},
        Sheet(_FIELDS, map(attrgetter(*_FIELDS), result.rows)) if result.rows else None,
    )


def _cells(subject: Subject, row: DriftRow) -> list[Cell | str]:
    return [
        Cell(row.column or row.target, row.target if row.column else "", subject.url(row.urn), kind="name"),
        badge(row.state, _TONES[row.state]),
        number(row.psi, score(row.psi)),
        number(row.ks_statistic, score(row.ks_statistic)),
        number(row.current_rows),
        Cell(drift_evidence(row), f"{row.day} against {row.reference}" if row.reference else ""),
    ]
