"""A promise, a measurement and the time in; a verdict out."""

from dataclasses import replace
from datetime import datetime, timedelta

from custodian_dagster.detectors.freshness.model.promises import Deadline, Promise, span
from custodian_dagster.detectors.freshness.model.verdicts import (
    ColumnClock,
    Declaration,
    Measurement,
    Obstacle,
    Reason,
    Sighting,
    State,
    Verdict,
)
from custodian_dagster.model.text import counted, moment
from custodian_dagster.model.time_spec import TimeSpec

_NEXT_STEPS = {
    Reason.TOO_OLD: "Check the job that loads it. If the promise is wrong, change it where it is declared.",
    Reason.MISSED_DEADLINE: "Check the job that loads it. If no load was due, add the day to the rule's `holidays`.",
    Reason.OLDER_THAN_LOOKBACK: "Check the job that loads it.",
    Reason.FILTERED_OUT: "Check the job that loads it, and that the filter is meant to be this narrow.",
    Reason.EMPTIED: "Find what deleted its rows, and load them again.",
    Reason.NO_PROMISE: "Add a rule under `freshness:`. `custodian init` proposes some.",
    Reason.UNREADABLE_PROMISE: "Write a length of time, such as Daily or 6h, or define it in `promise_words`.",
    Reason.NO_CLOCK: "Name its time column with `column` in a rule under `freshness:`.",
    Reason.EMPTY: "Load it, or remove its promise.",
    Reason.NO_TIMESTAMPS: "Name a column that is filled, or have the load fill this one.",
    Reason.ONLY_LATER_ROWS: "Check the rule's `timezone`, `unit` and `format`, or measure a later day.",
    Reason.UNREADABLE: "Select from it with Custodian's account. A grant may be missing, or a view may be broken.",
    Reason.TIMED_OUT: "Give the rule a `lookback`, or the warehouse a longer `timeout`.",
    Reason.OVER_BUDGET: "Give the rule a `lookback` and a `partition_column`, or raise the warehouse's `max_bytes`.",
    Reason.ROWS_HIDDEN: "Let Custodian's account see every row, or put the promise on a table where it does.",
    Reason.NO_WAREHOUSE: "Add its database under `warehouses:`, or set `clock: operation` to use the catalogue.",
    Reason.AMBIGUOUS: "Say which warehouse holds it, with `platform_instance`, `env` or `match` under `warehouses:`.",
    Reason.WAREHOUSE_DOWN: "Run `custodian health` once the warehouse is back.",
    Reason.SHARD_FAILED: "Read the log of the run, and check that its workers have enough memory.",
    Reason.CATALOGUE_DOWN: "Run `custodian health`.",
    Reason.NOT_IN_CATALOGUE: "Ingest the table into the catalogue, or correct the rule.",
    Reason.NOT_IN_WAREHOUSE: "If it was dropped, ingest the catalogue again. If not, check the warehouse's `url`.",
}
_UNCOVERED = (Reason.NOT_IN_CATALOGUE, Reason.NOT_IN_WAREHOUSE)


def unmeasured(reason: Reason, evidence: str, next_step: str = "") -> Verdict:
    state = State.UNCOVERED if reason in _UNCOVERED else State.UNMEASURED
    return Verdict(state, reason, evidence.rstrip("."), next_step or _NEXT_STEPS[reason])


def lookback_bound(declaration: Declaration, as_of: datetime) -> datetime | None:
    """From when rows are read. Never so late as to hide a row that keeps the promise, as over a long weekend."""
    if isinstance(declaration.clock, ColumnClock) and declaration.clock.lookback and declaration.promise:
        return min(as_of - declaration.clock.lookback, declaration.promise.needs(as_of))
    return None


def judge_freshness(
    declaration: Declaration | None,
    outcome: Measurement | Obstacle | None,
    as_of: datetime,
    last_seen: Sighting | None = None,
) -> Verdict:
    if declaration and declaration.fault:
        return unmeasured(Reason.UNREADABLE_PROMISE, declaration.fault)
    if declaration is None or declaration.promise is None:
        return unmeasured(Reason.NO_PROMISE, "no promise is declared")
    if outcome is None:
        return unmeasured(Reason.NO_CLOCK, "a promise is declared, but no clock to measure it by")
    if isinstance(outcome, Obstacle):
        return unmeasured(outcome.reason, outcome.detail, outcome.next_step)

    promise = declaration.promise
    if outcome.newest:
        verdict = _by_age(promise, outcome, outcome.newest, as_of)
    elif outcome.older_than:
        lookback = declaration.clock.lookback if isinstance(declaration.clock, ColumnClock) else None
        bound = f"{span(lookback)}, the look-back" if lookback else "the look-back"
        verdict = _stale(Reason.OLDER_THAN_LOOKBACK, f"every row is older than {bound}")
        critical = outcome.older_than <= promise.critical_before(as_of)
        verdict = replace(verdict, at_most=outcome.older_than, critical=critical)
    else:
        verdict = _without_a_time(promise, outcome, as_of, last_seen)
    # A value that could not be read may be the newest, so it can spoil a STALE but not a FRESH.
    if outcome.unreadable_rows and verdict.state is not State.FRESH:
        return _unreadable(declaration.clock.spec if isinstance(declaration.clock, ColumnClock) else TimeSpec())
    if verdict.state is State.STALE and outcome.future_rows:
        step = "If its rows in the future are real, correct the rule's `timezone` or `format`."
        return replace(verdict, next_step=f"{verdict.next_step} {step}")
    return verdict


def _unreadable(spec: TimeSpec) -> Verdict:
    if declared := spec.format or spec.unit:
        setting = "format" if spec.format else "unit"
        evidence = f"the column holds values that do not fit the {setting} {declared}"
        return unmeasured(Reason.UNREADABLE, evidence, f"Correct the rule's `{setting}`.")
    step = "Give the rule the column's `format`, such as %m/%d/%Y, or its `unit`."
    return unmeasured(Reason.UNREADABLE, "the column holds values in a form that would have to be guessed", step)


def caveats(measurement: Measurement) -> list[str]:
    """What was inferred, assumed or left out on the way to the newest row."""
    left_out = {
        "dated in the future": measurement.future_rows,
        "in a form that cannot be read": measurement.unreadable_rows,
        "with no time": measurement.missing_rows,
    }
    return [*measurement.notes, *(f"ignored {counted(rows, 'row')} {why}" for why, rows in left_out.items() if rows)]


def _stale(reason: Reason, evidence: str) -> Verdict:
    return Verdict(State.STALE, reason, evidence, _NEXT_STEPS[reason])


def _by_age(promise: Promise, measurement: Measurement, newest: datetime, as_of: datetime) -> Verdict:
    if measurement.day:
        evidence = f"newest day {measurement.day}, counted from its end at {moment(newest)}"
    else:
        evidence = f"{'last write' if measurement.rows is None else 'newest row'} {moment(newest)}"
    if newest >= promise.needs(as_of):
        verdict = Verdict(State.FRESH, Reason.ON_TIME, evidence)
    elif isinstance(promise, Deadline):
        verdict = _stale(
            Reason.MISSED_DEADLINE, f"{evidence}; missed the deadline of {moment(promise.broken_at(newest))}"
        )
    else:
        verdict = _stale(Reason.TOO_OLD, evidence)
    critical = verdict.state is State.STALE and newest < promise.critical_before(as_of)
    return replace(verdict, newest=newest, age=max(as_of - newest, timedelta(0)), critical=critical)


def _without_a_time(promise: Promise, measurement: Measurement, as_of: datetime, seen: Sighting | None) -> Verdict:
    if measurement.filtered_out:
        return _stale(Reason.FILTERED_OUT, "it has rows, but none that passes the declared filter")
    if measurement.rows and measurement.missing_rows == measurement.rows:
        return unmeasured(Reason.NO_TIMESTAMPS, "no timestamps: no row has a time in that column")
    if measurement.rows:
        return unmeasured(Reason.ONLY_LATER_ROWS, "every row is dated after the time measured")
    if seen is None or (seen.at and seen.at > as_of):
        return unmeasured(Reason.EMPTY, "the table is empty")
    held = counted(seen.rows, "row") if seen.rows else "rows"
    when = f"on {moment(seen.at)}" if seen.at else "before"
    verdict = _stale(Reason.EMPTIED, f"the table was emptied: it held {held} {when}")
    return replace(verdict, critical=(seen.newest or seen.at or as_of) < promise.critical_before(as_of))
