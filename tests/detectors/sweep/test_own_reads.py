"""Nothing that Custodian asks of a real server, in `init` or in any detector, counts as a read."""

import pytest

from custodian_dagster.detectors.registry import all_detectors
from tests.support.aspects import dashboard, table, urn
from tests.support.mysql import mysql_server
from tests.support.retirement import now, sweep
from tests.support.stored_tables import Database

TABLE = "CREATE TABLE orders (id int PRIMARY KEY, store_id int, amount int, ordered_at timestamp NULL)"
INDEX = "CREATE INDEX by_time ON orders (ordered_at)"
RULES = {
    "freshness": [{"match": "orders", "column": "ordered_at", "every": "2d"}],
    "volume": [{"match": "orders", "time_column": "ordered_at", "key": "id", "by": "store_id"}],
    "drift": [{"match": "orders", "time_column": "ordered_at", "columns": ["amount"]}],
}


def rows():
    values = (f"({n}, {n % 3}, {n % 17}, '{now(-n / 50):%Y-%m-%d %H:%M:%S}')" for n in range(2000))
    return f"INSERT INTO orders VALUES {', '.join(values)}"


def on_postgres(site):
    shop = Database(site, TABLE, INDEX, rows(), "ANALYZE orders")
    return {"platform": "postgres", "url": shop.url}, shop.urn("orders"), shop.execute


def on_mysql(site):
    server = mysql_server()
    name, url = server.create_database("SELECT ON performance_schema.*", "SHOW VIEW ON {}.*")
    server.execute(TABLE, INDEX, rows(), "ANALYZE TABLE orders", database=name)
    orders = urn(f"{name}.orders", "mysql")
    return {"platform": "mysql", "url": url}, orders, lambda sql: server.execute(sql, database=name)


@pytest.mark.parametrize("engine", [on_postgres, pytest.param(on_mysql, marks=pytest.mark.services)])
def test_init_and_every_detector_leave_a_table_unread(site, engine):
    warehouse, orders, execute = engine(site)
    site.add(table(orders), dashboard("sales", orders))
    site.configure(warehouses=[warehouse])

    def judged(days):
        return next(row for row in sweep(site, days).rows if row.urn == orders)

    judged(0)
    assert site.cli("init").status == 0
    assert "store_id" in (site.folder / "custodian.proposed.yaml").read_text()
    site.configure(warehouses=[warehouse], **RULES)
    results = {
        name: site.detect(detector.run, now(), now=now())[0]
        for name, detector in all_detectors().items()
        if name != "sweep"
    }
    measured = [row for name in RULES for row in results[name].rows if row.urn == orders]
    assert len(measured) >= len(RULES)
    assert "UNMEASURED" not in {row.state for row in measured}
    row = judged(10)
    assert (row.last_read, (row.unread.end - row.unread.start).days) == (None, 10)

    execute("SELECT * FROM orders WHERE id = 1")
    assert judged(11).last_read
