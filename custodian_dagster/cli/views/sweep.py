"""Deadness verdicts in the terminal and in JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from custodian_dagster.cli.terminal import ROWS, heading, say, say_verbatim, show_table
from custodian_dagster.detectors.sweep.model.deadness import Deadness, DeadnessScores, Verdict
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.retirement import Notice, user_name
from custodian_dagster.model.text import byte_size, counted, some_of
from custodian_dagster.model.times import day
from custodian_dagster.reporting.headlines import sweep_headline

SECTION = "deadness"


def as_json(scores: DeadnessScores) -> list[dict[str, Any]]:
    return [
        {
            "urn": row.urn,
            "verdict": row.verdict,
            "score": row.score,
            "signals": row.signals,
            "reasons": row.reasons,
            "evidence": row.evidence,
            "last_read": row.last_read and row.last_read.start,
            "unread": row.unread and {"from": row.unread.start, "until": row.unread.end},
            "last_write": row.last_write,
            "size_bytes": row.size_bytes,
            "frees": row.frees,
        }
        for row in scores.rows
    ]


def extra_json(scores: DeadnessScores) -> dict[str, Any]:
    return {
        "spared_by_pattern": scores.spared_by_pattern,
        "retirements": [asdict(notice) for notice in scores.retirements],
        "decisions": asdict(scores.lessons),
    }


def show(scores: DeadnessScores, estate: Estate) -> None:
    heading("Dead tables", sweep_headline(scores))
    rows = [
        [estate.label(row.urn), row.verdict, f"{row.score:.2f}", byte_size(row.size_bytes), _evidence(row, estate)]
        for row in scores.tables
        if row.verdict is not Verdict.IN_USE
    ]
    show_table(["Table", "Verdict", "Score", "Size", "Evidence"], rows)
    if spared := [f"{pattern} spares {counted(count, 'table')}" for pattern, count in scores.spared_by_pattern.items()]:
        say(f"Hold patterns: {'; '.join(spared)}.", "dim")
    show_notices(scores.retirements)
    if scores.lessons.suggestions:
        heading("Decisions", " ".join([scores.lessons.headline, *(each.text for each in scores.lessons.suggestions)]))


def show_notices(notices: Sequence[Notice], limit: int | None = ROWS) -> None:
    if not notices:
        return
    heading("Retired", f"{counted(len(notices), 'table')} approved through Custodian.")
    rows = [[each.name, each.state, user_name(each.approver), day(each.removal_at), each.detail] for each in notices]
    show_table(["Table", "Notice", "Approver", "Removal", "Evidence"], rows, limit)
    if statements := [each.drop_statement for each in notices if each.drop_statement]:
        heading("Drop statements", "For a person to review and run. Custodian never runs them.")
        say_verbatim("\n".join(statements))


def _evidence(row: Deadness, estate: Estate) -> str:
    frees = [f"Retiring it frees {some_of([estate.label(urn) for urn in row.frees], 3)}."] if row.frees else []
    return " ".join([*row.evidence, *frees])
