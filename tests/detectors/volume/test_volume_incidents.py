"""From a broken load to its one incident, and to the end of that."""

from datetime import UTC, datetime, timedelta

import pytest
from custodian_dagster.detectors.acceptance import accept

from custodian_dagster.detection.snoozes import snooze_record
from custodian_dagster.detectors.volume.view import failures
from custodian_dagster.model.acceptance import Acceptance
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.findings import Judgement
from tests.support.aspects import dashboard
from tests.support.volume import TODAY, YESTERDAY, Shop, later, orders_of
from tests.support.warehouses import ENGINES


def accept_volume(shop, table="orders", days_after=0):
    with shop.site.open_run(later(days_after), write=True) as run:
        return accept(Acceptance(table, "sam", "a new contract", only=["volume"]), run, run.catalog)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_everyday_breakage_is_named_on_a_first_run(site, engine):
    shop = Shop(site, engine)
    loads = {
        None: lambda: shop.load(rows=100),
        "too_few": lambda: shop.load(rows=10),
        "too_many": lambda: shop.load(rows=200),
        "duplicate_keys": lambda: [shop.load(rows=100), shop.load(rows=100)],
        "segment_missing": lambda: shop.load(rows=100, keep=lambda row: row[1] != "south"),
    }
    seen = {}
    for reason, load in loads.items():
        shop.delete(0)
        site.forget_local_state()
        load()
        row = shop.run(write=False)
        assert (row.state, row.reason, row.day) == ("ANOMALOUS" if reason else "NORMAL", reason, YESTERDAY)
        assert 94 <= row.expected <= 106
        seen[reason] = row.rows, row.duplicates, row.segment
    assert list(seen.values()) == [
        (100, None, None),
        (10, None, None),
        (200, None, None),
        (200, 100, None),
        (80, None, "store=south"),
    ]


def test_a_short_load_opens_an_incident_that_its_repair_closes(shop):
    shop.load(rows=10)
    row = shop.run()
    [incident] = shop.open_incidents
    assert incident["type"] == "VOLUME"
    assert incident["title"] == f"main.orders has too few rows: 10, where {row.expected} were expected"
    assert [each.result for each in shop.result.judgement.assertions] == ["FAILURE"]
    shop.run()
    assert not shop.receipts.rows
    shop.delete(0)
    shop.load()
    assert shop.run().state == "NORMAL"
    assert "the rows of 2026-03-09 were repaired" in shop.closing_message


@pytest.mark.parametrize(("copies", "rows", "left"), [(1, 10, "hole"), (2, None, "surplus")])
def test_a_later_normal_day_closes_it_and_says_what_remains(shop, copies, rows, left):
    for _ in range(copies):
        shop.load(rows=rows)
    shop.run()
    shop.load(1)
    assert shop.run(1).state == "NORMAL"
    assert f"the {left} remains on 2026-03-09" in shop.closing_message


@pytest.mark.parametrize("write", [True, False], ids=["written", "dry"])
def test_a_lasting_fault_never_becomes_normal(shop, write):
    for day in range(12):
        shop.load(day, rows=15)
        row = shop.run(day, write=write)
        assert (row.state, row.since) == ("ANOMALOUS", YESTERDAY)
    assert row.expected > 90
    for day in range(12, 21):
        shop.load(day)
        assert shop.run(day, write=write).state == "NORMAL"


def test_the_incident_outlives_the_local_state(shop):
    for day in range(9):
        shop.load(day, rows=15)
        shop.site.forget_local_state()
        shop.run(day)
    assert len(shop.open_incidents) == 1


def test_a_missing_store_stays_missing_until_it_is_back(shop):
    for day in range(16):
        shop.load(day, keep=lambda row: row[1] != "south")
        assert shop.run(day).segment == "store=south"
    assert shop.open_incidents[0]["title"] == "main.orders is missing the rows of store=south"
    shop.load(16)
    assert shop.run(16).state == "NORMAL"


def test_an_accepted_level_is_the_new_normal_and_is_watched_at_once(shop):
    shop.load(rows=300)
    shop.run()
    accepted = accept_volume(shop)
    assert accepted.sentences[0].startswith("main.orders: 300 rows on 2026-03-09")
    assert "sam (a new contract) accepted" in shop.closing_message
    assert shop.run().state == "NORMAL"
    for day in range(1, 18):
        shop.load(day, rows=180 if (YESTERDAY + timedelta(days=day)).weekday() >= 5 else 300)
        assert shop.run(day).state == "NORMAL", day
    shop.load(18, rows=100)
    assert shop.run(18).reason == "too_few"


def test_after_an_accepted_peak_the_old_level_is_right_too(shop):
    shop.load(rows=300)
    shop.run(write=False)
    accept_volume(shop)
    shop.load(1)
    assert shop.run(1).state == "NORMAL"
    shop.load(2, rows=10)
    assert shop.run(2).reason == "too_few"


def test_an_accepted_closure_of_a_store_is_not_reported_again(shop):
    for day in range(4):
        shop.load(day, keep=lambda row: row[1] != "south")
        assert shop.run(day).state == ("NORMAL" if day else "ANOMALOUS")
        if not day:
            accept_volume(shop)


def test_there_is_nothing_to_accept_on_a_normal_table(shop):
    shop.load()
    shop.run()
    with pytest.raises(Refused, match="orders has no volume anomaly to accept"):
        accept_volume(shop)


def test_a_snoozed_anomaly_opens_nothing_and_fails_no_check(shop):
    until = datetime.now(UTC) + timedelta(days=1)
    shop.site.detect(
        lambda estate, run: Judgement(
            "volume", run.as_of, records=(snooze_record(estate, shop.orders, "volume", until, "sam", "known"),)
        )
    )
    shop.load(rows=10)
    assert shop.run().state == "ANOMALOUS"
    assert not shop.open_incidents


def test_removing_the_rule_closes_the_incident_and_calls_it_no_recovery(shop):
    shop.load(rows=10)
    shop.run()
    shop.configure()
    assert shop.run() is None
    assert "no longer counted" in shop.closing_message


def test_a_table_that_cannot_be_counted_keeps_its_incident(shop):
    shop.load(rows=10)
    shop.run()
    shop.warehouse.execute("ALTER TABLE orders RENAME COLUMN ordered_at TO placed_at")
    row = shop.run(1)
    assert (row.state, row.reason) == ("UNMEASURED", "no_column")
    assert len(shop.open_incidents) == 1
    assert "was anomalous" in failures(shop.result, None)[0].text


def test_a_past_day_is_judged_as_it_was_and_changes_nothing(shop):
    shop.load(rows=10)
    shop.run()
    assert shop.run(-3).state == "NORMAL"
    assert len(shop.open_incidents) == 1
    assert shop.run().since == YESTERDAY


def test_a_rebuild_that_loses_old_days_is_seen_by_the_run_that_writes_even_after_a_dry_one(shop):
    shop.load()
    shop.run()
    shop.load(1)
    shop.delete(-10, -8)
    for write in (False, True, True):
        row = shop.run(1, write=write)
        assert row.reason == "too_few"
        assert "that were counted before, on 2026-02-27, 2026-02-28, 2026-03-01" in row.detail
    for day in (-10, -9, -8):
        shop.load(day)
    assert shop.run(1).state == "NORMAL"
    assert "the earlier days were repaired" in shop.closing_message


def test_an_old_day_that_is_loaded_again_has_duplicates_and_its_repair_is_no_loss(shop):
    shop.load()
    shop.run()
    shop.load(-5)
    assert "rows of 2026-03-04 now repeat the key id" in shop.run().detail
    shop.load(1)
    assert shop.run(1).state == "NORMAL"
    shop.delete(-5)
    shop.load(-5)
    assert shop.run(1).state == "NORMAL"


def test_retention_is_no_loss(shop):
    for day in range(3):
        shop.load(day)
        shop.delete(-60, day - 35)
        assert shop.run(day).state == "NORMAL"


@pytest.fixture
def chain(shop):
    shop.view("staged", "SELECT * FROM orders", "orders")
    shop.view("unwatched", "SELECT * FROM staged", "staged")
    shop.view("mart", "SELECT DISTINCT id, ordered_at FROM unwatched", "unwatched")
    shop.view("wide", "SELECT * FROM unwatched", "unwatched")
    shop.site.add(dashboard("sales", shop.urn("mart")))
    rules = [{"match": name, "time_column": "ordered_at"} for name in ("staged", "mart", "wide")]
    shop.configure(volume=[{"match": "orders", "time_column": "ordered_at", "key": "id"}, *rules])
    return shop


@pytest.mark.parametrize(
    ("copies", "rows", "echoes"), [(1, 10, ["mart", "staged", "wide"]), (2, None, ["staged", "wide"])]
)
def test_a_load_that_spoils_the_tables_below_is_one_finding_where_it_began(chain, copies, rows, echoes):
    for _ in range(copies):
        chain.load(rows=rows)
    assert chain.run().root is None
    assert [row.urn for row in chain.result.rows if row.root == chain.orders] == list(map(chain.urn, echoes))
    [finding] = chain.result.judgement.findings
    assert finding.urn == chain.orders
    assert set(finding.affected) == {*map(chain.urn, echoes), "urn:li:dashboard:(looker,sales)"}
    accept_volume(chain)
    chain.run()
    assert not chain.result.judgement.findings


def test_a_fault_of_another_kind_below_is_its_own(chain):
    chain.load(rows=40)
    copies = " UNION ALL ".join(["SELECT * FROM orders WHERE ordered_at >= '2026-03-09'"] * 5)
    chain.warehouse.execute("DROP VIEW wide", f"CREATE VIEW wide AS SELECT * FROM orders UNION ALL {copies}")
    chain.run()
    assert {each.urn for each in chain.result.judgement.findings} == {chain.orders, chain.urn("wide")}


def test_a_table_built_later_does_not_tell_again_of_a_hole_that_was_told(shop):
    def build():
        shop.warehouse.execute("DROP TABLE IF EXISTS mart", "CREATE TABLE mart AS SELECT * FROM orders")

    mart = shop.list("mart", ["orders"])
    shop.configure(volume=[{"match": name, "time_column": "ordered_at", "delay": "24h"} for name in ("mart", "orders")])
    shop.load(rows=10)
    build()
    shop.insert(orders_of(TODAY)[:1])
    assert shop.run().state == "ANOMALOUS"
    shop.load(1, keep=lambda row: row[0] % 1000)
    build()
    assert shop.run(1).state == "NORMAL"
    assert [(row.state, row.root) for row in shop.result.rows if row.urn == mart] == [("ANOMALOUS", shop.orders)]
    assert "the hole remains" in shop.closing_message and not failures(shop.result, None)


def test_a_table_that_is_short_while_its_source_is_not_due_is_not_blamed(chain):
    rules = [
        {"match": "orders", "time_column": "ordered_at", "delay": "24h"},
        {"match": "staged", "time_column": "ordered_at"},
    ]
    chain.configure(volume=rules)
    chain.load(rows=10)
    chain.run()
    assert not chain.result.judgement.findings
    chain.load(1)
    chain.run(1)
    assert [each.urn for each in chain.result.judgement.findings] == [chain.orders]
