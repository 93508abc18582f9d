"""A finding in terms that every detector shares, by which the findings of one fault are recognised."""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from custodian_dagster.model.labels import own_urn


class Harm(StrEnum):
    """What is wrong with a table. Of two on the same table, only the earlier in this list can be the cause."""

    COLUMNS_LOST = "columns_lost"
    COLUMNS_RETYPED = "columns_retyped"
    NOT_BUILT = "not_built"
    LATE = "late"
    MORE_ROWS = "more_rows"
    FEWER_ROWS = "fewer_rows"
    BAD_VALUES = "bad_values"
    """Single values break a rule, such as a NULL or an unknown status."""
    WRONG_RESULTS = "wrong_results"
    """Values are off in a way that adding up or joining the wrong rows can cause."""
    SHIFTED = "shifted"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, slots=True)
class Damage:
    harms: tuple[Harm, ...]
    """It is one of these."""
    since: datetime | None = None
    """It began no earlier. By default, when its detector last looked."""
    by: datetime | None = None
    """It began no later. By default, when it was first found."""
    until: datetime | None = None
    """When it last did new harm. By default a stoppage still does, and anything else did when it began."""
    columns: tuple[str, ...] = ()
    """Where it is confined to some."""
    tables: tuple[str, ...] = ()
    """Where the harm lies, if that is not just the finding's own table."""
    stops: tuple[str, ...] = ()
    """Tables that were not built because of it."""
    mentions: tuple[str, ...] = ()
    """The words of its error. A cause that the error would have named, and does not, is not its cause."""
    recorded_at: datetime | None = None
    """Set for a tool's record, which cannot change before that tool runs again."""
    is_secondhand: bool = False
    """A test or a job tells less than a measurement or a model's own error, so on one table it gives way."""
    is_test: bool = False
    """A test that fails, or cannot run, leaves its table built."""
    is_traced: bool = False
    """Its detector has already looked upstream for the same harm."""
    last_run: str = ""
    """The run that last built its table, if no run has followed. Tables that wait for the next share one fault."""


@dataclass(frozen=True, slots=True)
class Symptom:
    """A finding that another one explains."""

    detector: str
    cause: str
    title: str
    urn: str
    root: str
    """The table on which the fault began."""

    @property
    def incident_urn(self) -> str:
        return own_urn("incident", self.detector, self.cause)


def words_of(text: str) -> tuple[str, ...]:
    return tuple(sorted(set(re.findall(r"\w+", text.casefold()))))
