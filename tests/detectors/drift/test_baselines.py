from datetime import date, timedelta

import numpy as np
import pytest

from benchmarks.drift_arrays import count_days
from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline, Pin, days_between
from custodian_dagster.detectors.drift.model.verdicts import Check, CheckResult, ColumnVerdict, DriftState, Outcome
from custodian_dagster.detectors.drift.rules.baselines import accepted, advance, choose_reference, has_recovered
from custodian_dagster.detectors.drift.rules.judging import judge_drift
from custodian_dagster.detectors.drift.settings import DriftRule

START = date(2026, 1, 1)
ROLLING = DriftRule(match="t", time_column="at")
TRAINED = DriftRule(match="t", time_column="at", reference={"start": "2025-12-01", "end": "2025-12-28"})


def states(change, days, rule=ROLLING, accept_on=None):
    """The first letter of each day's state, with `change(day number, values)` applied from day 0 on."""

    def values(day):
        return change((day - START).days, np.random.default_rng(day.toordinal()).normal(5, 1, 600))

    baseline, letters = ColumnBaseline(), ""
    for day in (START + timedelta(days=number) for number in range(days)):
        if (day - START).days == accept_on:
            baseline = accepted(baseline.pin.since, "risk-team")
        choice = choose_reference(rule, baseline, day)
        counts = count_days("x", [values(each) for each in (*choice.days, day)])
        (verdict,) = judge_drift([counts], rule, fixed_reference=frozenset("x" if choice.fixed else ""))
        baseline = advance(baseline, verdict, choice, day, rule.reference_days)
        letters += verdict.state[0]
    return letters


def test_a_lasting_fault_does_not_become_normal():
    assert states(lambda day, x: x * 100 if day >= 0 else x, 40) == "D" * 40


def test_a_repair_ends_it_and_the_faulty_days_do_not_hide_the_next():
    faulty = {*range(35), 38}
    assert states(lambda day, x: x + 1 if day in faulty else x, 40) == "D" * 35 + "SSSDS"


def test_a_day_with_no_rows_is_no_recovery():
    assert states(lambda day, x: x[:0] if day == 5 else x + (day >= 0), 8) == "DDDDDUDD"


def test_an_accepted_change_is_the_baseline_from_its_first_day():
    for rule in (ROLLING, TRAINED):
        history = states(lambda day, x: x if day < 0 or day == 17 else x * 100, 18, rule, accept_on=4)
        assert history == "DDDD" + "L" * 10 + "SSSD"


def test_only_a_fixed_reference_sees_slow_drift():
    def creep(day, x):
        return x + 0.01 * max(day, 0)

    assert "D" not in states(creep, 50)
    assert states(creep, 50, TRAINED).endswith("D" * 10)


def test_a_past_day_ignores_a_later_acceptance():
    choice = choose_reference(ROLLING, ColumnBaseline(accepted_from=date(2026, 3, 1)), date(2026, 1, 29))
    assert choice.days == days_between(START, date(2026, 1, 28))


@pytest.mark.parametrize(("outcome", "recovered"), [(Outcome.CHANGED_EARLIER, False), (Outcome.PASSED, True)])
def test_a_change_that_the_pinned_days_already_hold_is_no_recovery(outcome, recovered):
    checks = (CheckResult(Check.MISSING, outcome, 0.2, 0.4, 0.0, ""),)
    pin = Pin(date(2026, 3, 9), (), "", (Check.MISSING,), "")
    assert has_recovered(pin, ColumnVerdict("x", DriftState.UNMEASURED, checks=checks)) is recovered
