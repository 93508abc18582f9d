"""What is counted in one table."""

import re
from dataclasses import dataclass, field
from datetime import timedelta

from custodian_dagster.detectors.freshness.model.promises import Promise
from custodian_dagster.model.time_spec import TimeSpec

_REWRITTEN = re.compile("updat|modif|chang|last_?|latest|recent|sync|refresh", re.IGNORECASE)
_LOAD_TIME = re.compile("load|ingest|sync|etl|extract|import|insert|batch|emitted", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Query:
    """All that a warehouse needs to know."""

    time_column: str | None = None
    spec: TimeSpec = field(default_factory=TimeSpec)
    timezone: str = "UTC"
    partition_column: str | None = None
    key: tuple[str, ...] = ()
    by: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Monitor:
    table: str
    """The urn that stands for the table."""
    query: Query
    has_rule: bool = False
    """Whether somebody asked for it, and so wants to hear that it cannot be counted."""
    takes_known_key: bool = True
    holidays: tuple[str, ...] = ()
    delay: timedelta | None = None
    promise: Promise | None = None
    promise_is_on_column: bool = False
    """Whether the newest row that is counted here is the one that the promise speaks of."""

    @property
    def rows_move(self) -> bool:
        """With a column such as `updated_at`, old days shrink and the newest always looks large."""
        return bool(_REWRITTEN.search(self.query.time_column or ""))

    @property
    def counts_by_load_time(self) -> bool:
        """Then a late load lands on the next day, and is no second load."""
        return bool(_LOAD_TIME.search(self.query.time_column or ""))
