"""Decides from counts alone whether a table's columns have drifted.

Under the calibrated rule a check alarms only if it passes three gates: it is significant among all the table's
checks, its effect reaches a floor, and the effect is well above what the column does on its own from day to day.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from custodian_dagster.detectors.drift.model.counts import LONGEST_LABEL, ColumnCounts, Tallies, single_valued
from custodian_dagster.detectors.drift.model.verdicts import (
    Check,
    CheckResult,
    ColumnVerdict,
    DriftState,
    FeatureKind,
    Outcome,
)
from custodian_dagster.detectors.drift.rules import evidence as drift_evidence
from custodian_dagster.detectors.drift.rules.checks import Comparison, Measurement, measure, usually_new
from custodian_dagster.detectors.drift.rules.statistics import holm_cutoff, ks_test, psi, quantile_starts, shares
from custodian_dagster.detectors.drift.rules.weekdays import history_on, like_weekdays
from custodian_dagster.detectors.drift.settings import MIN_HISTORY_DAYS, DriftOptions
from custodian_dagster.model.text import counted

_VOLATILE_BAR = 0.5
"""When half the values could move without an alarm, passing says nothing."""
_MONTHS = [f"{year} {month}" for year in ("", "%Y", "%y") for month in ("%m", "%B", "%b", "M%m", "{q}", "Q{q}")]
_DATE_PARTS = ("%Y", "%d", "%j", "%V", "%Y%m", "%Y{q}", "%Y%m01", "%Y%m%d", "%Y %m 1", *_MONTHS)


def judge_drift(
    columns: Sequence[ColumnCounts], options: DriftOptions, *, fixed_reference: frozenset[str] = frozenset()
) -> list[ColumnVerdict]:
    """One verdict for each of a table's columns. Those in `fixed_reference` have no more history to wait for."""
    alike = [like_weekdays(counts, options) for counts in columns]
    pairs = [
        Comparison.of(counts, _own_history(history_on(counts, weekdays)), options)
        for counts, weekdays in zip(columns, alike, strict=True)
    ]
    verdicts = [replace(_with_statistics(pair), weekdays=weekdays) for pair, weekdays in zip(pairs, alike, strict=True)]
    obstacles = [
        _obstacle(pair, verdict, verdict.column in fixed_reference)
        for pair, verdict in zip(pairs, verdicts, strict=True)
    ]
    measured = [
        measure(pair) if obstacle is None and options.rule == "calibrated" else []
        for pair, obstacle in zip(pairs, obstacles, strict=True)
    ]
    cutoff = holm_cutoff([each.pvalue for column in measured for each in column], options.alpha)
    return [
        obstacle or _concluded(pair, verdict, [_gated(each, cutoff, options) for each in measurements])
        for pair, verdict, obstacle, measurements in zip(pairs, verdicts, obstacles, measured, strict=True)
    ]


def _own_history(history: Tallies) -> Tallies:
    """The days with rows, from the column's first value on: before that it may not have existed."""
    return history[(history.rows > 0) & (np.cumsum(history.present) > 0)]


def _with_statistics(pair: Comparison) -> ColumnVerdict:
    counts, reference, current = pair.counts, pair.reference, pair.current
    verdict = ColumnVerdict(
        counts.column,
        DriftState.STABLE,
        kind=counts.kind,
        reference_rows=int(reference.rows[0]),
        current_rows=int(current.rows[0]),
        history_days=len(_own_history(counts.history)),
    )
    if min(reference.rows[0], current.rows[0]) < pair.options.min_rows:
        return verdict
    before, after = reference.buckets[0], current.buckets[0]
    if counts.kind is FeatureKind.NUMBER:
        if pair.has_enough_values:
            ks = ks_test(before, after, single_valued(counts.edges))
            verdict = replace(verdict, ks_statistic=ks.statistic, ks_pvalue=ks.pvalue, ks_bound=ks.bound)
        deciles = quantile_starts(before, 10)
        before, after = np.add.reduceat(before, deciles), np.add.reduceat(after, deciles)
    return replace(verdict, psi=psi(np.append(before, reference.missing), np.append(after, current.missing)))


def _obstacle(pair: Comparison, verdict: ColumnVerdict, is_fixed: bool) -> ColumnVerdict | None:
    """The verdict of a column that the checks cannot be run on."""

    def unmeasured(reason: str, detail: str) -> ColumnVerdict:
        return replace(verdict, state=DriftState.UNMEASURED, reason=reason, detail=detail)

    needed, rows = pair.options.min_rows, int(pair.current.rows[0])
    if not rows:
        return unmeasured("no_rows", "no rows on the judged day")
    if rows < needed:
        return unmeasured("too_few_rows", f"too few rows: {rows:,} on the judged day, and min_rows is {needed:,}")
    if not pair.reference.present[0] and not pair.current.present[0]:
        return unmeasured("all_missing", "every value is missing, in the reference too")
    if not is_fixed and (days := verdict.history_days or 0) < MIN_HISTORY_DAYS:
        detail = f"{counted(days, 'day')} of history, of the {MIN_HISTORY_DAYS} needed"
        return replace(verdict, state=DriftState.LEARNING, reason="short_history", detail=detail)
    if (rows := int(pair.reference.rows[0])) < needed:
        detail = f"too few rows: {rows:,} in the reference, and min_rows is {needed:,}"
        return unmeasured("too_few_reference_rows", detail)
    if _follows_calendar(pair.counts):
        return replace(verdict, detail="it holds a part of the row's date, as it did every earlier day")
    return None


def _follows_calendar(counts: ColumnCounts) -> bool:
    """A partition column such as `month` is constant for weeks and then jumps, which is no drift."""
    periods = [counts.history[index : index + 1] for index in range(len(counts.history))] + [counts.current]
    if not counts.days or not counts.current.constant[0]:
        return False
    seen = [(day, period) for day, period in zip(counts.days, periods, strict=True) if period.rows[0]]
    if len(seen) < 2 or any(period.missing[0] or not period.constant[0] for _, period in seen):
        return False
    values = {day: _pieces(_only_value(counts, period)) for day, period in seen}
    return any(
        all(value == _pieces(day.strftime(part.format(q=(day.month + 2) // 3))) for day, value in values.items())
        for part in _DATE_PARTS
    )


def _pieces(text: str) -> list[str]:
    """Its words and numbers, whatever their order, case, padding and separators. A leading minus is a sign."""
    return sorted(piece.lstrip("0") for piece in re.findall(r"^-|\d+|[^\W\d_]+", text.casefold()))


def _only_value(counts: ColumnCounts, period: Tallies) -> str:
    if counts.kind is FeatureKind.NUMBER:
        # The logarithm gives the size alone, and takes zero for one.
        sign = np.sign(period.buckets[0].argmax() - counts.edges.index(0.0))
        return f"{sign * np.exp(period.log_sum[0] / period.present[0]):.9g}"
    return (*counts.labels, *counts.new_labels[:1], "")[int(period.buckets[0].argmax())]


def _gated(measurement: Measurement, cutoff: float, options: DriftOptions) -> CheckResult:
    bar = options.history_multiplier * measurement.usual.overall
    is_notable = measurement.pvalue <= cutoff and measurement.effect >= measurement.floor
    if is_notable and measurement.effect > bar:
        outcome = Outcome.ALARM
    elif is_notable and measurement.effect > options.history_multiplier * measurement.usual.formerly:
        outcome = Outcome.CHANGED_EARLIER
    elif measurement.check in (Check.MISSING, Check.SHAPE, Check.MIX) and bar >= _VOLATILE_BAR:
        outcome = Outcome.TOO_VOLATILE
    else:
        outcome = Outcome.PASSED
    threshold = max(bar, measurement.floor)
    return CheckResult(measurement.check, outcome, measurement.effect, threshold, measurement.pvalue, measurement.moved)


def classic_checks(verdict: ColumnVerdict, options: DriftOptions) -> list[CheckResult]:
    """The usual thresholds, which take no account of the column's history or of how many columns are tested."""
    checks = []
    if verdict.psi is not None:
        outcome = Outcome.ALARM if verdict.psi > options.psi else Outcome.PASSED
        checks.append(CheckResult(Check.PSI, outcome, verdict.psi, options.psi, None, f"PSI is {verdict.psi:.2f}"))
    if verdict.ks_statistic is not None and verdict.ks_pvalue is not None:
        outcome = Outcome.ALARM if verdict.ks_pvalue < options.ks_pvalue else Outcome.PASSED
        moved = f"the KS statistic is {verdict.ks_statistic:.3f} (p = {verdict.ks_pvalue:.2g})"
        checks.append(CheckResult(Check.KS, outcome, verdict.ks_statistic, 0.0, verdict.ks_pvalue, moved))
    return checks


def _cut_short(pair: Comparison) -> float:
    """The share of today's values of which only the start was compared."""
    is_cut = [len(label) >= LONGEST_LABEL for label in pair.counts.labels]
    return float(shares(pair.current.buckets[0])[:-1][is_cut].sum())


def _concluded(pair: Comparison, verdict: ColumnVerdict, checks: list[CheckResult]) -> ColumnVerdict:
    if pair.options.rule == "classic":
        checks = classic_checks(verdict, pair.options)
    verdict = replace(verdict, checks=tuple(checks))
    if alarms := verdict.alarms:
        return replace(
            verdict,
            state=DriftState.DRIFTED,
            reason=alarms[0].check.value,
            detail=alarms[0].moved,
            values="" if alarms[0].check is Check.MISSING else drift_evidence.moved_values(pair),
            bars=drift_evidence.bars(pair),
        )
    if lasting := next((result for result in checks if result.outcome is Outcome.CHANGED_EARLIER), None):
        detail = f"{lasting.moved}, but the last days of the reference have this change too, so it cannot be judged"
        return replace(verdict, state=DriftState.UNMEASURED, reason="changed_earlier", detail=detail)
    is_opaque = pair.counts.kind is FeatureKind.OPAQUE
    if not is_opaque and not pair.has_enough_values:
        fewest = int(min(pair.reference.present[0], pair.current.present[0]))
        detail = f"too few rows with a value: {fewest:,}, and min_rows is {pair.options.min_rows:,}"
        return replace(verdict, state=DriftState.UNMEASURED, reason="too_few_values", detail=detail)
    if any(result.outcome is Outcome.TOO_VOLATILE for result in checks):
        detail = "too volatile to judge: its distribution changes this much on ordinary days. Its other checks passed"
        return replace(verdict, state=DriftState.UNMEASURED, reason="too_volatile", detail=detail)
    if pair.counts.kind is FeatureKind.CATEGORY and usually_new(pair) + _cut_short(pair) >= _VOLATILE_BAR:
        detail = "most of its values are too rare or too long to be compared. Its other checks passed"
        return replace(verdict, state=DriftState.UNMEASURED, reason="free_text", detail=detail)
    if pair.counts.is_blurred:
        detail = "its values differ only after 12 digits. If they are codes, name it under `categorical`"
        return replace(verdict, state=DriftState.UNMEASURED, reason="too_many_digits", detail=detail)
    if is_opaque:
        detail = "values of this type are not compared. Only the share of missing ones was checked, and passed"
        return replace(verdict, state=DriftState.UNMEASURED, reason="unsupported_type", detail=detail)
    return verdict
