"""Comparing a census with the last good one, since a bad ingestion leaves a catalogue that reads as whole."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.model.census_size import (
    DATASETS,
    EDGES,
    KEY,
    RECORD,
    WHOLE,
    Accepted,
    GoodCensus,
    Loss,
    Measured,
    Outline,
    large_enough,
    large_losses,
    measure_census,
)
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import moment, some_of
from custodian_dagster.model.times import is_ahead
from custodian_dagster.model.urns import entity_type
from custodian_dagster.settings.census import CensusSettings
from custodian_dagster.storage.state import StateStore

_SIZES_KEY, _OUTLINE_KEY = "census/last_good", "census/outline"


class Comparison:
    """The sizes are in local state and in a record. The names and edges are only local."""

    def __init__(self, estate: Estate, catalog: CatalogReader, state: StateStore, policy: CensusSettings) -> None:
        self._estate, self._catalog, self._state, self._policy = estate, catalog, state, policy

    def checked(self) -> Estate:
        """The estate, whose coverage names any collapse."""
        coverage = self._estate.coverage
        # What a scan has missed is not lost. An empty catalogue is a gap that missed nothing.
        if any(each.problem and (each.read, each.declared) != (0, 0) for each in coverage.entities.values()):
            return self._estate
        if (last := self._last) is None:
            return self._estate
        losses = tuple(self._in_words(loss, last) for loss in self._losses(last))
        return replace(self._estate, coverage=replace(coverage, losses=losses, accepted=last.accepted))

    def for_judging(self, *, write: bool) -> Estate:
        """A whole census becomes the last good one. A collapsed one borrows that one's lineage."""
        estate = self.checked()
        if estate.coverage.losses:
            return replace(estate, recalled_edges=tuple(self._lost_edges))
        if not estate.coverage.complete:
            return estate
        last, good = self._last, self.as_good(estate.coverage.accepted)
        may_move = last is None or ((write or last.by_dry_run) and _age(last) <= estate.observed_at.timestamp())
        if may_move:
            self._keep(replace(good, by_dry_run=not write))
        return replace(estate, coverage=replace(estate.coverage, good=good))

    def as_good(self, accepted: Accepted | None) -> GoodCensus:
        sizes = large_enough(self._measured.lasting, self._policy.collapse_at_least)
        return GoodCensus(self._estate.observed_at, sizes, accepted)

    def accept(self, good: GoodCensus) -> None:
        """Where only dry runs have set the last good census, they go on moving it."""
        self._keep(replace(good, by_dry_run=bool(self._last and self._last.by_dry_run)))

    def _keep(self, good: GoodCensus) -> None:
        if good.sizes or (self._last and self._last.sizes):
            self._state.write(_OUTLINE_KEY, self._measured.outline)
            self._state.write(_SIZES_KEY, good)

    @cached_property
    def _measured(self) -> Measured:
        return measure_census(self._estate.rows)

    @cached_property
    def _last(self) -> GoodCensus | None:
        local: GoodCensus | None = self._state.read(_SIZES_KEY, GoodCensus)
        if local and not local.by_dry_run and not self._losses(local):
            return local
        recorded = RecordBook(self._catalog, self._state).typed(RECORD, GoodCensus).get(KEY)
        return max(filter(None, (local, recorded)), key=_age, default=None)

    def _losses(self, last: GoodCensus) -> list[Loss]:
        policy = self._policy
        return large_losses(last.sizes, self._measured.sizes, policy.collapse_share, policy.collapse_at_least)

    @cached_property
    def _outline(self) -> Outline:
        return self._state.read(_OUTLINE_KEY, Outline) or Outline()

    @cached_property
    def _lost_edges(self) -> list[tuple[str, str]]:
        """Those whose two ends are still there."""
        live, present = self._estate.lineage.is_live, set(_edges(self._measured.outline))
        return [edge for edge in _edges(self._outline) if edge not in present and all(map(live, edge))]

    def _in_words(self, loss: Loss, last: GoodCensus) -> str:
        what = f"{loss.platform} {loss.measure}".strip()
        examples = self._examples(loss)
        # The outline does not say which end holds an edge, so those cannot be counted again.
        names = ", ".join(examples[:3]) if loss.measure == EDGES else some_of(examples, 3)
        lost = f"{loss.before - loss.now:,} of {loss.before:,} {what} are gone since {moment(last.observed_at)}"
        return f"{lost} ({'such as ' * (loss.measure == EDGES)}{names})" if names else lost

    def _examples(self, loss: Loss) -> list[str]:
        estate, outline = self._estate, self._outline
        theirs = [
            urn
            for urn, platform in zip(outline.urns, outline.platforms, strict=True)
            if loss.platform in (WHOLE, platform)
        ]
        if loss.measure == EDGES:
            ends = set(theirs)
            return [" to ".join(map(estate.name, edge)) for edge in self._lost_edges if not ends.isdisjoint(edge)]
        gone = (urn for urn in theirs if not estate.lineage.is_live(urn))
        return [estate.name(urn) for urn in gone if (entity_type(urn) == "dataset") == (loss.measure == DATASETS)]


def _edges(outline: Outline) -> Iterator[tuple[str, str]]:
    urns = [outline.urns[place] for place in outline.edges]
    return zip(urns[::2], urns[1::2], strict=True)


def _age(census: GoodCensus) -> float:
    """For ordering. One that a wrong clock dated ahead gives way to any other."""
    return 0 if is_ahead(census.observed_at) else census.observed_at.timestamp()
