"""Which detectors a change to an aspect can affect."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from custodian_dagster.catalog.census import CENSUS_ASPECTS
from custodian_dagster.catalog.registry import TIMESERIES_ASPECTS
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.labels import KEEP_TAG, is_own
from custodian_dagster.model.urns import entity_type, key_aspect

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

    def __bool__(self) -> bool:
        return bool(self.detectors)

    def add(self, detectors: Iterable[str], *examples: str) -> None:
        if detectors := set(detectors):
            self.detectors |= detectors
            self.examples = list(dict.fromkeys([*self.examples, *examples]))[:_EXAMPLES]

    def merge(self, other: "Changes") -> None:
        self.add(other.detectors, *other.examples)


def is_watched(urn: str) -> bool:
    return entity_type(urn) in WATCHED_ASPECTS and not is_own(urn)


def is_theirs(label: str) -> bool:
    """Whether a tag, term or property is one that people set."""
    return label == KEEP_TAG or not is_own(label)


def is_key(urn: str, aspect: str | None) -> bool:
    return aspect in (None, key_aspect(entity_type(urn)))
