"""The one-sentence answers about schemas, drift and models that the terminal, the Dagster UI and the report share."""

from collections import Counter

from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftRow, DriftState, Health
from custodian_dagster.detectors.schema.model import SchemaResult, SchemaRow
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.text import counted


def schema_headline(result: SchemaResult) -> str:
    breaks = sum(row.severity is Severity.CRITICAL for row in result.rows)
    sentences = []
    if result.compared:
        found = f"{counted(len(result.rows), 'change')}, {breaks:,} breaking," if result.rows else "No change"
        sentences.append(f"{found} in {counted(result.compared, 'schema')} compared.")
    if result.first_seen:
        sentences.append(f"{counted(len(result.first_seen), 'schema')} seen for the first time, as the baseline.")
    if result.unknown:
        sentences.append(f"{counted(len(result.unknown), 'schema')} missing today, and so unknown.")
    return " ".join(sentences) or "No dataset has a schema in the catalogue."


def schema_evidence(row: SchemaRow, estate: Estate) -> str:
    return f"{row.detail}; it began in {estate.name(row.root)}" if row.root else row.detail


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
