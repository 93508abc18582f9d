"""Volume as people and programs see it: each table's last day beside its band, and a chart of each anomaly."""

from collections import Counter
from functools import partial
from typing import Any

import msgspec

from custodian_dagster.detectors.volume.model.verdicts import UNBOUNDED, VolumeResult, VolumeRow, VolumeState
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Failure, Severity
from custodian_dagster.model.text import capitalized, counted
from custodian_dagster.render.blocks import Group, Place, Reading, Timeline, first_of, only
from custodian_dagster.render.section import Section, Subject, figure, shares, sheet, tally
from custodian_dagster.render.tables import Cell, Tone, badge, number, table

_MOST_CHARTS = 12
_TONES = {
    VolumeState.ANOMALOUS: Tone.WARNING,
    VolumeState.UNMEASURED: Tone.UNKNOWN,
    VolumeState.LEARNING: Tone.PLAIN,
    VolumeState.NORMAL: Tone.GOOD,
}
_FIELDS = (
    *("target", "state", "reason", "day", "rows", "expected", "low", "high"),
    *("segment", "duplicates", "since", "detail", "root", "urn"),
)
_HEADER = ("Table", "State", "Day", "Rows", "Expected", "Evidence")


def volume_headline(result: VolumeResult) -> str:
    if not result.rows:
        return "No table is counted. `custodian init` proposes rules."
    counts = Counter(row.state for row in result.rows)
    parts = {state: f"{counts[state]:,} {state.lower()}" for state in VolumeState if counts[state]}
    if causes := {row.root or row.urn for row in result.rows if row.state is VolumeState.ANOMALOUS}:
        parts[VolumeState.ANOMALOUS] += f" from {counted(len(causes), 'cause')}"
    return f"{counted(len(result.rows), 'table')}: {', '.join(parts.values())}."


def sections(result: VolumeResult, subject: Subject) -> list[Section]:
    counts, cells = Counter(row.state for row in result.rows), partial(_cells, subject)
    roots = [row for row in result.rows if row.state is VolumeState.ANOMALOUS and not row.root]
    notable = [row for row in result.rows if row.state is not VolumeState.NORMAL or row.caveats]
    counted_tables = table(_HEADER, result.rows, cells)
    section = Section(
        "volume",
        "Volume",
        volume_headline(result),
        figure(
            counts[VolumeState.ANOMALOUS],
            counts[VolumeState.NORMAL],
            f"anomalous, of {counted(len(result.rows), 'table')}",
            Tone.WARNING,
            unknown=counts[VolumeState.UNMEASURED] + counts[VolumeState.LEARNING],
            idle="none could be judged yet" if result.rows else "no table counted",
        ),
        shares(counts, _TONES),
        [
            first_of(
                _MOST_CHARTS,
                "anomalous table",
                [row for row in roots if row.history],
                _chart,
                key="daily rows",
                places=~Place.TERMINAL,
            ),
            Group("Counted tables", "The last complete day of each.", [counted_tables], places=~Place.TERMINAL),
            only(Place.TERMINAL, table(_HEADER, notable, cells)),
        ],
        sheet(_FIELDS, result.rows),
        {state.lower(): counts[state] for state in VolumeState} | {"roots": len(roots)},
        unjudged=tally((counts[VolumeState.UNMEASURED] + counts[VolumeState.LEARNING], "row count", "")),
    )
    return [section]


def _chart(row: VolumeRow) -> Timeline:
    readings = [
        Reading(day, rows, band and (band.low, band.high if band.high < UNBOUNDED else None), day == row.day)
        for day, rows, band in row.history
    ]
    return Timeline(row.target, readings, "rows a day" if row.time_column else "rows in all", row.detail)


def _cells(subject: Subject, row: VolumeRow) -> list[Cell | str]:
    notes = [*row.caveats]
    if row.since and row.since != row.day:
        notes.insert(0, f"anomalous since {row.since}")
    if row.root:
        notes.insert(0, f"echo of {subject.estate.name(row.root)}")
    band = "" if row.low is None else f"at least {row.low:,}" if row.high is None else f"{row.low:,} to {row.high:,}"
    return [
        subject.entity(row.urn, row.target),
        badge(f"{row.state} echo" if row.root else row.state, _TONES[row.state]),
        Cell(str(row.day), kind="brief"),
        number(row.rows),
        number(row.expected, note=band),
        Cell(row.detail, " ".join(f"{capitalized(note).rstrip('.')}." for note in notes)),
    ]


def as_json(result: VolumeResult) -> dict[str, Any]:
    names = [name for name in VolumeRow.__slots__ if name != "history"]
    return {"volume": [msgspec.to_builtins({name: getattr(row, name) for name in names}) for row in result.rows]}


def failures(result: VolumeResult, estate: Estate) -> list[Failure]:
    """Anomalies, those that were not seen to end, and rules of which none could be checked."""
    findings = result.judgement.findings
    snoozed = {each.urn for each in findings if each.snoozed_until}
    awake = [each for each in findings if not each.snoozed_until]
    found = [Failure(each.urn, each.title) for each in awake if each.severity is not Severity.INFO]
    reported = {each.urn for each in findings if each.incident_type}
    # A root with no anomaly open is stale or not due yet, or its incident has said that the hole remains.
    reported |= {row.urn for row in result.rows if not row.since}
    for row in result.rows:
        if row.root and row.root not in reported:
            found.append(Failure(row.urn, f"{row.target} is anomalous, as an echo of {estate.name(row.root)}"))
        elif row.since and row.state is VolumeState.UNMEASURED and row.urn not in snoozed:
            found.append(Failure(row.urn, f"{row.target} was anomalous, and cannot be judged now: {row.detail}"))
    if not found and all(row.state is VolumeState.UNMEASURED for row in result.rows):
        return [Failure(each.urn, f"{each.title}: {each.facts[0][1]}") for each in awake]
    return found
