"""The whole `custodian status` against the sweep of the same estate, and at two sizes."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.estate import AS_OF, estate
from benchmarks.table import Cost, Figure, command_cost, render
from custodian_dagster.catalog.embedded import EmbeddedCatalog

SMALL, LARGE = 1_000, 100_000
_REPEATS = 5
# One table in 200 has a promise, and most of those break it.
_SETTINGS = 'freshness: [{match: "warehouse.schema_7.*", clock: lastModified, every: 24h}]\n'


def _custodian(folder: Path, *arguments: str) -> Cost:
    return command_cost(
        [sys.executable, "-m", "custodian_dagster", *arguments], {"CUSTODIAN_HOME": str(folder)}, folder
    )


def prepare(folder: Path, datasets: int) -> Cost:
    """Gives the cost of the sweep."""
    with EmbeddedCatalog(folder / "catalog.db") as catalog:
        catalog.load(estate(datasets))
    sweep = _custodian(folder, "sweep", "--json", "--as-of", AS_OF.isoformat())
    (folder / "custodian.yaml").write_text(_SETTINGS)
    _custodian(folder, "run", "--only", "freshness,schema", "--json", "--as-of", AS_OF.isoformat())
    return sweep


def ask(folder: Path, datasets: int) -> list[Cost]:
    """About the end of the estate's long chain, which has a twentieth of the estate upstream."""
    return [_custodian(folder, "status", f"table_{datasets // 20 + 49}", "--json") for _ in range(_REPEATS)]


def _measure(datasets: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        sweep = prepare(Path(folder), datasets)
        return statistics.median(each.wall_seconds for each in ask(Path(folder), datasets)), sweep.wall_seconds


def figures() -> list[Figure]:
    (small, _), (large, sweep) = _measure(SMALL), _measure(LARGE)
    what, seconds = f"Status of a table among {LARGE:,}", f"{large:.2f} s"
    return [
        Figure(what, seconds, f"Sweep: {sweep:.1f} s", f"1/{sweep / large:.0f}", "at most 1/20", large <= sweep / 20),
        Figure(
            "A hundred times the estate",
            seconds,
            f"{SMALL:,} datasets: {small:.2f} s",
            f"{large / small:.1f}x",
            "at most 2x",
            large <= 2 * small,
        ),
    ]


if __name__ == "__main__":
    print(render(figures()))
