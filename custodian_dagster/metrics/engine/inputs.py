"""What the engine is told about a project."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from custodian_dagster.metrics.engine.results import Fact


@dataclass(frozen=True)
class Model:
    """A relation defined by SQL: a dbt model, a view or a BI query."""

    name: str
    sql: str | None
    dialect: str
    relations: tuple[str, ...] = ()
    """The names by which other SQL selects it; its own name if empty."""
    keys: tuple[tuple[str, ...], ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    """Column types from a catalogue, used where the SQL does not give them."""
    ephemeral: bool = False
    incremental: bool = False
    default_schema: str | None = None
    problem: str | None = None
    """Why the SQL cannot be read, where the caller already knows."""
    selectable: bool = True
    """False for a query that no other SQL can name."""
    realm: str = ""
    """Its platform and environment. Of several relations with one name, that of the selecting model's realm wins."""
    facts: tuple[Fact, ...] = ()
    """What is asserted of it besides keys. Their `relation` is not read, and a `parent` is named as SQL would."""
    template: str = ""
    """A digest of its uncompiled text, where compiling writes the time of day into the SQL."""
    edition: str = ""
    """Tells two versions of one model apart. Each selects the parents of its own edition, where there are any."""
    compiled_on: str = ""
    """The day, where a date in the SQL may come from a variable or a macro as well as from the clock."""


@dataclass(frozen=True)
class Table:
    """A base table. Its columns may be incomplete."""

    name: str
    relations: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    keys: tuple[tuple[str, ...], ...] = ()
    realm: str = ""
    facts: tuple[Fact, ...] = ()


@dataclass(frozen=True)
class Limits:
    """Past any of these the answer is UNKNOWN. They count size and steps, not time, so verdicts are repeatable."""

    sql_characters: int = 500_000
    nesting: int = 60
    """Parentheses and CASE expressions, one inside another."""
    steps: int = 40_000
    """Work spent on tracing one column."""
    rewritings: int = 60_000
    """Expressions built while tracing one column, or while comparing two."""
    branches: int = 128
    """Unions, outer joins and CASE arms that one aggregate may split into."""
    trials: int = 3_000
    """Small databases tried in the search for rows on which two definitions differ."""


class TooComplex(Exception):
    """A limit was reached. The message completes the sentence "The definition ..."."""
