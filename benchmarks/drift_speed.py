"""Drift over 1M reference and 1M current rows of 20 columns: Custodian on DuckDB, Evidently, and a plain scan.

Each runs in a process of its own, in turns; figures are medians. Imports are not timed, nor is loading Evidently's
two data frames, though they count towards its memory.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.environments import environment
from benchmarks.table import Cost, Figure, ranged, render

Work = Callable[[], object]

NUMBERS = [f"number_{index}" for index in range(16)]
CATEGORIES = [f"category_{index}" for index in range(4)]
ROWS, ROUNDS = 1_000_000, 3
SHIFTED = ["number_0", "category_0"]


def build(folder: Path, rows: int) -> Work:
    import duckdb
    import numpy as np
    import pandas as pd

    random, position = np.random.default_rng(0), np.arange(2 * rows)
    is_current = position >= rows
    seconds = np.where(is_current, 28 * 86400 + (position - rows) * 86400 // rows, position * 28 * 86400 // rows)
    frame = pd.DataFrame({"at": pd.Timestamp("2026-02-09") + pd.to_timedelta(seconds, unit="s")})
    for index, name in enumerate(NUMBERS):
        draw = random.lognormal if index % 2 else random.normal
        frame[name] = draw(1, 1, 2 * rows) + 0.5 * is_current * (name in SHIFTED)
    for name in CATEGORIES:
        codes = random.integers(12, size=2 * rows) + is_current * (name in SHIFTED)
        frame[name] = pd.Categorical.from_codes(codes, [f"kind {code}" for code in range(13)])
    with duckdb.connect(folder / "features.duckdb") as connection:
        texts = ", ".join(f"CAST({name} AS VARCHAR) AS {name}" for name in CATEGORIES)
        connection.execute(f"CREATE TABLE features AS SELECT * REPLACE ({texts}) FROM frame")
        for side, test in (("reference", "<"), ("current", ">=")):
            rows = connection.sql(f"""SELECT * EXCLUDE ("at") FROM features WHERE "at" {test} '2026-03-09'""")
            rows.to_parquet(str(folder / f"{side}.parquet"))
    return lambda: None


def scan(folder: Path, rows: int) -> Work:
    import duckdb

    def work() -> None:
        sums = [f"sum({name})" for name in NUMBERS] + [f"sum(length({name}))" for name in CATEGORIES]
        with duckdb.connect(folder / "features.duckdb", read_only=True) as connection:
            connection.execute(f"SELECT {', '.join(sums)} FROM features").fetchall()

    return work


def custodian(folder: Path, rows: int) -> Work:
    from custodian_dagster.detectors.drift.measure.counting import DriftShard, count_shard
    from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline
    from custodian_dagster.detectors.drift.rules.baselines import choose_reference
    from custodian_dagster.detectors.drift.rules.judging import judge_drift
    from custodian_dagster.detectors.drift.settings import DriftRule
    from custodian_dagster.settings.warehouses import WarehouseSettings
    from custodian_dagster.warehouse.locate import Located
    from custodian_dagster.warehouse.opening import open_warehouse

    settings = WarehouseSettings(platform="duckdb", url=f"duckdb:///{folder / 'features.duckdb'}")
    rule, day = DriftRule(match="features", time_column="at"), date(2026, 3, 9)
    with open_warehouse(settings) as warehouse:
        source = Located(settings, warehouse.describe(warehouse.tables())[0])

    def work() -> None:
        counted = count_shard(DriftShard(source, rule, day, choose_reference(rule, ColumnBaseline(), day)))
        verdicts = judge_drift(counted.counts, rule)
        assert [(each.reference_rows, each.current_rows) for each in verdicts] == [(rows, rows)] * 20
        assert [each.column for each in verdicts if each.state != "STABLE"] == SHIFTED

    return work


def evidently(folder: Path, *number_methods: str) -> Work:
    import pandas as pd
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    definition = DataDefinition(numerical_columns=NUMBERS, categorical_columns=CATEGORIES)
    current, reference = (
        Dataset.from_pandas(pd.read_parquet(folder / f"{side}.parquet"), data_definition=definition)
        for side in ("current", "reference")
    )
    metrics = [ValueDrift(column=name, method=method) for method in number_methods for name in NUMBERS]
    metrics += [ValueDrift(column=name, method="psi") for name in CATEGORIES]
    return lambda: Report(metrics).run(current, reference)


WAYS = {
    "build": build,
    "plain scan": scan,
    "Custodian": custodian,
    "Evidently": lambda folder, rows: evidently(folder, "psi", "ks"),
    "Evidently, PSI alone": lambda folder, rows: evidently(folder, "psi"),
}


def measure_here(way: str, folder: Path, rows: int) -> None:
    work = WAYS[way](folder, rows)
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([wall, cpu, peak]))


def measure(way: str, python: Path | str, folder: str, rows: int) -> list[float]:
    command = [python, "-m", "benchmarks.drift_speed", way, folder, str(rows)]
    quiet = {**os.environ, "DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=quiet, cwd=Path(__file__).parent.parent)
    return json.loads(done.stdout.splitlines()[-1])


def figures(rows: int = ROWS) -> list[Figure]:
    # Evidently 0.7 cannot be imported beside pandas 3.
    peer = environment("evidently", "evidently==0.7.23", "pandas<3", "pyarrow") / "bin" / "python"
    with TemporaryDirectory() as folder:
        measure("build", sys.executable, folder, rows)
        pythons = {way: peer if "Evidently" in way else sys.executable for way in WAYS if way != "build"}
        rounds = [{way: measure(way, python, folder, rows) for way, python in pythons.items()} for _ in range(ROUNDS)]
    what = f"Drift, {rows:,} + {rows:,} rows by 20 columns"

    def of(way: str, measure: str) -> list[float]:
        return [getattr(Cost(*each[way]), measure) for each in rounds]

    def against(way: str, label: str, measure: str, target: int | None = None) -> Figure:
        ours, theirs = of("Custodian", measure), of(way, measure)
        ratios = [other / own for other, own in zip(theirs, ours, strict=True)]
        result = (
            f"{ranged([1 / each for each in ratios], 'x')} the floor"
            if way == "plain scan"
            else f"{ranged(ratios, 'x')} faster"
        )
        judged = (f"{target}x", median(ratios) >= target) if target else ()
        clock = "CPU time" if measure == "cpu_seconds" else "wall time"
        return Figure(f"{what}, {clock}", ranged(ours, "s", 2), f"{label}: {ranged(theirs, 's', 2)}", result, *judged)

    both, peak, their_peak = (
        "Evidently, one report with PSI and KS",
        of("Custodian", "peak_megabytes"),
        of("Evidently", "peak_megabytes"),
    )
    return [
        against("Evidently", both, "cpu_seconds", 8),
        against("Evidently", both, "wall_seconds", 8),
        against("Evidently, PSI alone", "Evidently, PSI alone", "cpu_seconds"),
        against("plain scan", "Plain scan", "cpu_seconds"),
        Figure(
            f"{what}, peak memory",
            ranged(peak, "MB", 0),
            f"Evidently: {ranged(their_peak, 'MB', 0)}",
            f"{median(their_peak) / median(peak):.1f}x less",
            "under 1 GB",
            max(peak) < 1000,
        ),
    ]


if __name__ == "__main__":
    if len(sys.argv) == 4:
        measure_here(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
    else:
        print(render(figures()))
