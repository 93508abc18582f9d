"""Freshness in a sentence and a table, which the terminal and the Dagster UI share."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from custodian_dagster.detectors.freshness.model.promises import span
from custodian_dagster.detectors.freshness.model.verdicts import OUTAGES, FreshnessRow, Reason, State
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement, Severity
from custodian_dagster.model.text import counted

HEADER = ("Table", "State", "Age", "Promise and evidence")
_ORDER = (State.STALE, State.UNCOVERED, State.UNMEASURED, State.FRESH)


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


def freshness_table(rows: Sequence[FreshnessRow], estate: Estate) -> list[list[object]]:
    return [
        [
            estate.label(row.urn) if row.urn else row.target,
            row.state.value,
            "" if row.age_hours is None else span(timedelta(hours=row.age_hours)),
            _evidence(row, estate),
        ]
        for row in declared_tables(rows)
    ]


def _evidence(row: FreshnessRow, estate: Estate) -> str:
    promise = f"{row.promise or 'A promise'}{f', by {row.clock}' if row.clock else ''}"
    sentences = [f"{promise[0].upper()}{promise[1:]}: " + "; ".join((row.evidence, *row.caveats))]
    if row.root:
        sentences.append(f"Echo of {estate.name(row.root)}")
    elif row.attribution:
        sentences.append(f"{'Critical root' if row.severity == 'critical' else 'Root'}: {row.attribution}")
    elif row.next_step:
        sentences.append(row.next_step)
    return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)


def freshness_failures(rows: Sequence[FreshnessRow], judgement: Judgement, estate: Estate) -> list[str]:
    """Why `data_fresh` fails. Not being able to look is no recovery, and no all-clear."""
    declared, findings = declared_tables(rows), judgement.findings
    snoozed = {each.urn for each in findings if each.snoozed_until}
    failing = [each for each in findings if each.severity is not Severity.INFO and not each.snoozed_until]
    lines = [f"{each.title}: {dict(each.facts).get('Measured') or dict(each.facts)['Why']}" for each in failing]
    # A root has no finding when it is outside this run's scope, or a partial census leaves it in doubt.
    reported = {each.urn for each in findings if each.incident_type}
    for row in declared:
        if row.state is State.STALE and (row.root or row.table) not in reported:
            lines.append(f"{row.target} is stale" + (f", as an echo of {estate.name(row.root)}" if row.root else ""))
        elif row.was_stale and row.table not in snoozed and row.reason not in OUTAGES:
            lines.append(f"{row.target} was stale, and cannot be measured now: {row.evidence}")
    unknown = [row for row in declared if row.state is State.UNMEASURED and row.table not in snoozed]
    if not lines and unknown and not any(row.state in (State.FRESH, State.STALE) for row in declared):
        lines.append(f"No promise could be checked. {unknown[0].target}: {unknown[0].evidence}")
    return lines
