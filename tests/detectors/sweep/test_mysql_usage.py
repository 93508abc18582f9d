"""The statistics of MySQL or MariaDB, on a real server."""

import pytest
import sqlglot

from custodian_dagster.detectors.freshness.detector import DETECTOR as FRESHNESS
from custodian_dagster.warehouse.opening import open_warehouse
from tests.support.aspects import dashboard, table, urn
from tests.support.mysql import mysql_server
from tests.support.retirement import now, sweep

pytestmark = pytest.mark.services

NAMES = ("old", "other", "log", "countries", "orders", "viewed")
ALL_RIGHTS = ("SELECT ON performance_schema.*", "SHOW VIEW ON {}.*")


class Shop:
    def __init__(self, site, *grants):
        self.site, self.server = site, mysql_server()
        self.name, url = self.server.create_database(*grants)
        self.execute(
            *(f"CREATE TABLE {name} (id int PRIMARY KEY, at datetime)" for name in NAMES),
            *(f"INSERT INTO {name} VALUES (1, '2020-01-01'), (2, '2020-01-02')" for name in NAMES),
            "ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES countries (id)",
            "CREATE VIEW recent AS SELECT * FROM viewed",
        )
        site.add(*(table(urn(f"{self.name}.{name}", "mysql")) for name in NAMES))
        site.add(dashboard("sales", urn(f"{self.name}.orders", "mysql")))
        rules = [{"match": "old", "column": "at", "every": "1d"}]
        site.configure(warehouses=[{"platform": "mysql", "url": url}], freshness=rules)

    def execute(self, *statements):
        return self.server.execute(*statements, database=self.name)

    def sweep(self, days=0):
        self.scores = sweep(self.site, days)
        return {row.name.rpartition(".")[2]: row for row in self.scores.rows}


def test_sizes_keys_and_views(site):
    shop = Shop(site, *ALL_RIGHTS)
    rows = shop.sweep()
    assert (rows["countries"].reasons, rows["viewed"].reasons) == (("foreign_key",), ("warehouse_view",))
    assert (rows["old"].verdict, rows["old"].size_bytes) == ("CANDIDATE", 16384)
    assert [each.name for each in shop.scores.uncovered] == [f"{shop.name}.recent"]
    assert shop.scores.judgement.notices == ()


@pytest.mark.parametrize("read", ["SELECT * FROM old WHERE id = 1", "SELECT count(*) FROM old"])
def test_our_own_reads_do_not_count_and_anothers_does(site, read):
    shop = Shop(site, *ALL_RIGHTS)
    shop.sweep()
    for day in (5, 10):
        measured, _ = site.detect(FRESHNESS.run, now(day), now=now(day))
        assert [row.state for row in measured.rows if row.promise] == ["STALE"]
        with open_warehouse(site.settings.warehouses[0]) as warehouse:
            assert warehouse.run(sqlglot.parse_one("SELECT sum(id) FROM recent")) == [(3,)]
        rows = shop.sweep(day)
    assert [(row.last_read, row.signals["no_queries"]) for row in rows.values()] == [(None, True)] * len(NAMES)
    assert "Reads on any replica that is not under `replicas` are not seen." in rows["old"].evidence
    shop.execute(read, "INSERT INTO log VALUES (3, now())")
    rows = shop.sweep(11)
    assert (rows["old"].reasons, rows["log"].reasons) == (("recently_read",), ("recently_written",))
    assert rows["other"].verdict == "CANDIDATE"


@pytest.mark.parametrize("how", ["truncate", "restart"])
def test_cleared_counters_start_the_quiet_time_again(site, how):
    shop = Shop(site, *ALL_RIGHTS)
    shop.sweep()
    assert shop.sweep(10)["old"].unread
    if how == "restart":
        shop.server.restart()
    else:
        shop.execute("TRUNCATE performance_schema.table_io_waits_summary_by_table")
    assert {(row.unread, row.last_read) for row in shop.sweep(11).values()} == {(None, None)}


def test_an_account_that_can_only_select_is_told_what_it_lacks(site):
    shop = Shop(site)
    shop.sweep()
    measured, _ = site.detect(FRESHNESS.run, now(), now=now())
    assert [row.state for row in measured.rows if row.promise] == ["STALE"]
    rows = shop.sweep(20)
    assert (rows["old"].unread, rows["countries"].reasons) == (None, ("foreign_key",))
    views, usage = shop.scores.judgement.notices
    assert f"lacks SHOW VIEW on {shop.name}.recent" in views
    assert "GRANT SELECT ON performance_schema.*" in usage
