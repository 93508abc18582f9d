"""When runs and queries last ran. Each newest row costs DataHub a search, so only those that can matter are read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from operator import attrgetter

from custodian_dagster.catalog.facts import query_used_at, run_event_facts
from custodian_dagster.catalog.protocol import CatalogReader, Json
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.times import latest

READ_LATER = {"dataProcessInstance": "dataProcessInstanceRunEvent", "query": "queryUsageStatistics"}
"""By type, the timeseries aspect that its scroll leaves out."""

_FIRST_ROUND = 5
_MOST_RUNS = 150
_RECENT = timedelta(days=3)


def with_latest_rows(
    catalog: CatalogReader, kind: str, found: list[Entity], others: Sequence[Entity], now: datetime
) -> list[Entity]:
    """`found` are the entities of that kind, and `others` include the datasets."""
    live = [entity for entity in found if not entity.removed]
    dated = _dated_queries(catalog, live, others, now) if kind == "query" else _dated_runs(catalog, live)
    return [dated.get(entity.urn, entity) for entity in found]


def _rows(catalog: CatalogReader, entities: Iterable[Entity]) -> Iterable[tuple[Entity, Json]]:
    by_urn = {entity.urn: entity for entity in entities}
    for urn, stored in catalog.get(list(by_urn), list({READ_LATER[each.type] for each in by_urn.values()})).items():
        yield from ((by_urn[urn], row) for row in stored.aspects.values())


def _dated_runs(catalog: CatalogReader, runs: list[Entity]) -> dict[str, Entity]:
    """Of the runs of one job on the same tables: the newest, back to the last that succeeded."""
    alike: dict[object, list[Entity]] = defaultdict(list)
    for run in runs:
        tables = frozenset(urn for urn in (*run.upstreams, *run.downstreams) if ":dataProcessInstance:" not in urn)
        alike[(run.parent, tables) if run.created_at else run.urn].append(run)
    waiting = [sorted(group, key=attrgetter("created_at"), reverse=True) for group in alike.values()]
    dated: dict[str, Entity] = {}
    size = _FIRST_ROUND
    while waiting and size < _MOST_RUNS:
        # Runs created at one moment are in no order, so they are read together.
        parts = [(group, _place_after(group, size)) for group in waiting]
        for run, row in _rows(catalog, (run for group, end in parts for run in group[:end])):
            dated[run.urn] = replace(run, **run_event_facts(row))
        waiting = [
            group[end:]
            for group, end in parts
            if group[end:] and all(dated.get(run.urn, run).run_result != "SUCCESS" for run in group[:end])
        ]
        size *= 2
    return dated


def _place_after(runs: list[Entity], size: int) -> int:
    later = (place for place in range(size, len(runs)) if runs[place].created_at != runs[size - 1].created_at)
    return next(later, len(runs))


def _dated_queries(
    catalog: CatalogReader, queries: list[Entity], others: Sequence[Entity], now: datetime
) -> dict[str, Entity]:
    """A table's queries are read until one shows that it is in use."""
    since, datasets = now - _RECENT, [entity for entity in others if entity.type == "dataset"]
    building = {query for dataset in datasets for query in dataset.related}
    in_use = {each.urn for each in datasets if (usage := each.latest_usage) and usage.queries and usage.start >= since}

    def note(read: Iterable[Entity]) -> None:
        recent = (query for query in read if query.ran_at and query.ran_at >= since and query.urn not in building)
        in_use.update(table for query in recent for table in query.related)

    note(queries)
    waiting: dict[str, list[Entity]] = defaultdict(list)
    for query in sorted(queries, key=lambda query: query.ran_at or since, reverse=True):
        for table in query.related:
            waiting[table].append(query)
    dated: dict[str, Entity] = {}
    start, size = 0, _FIRST_ROUND
    while waiting := {table: left for table, left in waiting.items() if table not in in_use and len(left) > start}:
        asked = {each.urn: each for left in waiting.values() for each in left[start : start + size]}
        asked = {urn: query for urn, query in asked.items() if urn not in dated}
        for query, row in _rows(catalog, asked.values()):
            asked[query.urn] = replace(query, ran_at=latest(query.ran_at, query_used_at(row)))
        dated |= asked
        note(asked.values())
        start, size = start + size, size * 2
    return dated
