"""Measuring the newest row of many tables: in batches, warehouses side by side, each table's failure its own."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime

import msgspec

from custodian_dagster.detectors.freshness.measure.sql import CannotMeasure, TableScan, Window, batch_query, plan_scan
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Measurement, Obstacle, Reason
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.concurrency import SHARDS_AT_ONCE, useful_connections
from custodian_dagster.warehouse.connection import Row, Warehouse
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Table
from custodian_dagster.warehouse.time_values import Reading, may_be_a_time, read_time

_MOST_LEFTOVER_VALUES = 1_000_000

Outcome = Measurement | Obstacle


@dataclass(frozen=True, slots=True)
class Probe:
    key: str
    """What the outcome is filed under."""
    table: Table
    clock: ColumnClock
    since: datetime | None = None
    """Rows before this need not be read."""


@dataclass(frozen=True, slots=True)
class Shard:
    """Work for one connection. It can be measured in another process."""

    warehouse: WarehouseSettings
    probes: tuple[Probe, ...]
    window: Window


def plan_shards(probes: Iterable[tuple[WarehouseSettings, Probe]], window: Window) -> list[Shard]:
    by_warehouse: dict[WarehouseSettings, list[Probe]] = defaultdict(list)
    for warehouse, probe in probes:
        by_warehouse[warehouse].append(probe)
    shards = []
    for warehouse, own in by_warehouse.items():
        count = min(useful_connections(warehouse), math.ceil(len(own) / warehouse.batch_size))
        shards += [Shard(warehouse, tuple(own[number::count]), window) for number in range(count)]
    return shards


def measure_shards(shards: Sequence[Shard]) -> dict[str, Outcome]:
    with ThreadPoolExecutor(SHARDS_AT_ONCE) as pool:
        return {key: outcome for outcomes in pool.map(measure_shard, shards) for key, outcome in outcomes.items()}


def measure_shard(shard: Shard) -> dict[str, Outcome]:
    """An outcome for every probe, whatever goes wrong in the warehouse."""
    outcomes: dict[str, Outcome] = {}
    try:
        with open_warehouse(shard.warehouse) as warehouse:
            for key, outcome in _measure(warehouse, shard):
                outcomes[key] = outcome
    except WarehouseDown as error:
        down = Obstacle(Reason.WAREHOUSE_DOWN, str(error), shard.warehouse.label)
        return {probe.key: outcomes.get(probe.key, down) for probe in shard.probes}
    return outcomes


def _measure(warehouse: Warehouse, shard: Shard) -> Iterator[tuple[str, Outcome]]:
    by_shape: dict[str, list[tuple[Probe, TableScan]]] = defaultdict(list)
    for probe in shard.probes:
        try:
            scan = plan_scan(probe.table, probe.clock, probe.since, warehouse.dialect, shard.window.as_of)
        except CannotMeasure as error:
            yield probe.key, error.obstacle
        else:
            by_shape[scan.shape].append((probe, scan))
    size = shard.warehouse.batch_size
    for alike in by_shape.values():
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            summaries = _summaries(warehouse, [scan for _, scan in batch], shard.window)
            for number, (probe, scan) in enumerate(batch):
                yield probe.key, _outcome(warehouse, probe, scan, shard.window, summaries.get(number))


def _summaries(warehouse: Warehouse, scans: list[TableScan], window: Window) -> dict[int, Row]:
    """Nothing if the batch fails. Its tables are then tried one by one, so that only the bad one goes without."""
    try:
        return {row[0]: row for row in warehouse.run(batch_query(scans, window))} if len(scans) > 1 else {}
    except QueryFailed:
        return {}


def _outcome(warehouse: Warehouse, probe: Probe, scan: TableScan, window: Window, summary: Row | None) -> Outcome:
    try:
        measurement = _scan(warehouse, scan, window, summary)
        if measurement.newest is None and not measurement.unreadable_rows:
            return _explain_no_rows(warehouse, probe, scan, window, measurement)
    except CannotMeasure as error:
        return error.obstacle
    except QueryFailed as error:
        return Obstacle(Reason(error.reason or Reason.UNREADABLE), str(error))
    return measurement


def _scan(warehouse: Warehouse, scan: TableScan, window: Window, summary: Row | None = None) -> Measurement:
    """The engine reads what it can. Values in any other form are fetched, without repeats, and read here."""
    try:
        _, rows, present, *cells = summary or warehouse.run(scan.summary(0, window))[0]
    except QueryFailed as error:
        if scan.is_native or not scan.lanes or error.reason:
            raise
        # An engine with no lenient cast fails on one impossible date, such as 30 February.
        return _scan(warehouse, scan.without_lanes(), window)
    tally = _Tally(window, missing=rows - present)
    for lane, count, future, newest in zip(scan.lanes, cells[::3], cells[1::3], cells[2::3], strict=True):
        if newest is not None:
            if (reading := lane.reading(newest)) is None:
                return _scan(warehouse, scan.without_lanes(), window)
            tally.readings.append(reading)
        tally.future += future
        present -= count
    if present:
        leftovers = warehouse.run(scan.leftovers(_MOST_LEFTOVER_VALUES + 1))
        if len(leftovers) > _MOST_LEFTOVER_VALUES:
            detail = f"over {_MOST_LEFTOVER_VALUES:,} distinct values are in a form that the engine cannot read"
            raise CannotMeasure(Reason.UNREADABLE, detail, "Narrow the rule with `where`, or name another column.")
        for value, count in leftovers:
            tally.add(value, count, scan.spec)
    return tally.measurement(rows, scan.spec)


def _explain_no_rows(
    warehouse: Warehouse, probe: Probe, scan: TableScan, window: Window, found: Measurement
) -> Measurement:
    """A look-back or a filter that leaves no row must not make a stale table look empty."""
    if scan.bound is not None:
        try:
            earlier = warehouse.run(scan.value_before_bound())
        except QueryFailed:
            # The warehouse will not look further back, but it has shown that no row is newer.
            return msgspec.structs.replace(found, older_than=probe.since)
        # Text in any form but ISO 8601 does not sort by time, so the bound may have hidden new rows too.
        sorts_by_time = earlier and not (isinstance(earlier[0][0], str) and earlier[0][0].isdigit())
        reading = read_time(earlier[0][0], replace(scan.spec, format=None)) if sorts_by_time else None
        if reading and probe.since and reading.start < probe.since:
            return msgspec.structs.replace(found, older_than=probe.since)
        try:
            found = _scan(warehouse, replace(scan, bound=None), window)
        except QueryFailed:
            if earlier:
                raise
    if scan.where is not None and not found.rows:
        try:
            return msgspec.structs.replace(found, filtered_out=bool(warehouse.run(scan.any_row())))
        except QueryFailed:
            return msgspec.structs.replace(found, filtered_out=True)
    return found


@dataclass
class _Tally:
    window: Window
    missing: int
    unreadable: int = 0
    future: int = 0
    readings: list[Reading] = field(default_factory=list)

    def add(self, value: object, count: int, spec: TimeSpec) -> None:
        reading = read_time(value, spec)
        if reading is None and may_be_a_time(value, spec):
            self.unreadable += count
        elif reading is None:
            self.missing += count
        elif reading.start > self.window.future:
            self.future += count
        elif reading.start <= self.window.cutoff:
            self.readings.append(reading)

    def measurement(self, rows: int, spec: TimeSpec) -> Measurement:
        counts = Measurement(None, None, rows, self.missing, self.unreadable, self.future)
        if not self.readings:
            return counts
        newest = max(self.readings, key=lambda reading: reading.end)
        notes = []
        if newest.inferred:
            notes.append(f"read as {newest.inferred}, inferred from their size")
        if newest.is_local:
            notes.append(f"read as {spec.timezone} time" if spec.timezone else "no zone is declared, so UTC is assumed")
        return msgspec.structs.replace(counts, newest=newest.end, day=newest.day, notes=tuple(notes))
