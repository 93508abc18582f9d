"""Which fault explains which. It takes a way for the harm to travel, a path in the lineage, and times that fit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from custodian_dagster.detection.causes.sightings import Sighting
from custodian_dagster.detection.features import ColumnLineage
from custodian_dagster.model.damage import Harm, words_of
from custodian_dagster.model.error_text import complaint
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.reach import Ancestry
from custodian_dagster.model.urns import entity_type

_OF_COLUMNS = {Harm.COLUMNS_LOST, Harm.COLUMNS_RETYPED}
_OF_VALUES = {Harm.BAD_VALUES, Harm.WRONG_RESULTS, Harm.SHIFTED}
_OF_ROWS = {Harm.LATE, Harm.MORE_ROWS, Harm.FEWER_ROWS}
_STOPPAGES = {Harm.NOT_BUILT, Harm.LATE}
_STARVED = {Harm.LATE, Harm.FEWER_ROWS, Harm.WRONG_RESULTS, Harm.SHIFTED, Harm.UNREADABLE}
_LEADS_TO = {
    Harm.COLUMNS_LOST: {Harm.NOT_BUILT, *_STARVED, *_OF_VALUES},
    Harm.COLUMNS_RETYPED: {Harm.NOT_BUILT, *_STARVED, *_OF_VALUES},
    Harm.NOT_BUILT: {Harm.NOT_BUILT, *_STARVED},
    Harm.LATE: _STARVED,
    Harm.MORE_ROWS: {Harm.WRONG_RESULTS, Harm.SHIFTED},
    Harm.FEWER_ROWS: _STARVED,
    Harm.BAD_VALUES: _OF_VALUES,
    Harm.WRONG_RESULTS: _OF_VALUES,
    Harm.SHIFTED: _OF_VALUES,
    Harm.UNREADABLE: set(),
}
"""Besides itself: each harm is handed down as it is."""
_ORDER = {harm: place for place, harm in enumerate(Harm)}
# Days are judged whole and builds are mostly daily, so no onset is known more closely.
_SLACK = timedelta(days=1)
_TIME_TO_SPREAD = timedelta(days=2)
_ONE_RUN = timedelta(hours=1)


class _Source(NamedTuple):
    """A harm on one table, from which others may follow."""

    key: str
    harm: Harm
    is_skip: bool


class _Way(NamedTuple):
    table: str
    hops: int
    is_joined: bool
    """Whether rows from elsewhere are mixed in between there and the symptom."""


def find_causes(estate: Estate, sightings: Mapping[str, Sighting]) -> dict[str, str]:
    """For each sighting that another explains, the one where its fault began. A gap in the census unties none."""
    tracer = _Tracer(estate, sightings)
    parents = {key: parent for key in sorted(sightings) if (parent := tracer.nearest_cause(key))}
    roots: dict[str, str] = {}
    for start in parents:
        path: dict[str, None] = {}
        key = start
        while key in parents and key not in roots and key not in path:
            path[key] = None
            key = parents[key]
        if key in path:
            # Faults that explain each other would all be symptoms, and nobody would be told.
            key = min(list(path)[list(path).index(key) :], key=tracer.standing)
        roots.update(dict.fromkeys(path, roots.get(key, key)))
    return {key: root for key, root in roots.items() if key != root}


class _Tracer:
    def __init__(self, estate: Estate, sightings: Mapping[str, Sighting]) -> None:
        self._estate, self._lineage, self._sightings = estate, estate.lineage, sightings
        self._columns, self._ancestry = ColumnLineage(estate), Ancestry(estate.lineage)
        self._joins = cache(
            lambda table: sum(entity_type(urn) == "dataset" for urn in self._ancestry.parents(table)) > 1
        )
        self._on_absent_tables = {
            (each.finding.detector, each.urn): key
            for key, each in sightings.items()
            if each.finding.incident_type and not estate.lineage.is_live(each.urn)
        }
        self._reach: dict[str, set[tuple[str, str | None]]] = {}
        self._sources: dict[str, list[_Source]] = defaultdict(list)
        self._tests: dict[str, list[str]] = defaultdict(list)
        self._inliners: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._first_left_by: dict[str, str] = {}
        self._present: set[tuple[Harm, str]] = set()
        for key in sorted(sightings, key=self.standing):
            each = sightings[key]
            if not each.finding.incident_type:
                continue
            harms = (harm for harm in each.damage.harms if harm is not Harm.NOT_BUILT or not each.damage.is_test)
            placed = [(each.urn, _Source(key, harm, False)) for harm in harms]
            placed += [(urn, _Source(key, Harm.NOT_BUILT, True)) for urn in each.damage.stops]
            if each.damage.is_test:
                self._tests[self._lineage.primary(each.urn)].append(key)
            if each.damage.last_run:
                self._first_left_by.setdefault(each.damage.last_run, key)
            for place in self._inlined_errors(each):
                self._inliners[place].append(key)
            for urn, source in placed:
                self._sources[self._lineage.primary(urn)].append(source)
                self._present.add((source.harm, each.finding.detector))
        for (model, _), keys in self._inliners.items():
            # The model's own tests name the right table.
            keys.sort(key=lambda key: self._lineage.primary(sightings[key].urn) != model)

    def standing(self, key: str) -> tuple[int, bool, bool, float, str]:
        """Of faults on one table, the first tells the most. One that is a cause already stays so."""
        each = self._sightings[key]
        harm = min(map(_ORDER.__getitem__, each.damage.harms))
        return harm, each.damage.is_secondhand, each.root is not None, each.first_seen.timestamp(), key

    def nearest_cause(self, key: str) -> str | None:
        effect = self._sightings[key]
        if not self._estate.coverage.complete:
            known = effect.root if effect.root in self._sightings else self._on_absent_twin(effect)
            if known or not self._lineage.is_live(effect.urn):
                return known
        may_have_one = any(_may_lead_to(harm, detector, effect) for harm, detector in self._present)
        for way in self._upstream(effect) if may_have_one else ():
            for source in self._sources.get(way.table, ()):
                if source.key != key and self._explains(source, way, key):
                    return source.key
        if (first := self._first_left_by.get(effect.damage.last_run, key)) != key:
            return first
        return (self._failed_with(key) if effect.damage.is_test else None) or self._broke_with(key)

    def _on_absent_twin(self, effect: Sighting) -> str | None:
        """When a table's warehouse urn is missing from the census, its fault is found again under dbt's."""
        twins = [twin for member in self._estate.table(effect.urn) for twin in member.siblings]
        twins += self._lineage.former_siblings(effect.urn) if self._on_absent_tables else ()
        found = (self._on_absent_tables.get((effect.finding.detector, twin)) for twin in twins)
        return next(filter(None, found), None) if self._lineage.is_live(effect.urn) else None

    def _upstream(self, effect: Sighting) -> Iterator[_Way]:
        """Nearest first, and only as far as it is asked to go."""
        starts = dict.fromkeys(map(self._lineage.primary, effect.damage.tables or (effect.urn,)))
        ways = {urn: _Way(urn, 0, len(starts) > 1) for urn in starts}
        yield from tuple(ways.values())
        for urn, child in self._ancestry.above(*starts):
            ways[urn] = _Way(urn, ways[child].hops + 1, ways[child].is_joined or self._joins(child))
            yield ways[urn]

    def _explains(self, source: _Source, way: _Way, key: str) -> bool:
        cause, effect = self._sightings[source.key], self._sightings[key]
        is_same_table = way.table == self._lineage.primary(effect.urn)
        if is_same_table and not source.is_skip and self.standing(source.key) > self.standing(key):
            return False
        if not _may_lead_to(source.harm, cause.finding.detector, effect):
            return False
        if cause.since and cause.since > effect.by + _SLACK:
            return False
        harms = {source.harm, *_LEADS_TO[source.harm]}.intersection(effect.damage.harms)
        return any(self._travels(source, way, harm, effect) for harm in harms)

    def _travels(self, source: _Source, way: _Way, harm: Harm, effect: Sighting) -> bool:
        cause, damage = self._sightings[source.key], effect.damage
        if harm is Harm.UNREADABLE:
            return True
        if harm is Harm.NOT_BUILT and damage.mentions:
            if source.harm is Harm.COLUMNS_LOST:
                return any(_is_named(column, effect) for column in cause.damage.columns) or not cause.damage.columns
            if source.harm is Harm.NOT_BUILT and way.hops:
                return _is_named(self._estate.name(way.table), effect)
        if not _is_in_time(source.harm, cause, effect):
            return False
        if source.harm in _OF_COLUMNS | _OF_VALUES:
            if harm in _OF_VALUES or harm in _OF_COLUMNS:
                return self._shares_columns(source, way, effect)
            return harm is Harm.NOT_BUILT or way.hops > 0
        if harm is Harm.WRONG_RESULTS:
            # Too few or too many rows leave each row as it was, until they are joined or added up.
            return way.is_joined if damage.is_secondhand else way.hops > 0
        return True

    def _shares_columns(self, source: _Source, way: _Way, effect: Sighting) -> bool:
        """Each column of the effect comes from one of the cause's, by column lineage or by its name."""
        columns = self._sightings[source.key].damage.columns
        if not (columns and effect.damage.columns):
            return source.harm in _OF_COLUMNS
        if source.key not in self._reach:
            self._reach[source.key] = set(self._columns.impact({way.table: list(columns)}).hit)
        table, names = self._lineage.primary(effect.urn), {column.casefold() for column in columns}
        folded = (column.casefold() for column in effect.damage.columns)
        return all(name in names or (table, name) in self._reach[source.key] for name in folded)

    def _failed_with(self, key: str) -> str | None:
        """Tests that began to fail on one table in one run have met the same load."""
        return self._in_one_run(
            key, takewhile(key.__ne__, self._tests[self._lineage.primary(self._sightings[key].urn)])
        )

    def _broke_with(self, key: str) -> str | None:
        """An ephemeral model has no run of its own. Its error shows in each model and test that holds its SQL."""
        for place in self._inlined_errors(self._sightings[key]):
            if found := self._in_one_run(key, takewhile(key.__ne__, self._inliners[place])):
                return found
        return None

    def _in_one_run(self, key: str, others: Iterable[str]) -> str | None:
        def began(key: str) -> datetime:
            return self._sightings[key].damage.by or self._sightings[key].by

        return next((other for other in others if abs(began(other) - began(key)) <= _ONE_RUN), None)

    def _inlined_errors(self, failure: Sighting) -> list[tuple[str, str]]:
        """Each ephemeral model in the SQL that failed, with the error."""
        if failure.damage.harms != (Harm.NOT_BUILT,) or not (error := complaint(failure.finding.gist)):
            return []
        own = [self._lineage.primary(urn) for urn in failure.damage.tables or (failure.urn,)]
        read = own if failure.damage.is_test else [parent for urn in own for parent in self._ancestry.parents(urn)]
        inlined = list(filter(self._is_ephemeral, read))
        for urn in inlined:
            inlined += [
                each for each in self._ancestry.parents(urn) if each not in inlined and self._is_ephemeral(each)
            ]
        return [(urn, error) for urn in inlined]

    def _is_ephemeral(self, urn: str) -> bool:
        return any(each.custom_properties.get("materialization") == "ephemeral" for each in self._estate.table(urn))


def _may_lead_to(harm: Harm, detector: str, effect: Sighting) -> bool:
    if effect.damage.is_traced and detector == effect.finding.detector:
        return False
    return harm in effect.damage.harms or not _LEADS_TO[harm].isdisjoint(effect.damage.harms)


def _is_in_time(harm: Harm, cause: Sighting, effect: Sighting) -> bool:
    """A fault that has been open for weeks does not explain what began today, unless it still holds data back."""
    if harm in _STOPPAGES or effect.since is None:
        return True
    return effect.since <= (cause.damage.until or cause.by) + _TIME_TO_SPREAD


def _is_named(name: str, effect: Sighting) -> bool:
    return set(words_of(name.rpartition(".")[2])) <= set(effect.damage.mentions)
