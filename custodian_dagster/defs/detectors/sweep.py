"""The `deadness_scores` asset."""

from collections import Counter
from typing import Any

import dagster as dg

from custodian_dagster.defs.summaries import summary
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.model.deadness import DeadnessScores, Verdict
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import byte_size, markdown_code
from custodian_dagster.model.times import day
from custodian_dagster.render.links import entity_link
from custodian_dagster.reporting.headlines import sweep_headline


def _metadata(scores: DeadnessScores, estate: Estate, run: Run) -> dict[str, Any]:
    tables = scores.tables
    counts = Counter(row.verdict for row in tables)
    rows = [
        [
            entity_link(run.settings, estate.label(row.urn), row.urn),
            row.verdict,
            f"{row.score:.2f}",
            byte_size(row.size_bytes),
            " ".join(row.evidence),
        ]
        for row in tables
        if row.verdict is not Verdict.IN_USE
    ]
    metadata: dict[str, Any] = {
        **summary(sweep_headline(scores), ["Table", "Verdict", "Score", "Size", "Evidence"], rows),
        **{verdict.lower(): counts[verdict] for verdict in Verdict},
        "candidate bytes": sum(row.size_bytes or 0 for row in tables if row.verdict is Verdict.CANDIDATE),
    }
    if holds := list(scores.spared_by_pattern.items()):
        metadata |= summary("What each hold pattern spares.", ["Pattern", "Tables"], holds, key="holds")
    if notices := [[each.name, each.state, day(each.removal_at), each.detail] for each in scores.retirements]:
        header = ["Table", "Notice", "Removal", "Evidence"]
        metadata |= summary("The tables that people retired through Custodian.", header, notices, key="retired tables")
    if statements := [each.drop_statement for each in scores.retirements if each.drop_statement]:
        metadata["drop statements"] = dg.MetadataValue.md(markdown_code("\n".join(statements), "sql"))
    if (lessons := scores.lessons).decided:
        headline = " ".join([lessons.headline, *(each.text for each in lessons.suggestions)])
        shares = [[each.label, each.text] for each in (*lessons.by_score, *lessons.by_signal)]
        metadata |= summary(headline, ["Score or signal", "Approved"], shares, key="decisions")
    return metadata


CHECK = None
