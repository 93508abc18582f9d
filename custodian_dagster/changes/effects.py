"""Which detectors a change to an aspect can affect."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from custodian_dagster.catalog.census import CENSUS_ASPECTS, COLUMN_ASPECTS
from custodian_dagster.catalog.facts import PROPERTY_ASPECTS
from custodian_dagster.catalog.facts_lineage import EDGE_FIELDS
from custodian_dagster.catalog.registry import TIMESERIES_ASPECTS
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.labels import KEEP_TAG, is_own
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.model.urns import entity_type, key_aspect, short_name

CATALOGUE_DETECTORS = frozenset(name for name, each in all_detectors().items() if each.wakes_on.on_gap)
"""What is run when changes may have been missed."""

LABEL_ASPECTS = {"globalTags": "tags", "glossaryTerms": "terms", "structuredProperties": "properties"}
"""The lists that hold people's entries beside Custodian's, and the fact that a census keeps of each."""

SHARED_ASPECTS = frozenset({*LABEL_ASPECTS, "deprecation"})
"""The watched aspects that Custodian writes too."""

# Queries and job runs arrive all day, like usage. They wait for the daily run.
_CONSTANT_TYPES = ("query", "dataProcessInstance")
# Custodian drafts `documentation`, and no verdict rests on the rest.
_IDLE_ASPECTS = ("documentation", "ownership")
WATCHED_ASPECTS = {
    kind: tuple(aspect for aspect in aspects if aspect not in TIMESERIES_ASPECTS and aspect not in _IDLE_ASPECTS)
    for kind, aspects in CENSUS_ASPECTS.items()
    if kind not in _CONSTANT_TYPES
}

_EXAMPLES = 3
_DESCRIBED = 10
MOST_URNS = 1000
"""Past this many changed entities, a whole census is taken."""
_KINDS: dict[str | None, str] = {
    "schemaMetadata": "schema",
    "editableSchemaMetadata": "column documentation",
    "viewProperties": "SQL",
    "chartQuery": "SQL",
    "globalTags": "tags",
    "glossaryTerms": "terms",
    "structuredProperties": "structured properties",
    "status": "added, removed or restored",
    "subTypes": "subtype",
    **dict.fromkeys(EDGE_FIELDS, "lineage"),
    **{aspect: "definition" for main, *_ in PROPERTY_ASPECTS.values() for aspect in [main]},
    **{aspect: "description" for _, *edits in PROPERTY_ASPECTS.values() for aspect in edits},
    "datasetProperties": "properties",
    None: "deleted",
}


@cache
def effects_of(kind: str, aspect: str | None) -> frozenset[str]:
    """With no aspect, of an entity that appeared or was deleted."""
    change = kind, aspect or "status"
    if change[1] not in WATCHED_ASPECTS.get(kind, ()):
        return frozenset()
    return frozenset(name for name, each in all_detectors().items() if each.wakes_on.includes(change))


@dataclass
class Changes:
    """Any number of changes, folded into the little that one run needs."""

    detectors: set[str] = field(default_factory=set)
    examples: list[str] = field(default_factory=list)
    """Reasons that name no entity."""
    urns: set[str] = field(default_factory=set)
    idle: set[str] = field(default_factory=set)
    """Entities that changed in a way that starts no run. The next run merges them too."""
    is_unlisted: bool = False
    """Whether `urns` and `idle` lack some, so that the run needs a whole census."""
    kinds: dict[str, list[str]] = field(default_factory=dict)
    """For the first few urns, what changed in words."""

    def __bool__(self) -> bool:
        return bool(self.detectors)

    def add(self, detectors: Iterable[str], *examples: str) -> None:
        """A change of which the entities are not known."""
        if detectors := set(detectors):
            self.merge(Changes(detectors, list(examples), is_unlisted=True))

    def note(self, urn: str, aspect: str | None) -> None:
        """With no aspect, the entity was deleted."""
        if detectors := effects_of(entity_type(urn), aspect):
            self.merge(Changes(set(detectors), urns={urn}, kinds={urn: [_KINDS.get(aspect, aspect or "")]}))
        elif is_in_census(urn, aspect):
            self.merge(Changes(idle={urn}))

    def merge(self, other: "Changes") -> None:
        self.detectors |= other.detectors
        self.examples = list(dict.fromkeys([*self.examples, *other.examples]))[:_EXAMPLES]
        for urn, kinds in other.kinds.items():
            if urn in self.kinds or len(self.kinds) < _DESCRIBED:
                self.kinds[urn] = list(dict.fromkeys([*self.kinds.get(urn, ()), *kinds]))
        self.urns |= other.urns
        self.idle |= other.idle
        self.idle -= other.urns
        if self.is_unlisted or other.is_unlisted or len(self.urns) + len(self.idle) > MOST_URNS:
            self.is_unlisted, self.urns, self.idle = True, set(), set()

    def as_idle(self) -> "Changes":
        """For changes that no run will judge, and that the next must still merge."""
        return Changes(idle=self.urns | self.idle, is_unlisted=self.is_unlisted)

    def in_words(self) -> str:
        named = [f"{brief_name(urn)} ({', '.join(kinds)})" for urn, kinds in self.kinds.items()]
        unnamed = len(self.urns - self.kinds.keys())
        more = [f"{unnamed:,} more"] if unnamed else ["more"] * (self.is_unlisted and len(named) == _DESCRIBED)
        return "; ".join([*named, *more, *self.examples])


def brief_name(urn: str) -> str:
    kind = entity_type(urn)
    return f"{'' if kind == 'dataset' else kind + ' '}{shorten(one_line(short_name(urn)), 60)}"


def is_in_census(urn: str, aspect: str | None) -> bool:
    """Whether the change alters a row of a census that is kept up to date."""
    kind = entity_type(urn)
    if kind == "schemaField":
        return aspect is None or aspect in COLUMN_ASPECTS
    return kind in WATCHED_ASPECTS and (is_key(urn, aspect) or aspect in CENSUS_ASPECTS[kind])


def is_watched(urn: str) -> bool:
    return entity_type(urn) in WATCHED_ASPECTS and not is_own(urn)


def is_theirs(label: str) -> bool:
    """Whether a tag, term or property is one that people set."""
    return label == KEEP_TAG or not is_own(label)


def is_key(urn: str, aspect: str | None) -> bool:
    return aspect in (None, key_aspect(entity_type(urn)))
