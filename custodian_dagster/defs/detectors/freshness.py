"""The `freshness_measurements` asset."""

from collections import Counter
from typing import Any

from custodian_dagster.defs.summaries import summary
from custodian_dagster.detection.detector import Check
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult, State
from custodian_dagster.model.estate import Estate
from custodian_dagster.render.links import Link, datahub_url
from custodian_dagster.reporting.freshness import (
    HEADER,
    declared_tables,
    freshness_failures,
    freshness_headline,
    freshness_table,
    without_promise,
)


def _metadata(result: FreshnessResult, estate: Estate, run: Run) -> dict[str, Any]:
    declared = declared_tables(result.rows)
    counts = Counter(row.state for row in declared)
    table = [
        [Link(str(name), row.urn and datahub_url(run.settings, row.urn)), *cells]
        for row, (name, *cells) in zip(declared, freshness_table(result.rows, estate), strict=True)
    ]
    return {
        **summary(freshness_headline(result.rows), HEADER, table),
        **{state.lower(): counts[state] for state in State},
        "stale roots": sum(row.state is State.STALE and not row.root for row in declared),
        "no promise": without_promise(result.rows),
    }


def _failures(result: FreshnessResult, estate: Estate) -> list[str]:
    return freshness_failures(result.rows, result.judgement, estate)


CHECK = Check("data_fresh", "No table is older than promised, and every warehouse could be reached.", _failures)
