"""Dead tables as people and programs see them: the candidates, and why each other unread table is not one."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from custodian_dagster.detectors.sweep.model.deadness import Deadness, DeadnessScores, Verdict
from custodian_dagster.detectors.sweep.model.evidence import Uncovered
from custodian_dagster.model.retirement import Notice, NoticeState, user_name
from custodian_dagster.model.text import byte_size, counted, some_of
from custodian_dagster.model.times import day
from custodian_dagster.render.blocks import Code, Group, Place, only
from custodian_dagster.render.section import Figure, Section, Sheet, Subject, figure, shares, sheet, tally
from custodian_dagster.render.tables import Cell, Lazy, Tone, badge, number, table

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
_GROUPS = {
    Verdict.CANDIDATE: ("Candidates", "Nothing is retired until a person approves it. Each finding has the command."),
    Verdict.SPARED: ("Spared", "Nothing consumes them, but there is a reason to keep each."),
    Verdict.UNKNOWN: ("Unknown", "Their readers could not be seen, so they are not judged."),
    Verdict.ORPHAN: ("Orphans", "Nothing consumes them, and the evidence is too thin to propose retirement."),
    Verdict.RETIRED: ("Retired", "Deprecated in the catalogue."),
    Verdict.IN_USE: ("In use", "Something consumes each."),
}
_HEADER = ("Table", "Verdict", "Score", "Size", "Owner", "Evidence")
_MOST_LISTED = 10_000


def sweep_headline(scores: DeadnessScores) -> str:
    counts = Counter(row.verdict for row in scores.tables)
    if not counts:
        return "No table was judged."
    others = [f"{counts[each]:,} {each.lower().replace('_', ' ')}" for each in list(Verdict)[1:] if counts[each]]
    found = counted(counts[Verdict.CANDIDATE], "candidate") if counts[Verdict.CANDIDATE] else "No candidate"
    return (
        f"{found} for retirement among {counted(counts.total(), 'table')}{': ' if others else ''}{', '.join(others)}."
    )


def sections(scores: DeadnessScores, subject: Subject) -> list[Section]:
    every = scores.tables
    counts = Counter(row.verdict for row in every)
    unused = [row for row in every if row.verdict is not Verdict.IN_USE]
    sizes = [row.size_bytes for row in unused if row.verdict is Verdict.CANDIDATE and row.size_bytes is not None]
    found = counts[Verdict.CANDIDATE]
    caption = f"to review, {byte_size(sum(sizes))}{' or more' * (len(sizes) < found)}" if sizes else "to review"
    cells = partial(_cells, subject)

    def group(verdict: Verdict) -> Group:
        rows = table(_HEADER, [row for row in every if row.verdict is verdict], cells)
        return Group(*_GROUPS[verdict], [rows], open=verdict not in (Verdict.RETIRED, Verdict.IN_USE))

    holds = table(["Pattern", "Tables spared"], [*scores.spared_by_pattern.items()], lambda it: [it[0], number(it[1])])
    blocks = [
        only(Place.TERMINAL | Place.DAGSTER, table(_HEADER, unused, cells)),
        only(Place.REPORT, group(Verdict.CANDIDATE)),
        *notice_groups(scores.retirements, subject.entity),
        Group("", "", Lazy([*_GROUPS][1:], group), places=Place.REPORT),
        _uncovered(scores.uncovered),
        _decisions(scores),
        Group("Hold patterns", "One that spares very many tables may be too wide.", [holds], "holds", open=False),
    ]
    top = figure(found, len(scores.rows), caption, Tone.INFO, unknown=counts[Verdict.UNKNOWN], idle="no table")
    if not found and (orphans := counts[Verdict.ORPHAN]):
        top = Figure(orphans, f"{'orphan' if orphans == 1 else 'orphans'}, no candidate", _TONES[Verdict.ORPHAN])
    plotted = {verdict.lower(): counts[verdict] for verdict in Verdict} | {"candidate bytes": sum(sizes)}
    plotted |= {"staged bytes": scores.gain.staged.size_bytes, "retired bytes": scores.gain.retired.size_bytes}
    headline = f"{sweep_headline(scores)} {scores.gain.text}".strip()
    told = {each.cause for each in scores.judgement.findings}
    families = {row.family for row in unused if row.table in told} - {None}
    untold = [row for row in unused if row.table not in told and row.family not in families]
    section = Section(
        "sweep",
        "Dead tables",
        headline,
        top,
        shares(counts, _TONES),
        blocks,
        _sheet(scores, subject),
        plotted,
        remarks=tally(
            (sum(row.verdict is Verdict.CANDIDATE for row in untold), "unused table", "not yet staged"),
            (counts[Verdict.ORPHAN], "orphan table", ""),
        ),
        unjudged=tally(
            (counts[Verdict.UNKNOWN], "table", "whose readers cannot be seen"),
            (len(scores.uncovered), "warehouse table", "outside the catalogue"),
        ),
    )
    return [section]


def notice_groups(notices: Sequence[Notice], entity: Callable[[str, str], Cell]) -> list[Group]:
    def cells(notice: Notice) -> list[Cell | str]:
        return [
            entity(notice.urn, notice.name),
            badge(notice.state, _NOTICE_TONES.get(notice.state, Tone.PLAIN)),
            Cell(day(notice.removal_at), kind="brief"),
            Cell(user_name(notice.approver), day(notice.approved_at), kind="brief"),
            notice.detail,
        ]

    listed = table(["Table", "Notice", "Removal", "Approver", "Evidence"], notices, cells)
    groups = [
        Group("On notice", "Retired by a person, and watched until they are dropped.", [listed], "retired tables")
    ]
    if drops := [each.drop_statement for each in notices if each.drop_statement]:
        meaning = "Their notice was observed to be quiet. For a person to review and run: Custodian never runs them."
        groups.append(Group("Drop statements", meaning, [Code(drops, "sql")], "drop statements", total=len(drops)))
    return groups


def _uncovered(tables: Sequence[Uncovered]) -> Group:
    def cells(each: Uncovered) -> list[Cell | str]:
        return [each.name, each.warehouse, number(each.size_bytes, byte_size(each.size_bytes)), " ".join(each.notes)]

    meaning = "The warehouse has them and the catalogue does not, so they are not judged. Ingest them to judge them."
    return Group("Uncovered", meaning, [table(["Table", "Warehouse", "Size", "Notes"], tables, cells)], "uncovered")


def _decisions(scores: DeadnessScores) -> Group:
    lessons = scores.lessons
    decided = [each for each in (*lessons.by_score, *lessons.by_signal) if each.decided]
    rows = table(
        ["Score or signal", "Approved"], decided, lambda it: [it.label, number(it.approved / it.decided, it.text)]
    )
    meaning = " ".join([lessons.headline, *(each.text for each in lessons.suggestions)])
    places = Place.ALL if lessons.suggestions else ~Place.TERMINAL
    return Group("Past decisions", meaning, [rows], "decisions", open=False, places=places)


def _cells(subject: Subject, row: Deadness) -> list[Cell | str]:
    estate = subject.estate
    frees = f"Retiring it would also free {some_of([estate.label(urn) for urn in row.frees])}." if row.frees else ""
    return [
        subject.entity(row.urn),
        badge(row.verdict, _TONES[row.verdict]),
        number(row.score, f"{row.score:.2f}"),
        number(row.size_bytes, byte_size(row.size_bytes)),
        Cell(subject.owned_by(row.urn) or "none", kind="brief"),
        Cell(" ".join(row.evidence), frees),
    ]


def _sheet(scores: DeadnessScores, subject: Subject) -> Sheet | None:
    """A table's size is on one of its siblings' rows only, so that the column adds up."""
    sized = {row.table: row.urn for row in scores.rows} | {row.table: row.urn for row in scores.tables}
    return sheet(
        (
            *("name", "verdict", "score", "size_bytes", "last_read", "last_write", "reasons", "evidence", "urn"),
            *("owner", "sibling_of"),
        ),
        scores.rows,
        "every dataset",
        size_bytes=lambda row: row.size_bytes if sized[row.table] == row.urn else None,
        owner=lambda row: subject.owned_by(row.urn, 100),
        sibling_of=lambda row: row.table if row.table != row.urn else None,
        last_read=lambda row: row.last_read and row.last_read.start.date(),
        last_write=lambda row: row.last_write and row.last_write.date(),
        reasons=lambda row: " ".join(row.reasons),
        evidence=lambda row: " ".join(row.evidence),
    )


def _row_json(row: Deadness) -> dict[str, Any]:
    return {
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
        "bytes": row.size_bytes,
        "frees": row.frees,
    }


def as_json(scores: DeadnessScores) -> dict[str, Any]:
    # A dictionary for each of very many rows would take more memory than the census.
    rows = Lazy(scores.rows, _row_json) if len(scores.rows) > _MOST_LISTED else [*map(_row_json, scores.rows)]
    uncovered = [
        {"warehouse": each.warehouse, "name": each.name, "bytes": each.size_bytes, "notes": each.notes}
        for each in scores.uncovered
    ]
    gain = {
        name: {"tables": each.tables, "bytes": each.size_bytes, "of_unknown_size": each.unsized}
        for name, each in (("staged", scores.gain.staged), ("retired", scores.gain.retired))
    }
    more = {"spared_by_pattern": scores.spared_by_pattern, "uncovered": uncovered, "gain": gain}
    return {"deadness": rows, **more, **retirement_json(scores)}


def retirement_json(scores: DeadnessScores) -> dict[str, Any]:
    return {"retirements": [asdict(notice) for notice in scores.retirements], "decisions": asdict(scores.lessons)}
