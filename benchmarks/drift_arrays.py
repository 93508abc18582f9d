"""Drift counts from arrays in memory: quick enough for simulations, and a second opinion on the SQL in tests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from custodian_dagster.detectors.drift.model.counts import (
    MIN_LABEL_ROWS,
    PERCENTILES,
    PROMINENT_ONE_IN,
    TOP_CATEGORIES,
    ColumnCounts,
    Tallies,
    bucket_edges,
)
from custodian_dagster.detectors.drift.model.verdicts import FeatureKind

Days = Sequence[np.ndarray]


def count_days(name: str, days: Days) -> ColumnCounts:
    """The counts of one column from an array for each day, the judged day last. Floats are numbers."""
    if all(np.asarray(day).dtype.kind == "f" for day in days):
        return _count_numbers(name, days)
    return _count_categories(name, days)


def _count_numbers(name: str, days: Days) -> ColumnCounts:
    finite = [np.sort(day[np.isfinite(day)]) for day in days]
    reference = np.sort(np.concatenate([np.empty(0), *finite[:-1]]))
    ranks = np.unique(np.maximum(-(-np.arange(PERCENTILES + 1) * len(reference) // PERCENTILES), 1))
    edges = bucket_edges(reference[ranks - 1].tolist() if len(reference) else [])
    bounds = np.array([-np.inf, *edges, np.inf])
    tallies = Tallies.zeros(len(days), len(edges) + 1)
    for index, values in enumerate(finite):
        logs = np.log(np.abs(values[values != 0]))
        up_to = values.searchsorted(bounds, side="right")
        tallies.buckets[index] = up_to[1:] - up_to[:-1]
        tallies.missing[index] = len(days[index]) - len(values)
        tallies.constant[index] = len(values) > 0 and values[0] == values[-1]
        tallies.log_sum[index], tallies.log_squares[index] = logs.sum(), logs @ logs
    return ColumnCounts(name, FeatureKind.NUMBER, tallies[:-1], tallies[-1:], edges=edges)


def _count_categories(name: str, days: Days) -> ColumnCounts:
    codes, values = pd.factorize(np.concatenate([np.asarray(day, dtype=object) for day in days]), sort=True)
    by_day = np.split(codes + 1, np.cumsum([len(day) for day in days])[:-1])
    table = np.array([np.bincount(day, minlength=len(values) + 1) for day in by_day])
    missing, table = table[:, 0], table[:, 1:]
    in_reference = table[:-1].sum(axis=0)
    is_large = (table >= MIN_LABEL_ROWS) & (table * PROMINENT_ONE_IN >= table.sum(axis=1, keepdims=True))
    prominent = (is_large & (table.cumsum(axis=0) > table)).any(axis=0)
    ranked = np.argsort(-in_reference, kind="stable")
    is_common = (np.arange(len(ranked)) < TOP_CATEGORIES) & (in_reference[ranked] >= MIN_LABEL_ROWS)
    top = ranked[is_common | prominent[ranked]]
    tallies = Tallies.zeros(len(days), len(top) + 1)
    tallies.buckets[:, :-1] = table[:, top]
    tallies.buckets[:, -1] = table.sum(axis=1) - table[:, top].sum(axis=1)
    tallies.missing[:] = missing
    tallies.constant[:] = np.count_nonzero(table, axis=1) == 1
    tallies.novel[:] = (table * (table.cumsum(axis=0) == table)).sum(axis=1)
    return ColumnCounts(name, FeatureKind.CATEGORY, tallies[:-1], tallies[-1:], labels=tuple(values[top]))
