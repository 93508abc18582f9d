"""A seeded estate of any size: siblings, hubs, cycles, a deep chain, usage, jobs and dashboards."""

import os
import random
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.protocol import Json, Write
from custodian_dagster.model.times import to_millis
from custodian_dagster.model.urns import dataset_urn

AS_OF = datetime(2026, 3, 10, 12, tzinfo=UTC)
COLUMNS = 20
_TYPES = (("VARCHAR(255)", "String"), ("NUMBER(38,0)", "Number"), ("TIMESTAMP_NTZ", "Time"), ("BOOLEAN", "Boolean"))
_HUBS = 50
_USAGE_DAYS = 30
ESTATES_HELP = "a folder in which generated estates are kept and found again; by default BENCHMARK_ESTATES, or none"


def estate(datasets: int, seed: int = 0) -> Iterator[Write]:
    """A fifth of the datasets are dbt siblings. One in twenty is in one chain, 5,000 deep at 100,000."""
    draw = random.Random(seed)
    tables, chain = datasets * 4 // 5, datasets // 20
    upstreams = [_upstreams(draw, number, chain, tables) for number in range(tables)]
    consumed = {other for parents in upstreams for other in parents}
    for number, parents in enumerate(upstreams):
        urn, reads = table_urn(number), [table_urn(other) for other in parents]
        if number % 4 == 0 and number // 4 < datasets - tables:
            twin = table_urn(number, "dbt")
            yield from _dataset(draw, twin, reads)
            yield Write(twin, "siblings", {"siblings": [urn], "primary": True})
            yield Write(urn, "siblings", {"siblings": [twin], "primary": False})
            reads = [twin, *reads]
        yield from _dataset(draw, urn, reads)
        if draw.random() < 0.3:
            yield from _usage(draw, urn, number in consumed)
    for number in range(datasets // 20):
        inputs = [table_urn(draw.randrange(tables)) for _ in range(4)]
        info = {"title": f"Board {number}", "description": "", "datasets": inputs, "lastModified": {}}
        yield Write(f"urn:li:dashboard:(looker,{number})", "dashboardInfo", info)
    for number in range(datasets // 50):
        edges = {
            "inputDatasets": [table_urn(draw.randrange(tables))],
            "outputDatasets": [table_urn(draw.randrange(tables))],
        }
        yield Write(f"urn:li:dataJob:(urn:li:dataFlow:(airflow,flow,PROD),job_{number})", "dataJobInputOutput", edges)


def estate_file(datasets: int, folder: Path) -> Path:
    """An embedded catalogue of that size, generated unless the folder has it."""
    path = folder.absolute() / f"{datasets}.db"
    if not path.exists():
        # In another process, since a command that this one starts would inherit its peak of memory.
        command = [sys.executable, "-m", "benchmarks.estate", str(datasets), str(draft := path.with_suffix(".draft"))]
        subprocess.run(command, check=True)
        draft.replace(path)
    return path


def kept_estates() -> Path | None:
    return Path(named) if (named := os.environ.get("BENCHMARK_ESTATES")) else None


def table_urn(number: int, platform: str = "snowflake") -> str:
    return dataset_urn(platform, f"warehouse.schema_{number % 200}.table_{number}")


def _upstreams(draw: random.Random, number: int, chain: int, tables: int) -> list[int]:
    if number < _HUBS:
        return []
    parents = [
        number - 1 if number < _HUBS + chain else draw.randrange(number),
        draw.randrange(number),
        draw.randrange(_HUBS),
    ]
    if number % 500 in (0, 1) and number ^ 1 < tables:
        parents.append(number ^ 1)
    return parents


def _stamp(days_ago: float) -> Json:
    return {"time": to_millis(AS_OF - timedelta(days=days_ago)), "actor": "urn:li:corpuser:ingestion"}


def _dataset(draw: random.Random, urn: str, reads: list[str]) -> Iterator[Write]:
    described = {"description": "One row for each event of this kind, loaded nightly."} if draw.random() < 0.5 else {}
    custom = {"clustering_key": "id", **({"retention": "7 years"} if draw.random() < 0.02 else {})}
    times = {"created": _stamp(900), "lastModified": _stamp(draw.choice((0.5, 3, 45, 400)))}
    yield Write(urn, "datasetProperties", {"customProperties": custom, **described, **times})
    yield Write(urn, "status", {"removed": draw.random() < 0.01})
    yield Write(urn, "subTypes", {"typeNames": ["Table"]})
    fields = [
        {
            "fieldPath": f"column_{place}_{draw.randrange(1000)}",
            "nativeDataType": native,
            "type": {"type": {f"com.linkedin.schema.{kind}Type": {}}},
            "nullable": place > 0,
            "recursive": False,
            "isPartOfKey": place == 0,
        }
        for place, (native, kind) in enumerate(draw.choices(_TYPES, k=COLUMNS))
    ]
    yield Write(urn, "schemaMetadata", {"schemaName": "table", "version": 0, "hash": "", "fields": fields})
    if reads:
        edges = [{"dataset": other, "type": "TRANSFORMED", "auditStamp": _stamp(1)} for other in dict.fromkeys(reads)]
        yield Write(urn, "upstreamLineage", {"upstreams": edges})
    if draw.random() < 0.6:
        yield Write(
            urn, "ownership", {"owners": [{"owner": f"urn:li:corpGroup:team_{draw.randrange(40)}", "type": "NONE"}]}
        )
    if draw.random() < 0.3:
        yield Write(urn, "globalTags", {"tags": [{"tag": f"urn:li:tag:tier_{draw.randrange(3)}"}]})


def _usage(draw: random.Random, urn: str, consumed: bool) -> Iterator[Write]:
    """Only a leaf's window is ever read, so the other tables get their latest row alone."""
    chance = 1 if consumed else draw.choice((0, 0.05, 0.9))
    for day in range(1, 2 if consumed else _USAGE_DAYS + 1):
        row = {"timestampMillis": _stamp(day + 0.5)["time"], "eventGranularity": {"unit": "DAY", "multiple": 1}}
        yield Write(urn, "datasetUsageStatistics", {**row, "totalSqlQueries": 12 * (draw.random() < chance)})


if __name__ == "__main__":
    with EmbeddedCatalog(sys.argv[2]) as catalog:
        catalog.load(estate(int(sys.argv[1])))
