"""Estates in which every cause shares its downstream with every other, at two sizes and against separate pairs."""

import contextlib
import io
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from benchmarks.table import Figure, clean_environment, render
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.cli import main
from custodian_dagster.model.times import to_millis
from custodian_dagster.model.urns import dataset_urn

SMALL, LARGE, TURNS = 500, 5_000, 3
AS_OF = datetime(2026, 3, 10, 12, tzinfo=UTC)
_STAMP = {"time": 1, "actor": "urn:li:corpuser:ingestion"}

Loads = list[list[Write]]
"""What is ingested before each run. The last run is the one that is timed."""


def _urn(name: str) -> str:
    return dataset_urn("postgres", f"shop.{name}", "PROD")


def _table(name: str, *reads: str) -> Iterator[Write]:
    yield Write(_urn(name), "datasetProperties", {"customProperties": {}})
    if reads:
        upstreams = [{"dataset": _urn(each), "type": "TRANSFORMED", "auditStamp": _STAMP} for each in reads]
        yield Write(_urn(name), "upstreamLineage", {"upstreams": upstreams})


def _stale(name: str, number: int, *reads: str) -> Iterator[Write]:
    at = to_millis(AS_OF - timedelta(days=5, seconds=number))
    yield from _table(name, *reads)
    yield Write(_urn(name), "operation", {"timestampMillis": at, "lastUpdatedTimestamp": at, "operationType": "INSERT"})


def _columns(name: str, *columns: str) -> Write:
    kind = {"type": {"com.linkedin.schema.NumberType": {}}}
    fields = [{"fieldPath": column, "nativeDataType": "int", "type": kind} for column in columns]
    about = {"schemaName": name, "platform": "urn:li:dataPlatform:postgres", "version": 0, "hash": ""}
    raw = {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}}
    return Write(_urn(name), "schemaMetadata", {**about, "platformSchema": raw, "fields": fields})


def hub(size: int, paired: bool) -> Loads:
    """Stale sources feed one unmeasured table, which as many stale tables read."""
    writes = [] if paired else list(_table("hub", *(f"t_in{number}" for number in range(size))))
    for number in range(size):
        writes += _stale(f"t_in{number}", number)
        writes += _stale(f"t_out{number}", number, f"t_in{number}" if paired else "hub")
    return [writes]


def chain(size: int, paired: bool) -> Loads:
    """Each table reads the one before, and loses a column of its own."""
    before: list[Write] = []
    for number in range(size):
        reads = [f"t{number - 1}"] if (number % 2 if paired else number) else []
        before += [*_table(f"t{number}", *reads), _columns(f"t{number}", "id", f"c{number}")]
    return [before, [_columns(f"t{number}", "id") for number in range(size)]]


def _cpu_seconds(detector: str, loads: Loads) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rule = {"match": "shop.t_*", "every": "24h", "clock": "operation"}
        Path("custodian.yaml").write_text(yaml.safe_dump({"freshness": [rule]}))
        for writes in loads:
            with EmbeddedCatalog(Path(folder, ".custodian", "catalog.db")) as catalog:
                catalog.load(writes)
            start = time.process_time()
            try:
                with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                    main(["run", "--only", detector, "--json", "--as-of", AS_OF.isoformat(), "--fail-on", "warning"])
            except SystemExit as stop:
                seconds, status = time.process_time() - start, stop.code
        if status != 3:
            raise RuntimeError(f"The {detector} run should have found faults, but its exit status is {status}.")
        return seconds


def _figures(name: str, detector: str, shape: Callable[[int, bool], Loads]) -> list[Figure]:
    # The first run pays for the imports, and a run on two tables shows what any run costs.
    _cpu_seconds(detector, shape(2, False))
    cases = [(2, False), (SMALL, False), (LARGE, False), (LARGE, True)]
    turns = [[_cpu_seconds(detector, shape(*case)) for case in cases] for _ in range(TURNS)]
    start_up, *whole = (statistics.median(times) for times in zip(*turns, strict=True))
    small, large, pairs = (seconds - start_up for seconds in whole)
    ours, growth, ratio = f"{large:.1f} CPU s", large / small, large / pairs
    return [
        Figure(
            f"{name} of {LARGE:,} causes",
            ours,
            f"{SMALL:,}: {small:.2f} CPU s",
            f"{growth:.1f}x",
            "at most 15x",
            growth <= 15,
        ),
        Figure("The same", ours, f"In separate pairs: {pairs:.1f} CPU s", f"{ratio:.1f}x", "at most 2x", ratio <= 2),
    ]


def figures() -> list[Figure]:
    return [*_figures("A hub", "freshness", hub), *_figures("A chain", "schema", chain)]


if __name__ == "__main__":
    for name in os.environ.keys() - clean_environment().keys():
        del os.environ[name]
    print(render(figures()))
