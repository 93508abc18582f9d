"""Drift verdicts and the health of models, in the terminal and in JSON."""

from collections import defaultdict
from typing import Any

import msgspec

from custodian_dagster.cli.terminal import heading, show_table
from custodian_dagster.detectors.drift.model.verdicts import DriftResult, DriftState
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import some_of
from custodian_dagster.reporting.drift_headlines import drift_evidence, drift_headline, models_headline, score

SECTION = "drift"


def as_json(result: DriftResult) -> list[dict[str, Any]]:
    return list(msgspec.to_builtins(result.rows))


def extra_json(result: DriftResult) -> dict[str, Any]:
    return {"models": msgspec.to_builtins(result.models)}


def show(result: DriftResult, estate: Estate) -> None:
    heading("Drift", drift_headline(result))
    # Columns that are unjudged for one reason share a line.
    alike = defaultdict(list)
    for row in result.rows:
        if row.state is not DriftState.STABLE:
            alike[row.target, row.state, drift_evidence(row), row.state is DriftState.DRIFTED and row.column].append(
                row
            )
    lines = []
    for (target, state, evidence, _), rows in alike.items():
        scores = ["", ""] if len(rows) > 1 else [score(rows[0].psi), score(rows[0].ks_statistic)]
        lines.append([target, some_of([row.column or "" for row in rows], 3), state, *scores, evidence])
    show_table(["Table", "Column", "State", "PSI", "KS", "Evidence"], lines)
    if result.models:
        heading("Models", models_headline(result))
        models = [
            [each.name, each.freshness, each.schema, each.drift, _first_of(each.problems or each.gaps)]
            for each in result.models
        ]
        show_table(["Model", "Freshness", "Schema", "Drift", "Why"], models)


def _first_of(lines: tuple[str, ...]) -> str:
    return "\n".join([*lines[:4], *([f"and {len(lines) - 4:,} more"] if len(lines) > 4 else [])])
