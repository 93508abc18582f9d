"""Freshness of 200 tables of 10,000 rows, on DuckDB and PostgreSQL: Custodian beside `dbt source freshness`.

Both read their promises from the same dbt project and must name the same stale tables. Each command runs once to
warm up, then in turns; figures are medians. dbt has four threads, and its execution phase is the `elapsed_time` of
sources.json. Custodian's measuring step is `freshness_measurements`, from its first op's start to its last op's end
as Dagster timed them, imports and all; the command also takes a census, plans the write-back and writes a report.
"""

import compileall
import json
import random
import resource
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import yaml
from dagster import DagsterInstance

import custodian_dagster
from benchmarks.table import Figure, clean_environment, ranged, render
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.urns import dataset_urn, short_name
from custodian_dagster.settings import load_settings
from tests.support.postgres import USER, find_binaries, postgres_server
from tests.support.warehouses import ScratchWarehouse

TABLES, ROWS, REPEATS = 200, 10_000, 9
PROGRAMS = Path(sys.executable).parent


def build(engine: str, folder: Path, tables: int, rows: int) -> set[str]:
    """Returns the names of the stale tables."""
    warehouse = ScratchWarehouse(engine, folder)
    names = [f"table_{number:03}" for number in range(tables)]
    stale = set(random.Random(0).sample(names, tables // 10))
    now = datetime.now(UTC).replace(tzinfo=None)
    warehouse.execute(
        *(
            f"CREATE TABLE {name} AS SELECT n AS id, "
            f"TIMESTAMP '{now - timedelta(hours=30 if name in stale else 1)}' - n * INTERVAL '1 minute' AS loaded_at "
            f"FROM generate_series(1, {rows}) AS series(n)"
            for name in names
        ),
        "ANALYZE",
    )
    if engine == "duckdb":
        output = {"path": str(warehouse.file)}
    else:
        port = postgres_server().port
        output = {"host": "127.0.0.1", "port": port, "user": USER, "password": "", "dbname": warehouse.database}
    config = {"loaded_at_field": "loaded_at", "freshness": {"warn_after": {"count": 24, "period": "hour"}}}
    source = {"name": "app", "schema": warehouse.schema, "config": config, "tables": [{"name": name} for name in names]}
    output |= {"type": engine, "schema": warehouse.schema, "threads": 4}
    files = {
        "dbt_project.yml": {"name": "bench", "profile": "bench", "flags": {"send_anonymous_usage_stats": False}},
        "profiles.yml": {"bench": {"target": "bench", "outputs": {"bench": output}}},
        "models/sources.yml": {"sources": [source]},
        "custodian.yaml": {
            "ignore_environment": True,
            "home": "home",
            "warehouses": [{"platform": engine, "url": warehouse.url}],
            "dbt": {"manifest": "target/manifest.json"},
        },
    }
    (folder / "models").mkdir()
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    with EmbeddedCatalog(load_settings(folder / "custodian.yaml").embedded_path) as catalog:
        urns = (dataset_urn(engine, f"{warehouse.database}.{warehouse.schema}.{name}") for name in names)
        catalog.load(Write(urn, "status", {"removed": False}) for urn in urns)
    return stale


def timed(folder: Path, *command: Path | str) -> tuple[str, float, float]:
    """Its output, wall seconds and CPU seconds."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, text=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout, wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run_dbt(folder: Path) -> tuple[set[str], tuple[float, ...]]:
    _, wall, cpu = timed(folder, PROGRAMS / "dbt", "source", "freshness", "--no-version-check")
    report = json.loads((folder / "target/sources.json").read_text())
    stale = {each["unique_id"].rpartition(".")[2] for each in report["results"] if each["status"] != "pass"}
    return stale, (report["elapsed_time"], wall, cpu)


def run_custodian(folder: Path) -> tuple[set[str], tuple[float, ...]]:
    output, wall, cpu = timed(folder, PROGRAMS / "custodian", "run", "--only", "freshness", "--json")
    report = json.loads(output)
    stale = {short_name(row["urn"]).rpartition(".")[2] for row in report["freshness"] if row["state"] != "FRESH"}
    with DagsterInstance.from_config(str(folder / "home/dagster")) as instance:
        steps = instance.get_run_step_stats(report["run_id"])
    ours = [step for step in steps if step.step_key.startswith("freshness_measurements")]
    return stale, (max(step.end_time for step in ours) - min(step.start_time for step in ours), wall, cpu)


def compare(engine: str) -> list[Figure]:
    with TemporaryDirectory() as name:
        folder, times = Path(name), {run_dbt: [], run_custodian: []}
        planted = build(engine, folder, TABLES, ROWS)
        for _ in range(1 + REPEATS):
            for tool, samples in times.items():
                stale, seconds = tool(folder)
                if stale != planted:
                    raise SystemExit(f"{tool.__name__} is wrong about {sorted(stale ^ planted)}")
                samples.append(seconds)
    theirs, ours = (list(zip(*samples[1:], strict=True)) for samples in times.values())
    measures = (("measuring step", "execution phase", 5), ("whole command", "command", 2), ("command's CPU", "CPU", 0))
    return [
        Figure(
            f"Freshness of {TABLES} tables on {engine}: {what}",
            ranged(custodian, "s", 2),
            f"dbt's {peer}: {ranged(dbt, 's', 2)}",
            f"{ranged(ratios, 'x')} faster",
            f"{target}x" if target else "",
            median(ratios) >= target if target else None,
        )
        for (what, peer, target), dbt, custodian in zip(measures, theirs, ours, strict=True)
        for ratios in [[one / other for one, other in zip(dbt, custodian, strict=True)]]
    ]


def figures() -> list[Figure]:
    # An installed package has its bytecode, as dbt does.
    compileall.compile_dir(Path(custodian_dagster.__file__).parent, quiet=1)
    skipped = Figure(f"Freshness of {TABLES} tables on postgres", "", "", "not run: PostgreSQL is not installed")
    return compare("duckdb") + (compare("postgres") if find_binaries() else [skipped])


if __name__ == "__main__":
    print(render(figures()))
