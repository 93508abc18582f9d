"""How each model, test and job stands."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.run_reports import RunKind, RunReport, RunState

RECORD = "pipeline_failure"


@dataclass(frozen=True, slots=True)
class Onset:
    """Kept in the catalogue. A failure that lost state dated anew would reopen what a person has resolved."""

    since: datetime


@dataclass(frozen=True, slots=True)
class Standing:
    """The latest word on one thing, which lasts until that thing runs again."""

    report: RunReport
    failing_since: datetime | None = None
    succeeded_at: datetime | None = None
    skipped_at: datetime | None = None
    """Set when it was skipped after it had failed, which mends nothing."""


@dataclass(frozen=True, slots=True)
class PipelineRow:
    urn: str | None
    """The table that was built or tested."""
    kind: RunKind
    name: str
    state: RunState
    error: str | None
    at: datetime
    root: str | None = None
    """For a skip, the table on which the run failed."""
    source: str = ""
    failing_rows: int | None = None
    warned: bool = False
    """It found rows, and counts as a success since it is only meant to warn."""
    blocked_by: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class PipelinesResult:
    stored_as: ClassVar[str] = "pipelines"

    rows: tuple[PipelineRow, ...]
    judgement: Judgement
    problems: tuple[str, ...] = ()
    """What could not be read."""
