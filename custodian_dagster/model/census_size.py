"""How large a census is, and what it has lost against an earlier one."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from custodian_dagster.model.entity import Entity

RECORD, KEY = "census", "last_good"
DATASETS, OTHERS, EDGES = "datasets", "other assets", "lineage edges"
WHOLE = ""
# Runs and queries expire by themselves, and labels are no assets.
_UNCOUNTED = frozenset(
    ("dataProcessInstance", "query", "container", "domain", "tag", "glossaryTerm", "glossaryNode", "structuredProperty")
)

Sizes = Mapping[str, Mapping[str, int]]
"""By measure and then by platform, with `WHOLE` for all platforms."""


@dataclass(frozen=True, slots=True)
class Accepted:
    by: str
    at: datetime


@dataclass(frozen=True, slots=True)
class GoodCensus:
    observed_at: datetime
    sizes: Sizes
    accepted: Accepted | None = None
    """The last time that a person took a loss as intended."""
    by_dry_run: bool = False


@dataclass(frozen=True, slots=True)
class Loss:
    measure: str
    platform: str
    before: int
    now: int


@dataclass
class Outline:
    """The live assets, and the edges among them by their places in `urns`."""

    urns: list[str] = field(default_factory=list)
    platforms: list[str] = field(default_factory=list)
    edges: list[int] = field(default_factory=list)
    """Flat: an upstream, its downstream, the next upstream, and so on."""


@dataclass(frozen=True)
class Measured:
    outline: Outline
    sizes: Sizes
    lasting: Sizes
    """Without what is deprecated, whose deletion is announced."""


def measure_census(rows: tuple[Entity, ...]) -> Measured:
    """An edge counts for the platform of the entity that holds it, since that one's ingestion writes it."""
    assets = [entity for entity in rows if not entity.removed and entity.type not in _UNCOUNTED]
    places = {entity.urn: place for place, entity in enumerate(assets)}
    leaving = {places[entity.urn] for entity in assets if entity.deprecation}
    outline = Outline(list(places), [entity.platform or entity.type for entity in assets])
    every: Counter[tuple[str, str]] = Counter()
    announced: Counter[tuple[str, str]] = Counter()
    for place, (entity, platform) in enumerate(zip(assets, outline.platforms, strict=True)):
        edges = [(places[urn], place) for urn in entity.upstreams if urn in places]
        edges += [(place, places[urn]) for urn in entity.downstreams if urn in places]
        measure = DATASETS if entity.type == "dataset" else OTHERS
        every[measure, platform] += 1
        every[EDGES, platform] += len(edges)
        for edge in edges:
            outline.edges += edge
        if leaving:
            announced[measure, platform] += place in leaving
            announced[EDGES, platform] += sum(not leaving.isdisjoint(edge) for edge in edges)
    return Measured(outline, _sizes(every), _sizes(every - announced))


def _sizes(counts: Counter[tuple[str, str]]) -> Sizes:
    sizes: dict[str, dict[str, int]] = defaultdict(dict)
    for (measure, platform), count in sorted((+counts).items()):
        sizes[measure][WHOLE] = sizes[measure].get(WHOLE, 0) + count
        sizes[measure][platform] = count
    return dict(sizes)


def large_enough(sizes: Sizes, at_least: int) -> Sizes:
    """The parts that could collapse."""
    large = {name: {key: count for key, count in each.items() if count >= at_least} for name, each in sizes.items()}
    return {name: each for name, each in large.items() if each}


def large_losses(before: Sizes, now: Sizes, share: float, at_least: int) -> list[Loss]:
    """Counts are compared and not names, so tables that come and go, or are renamed, lose nothing."""
    losses = []
    for measure in (DATASETS, OTHERS, EDGES):
        found = [
            Loss(measure, platform, count, left)
            for platform, count in before.get(measure, {}).items()
            for left in [now.get(measure, {}).get(platform, 0)]
            if count - left >= at_least and (count - left) / count >= share
        ]
        losses += [each for each in found if each.platform != WHOLE] or found
    return losses
