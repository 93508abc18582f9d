"""A shop in PostgreSQL with something for each detector to find, and the means to hold a run at a chosen point."""

import json
import sys
import threading
from contextlib import closing, contextmanager

import psycopg2

from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.urns import entity_type
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result
from tests.support.aspects import NOW, dashboard, table, urn
from tests.support.features import feature_frame, load, since
from tests.support.processes import PATIENCE_SECONDS
from tests.support.warehouses import ScratchWarehouse

DAY = NOW.date().isoformat()
PASSWORD = "pa55word-of-the-tests"
NEWEST = {"orders": "2026-03-01", "refunds": "2026-03-02", "visits": "2026-03-10 11:00", "carts": "2026-03-10 10:00"}
FEATURES = ("features_drifted", "features_steady")


class Shop:
    """Two stale tables and one that drifted, so three incidents; and two tables that nothing uses."""

    def __init__(self, site):
        self.site, self.warehouse = site, ScratchWarehouse("postgres", site.folder)
        for name, newest in NEWEST.items():
            self.warehouse.create(name, {"at": "timestamp"}, [newest])
        healthy = feature_frame(rows=100)
        cents = healthy["amount"].mask(since(healthy), healthy["amount"] * 100)
        load(self.warehouse, FEATURES[0], healthy.assign(amount=cents))
        load(self.warehouse, FEATURES[1], healthy)
        # Else autovacuum may change a table's size between two runs, or a query plan and with it a sum's last digit.
        unvacuumed = (f"ALTER TABLE {name} SET (autovacuum_enabled = off)" for name in FEATURES)
        self.warehouse.execute(*unvacuumed, "ANALYZE")
        used = [self.urn(name) for name in (*NEWEST, *FEATURES)]
        site.add(*map(table, used), table(self.urn("mart"), reads=used), dashboard("sales", self.urn("mart")))
        site.add(table(self.urn("old")), table(self.urn("archive")))

    def urn(self, name):
        return urn(f"{self.warehouse.database}.public.{name}")

    def settings(self, **more):
        url = self.warehouse.url.replace("@", f":{PASSWORD}@")
        return {
            "warehouses": [{"platform": "postgres", "url": url, "batch_size": 1, "connections": 2, "timeout": "1h"}],
            "freshness": [{"match": f"*.{name}", "column": "at", "every": "24h"} for name in NEWEST],
            "drift": [{"match": "*.features_*", "time_column": "at"}],
            **more,
        }

    def open_incidents(self):
        """The table of each."""
        active = (each for each in self.site.incidents().values() if each["status"]["state"] == "ACTIVE")
        return sorted(each["entities"][0].rpartition(".")[2].partition(",")[0] for each in active)

    @contextmanager
    def tables_locked(self):
        """Freshness queries wait until this ends. Gives a function that counts those that wait."""
        waiting = (
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        )
        with closing(psycopg2.connect(self.warehouse.url)) as connection:
            connection.cursor().execute(f"LOCK TABLE {', '.join(NEWEST)}")
            yield lambda: self.warehouse.execute(waiting)[0][0]


INCIDENTS = ["features_drifted", "orders", "refunds"]


def run_config(write):
    return {"resources": {"custodian": {"config": {"write": write, "as_of": NOW.isoformat()}}}}


def launch_daily(processes, folder, *, write=False, **variables):
    """The daily job through Dagster's own command, and so on the configured executor."""
    target = ("-m", "custodian_dagster.definitions", "-j", "custodian_daily")
    (config := folder / "run.yaml").write_text(json.dumps(run_config(write)))
    run = ("--tags", json.dumps({"dagster/partition": DAY}), "--config", config)
    return processes.start(folder, sys.executable, "-m", "dagster", "job", "execute", *target, *run, **variables)


def stored_results(settings):
    """The day's findings, and the rows of each detector."""
    results = Results(settings.storage_url)
    assets = ["findings", *(detector.asset for detector in all_detectors().values())]
    return {asset: tuple(load_result(results.of_day(asset, DAY)).rows) for asset in assets}


class WriteGate:
    """Lets the DataHub stand-in store writes up to the first incident, and holds all later ones."""

    def __init__(self, gms):
        self.held = 0
        self._past_incident = self._discards = False
        self._opened = threading.Event()
        gms.faults.before_write = self._pass

    def _pass(self, writes):
        if self._past_incident and not self._opened.is_set():
            self.held += 1
            self._opened.wait(PATIENCE_SECONDS)
            if self._discards:
                raise ConnectionAbortedError
        self._past_incident |= any(entity_type(write.urn) == "incident" for write in writes)

    def open(self, *, discard=False):
        self._discards = discard
        self._opened.set()
