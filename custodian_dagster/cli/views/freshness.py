"""Freshness verdicts in the terminal and in JSON."""

from dataclasses import asdict
from typing import Any

from custodian_dagster.cli.terminal import heading, say, show_table
from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult
from custodian_dagster.model.estate import Estate
from custodian_dagster.reporting.freshness import HEADER, freshness_headline, freshness_table

SECTION = "freshness"


def as_json(result: FreshnessResult) -> list[dict[str, Any]]:
    return [asdict(row) for row in result.rows]


def show(result: FreshnessResult, estate: Estate) -> None:
    heading("Freshness", freshness_headline(result.rows))
    table = freshness_table(result.rows, estate)
    show_table(HEADER, table)
    if result.rows and not table:
        say("`custodian init` proposes rules for the most depended-on tables.", "dim")
