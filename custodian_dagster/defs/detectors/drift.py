"""The `drift_statistics` asset."""

from collections import Counter
from typing import Any

import dagster as dg

from custodian_dagster.defs.summaries import summary
from custodian_dagster.detection.detector import Check
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftRow, DriftState
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import markdown_text, one_line
from custodian_dagster.render.links import entity_link
from custodian_dagster.reporting.charts import data_uri, drift_chart
from custodian_dagster.reporting.drift_headlines import drift_evidence, drift_headline, models_headline, score

_MOST_PICTURES = 20
_MOST_PLOTS = 30


def _picture(row: DriftRow) -> str:
    image = f"![{markdown_text(row.name)}]({data_uri(drift_chart(row))})"
    return f"{image}\n\n{markdown_text(drift_evidence(row))}"


def _metadata(result: DriftResult, estate: Estate, run: Run) -> dict[str, Any]:
    rows = [
        [
            entity_link(run.settings, row.name, row.urn),
            row.state,
            score(row.psi),
            score(row.ks_statistic),
            drift_evidence(row),
        ]
        for row in result.rows
    ]
    metadata: dict[str, Any] = {**summary(drift_headline(result), ["Column", "State", "PSI", "KS", "Evidence"], rows)}
    if drifted := [row for row in result.rows if row.bars]:
        pictures = [_picture(row) for row in drifted[:_MOST_PICTURES]]
        metadata["distributions"] = dg.MetadataValue.md("\n\n".join(pictures))
    if result.models:
        models = [
            [
                each.name,
                each.state,
                each.freshness,
                each.schema,
                each.drift,
                "; ".join((*each.problems, *each.gaps)[:10]),
            ]
            for each in result.models
        ]
        header = ["Model", "Health", "Freshness", "Schema", "Drift", "Why"]
        metadata |= summary(models_headline(result), header, models, key="models")
    counts = Counter(row.state for row in result.rows)
    metadata.update({state.lower(): counts[state] for state in DriftState})
    # Dagster plots each number across partitions. The order keeps the same columns plotted from day to day.
    scored = [row for row in result.rows if row.psi is not None and row.reason != "too_volatile"]
    if scored:
        metadata["largest PSI"] = round(max(row.psi or 0.0 for row in scored), 4)
    scored.sort(key=lambda row: (row.state is not DriftState.DRIFTED, not row.features, row.name))
    for row in scored[:_MOST_PLOTS]:
        # A key that cannot wrap pushes the summary off the page.
        metadata[f"PSI of {one_line(row.name).replace('.', ' / ')}"] = round(row.psi or 0.0, 4)
    return metadata


def _failures(result: DriftResult, estate: Estate) -> list[str]:
    """Drift, a drift that was not seen to end, and a rule that cannot be measured at all."""
    snoozed = {finding.urn or finding.cause for finding in result.judgement.findings if finding.snoozed_until}
    measured = {
        (row.target, row.monitor) for row in result.rows if row.checks or row.state is not DriftState.UNMEASURED
    }
    lines = (
        f"{row.name if (row.target, row.monitor) in measured else row.target} is {row.state}: " + drift_evidence(row)
        for row in result.rows
        if (row.urn or row.target) not in snoozed
        if row.state is DriftState.DRIFTED or row.since or (row.target, row.monitor) not in measured
    )
    return list(dict.fromkeys(lines))


CHECK = Check("features_stable", "Every drift rule was measured, and no column has drifted.", _failures)
