"""The answer for one table. These classes are public, by way of `custodian_dagster.api`."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from custodian_dagster.model.findings import Severity
from custodian_dagster.model.looks import Seen


class Status(StrEnum):
    """The worst first."""

    BROKEN = "BROKEN"
    AT_RISK = "AT_RISK"
    UNKNOWN = "UNKNOWN"
    OK = "OK"

    def reaches(self, level: "Status") -> bool:
        return list(Status).index(self) <= list(Status).index(level)


class Verdict(NamedTuple):
    status: Status
    reason: str


@dataclass(frozen=True, slots=True)
class Problem:
    urn: str
    name: str
    detector: str
    title: str
    hops: int
    """Steps of lineage up from the table that was asked about. 0 on that table."""
    severity: Severity
    since: datetime
    seen_at: datetime
    """The last time at which it was measured."""
    owners: tuple[str, ...] = ()
    next_step: str = ""
    symptoms: tuple[str, ...] = ()
    """The first few findings that it explains, on the way to the table that was asked about."""
    echo_of: str | None = None
    """The urn of the table where it began. An echo is listed only when the problem there is not."""
    snoozed_until: datetime | None = None
    resolved_by: str | None = None
    """Who resolved its incident by hand, although no measurement has shown a recovery."""
    is_failed_build: bool = False

    @property
    def is_own(self) -> bool:
        return self.hops == 0 and self.echo_of is None


@dataclass(frozen=True, slots=True)
class Checked:
    detector: str
    result: Seen
    at: datetime
    detail: str


@dataclass(frozen=True, slots=True)
class TableStatus:
    urn: str
    name: str
    status: Status
    reason: str
    judged_at: datetime | None
    """When its data was last measured. For a dashboard or a model, the oldest such time among its inputs."""
    problems: tuple[Problem, ...] = ()
    """Nearest first."""
    checked: tuple[Checked, ...] = ()
    never_checked: tuple[str, ...] = ()
    """Detectors."""
    retirement: Literal["proposed", "staged", "retired"] | None = None
    notes: tuple[str, ...] = ()
