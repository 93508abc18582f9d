"""What a person looks at after an alarm: the bars of the picture, and the values that moved."""

import numpy as np

from custodian_dagster.detectors.drift.model.counts import Floats, single_valued
from custodian_dagster.detectors.drift.model.verdicts import Bar, FeatureKind
from custodian_dagster.detectors.drift.rules.checks import Comparison, percent
from custodian_dagster.detectors.drift.rules.statistics import quantile_starts, shares
from custodian_dagster.model.text import one_line, shorten

_MOST_CATEGORY_BARS = 10
_Part = tuple[str, float, float]


def _number(value: float) -> str:
    rounded = float(f"{value:.3g}") if abs(value) < 100 else round(value)
    return "0" if abs(value) < 1e-290 else f"{rounded:,.10g}"


def _range(edges: tuple[float, ...], first: int, last: int) -> str:
    """Names the buckets from `first` to `last`."""
    alone = [*single_valued(edges), False]
    if first == last and alone[first]:
        return _number(edges[first])
    if last == len(edges):
        return f"> {_number(edges[first - 1])}" if first else "any"
    if first == 0:
        return f"{'<' if alone[last + 1] else '≤'} {_number(edges[last])}"
    return f"{_number(edges[first - 1])} to {_number(edges[last])}"


def _number_parts(pair: Comparison) -> list[_Part]:
    """The reference's deciles, cut at zero, with what lies outside its range set apart."""
    before, after = pair.reference.buckets[0], pair.current.buckets[0]
    filled = np.flatnonzero(before)
    outside = [start for start in (filled[0], filled[-1] + 1) if start < len(before)] if len(filled) else []
    zero = pair.counts.edges.index(0.0)
    signs = [zero, zero + 1] if (before + after)[:zero].any() and (before + after)[zero:].any() else []
    starts = sorted({*quantile_starts(before, 10), *outside, *signs})
    return [
        (
            f"range {index + 1}" if pair.options.mask_values else _range(pair.counts.edges, first, end - 1),
            before[first:end].sum(),
            after[first:end].sum(),
        )
        for index, (first, end) in enumerate(zip(starts, [*starts[1:], len(before)], strict=True))
    ]


def _category_parts(pair: Comparison) -> list[_Part]:
    """The categories that moved most, commonest first."""
    before, after = pair.reference.buckets[0], pair.current.buckets[0]
    change = np.abs(shares(after) - shares(before))[:-1]
    shown = sorted(np.argsort(-change, kind="stable")[:_MOST_CATEGORY_BARS])
    parts = [
        (
            f"category {index + 1}" if pair.options.mask_values else pair.counts.labels[index],
            before[index],
            after[index],
        )
        for index in shown
    ]
    return [*parts, ("(others)", before.sum() - before[shown].sum(), after.sum() - after[shown].sum())]


def bars(pair: Comparison) -> tuple[Bar, ...]:
    parts = _number_parts(pair) if pair.counts.kind is FeatureKind.NUMBER else _category_parts(pair)
    parts.append(("(missing)", pair.reference.missing[0], pair.current.missing[0]))
    reference_rows, current_rows = pair.reference.rows[0], pair.current.rows[0]
    return tuple(
        Bar(shorten(one_line(label), 60) or "(empty)", float(before / reference_rows), float(after / current_rows))
        for label, before, after in parts
        if before or after
    )


def _median(edges: tuple[float, ...], buckets: Floats, reference: Floats) -> str:
    """Outside the reference's range the buckets are wide, so only a limit is known."""
    middle = int(np.searchsorted(np.cumsum(buckets), buckets.sum() / 2))
    if reference[middle] and middle < len(edges):
        return f"about {_number(edges[middle])}"
    return _range(edges, middle, middle)


def moved_values(pair: Comparison) -> str:
    counts, before, after = pair.counts, pair.reference.buckets[0], pair.current.buckets[0]
    if pair.options.mask_values or counts.kind is FeatureKind.OPAQUE or not pair.has_enough_values:
        return ""
    if counts.kind is FeatureKind.NUMBER:
        return f"median was {_median(counts.edges, before, before)}, is {_median(counts.edges, after, before)}"
    change = np.abs(shares(after) - shares(before))[:-1]
    notes = [f"new: {', '.join(_quoted(label) for label in counts.new_labels)}"] if counts.new_labels else []
    notes += [
        f"{_quoted(counts.labels[index])} {percent(shares(before)[index])} to {percent(shares(after)[index])}"
        for index in np.argsort(-change, kind="stable")[:3]
        if change[index] >= 0.02
    ]
    return "; ".join(notes)


def _quoted(label: str) -> str:
    return f'"{shorten(one_line(label), 40)}"'
