import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.drift_arrays import count_days
from custodian_dagster.detectors.drift.model.counts import single_valued
from custodian_dagster.detectors.drift.rules.statistics import (
    g_test,
    holm_cutoff,
    ks_test,
    kuiper_pvalue,
    psi,
    quantile_starts,
)


def bucketed_ks(reference, current):
    counts = count_days("x", [np.asarray(reference, float), np.asarray(current, float)])
    return ks_test(counts.history.buckets[0], counts.current.buckets[0], single_valued(counts.edges))


def test_psi_matches_a_worked_example():
    # 50/30/20% against 30/30/40%: -0.2 ln(0.6) + 0 + 0.2 ln(2).
    assert psi(np.array([500, 300, 200.0]), np.array([30, 30, 40.0])) == pytest.approx(0.1021651 + 0.1386294)


def test_psi_adds_half_a_count_when_a_bin_is_empty():
    expected = (0.5 / 11 - 5.5 / 11) * math.log(0.5 / 5.5) + (10.5 / 11 - 5.5 / 11) * math.log(10.5 / 5.5)
    assert psi(np.array([5, 5, 0.0]), np.array([0, 10, 0.0])) == pytest.approx(expected)


def test_psi_of_a_number_is_over_ten_equal_bins():
    reference = count_days("x", [np.arange(1.0, 1001), np.ones(1)]).history.buckets[0]
    assert list(np.add.reduceat(reference, quantile_starts(reference, 10))) == [100] * 10


@pytest.mark.parametrize("seed", range(5))
def test_ks_on_exact_counts_equals_scipy(seed):
    random = np.random.default_rng(seed)
    reference, current = random.normal(size=700).round(2), random.normal(0.15, size=300).round(2)
    values = np.unique([*reference, *current])
    counts = [np.bincount(values.searchsorted(side), minlength=len(values)) * 1.0 for side in (reference, current)]

    result, expected = ks_test(*counts, np.ones(len(values), bool)), stats.ks_2samp(reference, current, method="asymp")

    assert result == pytest.approx((expected.statistic, expected.pvalue, 0), rel=1e-9)


values = st.integers(-5, 5).map(float) | st.floats(-(2.0**20), 2.0**20, width=32)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(values, min_size=2, max_size=60), st.lists(values, min_size=2, max_size=60), st.integers(0, 2000))
def test_bucketed_ks_stays_within_its_bound(reference, current, extra):
    random = np.random.default_rng(extra)
    reference = [*reference, *random.lognormal(size=extra).round(extra % 5)]
    current = [*current, *random.lognormal(0.1, size=extra // 3).round(3)]

    result, exact = bucketed_ks(reference, current), stats.ks_2samp(reference, current, method="asymp").statistic

    assert result.statistic - 1e-9 <= exact <= result.statistic + result.bound + 1e-9
    assert result.bound <= 0.02 + 1 / len(reference)


def test_the_bound_is_one_percentile_for_a_continuous_column_and_zero_for_a_discrete_one():
    random = np.random.default_rng(0)
    assert bucketed_ks(random.normal(size=10_000), random.normal(size=10_000)).bound == pytest.approx(0.01)
    assert bucketed_ks(random.integers(9, size=1000), random.integers(9, size=1000)).bound == 0


def test_g_test_equals_scipy():
    expected = stats.chi2_contingency([[30, 970], [9, 91]], correction=False, lambda_="log-likelihood").pvalue
    assert g_test(*np.array([[30.0], [1000], [9], [100]]))[0] == pytest.approx(expected)


@pytest.mark.parametrize(("scaled", "level"), [(1.747, 0.05), (2.001, 0.01)])
def test_kuiper_matches_its_tabulated_critical_values(scaled, level):
    assert kuiper_pvalue(scaled / 10_000, 1e8) == pytest.approx(level, rel=0.01)


@pytest.mark.parametrize(
    ("pvalues", "cutoff"),
    [
        pytest.param([0.01, 0.02, 0.9], 0.02, id="steps-down"),
        pytest.param([0.02, 0.02, 0.02], -1, id="stops-at-the-first-failure"),
        pytest.param([], -1, id="nothing-tested"),
    ],
)
def test_holm(pvalues, cutoff):
    assert holm_cutoff(pvalues, 0.05) == cutoff
