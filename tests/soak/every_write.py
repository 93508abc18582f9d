"""A short load with its echo, and a failed job with its symptom. The run dies after each of its writes in turn.

The right answer is what the unbroken run leaves and tells.
"""

import shutil
import tempfile
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from itertools import count, product
from pathlib import Path

import time_machine

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.detection.causes.folding import fold_run
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore
from tests.soak.faults import Crash, Fault, Surroundings
from tests.soak.story import write_and_tell
from tests.support.aspects import NOW, job, operation, run_of, table
from tests.support.site import Site
from tests.support.volume import Shop

JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),load)"
_DETECTORS = ("freshness", "volume", "pipelines")


def _break(shop):
    shop.view("stg_orders", "SELECT * FROM orders", "orders")
    shop.load(rows=10)
    shop.site.add(table("raw"), table("mart", reads=["raw"]), operation("mart", 2), job(JOB, "raw"))
    shop.site.add(run_of(JOB, 2, "SUCCESS"), run_of(JOB, 1, "FAILURE"))
    return ["main.orders has too few rows", "raw was not loaded"]


def _mend(shop):
    shop.delete(0)
    shop.load()
    shop.site.add(operation("mart", 0), run_of(JOB, 0, "SUCCESS"))
    return []


def die_at_every_write(stride=1):
    """Gives the number of deaths."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clock = stack.enter_context(time_machine.travel(NOW, tick=False))
        home, deaths = folder / "unbroken", 0
        for scene in (_break, _mend):
            with EmbeddedCatalog(home / "catalog.db") as catalog:
                if scene is _break:
                    shop = Shop(Site(folder, catalog))
                shop.site.catalog = catalog
                titles = scene(shop)
            before = shutil.copytree(home, folder / scene.__name__)
            with _Home(home, shop, clock) as unbroken:
                unbroken.run()
                left, told = unbroken.left(), set(unbroken.heard)
            assert [title.partition(":")[0] for title in left["open"]] == titles and len(told) == 2, (left, told)
            for medium, loses_state in product(("catalogue", "local"), (False, True)):
                for skip in count(loses_state * (stride // 2), stride):
                    fault, deaths = Fault(medium, "dies after", skip=skip), deaths + 1
                    with _Home(shutil.copytree(before, folder / str(deaths)), shop, clock) as broken:
                        broken.run(fault)
                        if not fault.fired:
                            deaths -= 1
                            break
                        if loses_state:
                            shutil.rmtree(broken.settings.storage_url, ignore_errors=True)
                        _check(broken, left, told, loses_state, f"{scene.__name__}, {medium} write {skip}")
                shutil.rmtree(broken.site.folder)
        return deaths


def _check(broken, left, told, lost_state, where):
    broken.run()
    heard = list(broken.heard)
    assert (broken.run().rows, broken.heard) == ((), heard), f"not converged: {where}"
    assert broken.left() == left, f"another state: {where}: {broken.left()}"
    # An end is told from the ledger or from the incident that closes. If both are gone, it cannot be.
    due = {text for text in told if not (lost_state and "Resolved" in text)}
    assert due <= set(heard) <= told, f"other alerts: {where}: {heard}"


class _Home(ExitStack):
    def __init__(self, folder, shop, clock):
        super().__init__()
        self.site = Site(folder, self.enter_context(EmbeddedCatalog(folder / "catalog.db")))
        self.heard, self._clock = [], clock
        self._outside = self.enter_context(Surroundings(self.site.catalog, self.heard.append).in_place())
        self.settings = Settings(
            home=folder,
            warehouses=[{"platform": "sqlite", "url": shop.warehouse.url}],
            freshness=[{"match": "mart", "clock": "operation", "every": "24h"}],
            volume=[{"match": "*orders", "time_column": "ordered_at"}],
        )

    def run(self, fault=None):
        self._clock.shift(timedelta(seconds=1))
        now, self._outside.fault = datetime.now(UTC), fault or Fault()
        run = Run(self.settings, self._outside, StateStore(self.settings.storage_url), now, now, write=True)
        with suppress(Crash):
            estate = run.census_to_judge()
            found = [all_detectors()[name].run(estate, run).judgement for name in _DETECTORS]
            return write_and_tell(fold_run(found, estate, run), estate, run, self._outside)[0]

    def left(self):
        site, incidents = self.site, self.site.incidents().values()
        results = (site.aspect(urn, "assertionRunEvent") for urn in site.catalog.list_urns("assertion"))
        return {
            "open": sorted(each["title"] for each in incidents if each["status"]["state"] == "ACTIVE"),
            "messages": sorted(each["status"]["message"] for each in incidents),
            "tags": {urn: site.tags(urn) for urn in site.catalog.list_urns("dataset")},
            "results": {each["asserteeUrn"]: each["result"]["type"] for each in results},
        }
