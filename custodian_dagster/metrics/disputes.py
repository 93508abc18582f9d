"""Groups divergent columns by their cause, so that one filter in one model is one dispute. Loads no sqlglot."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from custodian_dagster.metrics import Difference, Pattern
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
    def is_variant(self) -> bool:
        """Whether the models' names account for it, so that it is probably meant."""
        return self.rows[0].is_variant

    @property
    def needs_orphans(self) -> bool:
        """Whether it shows only on rows that have no match in another table, which most warehouses do not hold."""
        return self.cause.needs_orphans

    @property
    def doubt(self) -> str:
        """Why it is probably no conflict, if it is probably none."""
        if self.is_variant:
            return "The models' names suggest that it is meant."
        return "It shows only on rows whose link to another table is empty or broken." * self.needs_orphans


def disputes(rows: Iterable[MetricRow]) -> list[Dispute]:
    """Among undeclared metrics, the likeliest first. Each conflict belongs to one, by its weightiest difference."""
    rivals = [row for row in rows if not row.declared and row.conflicts and row.differences and not row.copy_of]
    rivals = sorted((row for row in rivals if not row.only_minor), key=lambda row: (row.is_variant, -row.likelihood))
    found = []
    for group in by_cause([row.differences for row in rivals]):
        ranked = sorted(group, key=lambda item: rivals[item[0]].is_variant)
        found.append(Dispute(tuple(rivals[at] for at, _ in ranked), ranked[0][1]))
    return sorted(found, key=lambda each: bool(each.doubt))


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
        return difference.pattern, sides[0].model, tuple(_CONDITION.findall(sides[0].sql)) or sides[0].sql
    if len(sides) == 1 or difference.pattern is Pattern.JOIN_GRAIN:
        return difference.pattern, frozenset(sides)
    shapes = {(side.model, _NAME.sub("", side.sql)) for side in sides}
    if difference.pattern is Pattern.AGGREGATION and len({shape for _, shape in shapes}) > 1:
        return difference.pattern, frozenset(shapes)  # One formula, repeated for the month and the quarter.
    said = sorted(with_sides(difference.summary, "", "").replace(",", " ").replace(".", " ").lower().split())
    return difference.pattern, frozenset(side.model for side in sides), tuple(said)
