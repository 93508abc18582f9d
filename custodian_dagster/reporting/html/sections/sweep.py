"""Dead tables: the candidates, and why each other table with no consumer is not one."""

from collections import defaultdict
from functools import partial

from custodian_dagster.detectors.sweep.model.deadness import Deadness, DeadnessScores, Verdict
from custodian_dagster.model.retirement import Notice, NoticeState, user_name
from custodian_dagster.model.text import byte_size, some_of
from custodian_dagster.model.times import day
from custodian_dagster.reporting.headlines import sweep_headline
from custodian_dagster.reporting.html.parts import (
    MOST_ROWS,
    Cell,
    Section,
    Sheet,
    Tone,
    badge,
    figure,
    number,
    shares,
    table,
)
from custodian_dagster.reporting.html.subject import DETECTOR_TITLES, Subject

_TONES = {
    Verdict.CANDIDATE: Tone.INFO,
    Verdict.ORPHAN: Tone.WARNING,
    Verdict.UNKNOWN: Tone.UNKNOWN,
    Verdict.SPARED: Tone.PLAIN,
    Verdict.RETIRED: Tone.PLAIN,
    Verdict.IN_USE: Tone.GOOD,
}
_NOTICE_TONES = {
    NoticeState.DISTURBED: Tone.WARNING,
    NoticeState.HELD: Tone.WARNING,
    NoticeState.INTERRUPTED: Tone.WARNING,
    NoticeState.UNOBSERVED: Tone.UNKNOWN,
    NoticeState.CLEAR: Tone.GOOD,
}


def section(subject: Subject, scores: DeadnessScores) -> Section:
    tables: dict[Verdict, list[Deadness]] = defaultdict(list)
    for row in scores.tables:
        tables[row.verdict].append(row)
    counts = {verdict: len(tables[verdict]) for verdict in Verdict}
    lessons = scores.lessons
    candidates = tables[Verdict.CANDIDATE]
    sizes = [row.size_bytes for row in candidates if row.size_bytes is not None]
    size = f", {byte_size(sum(sizes))}{' or more' * (len(sizes) < len(candidates))}" if sizes else ""
    caption = f"to review{size}"
    header, cells = ["Table", "Score", "Size", "Owner", "Evidence"], partial(_cells, subject)
    return Section(
        "sweep",
        DETECTOR_TITLES["sweep"],
        sweep_headline(scores),
        figure(len(candidates), len(scores.rows), caption, Tone.INFO, unknown=counts[Verdict.UNKNOWN], idle="no table"),
        shares(counts, _TONES),
        {
            **{each.lower(): table(header, tables[each], cells) for each in Verdict if each is not Verdict.IN_USE},
            "notices": table(
                ["Table", "Notice", "Removal", "Approver", "Evidence"], scores.retirements, partial(_notice, subject)
            ),
            "drop_statements": [each.drop_statement for each in scores.retirements if each.drop_statement][:MOST_ROWS],
            "lessons": " ".join([lessons.headline, *(each.text for each in lessons.suggestions)]),
            "decisions": table(
                ["Score or signal", "Approved"],
                [each for each in (*lessons.by_score, *lessons.by_signal) if each.decided],
                lambda it: [it.label, number(it.approved / it.decided, it.text)],
            ),
            "holds": table(
                ["Pattern", "Tables spared"], list(scores.spared_by_pattern.items()), lambda it: [it[0], number(it[1])]
            ),
        },
        _sheet(scores),
    )


def _cells(subject: Subject, row: Deadness) -> list[Cell | str]:
    estate = subject.estate
    frees = f"Retiring it would also free {some_of([estate.label(urn) for urn in row.frees])}." if row.frees else ""
    return [
        subject.entity(row.urn),
        number(row.score, f"{row.score:.2f}"),
        number(row.size_bytes, byte_size(row.size_bytes)),
        Cell(some_of([estate.name(urn) for urn in estate.owners(row.urn)], 3) or "none", kind="brief"),
        Cell(" ".join(row.evidence), frees),
    ]


def _notice(subject: Subject, notice: Notice) -> list[Cell | str]:
    return [
        subject.entity(notice.urn, notice.name),
        badge(notice.state, _NOTICE_TONES.get(notice.state, Tone.PLAIN)),
        Cell(day(notice.removal_at), kind="brief"),
        Cell(user_name(notice.approver), day(notice.approved_at), kind="brief"),
        notice.detail,
    ]


def _sheet(scores: DeadnessScores) -> Sheet:
    header = ("name", "verdict", "score", "size_bytes", "last_read", "last_write", "reasons", "evidence", "urn")
    rows = (
        (
            row.name,
            row.verdict,
            row.score,
            row.size_bytes,
            row.last_read and row.last_read.start.date(),
            row.last_write and row.last_write.date(),
            " ".join(row.reasons),
            " ".join(row.evidence),
            row.urn,
        )
        for row in scores.rows
    )
    return Sheet(header, rows)
