"""Two-sample statistics on bucket counts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from custodian_dagster.detectors.drift.model.counts import Floats


class KsResult(NamedTuple):
    statistic: float
    pvalue: float
    bound: float
    """The statistic of the raw values lies between `statistic` and `statistic + bound`."""


def share(part: Floats, whole: Floats) -> Floats:
    """Zero where the whole is empty."""
    return part / np.maximum(whole, 1)


def shares(buckets: Floats) -> Floats:
    return share(buckets, buckets.sum(axis=-1, keepdims=True))


def psi(reference: Floats, current: Floats) -> float:
    """The population stability index. If a bin is empty on one side, every bin gets half a count to keep it finite."""
    used = (reference + current) > 0
    reference, current = reference[used], current[used]
    padding = 0.0 if reference.all() and current.all() else 0.5
    expected, actual = shares(reference + padding), shares(current + padding)
    return float(np.sum(special.rel_entr(actual, expected) + special.rel_entr(expected, actual)))


def quantile_starts(reference: Floats, groups: int) -> NDArray[np.intp]:
    """The first bucket of each of about `groups` equally filled groups. A bucket that fills a group stands alone."""
    total = reference.sum()
    last = np.searchsorted(np.cumsum(reference) * groups, np.arange(1, groups) * total)
    heavy = np.flatnonzero(reference * groups >= total)
    starts = np.unique(np.concatenate([[0], last + 1, heavy, heavy + 1]))
    return starts[starts < len(reference)]


def cdf_gaps(reference: Floats, current: Floats) -> tuple[Floats, Floats]:
    """How far the current distribution function rises above the reference's, and how far it falls below."""
    gap = np.cumsum(shares(current) - shares(reference), axis=-1)
    return gap.max(axis=-1).clip(0, 1), (-gap).max(axis=-1).clip(0, 1)


def ks_test(reference: Floats, current: Floats, single_valued: NDArray[np.bool_]) -> KsResult:
    """Kolmogorov-Smirnov at the bucket edges, with the p-value of `scipy.stats.ks_2samp(method="asymp")`."""
    statistic = float(max(cdf_gaps(reference, current)))
    size = max(1, round(effective_size(reference.sum(), current.sum())))
    hidden = np.minimum(shares(reference), shares(current))[~single_valued]
    return KsResult(statistic, float(stats.kstwo.sf(statistic, size)), float(hidden.max(initial=0)))


def effective_size(first: float, second: float) -> float:
    return float(first * second / (first + second))


def kuiper_pvalue(statistic: float, size: float) -> float:
    """Kuiper's asymptotic series with Stephens' correction for small samples, which scipy lacks."""
    scaled = statistic * (size**0.5 + 0.155 + 0.24 / size**0.5)
    if scaled < 0.4:
        return 1.0
    terms = (np.arange(1, 21) * scaled) ** 2
    return float(np.clip(2 * np.sum((4 * terms - 1) * np.exp(-2 * terms)), 0, 1))


def g_test(hits_a: Floats, rows_a: Floats, hits_b: Floats, rows_b: Floats) -> Floats:
    """P-values of 2x2 likelihood-ratio tests that two shares are equal, element by element."""
    rate = share(hits_a + hits_b, rows_a + rows_b)
    statistic = 2 * sum(
        special.rel_entr(hits, rows * rate) + special.rel_entr(rows - hits, rows * (1 - rate))
        for hits, rows in ((hits_a, rows_a), (hits_b, rows_b))
    )
    return np.asarray(special.chdtrc(1, np.maximum(statistic, 0)))


def z_test(difference: float, variance: float) -> float:
    if variance <= 0:
        return float(abs(difference) < 1e-9)
    return float(2 * special.ndtr(-abs(difference) / variance**0.5))


def holm_cutoff(pvalues: list[float], alpha: float) -> float:
    """Holm's step-down procedure rejects exactly the p-values up to this one. Negative if it rejects none."""
    cutoff = -1.0
    for rank, pvalue in enumerate(sorted(pvalues)):
        if pvalue > alpha / (len(pvalues) - rank):
            break
        cutoff = pvalue
    return cutoff
