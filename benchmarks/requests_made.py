"""What a census and a write-back ask of the server, on the loopback stand-in."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks.estate import AS_OF, estate
from benchmarks.table import Figure, ranged, render, wall_seconds
from custodian_dagster.catalog.census import CENSUS_ASPECTS
from custodian_dagster.catalog.datahub import DataHubCatalog
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.freshness.model.labels import STALE
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Judgement, Mark
from custodian_dagster.model.writes import Outcome
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.apply import write_findings
from tests.support.gms import Gms, serve_gms

DATASETS, CHANGES, LATENCY_SECONDS = 10_000, 5_000, 0.02
# Reading all of them one by one would take minutes, so that time is scaled up from a sample.
_SAMPLE = 500
_ROUNDS = 3


def _census(gms: Gms, run: Run) -> tuple[Estate, list[Figure]]:
    gms.latency = LATENCY_SECONDS
    found: list[Estate] = []
    seconds = [wall_seconds(lambda: found.append(run.census())) for _ in range(_ROUNDS)]
    requests, census = gms.requests.total() // _ROUNDS, found[0]
    sample = [entity.urn for entity in census.datasets[:_SAMPLE]]
    one_by_one = [
        wall_seconds(lambda: [run.catalog.get([urn], CENSUS_ASPECTS["dataset"]) for urn in sample]) * DATASETS / _SAMPLE
        for _ in range(_ROUNDS)
    ]
    gms.latency = 0
    allowed, speeds = len(census.rows) // 100, [slow / quick for slow, quick in zip(one_by_one, seconds, strict=True)]
    return census, [
        Figure(
            f"Census of {len(census.rows):,} entities over HTTP",
            f"{requests} requests",
            f"One for each 100: {allowed}",
            f"{requests / allowed:.2f}x",
            "at most 1x",
            requests <= allowed,
        ),
        Figure(
            "The same, with 20 ms of latency",
            ranged(seconds, "s"),
            f"Table by table: {ranged(one_by_one, 's', 0)}",
            f"{ranged(speeds, 'x', 0)} faster",
            "at least 20x",
            median(speeds) >= 20,
        ),
    ]


def _write_back(gms: Gms, run: Run, catalog: DataHubCatalog, census: Estate) -> Figure:
    urns = [entity.urn for entity in census.datasets[:CHANGES]]
    judgement = Judgement("freshness", AS_OF, frozenset(urns), marks=tuple(Mark(urn, (STALE,)) for urn in urns))
    gms.requests.clear()
    receipts = write_findings(Findings((judgement,), run.now), catalog, run.state, run.settings)
    verified, requests = len(receipts.having(Outcome.VERIFIED)), gms.requests.total()
    what = f"{CHANGES:,} tags planned, written and read back"
    return Figure(
        what,
        f"{requests} requests",
        "",
        f"{verified:,} verified",
        "at most 200",
        requests <= 200 and verified >= CHANGES,
    )


def figures() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, EmbeddedCatalog(Path(folder, "server.db")) as store:
        store.load(estate(DATASETS))
        with serve_gms(store) as gms, DataHubCatalog(gms.settings()) as catalog:
            settings = Settings(home=Path(folder), datahub=gms.settings())
            run = Run(settings, catalog, StateStore(settings.storage_url), AS_OF, datetime.now(UTC))
            census, found = _census(gms, run)
            return [*found, _write_back(gms, run, catalog, census)]


if __name__ == "__main__":
    print(render(figures()))
