from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from benchmarks.drift_arrays import count_days
from custodian_dagster.detectors.drift.model.baselines import days_between
from custodian_dagster.detectors.drift.rules.judging import judge_drift
from custodian_dagster.detectors.drift.settings import DriftOptions

COLOURS = np.array(["red", "green", "blue"], dtype=object)


def normal_days(rows=1000, days=29, seed=1):
    return list(np.random.default_rng(seed).normal(5, 1, (days, rows)))


def colour_days(seed=1):
    return list(np.random.default_rng(seed).choice(COLOURS, (29, 1000), p=[0.6, 0.3, 0.1]))


def with_last(days, change):
    return [*days[:-1], change(days[-1])]


def first_share(share, value):
    return lambda day: np.where(np.arange(len(day)) < share * len(day), value, day)


def judged(days, **options):
    return judge_drift([count_days("x", days)], DriftOptions(**options))[0]


@pytest.mark.parametrize(
    ("days", "change", "check", "words"),
    [
        (normal_days, lambda x: x + 0.5, "shape", "moved up"),
        (normal_days, lambda x: x - 0.5, "shape", "moved down"),
        (normal_days, lambda x: 5 + (x - 5) * 2**0.5, "shape", "changed its spread"),
        (normal_days, lambda x: x * 100, "scale", "times larger"),
        (normal_days, lambda x: x / 1000, "scale", "times smaller"),
        (normal_days, lambda x: -x, "sign", "from 0% to 100%"),
        (normal_days, lambda x: x * 0 + 5, "constant", "the same"),
        (normal_days, first_share(0.6, np.nan), "missing", "from 0% to 60%"),
        (normal_days, first_share(0.2, np.inf), "missing", "from 0% to 20%"),
        (normal_days, first_share(1, np.nan), "missing", "from 0% to 100%"),
        (colour_days, first_share(0.05, "mauve"), "new_values", "5% of the values are new"),
        (colour_days, first_share(0.3, "blue"), "mix", "one category's share"),
        (colour_days, first_share(1, "red"), "constant", "the same"),
        (colour_days, first_share(0.2, None), "missing", "from 0% to 20%"),
    ],
)
def test_a_fault_is_named_by_the_check_that_explains_it(days, change, check, words):
    assert judged(days()).state == "STABLE"

    verdict = judged(with_last(days(), change))

    assert (verdict.state, verdict.reason) == ("DRIFTED", check)
    assert words in verdict.detail
    assert np.isfinite(verdict.psi)
    assert sum(bar.reference for bar in verdict.bars) == pytest.approx(1)
    assert sum(bar.current for bar in verdict.bars) == pytest.approx(1)


def test_a_significant_but_tiny_shift_alarms_only_under_the_classic_rule():
    random = np.random.default_rng(3)
    days = [*np.array_split(random.normal(size=200_000), 28), random.normal(0.02, size=200_000)]

    verdict = judged(days)

    assert verdict.state == "STABLE"
    assert verdict.ks_pvalue < 1e-4
    assert verdict.psi == pytest.approx(0.0004, abs=0.0003)
    assert judged(days, rule="classic").reason == "ks"
    assert judged(days, rule="classic", ks_pvalue=1e-30).state == "STABLE"
    assert judged(days, rule="classic", ks_pvalue=1e-30, psi=0.0001).reason == "psi"


def test_an_empty_column_does_not_stop_the_others():
    columns = {"quiet": normal_days(), "empty": [np.full(1000, np.nan)] * 29, "moved": with_last(normal_days(), np.exp)}

    verdicts = judge_drift([count_days(*item) for item in columns.items()], DriftOptions())

    assert [(each.state, each.reason) for each in verdicts] == [
        ("STABLE", ""),
        ("UNMEASURED", "all_missing"),
        ("DRIFTED", "scale"),
    ]


@pytest.mark.parametrize("rule", ["calibrated", "classic"])
@pytest.mark.parametrize(("before", "today"), [(7, 9), (7, 5), (0, 1), (0, -1), (-7, 0)])
def test_a_constant_that_changes_has_a_finite_score(rule, before, today):
    days = [np.full(100, float(before))] * 29
    assert (judged(days, rule=rule).state, judged(days).psi) == ("STABLE", 0)

    verdict = judged(with_last(days, lambda x: x * 0 + today), rule=rule)

    assert (verdict.state, verdict.ks_statistic) == ("DRIFTED", 1)
    assert 1 < verdict.psi < 50


def test_rounding_noise_in_a_constant_is_no_drift():
    assert judged([*[np.full(100, 0.3)] * 28, np.full(100, 0.1 + 0.2)]).state == "STABLE"


@pytest.mark.parametrize("rule", ["calibrated", "classic"])
@pytest.mark.parametrize(("rows", "reason"), [(0, "no_rows"), (8, "too_few_rows"), (29, "too_few_rows"), (30, None)])
def test_a_tiny_day_is_not_judged(rule, rows, reason):
    verdict = judged(with_last(normal_days(), lambda x: x[:rows] * 100), rule=rule)
    assert verdict.state == ("UNMEASURED" if reason else "DRIFTED")
    assert not reason or (verdict.reason, verdict.psi) == (reason, None)


@pytest.mark.parametrize(("history", "state"), [(0, "LEARNING"), (13, "LEARNING"), (14, "DRIFTED")])
def test_a_column_learns_for_fourteen_days(history, state):
    days = with_last(normal_days(days=history + 1), lambda x: -x)
    assert judged(days).state == state
    assert judged([*[np.full(1000, np.nan)] * (28 - history), *days]).state == state


def test_a_volatile_column_is_not_called_healthy_but_a_gross_fault_still_shows():
    random = np.random.default_rng(0)
    days = [day + 20 + random.normal(0, 2) for day in normal_days()]
    assert (judged(days).state, judged(days).reason) == ("UNMEASURED", "too_volatile")
    assert judged(with_last(days, lambda x: x * 100)).reason == "scale"


def test_a_change_that_is_ordinary_for_the_column_is_quiet():
    weekly = [day + 0.3 * (index % 7 == 0) for index, day in enumerate(normal_days())]
    assert (judged(weekly).state, judged(weekly, rule="classic").state) == ("STABLE", "DRIFTED")


@pytest.mark.parametrize("rule", ["calibrated", "classic"])
def test_text_that_never_repeats_is_not_called_stable_and_a_breakage_still_shows(rule):
    mails = [np.array([f"{day}.{n}@example.com" for n in range(600)], dtype=object) for day in range(29)]
    for days in (mails, with_last(mails, lambda x: "redacted " + x)):
        assert (judged(days, rule=rule).state, judged(days, rule=rule).reason) == ("UNMEASURED", "free_text")
    assert judged(with_last(mails, first_share(0.5, None)), rule=rule).state == "DRIFTED"


def test_identifiers_that_recur_are_quiet_until_they_are_replaced():
    ids = [np.array([f"id{n + day * 200}" for n in range(600)], dtype=object) for day in range(29)]
    assert judged(ids).state == "STABLE"
    assert judged(with_last(ids, lambda x: "x" + x)).reason == "new_values"


def test_a_sparse_column_has_only_its_missing_share_judged():
    days = [first_share(0.99, np.nan)(day) for day in normal_days()]
    verdict = judged(days)
    assert (verdict.state, verdict.reason, [each.check for each in verdict.checks]) == (
        "UNMEASURED",
        "too_few_values",
        ["missing"],
    )


@pytest.mark.parametrize(("today", "state"), [(2.0, "STABLE"), (3.0, "DRIFTED")])
def test_a_month_column_may_follow_the_calendar(today, state):
    counts = count_days("month", [*[np.ones(100)] * 28, np.full(100, today)])
    dated = replace(counts, days=days_between(date(2026, 1, 4), date(2026, 2, 1)))
    assert judge_drift([dated], DriftOptions())[0].state == state


@pytest.mark.parametrize(("before", "today"), [(0, 1), (1, 0), (1, -1), (0, -1)])
def test_a_flag_that_flips_is_not_taken_for_the_first_quarter(before, today):
    counts = count_days("flag", [*[np.full(100, float(before))] * 28, np.full(100, float(today))])
    dated = replace(counts, days=days_between(date(2026, 2, 9), date(2026, 3, 9)))
    assert judge_drift([dated], DriftOptions())[0].state == "DRIFTED"


@pytest.mark.parametrize("lasted", [4, 8, 14])
@pytest.mark.parametrize(
    ("days", "change"),
    [
        (normal_days, lambda x: x + 0.5),
        (normal_days, lambda x: x * 100),
        (normal_days, first_share(0.2, np.nan)),
        (colour_days, first_share(0.3, "blue")),
    ],
)
def test_a_fault_that_the_reference_has_taken_in_is_not_called_stable(days, change, lasted):
    sound = days()
    verdict = judged([*sound[:-lasted], *map(change, sound[-lasted:])])
    assert (verdict.state, verdict.reason) == ("UNMEASURED", "changed_earlier")


def test_a_missing_share_that_swings_is_too_volatile():
    days = [first_share(0.6 * (index % 4 == 1), np.nan)(day) for index, day in enumerate(normal_days())]
    assert judged(days).reason == "too_volatile"


@pytest.mark.parametrize(
    ("days", "value"),
    [
        (with_last(colour_days(), first_share(0.5, "blue")), "blue"),
        (with_last(normal_days(), lambda x: x + 1), "about"),
    ],
)
def test_masking_leaves_out_real_values(days, value):
    assert value in judged(days).values
    masked = judged(days, mask_values=True)
    assert value not in repr(masked)
    assert all(bar.label.startswith(("range", "category")) for bar in masked.bars)


def basket_sizes(last, mean=None, weekend=36, **options):
    """Four weeks and the judged day, of a column that is larger at weekends."""
    days, random = days_between(date.fromordinal(last.toordinal() - 28), last), np.random.default_rng(last.day)
    means = [weekend if day.weekday() >= 5 else 20 for day in days[:-1]]
    means.append(mean or (weekend if last.weekday() >= 5 else 20))
    counts = count_days("basket_size", [random.normal(each, 3, 800) for each in means])
    return judge_drift([replace(counts, days=days)], DriftOptions(**options))[0]


def test_a_column_with_a_weekly_pattern_is_compared_with_like_weekdays():
    ordinary = [basket_sizes(date(2026, 3, day)) for day in range(2, 9)]
    assert [each.state for each in ordinary] == ["STABLE"] * 7
    assert [each.weekdays for each in ordinary] == [(0, 1, 2, 3, 4)] * 5 + [(5, 6)] * 2
    assert basket_sizes(date(2026, 3, 5), mean=25).state == "DRIFTED"
    assert basket_sizes(date(2026, 3, 7), mean=20).state == "DRIFTED"


def test_without_a_pattern_or_under_the_classic_rule_all_days_are_the_reference():
    for verdict in (basket_sizes(date(2026, 3, 5), weekend=20), basket_sizes(date(2026, 3, 5), rule="classic")):
        assert (verdict.weekdays, verdict.reference_rows) == ((), 28 * 800)
