"""Schema changes in the terminal and in JSON."""

from dataclasses import asdict
from typing import Any

from custodian_dagster.cli.terminal import heading, show_table
from custodian_dagster.detectors.schema.model import SchemaResult
from custodian_dagster.model.estate import Estate
from custodian_dagster.reporting.drift_headlines import schema_evidence, schema_headline

SECTION = "schema"


def as_json(result: SchemaResult) -> list[dict[str, Any]]:
    return [asdict(row) for row in result.rows]


def extra_json(result: SchemaResult) -> dict[str, Any]:
    counts = {"compared": result.compared, "first_seen": len(result.first_seen)}
    return {"schema_coverage": {**counts, "unknown": result.unknown}}


def show(result: SchemaResult, estate: Estate) -> None:
    heading("Schemas", schema_headline(result))
    rows = [
        [estate.label(row.urn), row.column, row.change, row.severity, schema_evidence(row, estate)]
        for row in result.rows
    ]
    show_table(["Dataset", "Column", "Change", "Severity", "Evidence"], rows)
