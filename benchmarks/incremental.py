"""What ten changed tables cost beside a whole run, and what `snooze` asks of a small and of a large catalogue."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.estate import ESTATES_HELP, estate_file, kept_estates, table_urn
from benchmarks.table import Figure, command_cost, ranged, render
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.urns import short_name
from custodian_dagster.storage.latest_census import census_header
from tests.support.gms import Gms, serve_gms

DATASETS, FEW, CHANGED, ROUNDS = 100_000, 100, 10, 3
# The detectors that these changes wake, which is what a tick starts when it needs a whole census.
_WHOLE = ("run", "--only", "sweep,schema,metrics", "--json")


@dataclass
class Site:
    folder: Path
    store: EmbeddedCatalog
    gms: Gms | None

    def cost(self, *arguments: str) -> tuple[float, int]:
        """The seconds and the requests of a command."""
        environment = {"CUSTODIAN_HOME": str(self.folder), **(self.gms.environment() if self.gms else {})}
        before = self.gms.requests.total() if self.gms else 0
        cost = command_cost([sys.executable, "-m", "custodian_dagster", *arguments], environment, self.folder)
        return cost.wall_seconds, self.gms.requests.total() - before if self.gms else 0


@contextmanager
def _site(estate: Path, *, over_http: bool) -> Iterator[Site]:
    """With writes on, after a first whole run and a tick that has passed over its writes."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "custodian.yaml").write_text("write: true\n")
        store = stack.enter_context(EmbeddedCatalog(shutil.copy(estate, folder / "catalog.db")))
        site = Site(folder, store, stack.enter_context(serve_gms(store)) if over_http else None)
        site.cost(*_WHOLE)
        site.cost("watch", "--once")
        yield site


def _change(store: EmbeddedCatalog, datasets: int, number: int) -> list[str]:
    """Of ten tables spread over the estate, five read another table, three gain a column and two get a tag."""
    urns = [table_urn(place * datasets // 15 + 61 + number) for place in range(CHANGED)]
    stored, writes = store.get(urns, ["upstreamLineage", "schemaMetadata"]), []
    for urn in urns[:5]:
        edges = [*stored[urn].aspects["upstreamLineage"]["upstreams"][1:], {"dataset": table_urn(55), "type": "COPY"}]
        writes.append(Write(urn, "upstreamLineage", {"upstreams": edges}))
    for urn in urns[5:8]:
        schema = stored[urn].aspects["schemaMetadata"]
        fields = [*schema["fields"], {**schema["fields"][-1], "fieldPath": "added"}]
        writes.append(Write(urn, "schemaMetadata", {**schema, "fields": fields}))
    store.load([*writes, *(Write(urn, "globalTags", {"tags": [{"tag": "urn:li:tag:gold"}]}) for urn in urns[8:])])
    return urns


def _ten_changes(site: Site, datasets: int, rounds: int) -> Iterator[Figure]:
    ticks, wholes = [], []
    for number in range(rounds):
        urns = _change(site.store, datasets, number)
        ticks.append(site.cost("watch", "--once"))
        header = census_header(next(site.folder.rglob("latest_census/changes.parquet"), None))
        if not (header and header.coverage.merged and header.coverage.merged.affected.issuperset(urns)):
            raise SystemExit("The tick did not merge and judge the changed tables.")
        wholes.append(site.cost(*_WHOLE))
    (seconds, requests), (whole_seconds, whole_requests) = zip(*ticks, strict=True), zip(*wholes, strict=True)
    shares = [part / whole for part, whole in zip(seconds, whole_seconds, strict=True)]
    what = f"Ten changed tables among {datasets:,}, {'over HTTP' if site.gms else 'embedded'}"
    peer = f"A whole run: {ranged(whole_seconds, 's')}"
    yield Figure(what, ranged(seconds, "s"), peer, ranged(shares, "of it", 2), "at most 0.20", median(shares) <= 0.2)
    if site.gms:
        peer = f"A whole run: {ranged(whole_requests, '', 0)}"
        yield Figure("Its requests", ranged(requests, "", 0), peer, "", "at most 30", max(requests) <= 30)


def _snooze_requests(site: Site) -> int:
    name = f"snowflake:{short_name(table_urn(7))}"
    return site.cost("snooze", name, "--for", "7d", "--by", "ann", "--why", "Being rebuilt")[1]


def figures(datasets: int = DATASETS, rounds: int = ROUNDS, estates: Path | None = None) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (estate_file(size, estates or Path(folder)) for size in (FEW, datasets))
        with _site(small, over_http=True) as site:
            few = _snooze_requests(site)
        with _site(large, over_http=True) as site:
            found = list(_ten_changes(site, datasets, rounds))
            many = _snooze_requests(site)
        with _site(large, over_http=False) as site:
            found += _ten_changes(site, datasets, rounds)
    what = f"`snooze` among {datasets:,} datasets"
    return [*found, Figure(what, f"{many} requests", f"Among {FEW}: {few}", "", "the same", many == few)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=int, nargs="?", default=DATASETS)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--estates", type=Path, default=kept_estates(), help=ESTATES_HELP)
    print(render(figures(**vars(parser.parse_args()))))
