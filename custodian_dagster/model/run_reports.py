"""What dbt, an orchestrator or a testing tool recorded of one model, job or test."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from custodian_dagster.model.damage import Harm


class RunKind(StrEnum):
    MODEL = "model"
    TEST = "test"
    JOB = "job"


class RunState(StrEnum):
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"
    SUCCEEDED = "SUCCEEDED"


@dataclass(frozen=True, slots=True)
class TableName:
    """A table as a tool knows it."""

    relation: str
    """A dotted name, or an urn."""
    unique_id: str = ""
    """dbt's."""
    platform: str = ""
    asset: str = ""
    """Its key in Dagster, the parts joined by `/`."""


@dataclass(frozen=True, slots=True)
class LastBuild:
    run_id: str
    at: datetime
    is_removed: bool
    """Whether its model has left the project."""


@dataclass(frozen=True, slots=True)
class RunReport:
    key: str
    """The same in every run of the same thing, whoever reports it. dbt's unique id where there is one."""
    kind: RunKind
    name: str
    state: RunState
    at: datetime
    source: str
    """Who recorded it, in words."""
    tables: tuple[TableName, ...] = ()
    """What it builds, or the one table that it tests."""
    run_id: str = ""
    url: str | None = None
    error: str | None = None
    step: str = ""
    """Shared by the things that can only fail together."""
    blocked_by: str = ""
    """For a skip, the key of what failed first."""
    file: str = ""
    partition: str = ""
    failing_rows: int | None = None
    """Known for a test that ran."""
    is_warning: bool = False
    """A failed test that its authors gave only the weight of a warning."""
    harms: tuple[Harm, ...] = (Harm.NOT_BUILT,)
    """What a failure shows."""
    columns: tuple[str, ...] = ()
    reads: tuple[TableName, ...] = ()
    """For a test, where its failure may come from, if not from its own table alone."""
    is_inferred: bool = False
    """No tool recorded it. Its time is that of a row which only this success can have brought."""


class Reports(NamedTuple):
    reports: list[RunReport]
    problem: str | None = None
    """Why there may be more."""


OrchestratorReader = Callable[[datetime], Reports]
"""Of the runs that have ended since a time."""
