"""What the engine answers. Plain data, free of sqlglot."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from custodian_dagster.model.text import some_of


class Verdict(StrEnum):
    CONFORMING = "CONFORMING"
    DIVERGENT = "DIVERGENT"
    UNKNOWN = "UNKNOWN"


class Pattern(StrEnum):
    FILTER = "filter"
    TIME_WINDOW = "time_window"
    JOIN_GRAIN = "join_grain"
    AGGREGATION = "aggregation"
    SOURCE_TABLE = "source_table"


class Kind(StrEnum):
    """The step that differs, in the order in which a reader should meet them."""

    FAN_OUT = "fan_out"
    SOURCE = "source"
    FUNCTION = "function"
    PREDICATE = "predicate"
    ARGUMENT = "argument"
    MERGE = "merge"
    JOIN = "join"
    SPINE = "spine"


@dataclass(frozen=True, order=True)
class ColumnRef:
    model: str
    column: str

    def __str__(self) -> str:
        return f"{self.model}.{self.column}"


@dataclass(frozen=True)
class Fragment:
    """A piece of SQL and the model in which it is written."""

    sql: str
    model: str


@dataclass(frozen=True)
class Difference:
    """One cause of a divergence. A side without such a step has no fragment."""

    pattern: Pattern
    summary: str
    canonical: Fragment | None
    candidate: Fragment | None
    minor: bool = False
    needs_orphans: bool = field(default=False, compare=False)
    """It shows only on rows whose link to another table is NULL or has no match."""
    tested: tuple[str, ...] = field(default=(), compare=False)
    """The tables on which it depends whether a row is kept, or how often."""
    kind: Kind = field(default=Kind.ARGUMENT, compare=False)
    columns: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """The tables and columns that the step reads."""
    only_nulls: bool = field(default=False, compare=False)
    """The step asks no more than whether those columns are NULL."""
    on_groups: bool = field(default=False, compare=False)
    """It tests an aggregate or a rank, as HAVING and LIMIT do."""


@dataclass(frozen=True)
class Unknown:
    """Something that the SQL and keys leave open, and the fact that would settle it."""

    reason: str
    settled_by: str
    model: str | None = None


class FactKind(StrEnum):
    UNIQUE = "unique"
    NOT_NULL = "not_null"
    REFERENCE = "reference"
    ACCEPTED_VALUES = "accepted_values"


@dataclass(frozen=True, order=True)
class Fact:
    """What a project asserts of every row of a model or table. A NULL breaks no reference and no accepted values."""

    kind: FactKind
    relation: str
    columns: tuple[str, ...]
    parent: str = ""
    parent_columns: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    """Each as text, which the column's type reads."""

    def __str__(self) -> str:
        subject = _columns_text(self.relation, self.columns)
        if self.kind is FactKind.REFERENCE:
            return f"{subject} refers to {_columns_text(self.parent, self.parent_columns)}"
        if self.kind is FactKind.ACCEPTED_VALUES:
            return f"{subject} is one of {some_of(list(self.values), 6)}"
        return f"{subject} is {'unique' if self.kind is FactKind.UNIQUE else 'never NULL'}"


def _columns_text(relation: str, columns: tuple[str, ...]) -> str:
    return f"{relation}.{columns[0]}" if len(columns) == 1 else f"{relation} ({', '.join(columns)})"


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    patterns: tuple[Pattern, ...] = ()
    differences: tuple[Difference, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    facts: tuple[Fact, ...] = ()
    """Those without which the answer would be another."""

    @property
    def reason(self) -> str | None:
        return self.unknowns[0].reason if self.unknowns else None

    @property
    def settled_by(self) -> str | None:
        return self.unknowns[0].settled_by if self.unknowns else None

    @property
    def only_minor(self) -> bool:
        return self.verdict is Verdict.DIVERGENT and all(difference.minor for difference in self.differences)


@dataclass(frozen=True)
class ColumnFacts:
    """Where an output column's value comes from."""

    ref: ColumnRef
    is_measure: bool
    kind: str
    base_columns: frozenset[tuple[str, str]]
    aggregates: tuple[str, ...]
    windowed: bool
    origin: ColumnRef | None
    """The nearest upstream column of which this is a copy or a valid roll-up."""
    find_expression: Callable[[], Fragment] = field(repr=False, compare=False)
    find_fingerprint: Callable[[], str] = field(repr=False, compare=False)

    @property
    def tables(self) -> frozenset[str]:
        return frozenset(table for table, _ in self.base_columns)

    @property
    def expression(self) -> Fragment:
        return self.find_expression()

    @property
    def fingerprint(self) -> str:
        """A digest of the normal form, which formatting, aliases and grouping do not change."""
        return self.find_fingerprint()
