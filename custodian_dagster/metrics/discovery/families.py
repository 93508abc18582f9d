"""Groups each aggregated column with the copies and roll-ups of it further downstream."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from custodian_dagster.metrics.discovery.names import could_be_a_measure, tells_a_time
from custodian_dagster.metrics.discovery.shares import Shares
from custodian_dagster.metrics.discovery.subjects import Subject, Subjects, counts_rows
from custodian_dagster.metrics.engine import ColumnFacts, ColumnRef
from custodian_dagster.metrics.sources.library import Library

_MEASURING = {"count", "count_distinct", "sum", "avg", "median"}

Lineage = tuple[frozenset[tuple[str, str]], tuple[str, ...]]


@dataclass(eq=False)
class Family:
    """One definition, and every column that carries it."""

    root: ColumnFacts
    columns: list[ColumnRef] = field(default_factory=list)
    """The root first, and each copy after its origin."""

    @cached_property
    def models(self) -> frozenset[str]:
        return frozenset(column.model for column in self.columns)

    @cached_property
    def tables(self) -> frozenset[str]:
        return self.root.tables

    @property
    def counts(self) -> bool:
        return counts_rows(self.root)


def lineage_of(facts: ColumnFacts) -> Lineage:
    """Equal for the same aggregate of the same table columns. A row-level amount stands for its sum."""
    return facts.base_columns, facts.aggregates or ("sum",)


class Families:
    def __init__(self, library: Library) -> None:
        self.facts: dict[ColumnRef, ColumnFacts] = {}
        for model in library.assets:
            for column in library.project.columns(model):
                facts = library.project.column(model, column)
                if facts.kind in ("number", "unknown"):
                    self.facts[ColumnRef(model, column)] = facts
        self.of: dict[ColumnRef, Family] = {}
        for ref, facts in self.facts.items():
            if facts.is_measure:
                self._adopt(ref)
        self.measures = [family for family in dict.fromkeys(self.of.values()) if is_a_metric(family.root)]
        self.subject = Subjects(table for facts in self.facts.values() for table, _ in facts.base_columns).of
        self.is_a_share = Shares(library, self.facts).holds
        self.by_subject: dict[Subject, list[Family]] = defaultdict(list)
        for family in self.measures:
            if family.root.base_columns and not family.root.windowed:
                self.by_subject[self.subject(family.root)].append(family)
        self._cuts = Counter((family.root.ref.model, lineage_of(family.root)) for family in self.measures)

    def origin(self, ref: ColumnRef) -> ColumnRef | None:
        """The aggregated column that this one copies or rolls up."""
        origin = self.facts[ref].origin if ref in self.facts else None
        return origin if origin in self.facts and self.facts[origin].is_measure else None

    def is_one_cut_of_several(self, family: Family) -> bool:
        """Its model aggregates the same column in several ways, so its name is there to tell them apart."""
        return self._cuts[family.root.ref.model, lineage_of(family.root)] > 1

    def _adopt(self, ref: ColumnRef) -> None:
        chain = [ref]
        while chain[-1] not in self.of and (origin := self.origin(chain[-1])) and origin not in chain:
            chain.append(origin)
        family = self.of.get(chain[-1]) or Family(self.facts[chain[-1]])
        for column in reversed(chain):
            if column not in self.of:
                self.of[column] = family
                family.columns.append(column)


def is_a_metric(root: ColumnFacts) -> bool:
    # MIN and MAX mostly pick a date, a flag or an attribute.
    measured = not _MEASURING.isdisjoint(root.aggregates) or (root.kind == "number" and not root.windowed)
    return measured and could_be_a_measure(root.ref.column)


def is_an_attribute(root: ColumnFacts) -> bool:
    """A year or an age that is worked out from a first or last date describes a row, and adds up to nothing."""
    return _MEASURING.isdisjoint(root.aggregates) and tells_a_time(root.ref.column)
