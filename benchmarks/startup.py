"""What a small run costs: `--help`, and a sweep of a small catalogue beside a one-asset Dagster run.

The catalogue is DataHub's showcase where CUSTODIAN_TEST_DATA holds it, and else 67 generated datasets.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.estate import estate
from benchmarks.table import Figure, command_cost, ranged, render
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog_files import load_paths
from custodian_dagster.shipped import shipped_file

_ONE_ASSET = """
import dagster as dg

@dg.asset
def one():
    return 1

quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
dg.materialize([one], instance=dg.DagsterInstance.get(), run_config=quiet)
"""
_RUNS = 5


def figures() -> list[Figure]:
    showcase = Path(os.environ.get("CUSTODIAN_TEST_DATA", "absent"), "showcase-ecommerce")
    custodian = [sys.executable, "-m", "custodian_dagster"]
    with tempfile.TemporaryDirectory() as folder:
        with EmbeddedCatalog(Path(folder, "catalog.db")) as catalog:
            load_paths(catalog, [showcase]) if showcase.exists() else catalog.load(estate(67))
        shutil.copy(shipped_file("dagster.yaml"), folder)
        commands = (
            [*custodian, "--help"],
            [sys.executable, "-c", _ONE_ASSET],
            [*custodian, "sweep", "--as-of", "2026-02-01"],
        )
        environment = {"CUSTODIAN_HOME": folder, "DAGSTER_HOME": folder}
        rounds = [
            [command_cost(command, environment, folder).wall_seconds for command in commands] for _ in range(_RUNS)
        ]
    helped, one_asset, swept = zip(*rounds, strict=True)
    what = f"Sweep of {'the showcase catalogue' if showcase.exists() else '67 datasets'}"
    ratios, peer = [ours / theirs for _, theirs, ours in rounds], f"A one-asset Dagster run: {ranged(one_asset, 's')}"
    return [
        Figure("`custodian --help`", ranged(helped, "s", 2), "", "", "at most 0.5 s", median(helped) <= 0.5),
        Figure(what, ranged(swept, "s"), peer, ranged(ratios, "x"), "at most 3x", median(ratios) <= 3),
    ]


if __name__ == "__main__":
    print(render(figures()))
