"""A column as its reader meets it: under a name, in a model, broken down by something."""

from functools import cached_property

from custodian_dagster.metrics.discovery.families import Families
from custodian_dagster.metrics.discovery.names import common_words, read_name, words
from custodian_dagster.metrics.discovery.subjects import counts_rows, is_a_link, model_words, table_words
from custodian_dagster.metrics.engine import ColumnRef
from custodian_dagster.metrics.engine.tracing.breakdowns import Breakdown
from custodian_dagster.metrics.sources.library import Library

_PLACEHOLDERS = {"amount", "metric", "value", "row", "record"}


class Claim:
    def __init__(self, library: Library, families: Families, ref: ColumnRef) -> None:
        self._library = library
        self.ref, self.facts, self.name = ref, families.facts[ref], read_name(ref.column)
        self.tables = self.facts.tables
        self.subject = families.subject(self.facts)
        self.counts = counts_rows(self.facts) and len(self.facts.base_columns) == 1
        self.is_published = library.is_final(ref.model)

    @property
    def is_a_total(self) -> bool:
        """As against a running figure, or an attribute that MIN or MAX picks."""
        return not self.facts.windowed and not {*self.facts.aggregates} <= {"min", "max", "any_value"}

    @property
    def amounts(self) -> set[tuple[str, str]]:
        """The table columns that it measures, without those that only stand for a row."""
        return {(table, name) for table, name in self.facts.base_columns if name != "*" and not is_a_link(name)}

    @cached_property
    def model_words(self) -> frozenset[str]:
        return model_words(self._library, self.ref)

    @cached_property
    def breakdown(self) -> Breakdown:
        return self._library.project.breakdown(self.ref)

    @cached_property
    def _entities(self) -> set[tuple[str, ...]]:
        """The things of which it has a row each, or a row each per something else."""
        links = [(table, words(column)) for table, column in self.breakdown.by if is_a_link(column)]
        return {tuple(said[-2:-1]) or table_words(table)[-1:] for table, said in links}

    @cached_property
    def breakdown_words(self) -> set[str]:
        return {word for name in set().union(*self.breakdown.by) for word in table_words(name)}

    def is_read_from(self, relation: str) -> bool:
        """A table or a model: past a limit, a pair is compared with its shared models taken as tables."""
        return relation in self.tables or relation in {ref.model for ref in self._library.project.made_from(self.ref)}

    def has_a_row_for_each_of(self, table: str) -> bool:
        return table_words(table)[-1:] in self._entities

    def is_broken_down_by(self, table: str, column: str) -> bool:
        """By the column, or by the thing that it describes: a row for each order settles the order's status."""
        return (table, column) in self.breakdown.by or self.has_a_row_for_each_of(table)

    def says_the_same_as(self, other: "Claim") -> bool:
        """Words that only tell a side's grain, or what both add up, claim nothing."""
        shared = self.facts.base_columns & other.facts.base_columns
        measured = {word for table, column in shared for word in (*table_words(table), *words(column))}
        ours, theirs = (common_words(each.name.key) for each in (self, other))
        idle = common_words(measured) | self.model_words & ours | other.model_words & theirs
        is_specific = bool(common_words(self.name.specific) & common_words(other.name.specific))
        # `total_quantity` means little, until both add up one column under it.
        is_same = ours == theirs and self.subject == other.subject and not ours <= _PLACEHOLDERS
        return is_same or (is_specific and (ours ^ theirs) <= idle)
