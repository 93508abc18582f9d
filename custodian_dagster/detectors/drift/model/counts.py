"""What leaves the warehouse for a drift monitor: rows counted by day and bucket."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from custodian_dagster.detectors.drift.model.verdicts import FeatureKind

Floats = NDArray[np.float64]

PERCENTILES = 100
TOP_CATEGORIES = 50
PROMINENT_ONE_IN = 25
"""A rarer category is counted apart too, if it comes back on some day as one in so many of its values."""
LONGEST_LABEL = 256
MIN_LABEL_ROWS = 5
"""A rarer value is counted but never named, which keeps identifiers in the warehouse."""
BELOW_ZERO = -1e-300
# Numbers that agree to 12 digits share a bucket, so neither rounding noise nor an engine's parser moves a tie.
_TOLERANCE = 1e-12


def bucket_edges(percentiles: Sequence[float]) -> tuple[float, ...]:
    """Upper bounds, included, from the reference's sorted percentiles. Both end buckets are open.

    The minimum, zero and each repeated value get a bucket to themselves: otherwise a fall from a constant would
    be invisible, and signs could not be read from the buckets.
    """
    alone = {value for value, following in pairwise(percentiles) if value == following}
    alone.update(percentiles if len(percentiles) <= PERCENTILES else percentiles[:1])
    edges = {BELOW_ZERO, 0.0}
    edges.update(value + abs(value) * _TOLERANCE for value in percentiles)
    edges.update(value - abs(value) * _TOLERANCE for value in alone)
    return tuple(sorted(edge for edge in edges if np.isfinite(edge)))


def coarse_buckets(edges: Sequence[float]) -> NDArray[np.bool_]:
    """For each bucket, whether it passes for one value although it spans several whole numbers."""
    is_wide: NDArray[np.bool_] = np.abs(np.append(edges, 0)) * 2 * _TOLERANCE >= 1
    return single_valued(edges) & is_wide


def single_valued(edges: Sequence[float]) -> NDArray[np.bool_]:
    """For each bucket, whether it holds one value only."""
    bounds = np.asarray(edges)
    narrow = bounds[1:] - 2.5 * _TOLERANCE * np.abs(bounds[1:]) + BELOW_ZERO <= bounds[:-1]
    return np.concatenate([[False], narrow, [False]])


@dataclass(frozen=True, slots=True, eq=False)
class Tallies:
    """One column's counts. Each array has a row for each period, oldest first."""

    buckets: Floats
    missing: Floats
    """NULL, NaN and infinity."""
    constant: Floats
    """1 where all the period's values are the same."""
    novel: Floats
    """Rows with a category that no earlier period has."""
    log_sum: Floats
    """Of ln|x| over the values that are not zero."""
    log_squares: Floats

    @classmethod
    def zeros(cls, periods: int, buckets: int) -> "Tallies":
        return cls(np.zeros((periods, buckets)), *np.zeros((5, periods)))

    def _arrays(self) -> list[Floats]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self.missing)

    def __getitem__(self, periods: slice | NDArray[Any]) -> "Tallies":
        return Tallies(*(array[periods] for array in self._arrays()))

    def __sub__(self, other: "Tallies") -> "Tallies":
        return Tallies(*(mine - theirs for mine, theirs in zip(self._arrays(), other._arrays(), strict=True)))

    def pooled(self) -> "Tallies":
        return Tallies(*(array.sum(axis=0, keepdims=True) for array in self._arrays()))

    @property
    def present(self) -> Floats:
        return np.asarray(self.buckets.sum(axis=1))

    @property
    def rows(self) -> Floats:
        return self.present + self.missing


@dataclass(frozen=True, slots=True, eq=False)
class ColumnCounts:
    column: str
    kind: FeatureKind
    history: Tallies
    """The earlier days. They show how much the column moves by itself and, pooled, they are the reference."""
    current: Tallies
    separate_reference: Tallies | None = None
    """Other data, such as a training table, to compare with in place of the pooled history."""
    days: tuple[date, ...] = ()
    """The day of each period of `history`, then of `current`."""
    edges: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()
    """The reference's commonest categories. One more bucket follows for all the others."""
    new_labels: tuple[str, ...] = ()
    """The commonest of the current day's new categories."""
    is_blurred: bool = False
    """Whether many of its numbers differ only in digits that the buckets do not tell apart."""
