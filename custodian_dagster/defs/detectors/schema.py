"""The `schema_changes` asset."""

from collections import Counter
from typing import Any

from custodian_dagster.defs.summaries import summary
from custodian_dagster.detection.detector import Check
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.schema.model import SchemaResult
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Severity
from custodian_dagster.render.links import entity_link
from custodian_dagster.reporting.drift_headlines import schema_evidence, schema_headline


def _metadata(result: SchemaResult, estate: Estate, run: Run) -> dict[str, Any]:
    rows = [
        [
            entity_link(run.settings, estate.label(row.urn), row.urn),
            row.column,
            row.change,
            row.severity,
            schema_evidence(row, estate),
        ]
        for row in result.rows
    ]
    counts = Counter(row.severity for row in result.rows)
    return {
        **summary(schema_headline(result), ["Dataset", "Column", "Change", "Severity", "Evidence"], rows),
        **{severity.value: counts[severity] for severity in reversed(Severity)},
        "compared": result.compared,
        "first seen": len(result.first_seen),
        "unknown": len(result.unknown),
    }


def _failures(result: SchemaResult, estate: Estate) -> list[str]:
    judgement = result.judgement
    # Under a scope, a break may have its root, and so its finding, elsewhere.
    reported = {finding.cause for finding in judgement.findings}
    echoes = [row for row in result.rows if row.root and row.root not in reported]
    return [
        *(finding.title for finding in judgement.findings if not finding.snoozed_until),
        *(f"{estate.name(row.urn)}.{row.column} {schema_evidence(row, estate)}" for row in echoes),
        *(
            f"{estate.name(urn)} was broken, and has no schema today"
            for urn in result.unknown
            if urn in judgement.undecided
        ),
    ]


CHECK = Check("schemas_stable", "No column is removed, renamed or incompatibly retyped.", _failures)
