"""How large a census is, and what it has lost against an earlier one."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, repeat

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
    edges, held = outline.edges, []
    for place, entity in enumerate(assets):
        start = len(edges)
        for urn in entity.upstreams:
            if urn in places:
                edges += places[urn], place
        for urn in entity.downstreams:
            if urn in places:
                edges += place, places[urn]
        held.append((len(edges) - start) // 2)
    measures = [DATASETS if entity.type == "dataset" else OTHERS for entity in assets]
    every = Counter(zip(measures, outline.platforms, strict=True))
    for (platform, count), holders in Counter(zip(outline.platforms, held, strict=True)).items():
        every[EDGES, platform] += count * holders
    announced = Counter((measures[place], outline.platforms[place]) for place in leaving)
    if leaving:
        platforms = chain.from_iterable(map(repeat, outline.platforms, held))
        ends = zip(platforms, edges[::2], edges[1::2], strict=True)
        announced.update((EDGES, platform) for platform, up, down in ends if up in leaving or down in leaving)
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
