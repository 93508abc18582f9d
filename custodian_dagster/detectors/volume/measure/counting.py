"""Counting many tables' rows: in batches, with each table's failure its own."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlglot import exp

from custodian_dagster.detectors.freshness.model.verdicts import Reason
from custodian_dagster.detectors.volume.measure.sql import NoSuchColumn, Scan, counting
from custodian_dagster.detectors.volume.model.counts import HISTORY_DAYS, Counts, Uncounted
from custodian_dagster.detectors.volume.model.monitors import Query
from custodian_dagster.model.text import one_line
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.concurrency import useful_connections
from custodian_dagster.warehouse.connection import Row, Warehouse
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Table
from custodian_dagster.warehouse.time_values import read_time

MOST_SEGMENTS = 500
_MOST_LISTED_TIMES = 200_000

Outcomes = dict[str, Counts | Uncounted]


@dataclass(frozen=True, slots=True)
class Probe:
    key: str
    """What the outcome is filed under."""
    table: Table
    query: Query


@dataclass(frozen=True, slots=True)
class VolumeShard:
    """Work for one connection. It can be done in another process."""

    warehouse: WarehouseSettings
    probes: tuple[Probe, ...]
    as_of: datetime


class _Tally(NamedTuple):
    by_label: dict[object, list[int]]
    newest: datetime | None


def plan_shards(probes: Iterable[tuple[WarehouseSettings, Probe]], as_of: datetime) -> list[VolumeShard]:
    by_warehouse: dict[WarehouseSettings, list[Probe]] = defaultdict(list)
    for warehouse, probe in probes:
        by_warehouse[warehouse].append(probe)
    return [
        VolumeShard(warehouse, tuple(own[number::count]), as_of)
        for warehouse, own in by_warehouse.items()
        for count in [min(useful_connections(warehouse), math.ceil(len(own) / warehouse.batch_size))]
        for number in range(count)
    ]


def count_shard(shard: VolumeShard) -> Outcomes:
    """An outcome for every probe, whatever goes wrong in the warehouse."""
    outcomes: Outcomes = {}
    try:
        with open_warehouse(shard.warehouse) as warehouse:
            outcomes.update(_count(warehouse, shard))
    except WarehouseDown as error:
        down = Uncounted(Reason.WAREHOUSE_DOWN.value, str(error), shard.warehouse.label)
        return {probe.key: outcomes.get(probe.key, down) for probe in shard.probes}
    return outcomes


def _count(warehouse: Warehouse, shard: VolumeShard) -> Iterator[tuple[str, Counts | Uncounted]]:
    by_shape: dict[object, list[tuple[str, Scan]]] = defaultdict(list)
    for probe in shard.probes:
        # The history, the day that is judged, and the day that has not ended.
        scan = Scan(probe.table, probe.query, warehouse.dialect, HISTORY_DAYS + 2, shard.as_of)
        try:
            by_shape[scan.shape if scan.is_batchable else probe.key].append((probe.key, scan))
        except NoSuchColumn as error:
            yield probe.key, _uncounted(error)
    size = shard.warehouse.batch_size
    for alike in by_shape.values():
        for start in range(0, len(alike), size):
            keys, scans = zip(*alike[start : start + size], strict=True)
            yield from zip(keys, _count_batch(warehouse, alike[0][1], scans), strict=True)


def _count_batch(warehouse: Warehouse, model: Scan, scans: Sequence[Scan]) -> Iterator[Counts | Uncounted]:
    rows = _tallies(warehouse, model, dict(enumerate(scans)), of_repeats=False)
    keyed = {number: scan for number, scan in enumerate(scans) if scan.query.key and isinstance(rows[number], _Tally)}
    repeats = _tallies(warehouse, model, keyed, of_repeats=True)
    for number, scan in enumerate(scans):
        if isinstance(tally := rows[number], Uncounted):
            yield tally
            continue
        *days, later = _series(scan, tally)
        counts = Counts(scan.first, tuple(days), later, tally.newest)
        if isinstance(repeated := repeats.get(number), Uncounted):
            counts = replace(counts, gaps=(f"its key was not checked: {repeated.detail}",))
        elif repeated:
            counts = replace(counts, repeats=tuple(_series(scan, repeated)[:-1]))
        for column in scan.query.by if scan.time else ():
            counts = _with_segments(warehouse, scan, column, counts)
        yield counts


def _series(scan: Scan, tally: _Tally) -> list[int]:
    series = next(iter(tally.by_label.values()), [0] * scan.days)
    return series if scan.time else [series[0], 0]


def _tallies(
    warehouse: Warehouse, model: Scan, scans: dict[int, Scan], *, of_repeats: bool
) -> dict[int, _Tally | Uncounted]:
    """If the batch fails its tables are tried one by one, so that only the bad one goes without."""

    def run(numbers: Sequence[int]) -> dict[int, _Tally | Uncounted]:
        selects = [scans[number].repeats(number) if of_repeats else scans[number].rows(number) for number in numbers]
        by_part = defaultdict(list)
        for row in _fetch(warehouse, model, counting(model, selects)):
            by_part[row[0]].append(row)
        return {number: _tally(scans[number], by_part[number]) for number in numbers}

    if len(scans) > 1:
        with suppress(QueryFailed, NoSuchColumn):
            return run(list(scans))
    found: dict[int, _Tally | Uncounted] = {}
    for number in scans:
        try:
            found |= run([number])
        except (QueryFailed, NoSuchColumn) as error:
            found[number] = _uncounted(error)
    return found


def _fetch(warehouse: Warehouse, scan: Scan, query: exp.Select) -> list[Row]:
    if scan.is_batchable:
        return warehouse.run(query)
    if len(rows := warehouse.run(query.limit(_MOST_LISTED_TIMES + 1, copy=False))) > _MOST_LISTED_TIMES:
        raise QueryFailed(f"over {_MOST_LISTED_TIMES:,} distinct times are in a form that the engine cannot read")
    return rows


def _with_segments(warehouse: Warehouse, scan: Scan, column: str, counts: Counts) -> Counts:
    try:
        query = counting(scan, [scan.segments(column)])
        # A column of identifiers is found out without fetching it.
        most = MOST_SEGMENTS * (scan.days + 1)
        rows = warehouse.run(query.limit(most + 1, copy=False)) if scan.lanes else _fetch(warehouse, scan, query)
        by_label = _tally(scan, rows).by_label
        if len(by_label) > MOST_SEGMENTS or (scan.lanes and len(rows) > most):
            raise QueryFailed(f"it has over {MOST_SEGMENTS} values. Name a coarser column")
    except (QueryFailed, NoSuchColumn) as error:
        return replace(counts, gaps=(*counts.gaps, f"the segments of {column} were not counted: {error}"))
    name = scan.column(column).name
    found = {
        f"{name}={one_line(str(label))}": tuple(days[:-1]) for label, days in by_label.items() if label is not None
    }
    return replace(counts, segments={**counts.segments, **dict(sorted(found.items()))})


def _tally(scan: Scan, rows: Iterable[Row]) -> _Tally:
    by_label: dict[object, list[int]] = defaultdict(lambda: [0] * scan.days)
    readings, latest = [], (-1, list[object]())
    for _, label, place, count, *newest in rows:
        if not scan.is_batchable:
            reading = read_time(place, scan.spec)
            if reading is None or reading.start > scan.as_of:
                continue
            readings.append(reading)
            place = (reading.start.astimezone(ZoneInfo(scan.query.timezone)).date() - scan.first).days
        if place is not None and place >= 0:
            by_label[label][int(place)] += int(count)
            latest = (place, newest) if place > latest[0] else latest
    readings += filter(None, (lane.reading(value) for lane, value in zip(scan.lanes, latest[1], strict=False)))
    return _Tally(by_label, max((reading.end for reading in readings), default=None))


def _uncounted(error: Exception) -> Uncounted:
    reason = error.reason if isinstance(error, QueryFailed) else "no_column"
    return Uncounted(reason or Reason.UNREADABLE.value, str(error))
