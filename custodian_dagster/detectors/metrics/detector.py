"""Finds rival definitions of each metric and proves how they differ."""

from custodian_dagster.detection.detector import Check, Detected, Detector, Wakes
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.metrics import view
from custodian_dagster.detectors.metrics.model import OWNS, PATTERN_LABELS
from custodian_dagster.metrics.rows import MetricsResult
from custodian_dagster.model.acceptance import Acceptance, Taken
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding

_ASPECTS = ("status", "schemaMetadata", "siblings", "viewProperties", "glossaryTerms")


def detect_metrics(estate: Estate, run: Run) -> Detected[MetricsResult]:
    # The code location imports this module, and a run of other detectors should not pay for sqlglot and DuckDB.
    from custodian_dagster.detectors.metrics.audit import Audit

    # A change to one definition bears on its rivals, wherever in the lineage they are.
    audit = Audit(estate, run.widened)
    result = audit.result()
    return Detected(result, {**audit.definitions.keep, **audit.proofs.keep})


def _accept(request: Acceptance, estate: Estate, run: Run) -> Taken | None:
    if not request.metric:
        return None
    from custodian_dagster.detectors.metrics.acceptance import accept_metric

    accepted = accept_metric(estate, run, request.table, request.metric, by=request.by, why=request.why)
    return Taken("difference", accepted.judgement, accepted.sentences, accepted.keep, settled=accepted.settled)


def _differences(finding: Finding) -> list[tuple[str, str]]:
    """Only the facts that compare SQL: the others give totals from the warehouse."""
    return [(label, text) for label, text in finding.facts if label in PATTERN_LABELS.values()]


DETECTOR = Detector(
    name="metrics",
    title="Metrics",
    asset="metric_diffs",
    description="One row for each column that computes a metric: its verdict against the canonical one, and why.",
    result=MetricsResult,
    detect=detect_metrics,
    view=view.sections,
    json=view.as_json,
    check=Check(
        "metrics_conform", "Every column of a declared metric agrees with its canonical definition.", view.failures
    ),
    kinds=("sql",),
    reads_manifest=True,
    needs_catalog=lambda settings: settings.dbt.manifest_path is None,
    owns=OWNS,
    wakes_on=Wakes(frozenset({("chart", "chartQuery"), *(("dataset", aspect) for aspect in _ASPECTS)}), on_gap=True),
    accept=_accept,
    kind_of=lambda finding: "dispute",
    facts_for_llm=_differences,
)
