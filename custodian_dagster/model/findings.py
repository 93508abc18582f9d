"""What a detector hands over: what it judged, what it found, and how the catalogue should look as a result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from custodian_dagster.model.census_size import GoodCensus
from custodian_dagster.model.closings import MEASURED_RECOVERY, Closing, Ending
from custodian_dagster.model.damage import Damage, Symptom
from custodian_dagster.model.labels import Owned, own_urn
from custodian_dagster.model.urns import digest, entity_type, short_name

# Lineage passes through these, but nobody knows them by name, and there is a new one each day.
_PASSING_TYPES = ("dataProcessInstance", "query")


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


IncidentType = Literal["FRESHNESS", "DATA_SCHEMA", "FIELD", "VOLUME", "OPERATIONAL", "CUSTOM"]


@dataclass(frozen=True, slots=True)
class Finding:
    """One cause that needs a person. Incidents, alerts, digests and the report all render this.

    All text is plain, and names moments rather than ages, so that an unchanged cause reads the same tomorrow.
    """

    detector: str
    cause: str
    """Stable for as long as it is the same problem, and again when it recurs. Often the root table's urn."""
    severity: Severity
    title: str
    urn: str | None = None
    """The entity at fault. None for such things as an unreachable warehouse."""
    facts: tuple[tuple[str, str], ...] = ()
    """Labelled evidence, such as ("Promise", "every 24 h")."""
    next_step: str = ""
    affected: tuple[str, ...] = ()
    """Urns of what suffers from it, nearest first. Run instances and queries are dropped."""
    owners: tuple[str, ...] = ()
    incident_type: IncidentType | None = None
    """Set it to have an incident raised on `urn`."""
    impacted: tuple[str, ...] = ()
    """Urns that carry `incident_impacted` while the incident is open."""
    evidence: str = ""
    """Changes only when the evidence does. Until then a person's resolution of the incident stands."""
    narrative: str = ""
    """A model's prose, added later. It decides nothing."""
    snoozed_until: datetime | None = None
    gist: str = field(default="", repr=False)
    """The fact that says most, for a single line. Not in the repr, whose digest each open incident has stored."""
    short_title: str = field(default="", repr=False)
    """The title without what it feeds, where it names that."""
    obstacle: str = field(default="", repr=False)
    """For a finding that nothing could be measured, why not. Detectors that meet the same one report it once."""
    damage: Damage | None = field(default=None, repr=False)
    """Set it to have the finding recognised as the cause or a symptom of another."""
    symptoms: tuple[Symptom, ...] = field(default=(), repr=False)
    """The findings that were folded into it."""

    def __post_init__(self) -> None:
        lasting = tuple(urn for urn in self.affected if entity_type(urn) not in _PASSING_TYPES)
        object.__setattr__(self, "affected", lasting)

    @property
    def evidence_key(self) -> str:
        return digest(self.evidence or repr((self.title, self.facts)))

    @property
    def incident_urn(self) -> str:
        return own_urn("incident", self.detector, self.cause)


class Failure(NamedTuple):
    """One thing that fails a detector's check."""

    urn: str | None
    text: str


@dataclass(frozen=True, slots=True)
class Mark:
    """All the labels that one detector wants on one entity. Those of its labels that are not named come off."""

    urn: str
    tags: tuple[str, ...] = ()
    properties: Mapping[str, str | float] = field(default_factory=dict)
    terms: tuple[str, ...] = ()
    keep_values: bool = False
    """Leave property values that are already there, unless the tags change. For evidence that moves every day."""
    kept_between: tuple[str, str] = ("", "")
    """How a value must begin and end to be left. Any other no longer says the same."""


@dataclass(frozen=True, slots=True)
class Assertion:
    """A promise about a dataset, and today's result."""

    key: str
    entity: str
    kind: str
    """Shown as its category, such as Freshness."""
    description: str
    result: Literal["SUCCESS", "FAILURE", "ERROR", "INIT"] | None
    """ERROR turns the table's badge red: it is for when a person must act. INIT, nothing to judge yet, records no
    result and takes back an ERROR. None leaves the last result as it is."""
    details: Mapping[str, str] = field(default_factory=dict)
    logic: str | None = None


@dataclass(frozen=True, slots=True)
class Document:
    """A page for people, updated in place."""

    family: str
    key: str
    title: str
    markdown: str
    assets: tuple[str, ...] = ()
    withdrawn: bool = False
    """Soft-delete it if it exists."""

    @property
    def urn(self) -> str:
        return own_urn("document", self.family, self.key)


@dataclass(frozen=True, slots=True)
class Term:
    """A glossary term of ours. A `Mark` attaches it to an asset, or puts a property on it."""

    key: str
    name: str
    markdown: str
    withdrawn: bool = False

    @property
    def urn(self) -> str:
        return own_urn("glossaryTerm", "metric", self.key)


@dataclass(frozen=True, slots=True)
class Record:
    """State that must outlive re-ingestion and the local folder, kept in a document of ours.

    One whose key is a finding's urn or cause is written before that finding's incident, and forgotten after it.
    """

    kind: str
    key: str
    data: Mapping[str, Any] | None
    """Plain JSON, far below 1 MB. None forgets the record."""
    title: str = ""
    markdown: str = ""
    """The same for a person who comes across it."""
    assets: tuple[str, ...] = ()
    for_incident: str = ""
    """The urn of the one incident that needs it. While the daily limit holds that back, it is not created."""
    after: tuple[str, ...] = ()
    """The urns of what must have been written before it, such as other records of its judgement."""

    @property
    def urn(self) -> str:
        return own_urn("document", f"record.{self.kind}", self.key)


@dataclass(frozen=True)
class Judgement:
    detector: str
    as_of: datetime
    judged: frozenset[str] = frozenset()
    """The only urns on which this detector's labels, incidents and assertions may change.

    Leave out what is outside the scope or could not be measured. Include a table whose rule was removed.
    """
    findings: tuple[Finding, ...] = ()
    marks: tuple[Mark, ...] = ()
    undecided: frozenset[str] = frozenset()
    """Judged urns whose incidents must stay as they are: nothing showed a recovery."""
    closing_reasons: Mapping[str, str] = field(default_factory=dict)
    """The reasons of `closings` as text. One that is given only here is of no known kind, and so no recovery."""
    impacts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By cause, urns to tag `incident_impacted` apart from any incident. An empty tuple releases them."""
    assertions: tuple[Assertion, ...] = ()
    documents: tuple[Document, ...] = ()
    terms: tuple[Term, ...] = ()
    records: tuple[Record, ...] = ()
    notices: tuple[str, ...] = ()
    """What the reader of the run should know, such as a limit that was reached."""
    started_at: datetime | None = None
    """When the run that made it began, if that was not the run that writes it."""
    closings: Mapping[str, Closing] = field(default_factory=dict)
    """Why a finding that is no longer made has ended: by its cause, or else by its urn."""
    default_closing: Closing = MEASURED_RECOVERY
    """For a judged urn of which `closings` says nothing."""
    decided_until: datetime | None = None
    """It knows of every decision that people made before this."""
    symptoms: tuple[Symptom, ...] = ()
    """Its findings that were folded into others. They are neither told nor over."""

    def __post_init__(self) -> None:
        reasons = {key: closing.reason for key, closing in self.closings.items()}
        object.__setattr__(self, "closing_reasons", {**self.closing_reasons, **reasons})

    @cached_property
    def folded_causes(self) -> frozenset[str]:
        return frozenset(symptom.cause for symptom in self.symptoms)

    def closing(self, urn: str, cause: str = "") -> Closing | None:
        """How a finding on this urn ends if it is no longer made. None if the run cannot tell."""
        if urn not in self.judged or cause in self.folded_causes:
            return None
        if cause != urn and cause in self.closings and cause not in self.undecided:
            return self.closings[cause]
        if urn in self.undecided:
            return None
        if urn in self.closing_reasons:
            return self.closings.get(urn) or Closing(Ending.OTHER, self.closing_reasons[urn])
        return self.default_closing


@dataclass(frozen=True)
class Findings:
    """The judgements of one run."""

    stored_as: ClassVar[str] = "findings"

    judgements: tuple[Judgement, ...]
    started_at: datetime
    """When the run began to look. A decision made since then is newer than these."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What to call each urn that a finding, a mark or an assertion mentions."""
    impact_tagged: tuple[str, ...] = ()
    """What carried `incident_impacted` in the census."""
    owned: Mapping[str, Owned] = field(default_factory=dict)
    """What each detector may write."""
    deleted_with_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By detector, the soft-deleted entities that carried its labels in the census."""
    census_complete: bool = True
    census_reused: bool = False
    """Whether the census is from before the run."""
    good_census: GoodCensus | None = None

    def may_be_deleted(self, urn: str, judgement: Judgement) -> bool:
        """Whether a table's absence from the catalogue counts. It may be part of a collapse that no census has seen."""
        return self.census_complete and not (self.census_reused and urn in judgement.judged)

    def name(self, urn: str) -> str:
        return self.names.get(urn) or short_name(urn)

    @property
    def rows(self) -> list[Finding]:
        found = (finding for judgement in self.judgements for finding in judgement.findings)
        return sorted(found, key=lambda finding: -finding.severity.rank)
