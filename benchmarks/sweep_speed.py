"""The whole `custodian sweep --json` against reading and decoding the same aspects, up to a million datasets."""

import argparse
import gc
import json
import sqlite3
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.estate import AS_OF, ESTATES_HELP, estate_file, kept_estates
from benchmarks.table import Cost, Figure, command_cost, ranged, render, wall_seconds

START_UP, SIZES, ROUNDS = 100, (10_000, 100_000, 1_000_000), 3
_MOST_MEGABYTES = {100_000: 600, 1_000_000: 4000}
_MOST_FLOORS = 3


class Round(NamedTuple):
    sweep: Cost
    floor_seconds: float


def _read_and_decode(path: Path) -> None:
    """Every aspect, and each timeseries' latest row. Nothing is kept, which makes this floor a low one."""
    gc.disable()
    try:
        with closing(sqlite3.connect(path)) as connection:
            for (value,) in connection.execute("SELECT value FROM aspects"):
                json.loads(value)
    finally:
        gc.enable()


def _round(path: Path, datasets: int) -> Round:
    """In a new home each time. A dry run leaves the catalogue as it is."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "catalog.db").symlink_to(path)
        command = [sys.executable, "-m", "custodian_dagster", "sweep", "--json", "--as-of", AS_OF.isoformat()]
        cost = command_cost(command, {"CUSTODIAN_HOME": folder}, folder)
        (scores,) = Path(folder).glob("*/assets/deadness_scores/*.parquet")
        # About one dataset in a hundred is soft-deleted, and gets no verdict.
        if (judged := pq.read_metadata(scores).num_rows) < 0.95 * datasets:
            raise SystemExit(f"Only {judged:,} of {datasets:,} datasets were judged.")
    return Round(cost, wall_seconds(lambda: _read_and_decode(path)))


def _of_size(datasets: int, rounds: Sequence[Round]) -> Iterator[Figure]:
    walls, cpus, peaks = zip(*(each.sweep for each in rounds), strict=True)
    most = _MOST_MEGABYTES.get(datasets)
    ratios = [each.sweep.wall_seconds / each.floor_seconds for each in rounds]
    yield Figure(
        f"Sweep of {datasets:,} datasets",
        f"{ranged(walls, 's')}; CPU {ranged(cpus, 's')}",
        f"Read and decode: {ranged([each.floor_seconds for each in rounds], 's')}",
        ranged(ratios, "x"),
        *((f"at most {_MOST_FLOORS}x", median(ratios) <= _MOST_FLOORS) if most else ()),
    )
    if most:
        yield Figure("Its memory", ranged(peaks, "MB", 0), "", "", f"at most {most:,} MB", max(peaks) <= most)


def _growth(small: int, rounds: dict[int, list[Round]]) -> Figure:
    start_up = median(each.sweep.wall_seconds for each in rounds[START_UP])
    less, more = ([each.sweep.wall_seconds - start_up for each in rounds[size]] for size in (small, 10 * small))
    growth = [large / little for large, little in zip(more, less, strict=True)]
    what, peer = f"Growth to {10 * small:,} datasets, without start-up", f"{small:,} datasets: {ranged(less, 's')}"
    return Figure(what, ranged(more, "s"), peer, ranged(growth, "x"), "at most 12x", median(growth) <= 12)


def figures(sizes: Sequence[int] = SIZES, rounds: int = ROUNDS, estates: Path | None = None) -> list[Figure]:
    grown = [size for size in sizes if 10 * size in sizes]
    measured: dict[int, list[Round]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for size in [*[START_UP] * bool(grown), *sizes]:
            path = estate_file(size, estates or Path(folder))
            measured[size] = [_round(path, size) for _ in range(rounds)]
    found = [figure for size in sizes for figure in _of_size(size, measured[size])]
    return [*found, *(_growth(size, measured) for size in grown)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=SIZES, help="numbers of datasets")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--estates", type=Path, default=kept_estates(), help=ESTATES_HELP)
    print(render(figures(**vars(parser.parse_args()))))
