"""A plan of changes to the catalogue, and the receipts for carrying it out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any, ClassVar

from custodian_dagster.model.closings import Closing


class Action(StrEnum):
    ADD = "add"
    """Put our entry, named by `key`, in a shared list: a tag, term, property or documentation."""
    REMOVE = "remove"
    PUT = "put"
    """Replace a whole aspect."""
    APPEND = "append"
    """Add a timeseries row."""


class Stage(IntEnum):
    """A stage is written only after the one before, so that nothing refers to what is not yet there."""

    DEFINITIONS = 0
    DECISIONS = 1
    FINDINGS = 2
    BOOKKEEPING = 3


@dataclass(frozen=True, slots=True)
class Change:
    urn: str
    aspect: str
    action: Action
    summary: str
    """For people: what happens to the entity."""
    key: str = ""
    """The entry that is added or removed. For a whole aspect, a field that it must no longer have."""
    value: Any = None
    if_version: str | None = None
    stage: Stage = Stage.FINDINGS
    name: str = ""
    """What to call the entity."""
    detector: str = ""
    needs: tuple[str, ...] = ()
    """Entities whose changes of earlier stages must have been read back, or else this one is not sent."""


@dataclass(frozen=True, slots=True)
class IncidentState:
    """An incident of ours as it stands once the plan is applied."""

    urn: str
    entity: str
    type: str
    state: str
    title: str
    is_new: bool = False
    """Opened, or opened again, by this plan."""
    occurrence: int | None = None
    """How often it has been opened, counting an opening that is held back."""
    held_back: bool = False
    """It should be open, and waits for the daily limit."""
    closing: Closing | None = None
    """Why this plan closes it, or keeps it closed whatever is found."""
    was_open: bool = False


@dataclass(frozen=True, slots=True)
class LocalRecord:
    """A record that goes to the state store, since the server has no documents."""

    kind: str
    key: str
    data: Any
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    stored_as: ClassVar[str] = "write_plan"

    rows: tuple[Change, ...] = ()
    incidents: tuple[IncidentState, ...] = ()
    local_records: tuple[LocalRecord, ...] = ()
    notices: tuple[str, ...] = ()
    detectors: tuple[str, ...] = ()
    """Those whose results are planned: not the ones that are older than what is already written."""
    generation: str | None = None
    """Names the last write before this plan. If another has come since, the plan is out of date."""
    attached: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By entity, the tags and terms that are ours, where the local state says otherwise."""


class Outcome(StrEnum):
    FAILED = "failed"
    PENDING = "pending"
    """Accepted, but the index that serves timeseries has not shown it yet."""
    VERIFIED = "verified"
    PLANNED = "planned"
    """A dry run."""


@dataclass(frozen=True, slots=True)
class Receipt:
    urn: str
    name: str
    aspect: str
    summary: str
    outcome: Outcome
    problem: str = ""
    """What was wanted against what was found, or why the write was refused."""
    detector: str = ""


@dataclass(frozen=True)
class Receipts:
    stored_as: ClassVar[str] = "receipts"

    rows: tuple[Receipt, ...] = ()
    written: bool = False
    """False for a dry run."""
    incidents: tuple[IncidentState, ...] = ()
    notices: tuple[str, ...] = ()

    def having(self, outcome: Outcome) -> list[Receipt]:
        return [receipt for receipt in self.rows if receipt.outcome is outcome]
