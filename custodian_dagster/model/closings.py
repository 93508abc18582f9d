"""Why a finding has ended. Only one kind of end is a recovery."""

from dataclasses import dataclass
from enum import StrEnum

from custodian_dagster.model.urns import entity_type


class Ending(StrEnum):
    RECOVERED = "recovered"
    """A measurement shows that the fault is gone."""
    ACCEPTED = "accepted"
    JOINED = "joined"
    """The fault lasts, and another incident covers it."""
    RULE_REMOVED = "rule_removed"
    DELETED = "deleted"
    RETIRED = "retired"
    OTHER = "other"
    """Any other end, of which only the reason can tell."""

    @property
    def headline(self) -> str:
        return _HEADLINES[self]


_HEADLINES = {
    Ending.RECOVERED: "Resolved",
    Ending.ACCEPTED: "Accepted",
    Ending.JOINED: "Joined another incident",
    Ending.RULE_REMOVED: "Rule removed",
    Ending.DELETED: "Table deleted",
    Ending.RETIRED: "Table retired",
    Ending.OTHER: "Closed",
}


@dataclass(frozen=True, slots=True)
class Closing:
    kind: Ending
    reason: str
    """A sentence that names the measurement, the person or the other incident."""


MEASURED_RECOVERY = Closing(Ending.RECOVERED, "a measurement shows that it has recovered.")
TABLE_DELETED = Closing(Ending.DELETED, "its table was deleted.")
TABLE_RETIRED = Closing(Ending.RETIRED, "its table was retired.")
NO_LONGER_FOUND = Closing(Ending.OTHER, "the latest run no longer finds it.")


def deletion_of(urn: str) -> Closing:
    """An incident may be on a job that writes no table."""
    is_job = entity_type(urn) in ("dataJob", "dataFlow")
    return Closing(Ending.RULE_REMOVED, "its job no longer exists.") if is_job else TABLE_DELETED
