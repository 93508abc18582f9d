"""A shop whose orders arrive each day, on a real engine, and ways to break its loads."""

import random
from datetime import datetime, time, timedelta

from custodian_dagster.detectors.volume.detector import detect_volume
from custodian_dagster.detectors.volume.measure.counting import Probe, VolumeShard, count_shard
from custodian_dagster.warehouse.opening import open_warehouse
from tests.support.aspects import NOW, table, urn
from tests.support.warehouses import ScratchWarehouse

TODAY = NOW.date()
YESTERDAY = TODAY - timedelta(days=1)
STORES = ("north", "north", "south", "east", "west")


def later(days):
    return NOW + timedelta(days=days)


def orders_of(day, rows=None):
    """About 100 on a weekday and 60 at the weekend, spread over the day and the stores."""
    if rows is None:
        rows = (60 if day.weekday() >= 5 else 100) + random.Random(day.toordinal()).randint(-6, 6)
    start = datetime.combine(day, time.min)
    return [
        (day.toordinal() % 10_000 * 1000 + n, STORES[n % 5], start + timedelta(seconds=n * 86_400 // rows))
        for n in range(rows)
    ]


def count(scratch, queries, **warehouse):
    with open_warehouse(scratch.settings()) as connection:
        tables = {table.name: table for table in connection.describe(connection.tables())}
    probes = tuple(Probe(name, tables[name], query) for name, query in queries.items())
    return count_shard(VolumeShard(scratch.settings(**warehouse), probes, NOW))


class Shop:
    def __init__(self, site, engine="sqlite", days=40):
        self.site, self.warehouse = site, ScratchWarehouse(engine, site.folder)
        history = [row for back in range(days, 1, -1) for row in orders_of(TODAY - timedelta(days=back))]
        self.warehouse.create("orders", {"id": "BIGINT", "store": "VARCHAR(20)", "ordered_at": "TIMESTAMP"})
        self.insert(history)
        self.orders = self.list("orders")
        self.configure(volume=[{"match": "orders", "time_column": "ordered_at", "key": "id", "by": "store"}])

    def urn(self, name):
        return urn(f"{self.warehouse.schema}.{name}", self.warehouse.engine)

    def list(self, name, reads=(), **aspects):
        self.site.add(table(self.urn(name), reads=[self.urn(each) for each in reads], **aspects))
        return self.urn(name)

    def view(self, name, query, *reads):
        self.warehouse.execute(f"CREATE VIEW {name} AS {query}")
        return self.list(name, reads)

    def configure(self, **settings):
        self.site.configure(warehouses=[{"platform": self.warehouse.engine, "url": self.warehouse.url}], **settings)

    def load(self, days_after=0, rows=None, keep=lambda row: True):
        """The orders of the day that a run so many days after NOW judges."""
        self.insert(filter(keep, orders_of(YESTERDAY + timedelta(days=days_after), rows)))

    def insert(self, rows):
        if values := ", ".join(f"({id}, '{store}', '{at}')" for id, store, at in rows):
            self.warehouse.execute(f"INSERT INTO orders VALUES {values}")

    def delete(self, first, last=None):
        """Days are counted as in `load`."""
        start, end = YESTERDAY + timedelta(days=first), TODAY + timedelta(days=first if last is None else last)
        self.warehouse.execute(f"DELETE FROM orders WHERE ordered_at >= '{start}' AND ordered_at < '{end}'")

    def run(self, days_after=0, **options):
        self.result, self.receipts = self.site.detect(detect_volume, later(days_after), **options)
        return next((row for row in self.result.rows if row.urn == self.orders), None)

    @property
    def open_incidents(self):
        return [each for each in self.site.incidents().values() if each["status"]["state"] == "ACTIVE"]

    @property
    def closing_message(self):
        [incident] = self.site.incidents().values()
        assert incident["status"]["state"] == "RESOLVED"
        return incident["status"]["message"]
