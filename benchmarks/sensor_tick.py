"""Looks of the `datahub_changes` sensor over HTTP, with no deadline, each beside the least that it has to read."""

import math
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.estate import estate, table_urn
from benchmarks.table import Figure, ranged, render, wall_seconds
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.protocol import CatalogReader, Write
from custodian_dagster.changes.watcher import Position, look
from custodian_dagster.detection.run import Run
from custodian_dagster.settings import Settings
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import save_result
from custodian_dagster.storage.state import StateStore
from tests.support.gms import serve_gms

ROUNDS = 3


def _poll_to_the_end(catalog: CatalogReader, offset: str | None) -> None:
    while (page := catalog.changes(offset)).events:
        offset = page.offset


def _compared(what: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> Figure:
    own, other = zip(*((wall_seconds(ours), wall_seconds(theirs)) for _ in range(ROUNDS)), strict=True)
    ratios = [one / two for one, two in zip(own, other, strict=True)]
    return Figure(what, ranged(own, "s"), f"{peer}: {ranged(other, 's')}", ranged(ratios, "x"))


def figures(datasets: int = 20_000) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, EmbeddedCatalog(Path(folder) / "server.db") as store:
        store.load(estate(datasets))
        with serve_gms(store) as gms:
            settings, now = Settings(home=Path(folder), datahub=gms.settings()), datetime.now(UTC)
            with closing(open_catalog(settings)) as catalog:
                run, changes = Run(settings, catalog, StateStore(settings.storage_url), now, now), datasets // 2
                save_result(Results(settings.storage_url).of_day(Results.CENSUS, "2026-03-10"), run.census())
                start = Position(catalog.changes(None).offset, now)

                def tick() -> None:
                    look(catalog, settings.storage_url, start, datetime.now(UTC), math.inf)

                store.load(Write(table_urn(number), "subTypes", {"typeNames": ["View"]}) for number in range(changes))
                what = f"Sensor tick on {changes:,} changes"
                by_log = _compared(what, tick, "Only polling them", lambda: _poll_to_the_end(catalog, start.offset))
                gms.faults.forbidden_events = True
                what = f"A round of fingerprints of {datasets:,} datasets, where the log is refused"
                return [by_log, _compared(what, tick, "A census", run.census)]


if __name__ == "__main__":
    print(render(figures(*map(int, sys.argv[1:]))))
