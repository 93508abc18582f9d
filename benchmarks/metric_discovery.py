"""Discovery with nothing declared on a large project, against sqlglot parsing and qualifying the same models.

Every model is read, its columns are clustered and every member gets a verdict. Counterexamples are left out: their
number is bounded by the settings, not by the project.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from benchmarks.metric_project import build, run_peer
from benchmarks.table import Figure, ranged, render
from custodian_dagster.metrics.reconcile import reconcile
from custodian_dagster.metrics.sources.assets import Asset, Source
from custodian_dagster.metrics.sources.library import Library

MODELS, ROUNDS = 2_700, 3


def _round(_: int) -> tuple[float, float, float, int]:
    """Our CPU seconds, the peer's, the megabytes and the verdicts."""
    models, tables = build(MODELS, seed=0)
    started = time.process_time()
    run_peer(models, tables)
    peer = time.process_time() - started
    found = reconcile(Library(Source(tuple(Asset(model, model.name) for model in models), tuple(tables))))
    ours = time.process_time() - started - peer
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return ours, peer, megabytes, sum(len(metric.members) for metric in found.metrics)


def figures() -> list[Figure]:
    # A new process for each round, or the later ones would find the caches of the first.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        ours, peer, megabytes, members = zip(*pool.map(_round, range(ROUNDS)), strict=True)
    ratios = [own / other for own, other in zip(ours, peer, strict=True)]
    return [
        Figure(
            f"Metric discovery, {MODELS:,} models, {members[0]:,} verdicts",
            f"{ranged(ours, 'CPU s')}, {max(megabytes):,.0f} MB",
            f"sqlglot parse and qualify, {ranged(peer, 'CPU s')}",
            ranged(ratios, "x", 2),
            "at most 3x, under 2 GB",
            median(ratios) <= 3 and max(megabytes) < 2000,
        )
    ]


if __name__ == "__main__":
    print(render(figures()))
