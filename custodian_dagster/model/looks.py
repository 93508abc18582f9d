"""What one detector saw of one table, in terms that `custodian status` can weigh without knowing the detector."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Seen(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Weight(StrEnum):
    ESSENTIAL = "essential"
    """A promise. Unless it was kept lately, the table is not OK."""
    ENOUGH = "enough"
    """A recent pass makes the table OK."""
    SLIGHT = "slight"
    """A pass says too little about the data, as with a schema that has not changed."""


@dataclass(frozen=True, slots=True)
class Look:
    urn: str
    seen: Seen
    detail: str
    weight: Weight = Weight.ENOUGH
    root: str | None = None
    """For an echo, the table on which the fault began."""
    at: datetime | None = None
    """When the evidence arose, if that was not the time that the run judged."""
