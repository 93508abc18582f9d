"""Groups divergent columns by their cause, so that one filter in one model is one dispute. Loads no sqlglot."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from custodian_dagster.metrics import Difference, Fragment, Pattern
from custodian_dagster.metrics.doubts import Doubt, Weighed
from custodian_dagster.metrics.rows import MetricRow
from custodian_dagster.metrics.wording import with_sides

# Nobody names a metric after leaving these out, so one side may simply have forgotten.
_HOUSEKEEPING = re.compile(r"(?<![a-z])(deleted|tests?|livemode|fivetran|duplicates?)(?![a-z]|\w*\.)")
_CONDITION = re.compile(r"(?:WHEN|FILTER ?\(WHERE) (.*?)(?: THEN|\)$)")
_NAME = re.compile(r"\b[a-z_][\w.]*")


@dataclass(frozen=True)
class Dispute:
    rows: tuple[MetricRow, ...]
    """First the one that shows the cause most plainly."""
    cause: Difference
    """As the first row has it."""

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(row.metric for row in self.rows))

    @property
    def causes(self) -> list[Difference]:
        """The cause, and the first row's others: each side may have a condition of its own."""
        first = self.rows[0]
        others = (first.differences[at] for at in (first.weighed.causes if first.weighed else ()))
        return [*dict.fromkeys([self.cause, *others])]

    @property
    def seen_in(self) -> tuple[str, ...]:
        return self.rows[0].seen_in

    @property
    def columns(self) -> list[str]:
        """Where readers meet the rivals."""
        return [*dict.fromkeys(row.seen_in[-1] for row in self.rows)]


def _weighed(rows: Iterable[MetricRow]) -> list[tuple[MetricRow, Weighed]]:
    """A result that was stored before divergences were weighed has no doubts but that a difference is minor."""
    rows = list(rows)
    canonicals = {row.metric: row.place for row in rows if row.canonical}
    found = []
    for row in rows:
        if row.conflicts and row.weighed:
            found.append((row, row.weighed))
        elif row.conflicts and row.differences and not (row.declared or row.copy_of):
            causes = tuple(at for at, each in enumerate(row.differences) if not each.minor)
            seen_in = canonicals.get(row.metric, row.metric), row.place
            weighed = Weighed(None if causes else Doubt.MINOR, causes, seen_in)
            found.append((replace(row, weighed=weighed), weighed))
    return found


def set_aside(rows: Iterable[MetricRow]) -> list[tuple[MetricRow, Doubt]]:
    """The divergences of undeclared metrics that are probably no conflict."""
    return [(row, weighed.doubt) for row, weighed in _weighed(rows) if weighed.doubt]


def disputes(rows: Iterable[MetricRow]) -> list[Dispute]:
    """Among undeclared metrics, the likeliest first. Each conflict belongs to one, by its weightiest cause."""
    found = [(row, weighed) for row, weighed in _weighed(rows) if not weighed.doubt]
    found.sort(key=lambda item: -item[1].likelihood)
    merged: list[Dispute] = []
    for group in by_cause([[row.differences[at] for at in weighed.causes] for row, weighed in found]):
        dispute = Dispute(tuple(found[at][0] for at, _ in group), group[0][1])
        at = next((at for at, each in enumerate(merged) if _is_one_question(each, dispute)), None)
        if at is None:
            merged.append(dispute)
        else:
            merged[at] = Dispute((*merged[at].rows, *dispute.rows), merged[at].cause)
    return merged


def _is_one_question(one: Dispute, other: Dispute) -> bool:
    """Conditions on the same columns, in one metric or between the same two models, are settled together."""
    steps = {(each.cause.kind, each.cause.columns, each.cause.tested) for each in (one, other)}
    places = {frozenset(place.rpartition(".")[0] for place in each.seen_in) for each in (one, other)}
    return len(steps) == 1 and (len(places) == 1 or not set(one.metrics).isdisjoint(other.metrics))


def conditions_in(fragment: Fragment) -> tuple[str, ...]:
    """The tests inside an aggregate, or else the fragment itself."""
    return tuple(_CONDITION.findall(fragment.sql)) or (fragment.sql,)


def is_housekeeping(difference: Difference) -> bool:
    quoted = " ".join(side.sql for side in (difference.canonical, difference.candidate) if side)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", quoted).lower()
    return difference.pattern is Pattern.FILTER and bool(_HOUSEKEEPING.search(spaced))


def by_cause(pairs: Sequence[Sequence[Difference]]) -> list[list[tuple[int, Difference]]]:
    """For each cause, the position of each pair that has it, the pair with the fewest other differences first."""
    shared = Counter(key for differences in pairs for key in set(map(_identity, differences)))
    groups: dict[Hashable, list[tuple[int, Difference]]] = {}
    for at, differences in enumerate(pairs):
        # The engine lists the weightiest kind first. Of that kind, a rule of the business leads before one that
        # drops deleted rows, and then the cause that explains most.
        first = min(differences, key=_weight)
        alike = [each for each in differences if (_weight(each), each.pattern) == (_weight(first), first.pattern)]
        cause = max(alike, key=lambda each: (not is_housekeeping(each), shared[_identity(each)]))
        groups.setdefault(_identity(cause), []).append((at, cause))
    return [sorted(group, key=lambda item: (_weight(item[1]), len(pairs[item[0]]))) for group in groups.values()]


def _weight(difference: Difference) -> tuple[bool, bool, bool]:
    """The least is the best to lead with."""
    ours, theirs = difference.canonical, difference.candidate
    return difference.minor, bool(ours and theirs and ours.sql == theirs.sql), difference.needs_orphans


def _identity(difference: Difference) -> Hashable:
    """The same whichever side is canonical, and whichever column meets it."""
    sides = [side for side in (difference.canonical, difference.candidate) if side]
    if len(sides) == 1 and difference.pattern in (Pattern.FILTER, Pattern.TIME_WINDOW):
        # One condition is often written out inside each of a model's aggregates.
        return difference.pattern, sides[0].model, conditions_in(sides[0])
    if len(sides) == 1 or difference.pattern is Pattern.JOIN_GRAIN:
        return difference.pattern, frozenset(sides)
    shapes = {(side.model, _NAME.sub("", side.sql)) for side in sides}
    if difference.pattern is Pattern.AGGREGATION and len({shape for _, shape in shapes}) > 1:
        return difference.pattern, frozenset(shapes)  # One formula, repeated for the month and the quarter.
    said = sorted(with_sides(difference.summary, "", "").replace(",", " ").replace(".", " ").lower().split())
    return difference.pattern, frozenset(side.model for side in sides), tuple(said)
