"""The `metric_diffs` asset and its check, `metrics_conform`."""

from typing import Any

import dagster as dg

from custodian_dagster.defs.summaries import summary
from custodian_dagster.detection.detector import Check
from custodian_dagster.detection.run import Run
from custodian_dagster.metrics import Verdict
from custodian_dagster.metrics.markdown import evidence
from custodian_dagster.metrics.rows import MetricsResult, by_metric
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.text import one_line
from custodian_dagster.render.links import entity_link
from custodian_dagster.reporting.metrics import doubtful_rows, main_reason, metrics_headline

_METRICS_WITH_DIFFS = 15


def _metadata(result: MetricsResult, estate: Estate, run: Run) -> dict[str, Any]:
    doubtful = doubtful_rows(result.rows)
    rows = [
        [row.metric, entity_link(run.settings, row.place, row.urn), row.standing, main_reason(row, 3)]
        for row in doubtful
    ]
    declared = [row for row in result.rows if row.declared and not row.canonical]
    metadata: dict[str, Any] = {
        **summary(metrics_headline(result), ["Metric", "Column", "Verdict", "Why"], rows),
        **{verdict.lower(): sum(row.verdict is verdict for row in declared) for verdict in Verdict},
        "undeclared metrics": len({row.metric for row in result.rows if not row.declared}),
    }
    metrics = by_metric(result.rows)
    for name in list(dict.fromkeys(row.metric for row in doubtful))[:_METRICS_WITH_DIFFS]:
        page = evidence(metrics[name], heading="####", with_real_gap=True)
        metadata[f"diffs: {one_line(name)}"] = dg.MetadataValue.md(page)
    if result.unread:
        unread = [[item.asset, item.reason] for item in result.unread]
        metadata |= summary("Definitions that could not be used.", ["Asset", "Reason"], unread, key="not read")
    return metadata


def _failures(result: MetricsResult, estate: Estate) -> list[str]:
    findings = result.judgement.findings
    return [each.title for each in findings if each.severity is not Severity.INFO and not each.snoozed_until]


CHECK = Check("metrics_conform", "Every column of a declared metric agrees with its canonical definition.", _failures)
