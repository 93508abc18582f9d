"""Finds rival definitions of each metric and proves how they differ."""

from custodian_dagster.detection.detector import Detector
from custodian_dagster.detection.run import Run
from custodian_dagster.metrics.rows import MetricsResult
from custodian_dagster.model.estate import Estate


def run_metrics(estate: Estate, run: Run) -> MetricsResult:
    # The code location imports this module, and a run of other detectors should not pay for sqlglot and DuckDB.
    from custodian_dagster.detectors.metrics.audit import Audit

    return Audit(estate, run).result()


DETECTOR = Detector(
    name="metrics",
    title="Metrics",
    asset="metric_diffs",
    description="One row for each column that computes a metric: its verdict against the canonical one, and why.",
    result=MetricsResult,
    detect=run_metrics,
    kinds=("sql",),
    reads_manifest=True,
    needs_catalog=lambda settings: settings.dbt.manifest_path is None,
)
