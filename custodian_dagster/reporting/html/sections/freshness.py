"""Freshness: each promise beside its measurement, and a picture of each stale root."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from custodian_dagster.detectors.freshness.model.promises import span
from custodian_dagster.detectors.freshness.model.verdicts import FreshnessRow, State
from custodian_dagster.model.text import counted
from custodian_dagster.reporting.freshness import declared_tables, freshness_headline
from custodian_dagster.reporting.html.lineage_picture import Picture, lineage_picture
from custodian_dagster.reporting.html.parts import Cell, Section, Sheet, Tone, badge, figure, number, shares, table
from custodian_dagster.reporting.html.subject import DETECTOR_TITLES, Subject

if TYPE_CHECKING:
    from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult

_MOST_PICTURES = 10
_TONES = {
    State.STALE: Tone.WARNING,
    State.UNCOVERED: Tone.UNKNOWN,
    State.UNMEASURED: Tone.UNKNOWN,
    State.FRESH: Tone.GOOD,
}
_FIELDS = ("target", "state", "reason", "promise", "clock", "newest", "age_hours", "evidence", "root", "urn")


@dataclass(frozen=True)
class Root:
    name: Cell
    state: Cell
    row: FreshnessRow
    echoes: int
    picture: Picture


def section(subject: Subject, result: "FreshnessResult") -> Section:
    declared = declared_tables(result.rows)
    counts = Counter(row.state for row in declared)
    roots = [row for row in declared if row.state is State.STALE and not row.root]
    unknown = counts[State.UNCOVERED] + counts[State.UNMEASURED]
    caption = f"stale, of {counted(len(declared), 'promise')}"
    idle = "none could be measured" if declared else "no promise declared"
    header = ["Table", "State", "Promise", "Age", "Measurement"]
    return Section(
        "freshness",
        DETECTOR_TITLES["freshness"],
        freshness_headline(result.rows),
        figure(counts[State.STALE], counts[State.FRESH], caption, Tone.WARNING, unknown=unknown, idle=idle),
        shares(counts, _TONES),
        {
            "roots": _roots(subject, roots, declared),
            "lacks_promises": not declared,
            "roots_total": len(roots),
            "promises": table(header, declared, partial(_cells, subject)),
        },
        Sheet(_FIELDS, map(attrgetter(*_FIELDS), result.rows)),
    )


def _roots(subject: Subject, roots: list[FreshnessRow], declared: list[FreshnessRow]) -> list[Root]:
    echoes = defaultdict(list)
    for row in declared:
        if row.root and row.urn:
            echoes[row.root].append(row.urn)
    worst = sorted(roots, key=lambda row: (row.severity != "critical", -len(echoes[row.urn or ""])))[:_MOST_PICTURES]
    by_urn = {row.urn: row for row in declared if row.urn}

    def note(urn: str) -> tuple[str, Tone] | None:
        if (row := by_urn.get(urn)) is None:
            return None
        state = "echo" if row.root else row.state.lower()
        return (f"{state} · {_age(row)} old" if _age(row) else state), _tone(row)

    return [
        Root(subject.entity(urn), _state(row), row, len(echoes[urn]), lineage_picture(subject, urn, echoes[urn], note))
        for row in worst
        if (urn := row.urn)
    ]


def _tone(row: FreshnessRow) -> Tone:
    return Tone.CRITICAL if row.severity == "critical" and not row.root else _TONES[row.state]


def _state(row: FreshnessRow) -> Cell:
    return badge("stale echo" if row.root else row.state, _tone(row))


def _age(row: FreshnessRow) -> str:
    return "" if row.age_hours is None else span(timedelta(hours=row.age_hours))


def _cells(subject: Subject, row: FreshnessRow) -> list[Cell | str]:
    advice = (
        f"Waits for {subject.estate.name(row.root)}" if row.root else row.next_step * (row.state is not State.STALE)
    )
    notes = (advice, *row.caveats, row.declared_by and f"Declared by {row.declared_by}")
    return [
        subject.entity(row.urn, row.target),
        _state(row),
        Cell(row.promise or "none", row.clock or "", kind="brief"),
        number(row.age_hours, _age(row)),
        Cell(row.evidence, "\n".join(filter(None, notes))),
    ]
