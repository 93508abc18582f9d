"""A model's SQL as a graph of relational steps. Steps point at their inputs, so upstream models are never copied."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from itertools import count
from typing import NamedTuple, Protocol

from custodian_dagster.metrics.engine.algebra import terms
from custodian_dagster.metrics.engine.algebra.terms import TRUE, Field, Term, col
from custodian_dagster.metrics.engine.planning.sqltypes import UNTYPED, Type
from custodian_dagster.metrics.engine.results import Fragment, Unknown

WHOLE_ROW = "*"
"""Stands for all the columns of a relation whose columns are not known."""
_serials: ContextVar[Iterator[str]] = ContextVar("serials")
_ELSEWHERE = map(str, count())


@contextmanager
def numbered_within(model: str) -> Iterator[None]:
    """Serials go into digests, which order terms. Counted by model, they do not depend on what was planned before."""
    prefix = terms.digest(model)
    token = _serials.set(f"{prefix}-{at}" for at in count())
    try:
        yield
    finally:
        _serials.reset(token)


def serial() -> str:
    return next(_serials.get(_ELSEWHERE))


class Site(Protocol):
    """A place in a model's SQL."""

    @property
    def model(self) -> str: ...

    def fragment(self) -> Fragment: ...


class Role(Enum):
    """What a condition was written as, which decides the pattern under which a difference is reported."""

    FILTER = auto()
    JOIN = auto()
    OUTER_JOIN = auto()  # a LEFT JOIN whose unmatched rows a filter or the measure discards
    DEDUPLICATION = auto()
    GROUPING = auto()  # a GROUP BY whose aggregates are aggregated again
    DISTINCT_ARGUMENT = auto()
    NULL_ARGUMENT = auto()
    CASE_ARM = auto()

    __hash__ = object.__hash__  # Enum's own is slow, and each rewriting asks for it.


class Condition(NamedTuple):
    term: Term
    role: Role
    site: Site


class Openness(IntEnum):
    CLOSED = 0
    LISTED = 1  # a catalogue lists the columns, and may miss some
    OPEN = 2


class Node:
    """A relation. `types` lists its columns in order; `keys` and `constants` are derived in `uniqueness`."""

    def __init__(self, inputs: Iterable["Node"] = ()) -> None:
        # A table goes by its name, and is made by whichever model meets it first.
        self.serial = "" if isinstance(self, Stored) else serial()
        self.types: dict[str, Type] = {}
        self.openness = Openness.CLOSED
        self.keys: list[frozenset[str]] = []
        self.constants: frozenset[str] = frozenset()
        self.flagged_keys: dict[str, frozenset[str]] = {}
        """For a column such as `is_latest`, the columns that are unique among the rows where it is true."""
        inputs = list(inputs)
        self.reads_tables: bool = any(node.reads_tables for node in inputs)
        self.reads_itself: bool = any(node.reads_itself for node in inputs)

    def __repr__(self) -> str:
        return f"#{self.serial}"

    @property
    def single_row(self) -> bool:
        return frozenset() in self.keys


@dataclass(frozen=True, eq=False)
class UniqueKey:
    """The rows of a table that satisfy `where` (over the atom "") are unique and not NULL on these columns."""

    table: "Stored"
    columns: tuple[str, ...]
    where: Term = TRUE

    def __repr__(self) -> str:
        return f"{self.table.name}{self.columns}{self.where.id}"

    def found(self, values: tuple[Term, ...]) -> Term:
        return Term("found", values, self, "bool", True)


class Stored(Node):
    """Rows that are taken as given: a base table, a generated series, or a relation that cannot be read."""

    def __init__(self, name: str, types: dict[str, Type], *, label: str = "", problem: Unknown | None = None) -> None:
        super().__init__()
        self.name, self.label, self.types, self.problem = name, label or name, types, problem
        self.openness = Openness.LISTED if types else Openness.OPEN
        self.reads_tables = True
        self.generated = False
        self.unnested = ""
        """For the elements of lists: 'stored' where a column holds the list, and 'computed' where SQL builds it."""
        self.written_out: Node | None = None
        """The same rows in plain steps. Subtotals repeat rows on purpose, so that serves proofs and no disputes."""
        self.unique: list[UniqueKey] = []
        self.declared_at = self.label
        """Where a person would declare its key."""

    def __repr__(self) -> str:
        return self.name

    def add_key(self, columns: Iterable[str], where: Term = TRUE) -> None:
        key = UniqueKey(self, tuple(sorted(set(columns))), where)
        if not any(set(old.columns) <= set(key.columns) and old.where in (TRUE, where) for old in self.unique):
            self.unique = sorted([*self.unique, key], key=lambda each: (each.where != TRUE, repr(each)))
        if where == TRUE:
            self.keys.append(frozenset(key.columns))

    def field(self, atom: str, name: str) -> Term:
        required = any(name in key for key in self.keys)
        return terms.field(Field(atom, self.name, name, self.types.get(name, UNTYPED).kind, required))


class Export(Node):
    """The boundary of a model: its query's rows, under the model's name and with its declared keys."""

    def __init__(self, model: str, query: Node) -> None:
        super().__init__([query])
        self.model, self.query = model, query
        self.types, self.openness = dict(query.types), query.openness
        self.keys, self.constants = list(query.keys), query.constants
        self.flagged_keys = query.flagged_keys
        self.declared: list[frozenset[str]] = []
        self.reads_itself = False


@dataclass
class Source:
    """One relation of a FROM clause. An outer one is LEFT JOINed on `on`."""

    atom: str
    node: Node
    site: Site
    outer: bool = False
    on: Term = TRUE
    single: bool = False
    """The outer join is known to match at most one row."""


class Output(NamedTuple):
    term: Term
    site: Site | None


class Select(Node):
    """Joins, filters and computed columns. Windows see the rows that pass `conditions`; `late` ones come after."""

    def __init__(self, sources: list[Source], conditions: list[Condition]) -> None:
        super().__init__(source.node for source in sources)
        self.sources, self.conditions = sources, conditions
        self.late: list[Condition] = []
        self.outputs: dict[str, Output] = {}
        self.starred: list[Source] = []
        """Sources under a `*` that may hold more columns than are known."""
        self.may_aggregate = ""
        """An unknown function that would leave one row, were it an aggregate."""

    def put(self, name: str, term: Term, type_: Type, site: Site | None = None) -> None:
        self.outputs[name], self.types[name] = Output(term, site), type_

    def output(self, name: str) -> Output:
        if name in self.outputs:
            return self.outputs[name]
        widest = [source for source in self.starred if source.node.openness == self.openness]
        columns = tuple(col(source.atom, name) for source in widest)
        if len(columns) == 1:
            return Output(columns[0], None)
        cause = "builtin" if name == WHOLE_ROW else "ambiguous"
        return Output(Term("opaque", columns, terms.Opaque(name, cause)), None)


@dataclass(frozen=True)
class Aggregate:
    """A COUNT is the `count` of the rows where its argument is not NULL; an AVG is a sum and a count."""

    function: str
    args: tuple[Term, ...]
    where: Term
    distinct: bool
    written: str
    site: Site = field(compare=False)


class Group(Node):
    """GROUP BY or DISTINCT over the rows of `rows`, in whose terms the keys and aggregates are written."""

    def __init__(self, rows: Select, by: dict[str, Term], site: Site) -> None:
        super().__init__([rows])
        self.rows, self.by, self.site = rows, by, site
        self.aggregates: dict[str, Aggregate] = {}
        self.one_row_each = False
        """The keys are unique already, so nothing is merged."""

    def key(self, name: str) -> Term:
        return self.by.get(name) or self.rows.output(name).term


class Union(Node):
    """UNION ALL. Each input comes with its own name for each column; None where it lacks the column."""

    def __init__(self, inputs: list[tuple[Node, dict[str, str | None]]], site: Site) -> None:
        super().__init__(node for node, _ in inputs)
        self.inputs, self.site = inputs, site


class Subquery(NamedTuple):
    """The data of a `subquery` term, whose arguments are the values of `parameters`."""

    node: Node
    column: str | None
    """None asks whether there is any row."""
    parameters: tuple[Term, ...]


class Window(NamedTuple):
    """The data of a `window` term, whose arguments are the partition, then the order, then the function's own."""

    function: str
    partition: int
    order: tuple[tuple[bool, bool], ...]
    """For each term: descending, NULLs first."""
    frame: str
    """'all', 'running', or the frame as written."""
    distinct: bool = False
