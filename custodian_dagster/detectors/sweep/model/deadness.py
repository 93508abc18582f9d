"""The verdict on whether a table is still needed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import ClassVar

from custodian_dagster.detectors.sweep.model.activity import Span
from custodian_dagster.detectors.sweep.model.evidence import Uncovered
from custodian_dagster.detectors.sweep.model.gain import Gain
from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.retirement import Lessons, Notice


class Verdict(StrEnum):
    CANDIDATE = "CANDIDATE"
    SPARED = "SPARED"
    ORPHAN = "ORPHAN"
    UNKNOWN = "UNKNOWN"
    RETIRED = "RETIRED"
    IN_USE = "IN_USE"


# Not frozen, for the same reason as `Entity`.
@dataclass(slots=True)
class Deadness:
    """One dataset's row. Siblings, and the members of a cycle that feeds nothing else, share a verdict."""

    urn: str
    name: str
    table: str
    """The urn that stands for it and its siblings."""
    verdict: Verdict
    score: float
    signals: Mapping[str, bool | None]
    """None where it is unknown, which earns nothing."""
    reasons: tuple[str, ...]
    """Codes."""
    evidence: tuple[str, ...]
    """The same in sentences, which stay true and unchanged from day to day."""
    holds: tuple[str, ...] = ()
    """The hold patterns that it fits."""
    last_read: Span | None = None
    unread: Span | None = None
    """The time for which usage was really observed, and zero."""
    last_write: datetime | None = None
    size_bytes: int | None = None
    frees: tuple[str, ...] = ()
    """For a candidate, the upstream tables and jobs that feed nothing else."""
    resumed_at: datetime | None = None
    """Where the last short gap in usage rows within `unread` ends."""
    dependants: tuple[str, ...] = ()
    """The part of the evidence that says what may depend on it, although lineage shows no consumer."""
    blind_spot: str = ""
    """Which reads the warehouse's record, where `unread` rests on it, cannot show."""
    family: str | None = None
    """For a candidate that is a date shard, the newest of its family."""


@dataclass(frozen=True)
class DeadnessScores:
    stored_as: ClassVar[str] = "deadness"

    rows: tuple[Deadness, ...]
    """Candidates first, the largest at the top."""
    judgement: Judgement
    spared_by_pattern: Mapping[str, int]
    """How many tables each hold pattern spares, which shows one that is too wide."""
    retirements: tuple[Notice, ...] = ()
    """The notice period of each table that a person retired through Custodian, with any drop statement."""
    lessons: Lessons = field(default_factory=Lessons)
    gain: Gain = field(default_factory=Gain)
    uncovered: tuple[Uncovered, ...] = ()
    """The largest first. Only a run over the whole of a complete census lists them."""

    @cached_property
    def tables(self) -> list[Deadness]:
        """One row for each table rather than for each of its siblings."""
        return [row for row in self.rows if row.urn == row.table]
