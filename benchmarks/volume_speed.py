"""What counting 200 tables by day adds to the freshness command, on DuckDB and PostgreSQL.

The tables are those of `freshness_speed`, with their 10,000 rows spread over 62 days and a short load in every tenth.
Volume is on by default, so nothing is configured for it; a third command also checks a key in every table. Each
command runs once to warm up, then in turns; figures are medians. CPU time leaves out PostgreSQL's server.
"""

import compileall
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import yaml

import custodian_dagster
from benchmarks.freshness_speed import PROGRAMS, ROWS, TABLES, timed
from benchmarks.table import Figure, render
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.urns import dataset_urn, short_name
from custodian_dagster.settings import load_settings
from tests.support.postgres import find_binaries
from tests.support.warehouses import ScratchWarehouse

REPEATS = 3
_COMMANDS = (("plain", "freshness"), ("plain", "freshness,volume"), ("keyed", "freshness,volume"))


def build(engine: str, folder: Path) -> set[str]:
    """Returns the names of the tables whose last day is short."""
    warehouse = ScratchWarehouse(engine, folder)
    names = [f"table_{number:03}" for number in range(TABLES)]
    now, short = datetime.now(UTC).replace(tzinfo=None), set(names[::10])
    thinned = f"WHERE id % 10 = 0 OR CAST(loaded_at AS DATE) <> DATE '{now.date() - timedelta(days=1)}'"
    warehouse.execute(
        *(
            f"CREATE TABLE {name} AS SELECT * FROM (SELECT n AS id, "
            f"TIMESTAMP '{now}' - (n - 1) * INTERVAL '9 minutes' AS loaded_at "
            f"FROM generate_series(1, {ROWS}) AS series(n)) AS loaded {thinned if name in short else ''}"
            for name in names
        ),
        "ANALYZE",
    )
    settings = {
        "ignore_environment": True,
        "home": "home",
        "warehouses": [{"platform": engine, "url": warehouse.url}],
        "freshness": [{"match": "table_*", "column": "loaded_at", "every": "24h"}],
    }
    for name, more in {"plain": {}, "keyed": {"volume": [{"match": "table_*", "key": "id"}]}}.items():
        (folder / name).mkdir()
        (file := folder / name / "custodian.yaml").write_text(yaml.safe_dump(settings | more))
        with EmbeddedCatalog(load_settings(file).embedded_path) as catalog:
            urns = (dataset_urn(engine, f"{warehouse.database}.{warehouse.schema}.{table}") for table in names)
            catalog.load(Write(urn, "status", {"removed": False}) for urn in urns)
    return short


def compare(engine: str) -> list[Figure]:
    times = {command: [] for command in _COMMANDS}
    with TemporaryDirectory() as name:
        planted = build(engine, Path(name))
        for _ in range(1 + REPEATS):
            for (folder, only), samples in times.items():
                output, *seconds = timed(Path(name) / folder, PROGRAMS / "custodian", "run", "--only", only, "--json")
                rows = json.loads(output)["volume"]
                found = {short_name(row["urn"]).rpartition(".")[2] for row in rows if row["state"] != "NORMAL"}
                if "volume" in only and (found != planted or len(rows) != TABLES):
                    raise SystemExit(f"Volume is wrong about {sorted(found ^ planted)}")
                samples.append(seconds)
    alone, *others = ([median(column) for column in zip(*samples[1:], strict=True)] for samples in times.values())
    return [
        Figure(
            f"Freshness and volume of {TABLES} tables on {engine}{keys}: {clock}",
            f"{both[index]:.2f} s",
            f"Freshness alone: {alone[index]:.2f} s",
            f"adds {added:.0%}",
            "at most 50%",
            added <= 0.5,
        )
        for keys, both in zip(("", ", each with a key"), others, strict=True)
        for index, clock in enumerate(("wall time", "CPU time"))
        for added in [both[index] / alone[index] - 1]
    ]


def figures(engines: list[str]) -> list[Figure]:
    compileall.compile_dir(Path(custodian_dagster.__file__).parent, quiet=1)
    skipped = Figure(f"Volume of {TABLES} tables on postgres", "", "", "not run: PostgreSQL is not installed")
    return [each for name in engines for each in (compare(name) if name == "duckdb" or find_binaries() else [skipped])]


if __name__ == "__main__":
    print(render(figures(sys.argv[1:] or ["duckdb", "postgres"])))
