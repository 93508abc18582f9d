"""Runs the counting queries for a batch of columns and turns their rows into tallies."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from custodian_dagster.detectors.drift.measure import sql
from custodian_dagster.detectors.drift.measure.periods import Periods
from custodian_dagster.detectors.drift.model.counts import Tallies, bucket_edges, coarse_buckets, single_valued
from custodian_dagster.warehouse.connection import Row
from custodian_dagster.warehouse.sql_parts import fill

EXACT_UP_TO_ROWS = 100_000
_SAMPLE_ROWS = 25_000
_HASHED_COLUMNS = 8
_NOTABLE_SHARE = 0.08


class Categories(NamedTuple):
    tallies: Tallies
    labels: tuple[str, ...]
    new_labels: tuple[str, ...] = ()


def count_rows(periods: Periods, first: int) -> int:
    """How many rows the first so many periods have."""
    rows = periods.relation.warehouse.run(sql.row_counts(periods.rows([], periods=first)))
    return sum(int(count) for _, count in rows)


def has_values(periods: Periods, value: exp.Expr) -> bool:
    present = periods.rows([], only=value.is_(exp.null()).not_())
    return bool(periods.relation.warehouse.run(sql.row_counts(present)))


def find_edges(periods: Periods, features: Sequence[exp.Expr], first: int, rows: int) -> list[tuple[float, ...]]:
    """Each feature's edges, from the first so many periods. The counts are exact even where the edges are sampled."""
    warehouse = periods.relation.warehouse

    def percentiles(only: exp.Expr | None) -> tuple[list[tuple[float, ...]], int]:
        if only and warehouse.dialect == "duckdb":
            selected = periods.rows(features, only=only, periods=first)
            sampled, *lists = warehouse.run(sql.percentile_lists(selected, len(features)))[0]
            return [bucket_edges(each or []) for each in lists], sampled
        # One more feature, which is never missing, counts the sampled rows.
        selected = periods.rows([*features, exp.cast(exp.Literal.number(0), "double")], only=only, periods=first)
        values, sampled = defaultdict(list), 0
        for slot, value, total in warehouse.run(sql.percentiles(selected, len(features) + 1)):
            values[slot].append(float(value))
            sampled = total
        return [bucket_edges(values[slot]) for slot in range(len(features))], sampled

    time = [periods.time_column.expression()] if periods.time_column else []
    one_in = rows // _SAMPLE_ROWS
    sample = sql.sample_condition([*time, *features[:_HASHED_COLUMNS]], one_in, warehouse.dialect)
    if rows > EXACT_UP_TO_ROWS and sample:
        edges, sampled = percentiles(sample)
        # Equal rows are sampled together. A sample far from its expected size shows that there are many.
        if abs(sampled * one_in - rows) < 0.05 * rows:
            return edges
    return percentiles(None)[0] if rows else [bucket_edges([]) for _ in features]


def count_numbers(periods: Periods, features: Sequence[exp.Expr], edges: Sequence[Sequence[float]]) -> list[Tallies]:
    warehouse, selected = periods.relation.warehouse, periods.rows(features)
    tallies = [Tallies.zeros(len(periods), len(limits) + 1) for limits in edges]
    if warehouse.dialect != "duckdb":
        return _fill_buckets(tallies, warehouse.run(sql.number_counts(selected, edges, warehouse.dialect)))
    for period, rows, *cells in warehouse.run(sql.number_histograms(selected, edges)):
        for slot, tally in enumerate(tallies):
            histogram, log_sum, log_squares = (cell or 0 for cell in cells[3 * slot : 3 * slot + 3])
            # The bucket above the last edge is listed only when it has rows.
            tally.buckets[period, : np.size(histogram)] = histogram
            tally.missing[period] = rows - np.sum(histogram)
            tally.log_sum[period], tally.log_squares[period] = log_sum, log_squares
            tally.constant[period] = np.count_nonzero(histogram) == 1
    # A day that fills one wide bucket may or may not be constant. That is rare, and worth a second look.
    doubtful = [
        slot
        for slot, tally in enumerate(tallies)
        if tally.buckets[tally.constant > 0][:, ~single_valued(edges[slot])].any()
    ]
    if doubtful:
        query = sql.sameness(periods.rows([features[slot] for slot in doubtful]), len(doubtful))
        for period, *same in warehouse.run(query):
            for slot, is_constant in zip(doubtful, same, strict=True):
                tallies[slot].constant[period] = bool(is_constant)
    return tallies


def is_blurred(periods: Periods, exact: exp.Expr, feature: exp.Expr, edges: Sequence[float], tallies: Tallies) -> bool:
    """Whether a well filled bucket takes several long numbers for one. Only numbers of 12 digits cost a query."""
    rows = tallies.buckets.sum(axis=0)
    doubtful = np.flatnonzero(coarse_buckets(edges) & (rows > _NOTABLE_SHARE * rows.sum())).tolist()
    within = [
        fill("CASE WHEN :x > :low AND :x <= :high THEN :exact END", x=feature, exact=exact, low=low, high=high)
        for low, high in ((sql.double(edges[bucket - 1]), sql.double(edges[bucket])) for bucket in doubtful)
    ]
    return bool(within) and any(periods.relation.warehouse.run(sql.spreads(periods.rows(within), len(within)))[0])


def _fill_buckets(tallies: list[Tallies], rows: list[Row]) -> list[Tallies]:
    varied = np.zeros((len(tallies), len(tallies[0])), dtype=bool)
    for slot, period, bucket, count, differs, log_sum, log_squares in rows:
        tally = tallies[slot]
        if bucket is None:
            tally.missing[period] = count
            continue
        tally.buckets[period, int(bucket)] = count
        tally.log_sum[period] += float(log_sum or 0)
        tally.log_squares[period] += float(log_squares or 0)
        varied[slot, period] |= bool(differs)
    for slot, tally in enumerate(tallies):
        tally.constant[:] = (np.count_nonzero(tally.buckets, axis=1) == 1) & ~varied[slot]
    return tallies


def count_categories(periods: Periods, features: Sequence[exp.Expr], first: int) -> list[Categories]:
    """The labels are the commonest values of the first so many periods."""
    warehouse = periods.relation.warehouse
    by_slot = defaultdict(list)
    for slot, *row in warehouse.run(
        sql.category_counts(periods.rows(features), len(features), first, warehouse.dialect)
    ):
        by_slot[slot].append(row)
    return [_categories(by_slot[slot], len(periods)) for slot in range(len(features))]


def _categories(rows: list[list[Any]], periods: int) -> Categories:
    ranked = sorted({(place, label, bool(known)) for _, _, _, label, place, known, _, _ in rows if label is not None})
    labels = tuple(label for _, label, known in ranked if known)
    buckets = {label: index for index, label in enumerate(labels)}
    tallies, distinct = Tallies.zeros(periods, len(labels) + 1), np.zeros(periods)
    for period, missing, novel, label, _, _, count, values in rows:
        if missing:
            tallies.missing[period] += int(count)
            continue
        tallies.buckets[period, buckets.get(label, -1)] += int(count)
        tallies.novel[period] += int(count) * novel
        distinct[period] += values
    tallies.constant[:] = distinct == 1
    return Categories(tallies, labels, tuple(label for _, label, known in ranked if not known))


def count_known_categories(
    periods: Periods, features: Sequence[exp.Expr], labels: Sequence[Sequence[str]]
) -> list[Tallies]:
    tallies = [Tallies.zeros(len(periods), len(known) + 1) for known in labels]
    query = sql.known_category_counts(periods.rows(features), labels)
    return _fill_buckets(tallies, periods.relation.warehouse.run(query))
