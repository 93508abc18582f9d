"""Freshness as people and programs see it: each promise beside its measurement, and each stale root."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any

from custodian_dagster.detectors.freshness.model.promises import span
from custodian_dagster.detectors.freshness.model.verdicts import OUTAGES, FreshnessResult, FreshnessRow, Reason, State
from custodian_dagster.detectors.freshness.rules.hints import unused_promise_property
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Failure, Severity
from custodian_dagster.model.text import capitalized, counted
from custodian_dagster.render.blocks import Block, Facts, Group, Lineage, Place, Text, first_of
from custodian_dagster.render.section import Section, Subject, figure, shares, sheet, tally
from custodian_dagster.render.tables import Cell, Tone, badge, number, table

_MOST_PICTURES = 10
_TONES = {
    State.STALE: Tone.WARNING,
    State.UNCOVERED: Tone.UNKNOWN,
    State.UNMEASURED: Tone.UNKNOWN,
    State.FRESH: Tone.GOOD,
}
_FIELDS = ("target", "state", "reason", "promise", "clock", "newest", "age_hours", "evidence", "root", "urn")
_ORDER = tuple(_TONES)
_HEADER = ("Table", "State", "Age", "Promise", "Measurement")
_HINT = Text("`custodian init` proposes rules for the most depended-on tables.", quiet=True)


def declared_tables(rows: Sequence[FreshnessRow]) -> list[FreshnessRow]:
    """One row for each table or target with a promise: the worst first, and each root before its echoes."""
    declared = [row for row in rows if row.stands_for_table and row.reason is not Reason.NO_PROMISE]
    ages = {row.table: row.age_hours for row in declared}

    def place(row: FreshnessRow) -> tuple[int, float, str, bool, str]:
        root = row.root or row.table
        return _ORDER.index(row.state), -(ages.get(root) or 0), root or "", row.root is not None, row.target

    return sorted(declared, key=place)


def without_promise(rows: Sequence[FreshnessRow]) -> int:
    return sum(row.stands_for_table and row.reason is Reason.NO_PROMISE for row in rows)


def freshness_headline(rows: Sequence[FreshnessRow]) -> str:
    declared, others = declared_tables(rows), without_promise(rows)
    if not declared:
        return f"No promise is declared for {counted(others, 'table')}, so nothing was measured."
    counts = Counter(row.state for row in declared)
    parts = {state: f"{counts[state]:,} {state.lower()}" for state in _ORDER if counts[state]}
    if State.STALE in parts:
        causes = {row.root or row.table for row in declared if row.state is State.STALE}
        parts[State.STALE] += f" from {counted(len(causes), 'cause')}"
    rest = f" Unmeasured for want of a promise: {counted(others, 'table')}." if others else ""
    return f"{counted(len(declared), 'promise')}: {', '.join(parts.values())}.{rest}"


def sections(result: FreshnessResult, subject: Subject) -> list[Section]:
    declared = declared_tables(result.rows)
    counts = Counter(row.state for row in declared)
    roots = [row for row in declared if row.state is State.STALE and not row.root]
    unknown = counts[State.UNCOVERED] + counts[State.UNMEASURED]
    caption = f"stale, of {counted(len(declared), 'promise')}"
    idle = "none could be measured" if declared else "no promise declared"
    promises = Group("Promises", "Each beside what was measured.", [table(_HEADER, declared, partial(cells, subject))])
    bare = [row.table for row in result.rows if row.table and row.stands_for_table and row.reason is Reason.NO_PROMISE]
    found = unused_promise_property(subject.estate, bare)
    hints: list[Block] = [_property_hint(*found)] if found else [] if declared else [_HINT]
    carried = f" ({found[1]:,} with the unused property “{found[0]}”)" if found else ""
    section = Section(
        "freshness",
        "Freshness",
        freshness_headline(result.rows),
        figure(counts[State.STALE], counts[State.FRESH], caption, Tone.WARNING, unknown=unknown, idle=idle),
        shares(counts, _TONES),
        [*hints, _roots(subject, roots, declared), promises],
        sheet(_FIELDS, result.rows, "tables without a promise" if bare else ""),
        {state.lower(): counts[state] for state in State}
        | {"stale roots": len(roots), "no promise": without_promise(result.rows)},
        unjudged=tally(
            (unknown, "freshness promise", "that cannot be checked"),
            (len(bare), "table", f"with no freshness promise{carried}"),
        ),
    )
    return [section]


def _property_hint(name: str, tables: int) -> Group:
    setting = f"freshness_options: {{promise_property: [{json.dumps(name, ensure_ascii=False)}]}}"
    text = (
        f"{counted(tables, 'table')} without a promise {'carries' if tables == 1 else 'carry'} the property “{name}”. "
        f"To take it as the promise, add `{setting}` to the settings. A rule under `freshness:` names the clock."
    )
    return Group("", "", [Text(text)], key="unused promises")


def _roots(subject: Subject, roots: list[FreshnessRow], declared: list[FreshnessRow]) -> Group:
    echoes = defaultdict(list)
    for row in declared:
        if row.root and row.urn:
            echoes[row.root].append(row.urn)
    worst = sorted(roots, key=lambda row: (row.severity != "critical", -len(echoes[row.urn or ""])))
    by_urn = {row.urn: row for row in declared} if roots else {}

    def card(root: FreshnessRow) -> Group:
        urn, name = root.urn or "", subject.entity(root.urn, root.target)
        facts = Facts(
            [
                *(("Promise", root.promise or ""), ("Measured", root.evidence), ("Upstream", root.attribution or "")),
                ("Owner", subject.owned_by(urn) or "none on record"),
            ]
        )
        meaning = f"with {counted(len(echoes[urn]), 'echo', 'echoes') if echoes[urn] else 'no echo'}"
        picture = Lineage(urn, echoes[urn], lambda each: _note(by_urn.get(each)))
        return Group(name.text, meaning, [facts, picture], badge=_state(root), url=name.url, aliases=name.aliases)

    return first_of(_MOST_PICTURES, "stale root", worst, card, places=Place.REPORT)


def _note(row: FreshnessRow | None) -> tuple[str, Tone] | None:
    if row is None:
        return None
    state = "echo" if row.root else row.state.lower()
    return (f"{state} · {_age(row)} old" if _age(row) else state), _tone(row)


def _tone(row: FreshnessRow) -> Tone:
    return Tone.CRITICAL if row.severity == "critical" and not row.root else _TONES[row.state]


def _state(row: FreshnessRow) -> Cell:
    return badge("STALE echo" if row.root else row.state, _tone(row))


def _age(row: FreshnessRow) -> str:
    return "" if row.age_hours is None else span(timedelta(hours=row.age_hours))


def cells(subject: Subject, row: FreshnessRow) -> list[Cell | str]:
    advice = row.next_step
    if row.root:
        advice = f"Echo of {subject.estate.name(row.root)}"
    elif row.attribution:
        advice = f"{'Critical root' if row.severity == 'critical' else 'Root'}: {row.attribution}"
    caveats = map(capitalized, row.caveats)
    notes = filter(None, (advice, *caveats, row.declared_by and f"Declared by {row.declared_by}"))
    return [
        subject.entity(row.urn, row.target),
        _state(row),
        number(row.age_hours, _age(row)),
        Cell(row.promise or "none", row.clock or "", kind="brief"),
        Cell(row.evidence, " ".join(f"{note.rstrip('.')}." for note in notes)),
    ]


def as_json(result: FreshnessResult) -> dict[str, Any]:
    return {"freshness": [asdict(row) for row in result.rows]}


def failures(result: FreshnessResult, estate: Estate) -> list[Failure]:
    """Not being able to look is no recovery, and no all-clear."""
    declared, findings = declared_tables(result.rows), result.judgement.findings
    snoozed = {each.urn for each in findings if each.snoozed_until}
    failing = [each for each in findings if each.severity is not Severity.INFO and not each.snoozed_until]
    found = [Failure(each.urn, f"{each.title}: {each.gist}" if each.gist else each.title) for each in failing]
    # A root has no finding when it is outside this run's scope, or a partial census leaves it in doubt.
    reported = {each.urn for each in findings if each.incident_type}
    for row in declared:
        if row.state is State.STALE and (row.root or row.table) not in reported:
            echo = f", as an echo of {estate.name(row.root)}" if row.root else ""
            found.append(Failure(row.urn, f"{row.target} is stale{echo}"))
        elif row.was_stale and row.table not in snoozed and row.reason not in OUTAGES:
            found.append(Failure(row.urn, f"{row.target} was stale, and cannot be measured now: {row.evidence}"))
    unknown = [row for row in declared if row.state is State.UNMEASURED and row.table not in snoozed]
    if not found and unknown and not any(row.state in (State.FRESH, State.STALE) for row in declared):
        found.append(
            Failure(unknown[0].urn, f"No promise could be checked. {unknown[0].target}: {unknown[0].evidence}")
        )
    return found
