"""The evidence of an investigation, and what it concludes."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from custodian_dagster.model.damage import Symptom


class Topic(StrEnum):
    """What kind of trouble a clue speaks of, which selects the actions."""

    HALTED = "halted"
    UNADAPTED = "unadapted"
    ACCESS = "access"
    PAUSED = "paused"
    MISSING = "missing"
    DUPLICATES = "duplicates"
    WRONG = "wrong"
    CHANGED = "changed"


class Kind(StrEnum):
    NOTE = "note"
    INCIDENT = "open incident"
    MEASUREMENT = "measurement"
    FAILED_RUN = "failed run"
    FAILED_ASSERTION = "failed assertion"
    SCHEMA_CHANGE = "schema change"
    SQL_CHANGE = "SQL change"
    DEPRECATION = "deprecation"
    DELETION = "deletion"


@dataclass(frozen=True, slots=True)
class Clue:
    urn: str
    """The asset that it was found on."""
    kind: Kind
    place: str
    quote: str
    """Word for word from `place`."""
    statement: str
    """What it shows, in our words."""
    weight: int
    at: datetime | None = None
    topics: tuple[Topic, ...] = ()
    is_symptom: bool = False
    """It shows that the asset is broken, which something upstream may explain."""
    dismissed: str = ""
    """Why it counts for nothing."""
    by_llm: str = ""
    """The language model that proposed it. Empty for a rule's."""


@dataclass(frozen=True, slots=True)
class AllClear:
    """Something on record in an asset's favour."""

    urn: str
    statement: str
    newest_row: datetime | None = None
    """Set when the asset was measured fresh."""


@dataclass(frozen=True, slots=True)
class Suspect:
    """The target or an asset upstream of it, siblings as one."""

    urn: str
    hops: int
    score: int
    clues: tuple[Clue, ...]
    """The most telling first."""
    ruled_out: str = ""
    """Empty for the cause and for what might be one too."""


@dataclass(frozen=True, slots=True)
class Impacted:
    urn: str
    hops: int
    name: str
    type: str
    owners: tuple[str, ...]
    is_twin: bool = False
    """Whether a sibling stands for it in what people read."""


@dataclass(frozen=True, slots=True)
class Event:
    at: datetime
    text: str


@dataclass(frozen=True, slots=True)
class EarlierPostMortem:
    urn: str
    title: str
    at: datetime | None = None
    cause: str | None = None


@dataclass(frozen=True)
class Investigation:
    target: str
    context: str
    opened_at: datetime
    names: dict[str, str]
    """What to call each asset and owner."""
    summary: str
    cause: Clue | None
    suspects: tuple[Suspect, ...]
    """Ranked. The rules' cause, if they found one, is first."""
    blast_radius: tuple[Impacted, ...]
    also_fed: tuple[str, ...]
    """What else depends on the cause, apart from the target and its blast radius."""
    owners: dict[str, tuple[str, ...]]
    """For each owner, their assets among the cause, the target and the blast radius."""
    unowned: tuple[str, ...]
    actions: tuple[str, ...]
    timeline: tuple[Event, ...]
    earlier: tuple[EarlierPostMortem, ...]
    checked: tuple[str, ...]
    gaps: tuple[str, ...]
    """What could not be read. With any, the findings may be incomplete."""
    narrative: str = ""
    llm_lead: Clue | None = None
    """What a language model proposed beside the rules' cause."""
    symptoms: tuple[Symptom, ...] = ()
    """The findings that the cause explains."""
    sql_diff: tuple[str, ...] = ()
    """How the SQL of the cause has changed, as the lines of a unified diff."""
