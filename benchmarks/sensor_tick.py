"""One look of the `datahub_changes` sensor at a large estate, over HTTP, beside a census of the same estate."""

import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.estate import estate
from benchmarks.table import Figure, render
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.changes.watcher import Position, look
from custodian_dagster.defs.extensions.changes import LOOK_SECONDS
from custodian_dagster.detection.run import Run
from custodian_dagster.settings import Settings
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import save_result
from custodian_dagster.storage.state import StateStore
from tests.support.gms import serve_gms

_TICK_LIMIT_SECONDS = 60


def figures(datasets: int = 50_000) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        store = EmbeddedCatalog(Path(folder) / "server.db", change_log_size=100 * datasets)
        with store, serve_gms(store) as gms:
            settings, now = Settings(home=Path(folder), datahub=gms.settings()), datetime.now(UTC)
            with closing(open_catalog(settings)) as catalog:
                ticks = {}

                def tick(what: str, position: Position) -> Position:
                    start = time.perf_counter()
                    seen = look(catalog, settings.storage_url, position, datetime.now(UTC), LOOK_SECONDS)
                    ticks[what] = time.perf_counter() - start, seen.remark.partition(".")[0]
                    return seen.position

                empty = look(catalog, settings.storage_url, Position(), now, LOOK_SECONDS).position
                store.load(estate(datasets))
                start = time.perf_counter()
                census = Run(settings, catalog, StateStore(settings.storage_url), now, now).census()
                census_seconds = time.perf_counter() - start
                save_result(Results(settings.storage_url).of_day(Results.CENSUS, "2026-03-10"), census)
                position = tick("nothing changed", tick("every aspect changed", empty))
                gms.faults.forbidden_events = True
                tick("the change log is refused", position)
    return [
        Figure(
            f"Sensor tick on {datasets:,} datasets: {what}",
            f"{seconds:.2f} s" + (f" ({remark.lower()})" if remark else ""),
            f"a census, {census_seconds:.1f} s",
            f"{seconds / census_seconds:.3f} of a census",
            f"within Dagster's {_TICK_LIMIT_SECONDS} s",
            seconds < _TICK_LIMIT_SECONDS,
        )
        for what, (seconds, remark) in ticks.items()
    ]


if __name__ == "__main__":
    print(render(figures(*map(int, sys.argv[1:]))))
