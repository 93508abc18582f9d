"""Groups divergent columns by their cause, so that one filter in one model is one dispute. Loads no sqlglot."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from custodian_dagster.metrics import Difference, Pattern
from custodian_dagster.metrics.rows import MetricRow
from custodian_dagster.metrics.wording import with_sides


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


def disputes(rows: Iterable[MetricRow]) -> list[Dispute]:
    """Among undeclared metrics, the likeliest first. Each conflict belongs to one, by its weightiest difference."""
    rivals = [row for row in rows if not row.declared and row.conflicts and row.differences and not row.copy_of]
    rivals = sorted((row for row in rivals if not row.only_minor), key=lambda row: (row.is_variant, -row.likelihood))
    found = []
    for group in by_cause([row.differences for row in rivals]):
        ranked = sorted(group, key=lambda item: rivals[item[0]].is_variant)
        found.append(Dispute(tuple(rivals[at] for at, _ in ranked), ranked[0][1]))
    return found


def by_cause(pairs: Sequence[Sequence[Difference]]) -> list[list[tuple[int, Difference]]]:
    """For each cause, the position of each pair that has it, the pair with the fewest other differences first."""
    shared = Counter(key for differences in pairs for key in set(map(_identity, differences)))
    groups: dict[Hashable, list[tuple[int, Difference]]] = {}
    for at, differences in enumerate(pairs):
        # The engine lists the weightiest kind first. Of that kind, the cause that explains most is the one to fix.
        first = min(differences, key=_weight)
        alike = [each for each in differences if (_weight(each), each.pattern) == (_weight(first), first.pattern)]
        cause = max(alike, key=lambda each: shared[_identity(each)])
        groups.setdefault(_identity(cause), []).append((at, cause))
    return [sorted(group, key=lambda item: (_weight(item[1]), len(pairs[item[0]]))) for group in groups.values()]


def _weight(difference: Difference) -> tuple[bool, bool, bool]:
    """The least is the best to lead with."""
    ours, theirs = difference.canonical, difference.candidate
    return difference.minor, bool(ours and theirs and ours.sql == theirs.sql), difference.needs_orphans


def _identity(difference: Difference) -> Hashable:
    """The same whichever side is canonical, and whichever column meets it."""
    sides = [side for side in (difference.canonical, difference.candidate) if side]
    if len(sides) == 1 or difference.pattern is Pattern.JOIN_GRAIN:
        return difference.pattern, frozenset(sides)
    said = sorted(with_sides(difference.summary, "", "").replace(",", " ").replace(".", " ").lower().split())
    return difference.pattern, frozenset(side.model for side in sides), tuple(said)
