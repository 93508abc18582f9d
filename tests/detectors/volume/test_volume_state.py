"""Volume under a collapse, a wrong clock, a changed rule and a deleted table. None of them is a recovery."""

from pathlib import Path

import pytest
import time_machine

from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.model.findings import Record
from tests.support.aspects import removed
from tests.support.retirement import persons_deprecation
from tests.support.volume import later
from tests.support.watch import Watch

RULE = {"match": "*orders", "time_column": "ordered_at"}
EAGER = {"collapse_at_least": 1}


@pytest.mark.parametrize("loses_state", [False, True])
def test_an_echo_keeps_a_root_that_a_collapse_has_taken(shop, loses_state):
    echo = shop.view("stg_orders", "SELECT * FROM orders", "orders")
    shop.configure(volume=[RULE], census=EAGER)
    shop.load(rows=10)
    shop.run()
    shop.site.add([Deletion(shop.orders)])
    if loses_state:
        shop.site.forget_local_state()
    shop.run()
    assert [row.root for row in shop.result.rows if row.urn == echo] == [shop.orders]
    assert [each["entities"] for each in shop.open_incidents] == [[shop.orders]]


@pytest.mark.parametrize("dropped", ["key", "by"])
def test_an_anomaly_that_is_no_longer_looked_for_closes_as_that(shop, dropped):
    rule = {**RULE, "key": "id", "by": "store"}
    shop.load(keep=lambda row: dropped == "key" or row[1] != "south")
    shop.load(keep=lambda row: dropped == "key" and row[0] % 20 == 0)
    assert shop.run().reason == {"key": "duplicate_keys", "by": "segment_missing"}[dropped]
    del rule[dropped]
    shop.configure(volume=[rule])
    assert shop.run().state == "NORMAL"
    assert shop.closing_message.startswith("Closed by Custodian: its ") and "no longer" in shop.closing_message


def test_a_key_that_is_missing_during_a_collapse_closes_nothing(shop):
    other = shop.list("other")
    shop.configure(volume=[{**RULE, "key": "id"}], census=EAGER)
    shop.load()
    shop.load(keep=lambda row: row[0] % 20 == 0)
    shop.run()
    shop.configure(volume=[RULE], census=EAGER)
    shop.site.add(removed(other))
    assert (shop.run().state, len(shop.open_incidents)) == ("UNMEASURED", 1)


def test_a_retired_table_is_told_as_that(shop):
    shop.load(rows=10)
    watch = Watch(shop.site)
    [title] = watch.run("volume")
    shop.site.add(persons_deprecation(shop.orders))
    assert watch.run("volume") == [f"Table retired: {title}"]


def test_a_clock_that_was_ahead_leaves_no_incident_and_hides_none(shop):
    shop.load()
    with time_machine.travel(later(5)):
        assert shop.run(5).state == "ANOMALOUS"
    with time_machine.travel(later(0)):
        assert shop.run().state == "NORMAL"
    assert shop.closing_message.startswith("Closed by Custodian: a clock that was ahead")
    shop.load(1, rows=10)
    with time_machine.travel(later(1)):
        assert (shop.run(1).rows, len(shop.open_incidents)) == (10, 1)


def test_a_clock_that_is_a_year_behind_closes_nothing(shop):
    shop.load(rows=10)
    shop.run()
    with time_machine.travel(later(-365)):
        shop.run(-365)
    assert len(shop.open_incidents) == 1


def test_a_total_is_still_judged_after_a_clock_was_ahead(shop):
    shop.configure(volume=[{"match": "orders"}])
    with time_machine.travel(later(365)):
        shop.run(365)
    with time_machine.travel(later(0)):
        assert shop.run().state == "LEARNING"


def test_a_deleted_table_is_forgotten_in_time(shop):
    shop.list("other")
    shop.load(rows=10)
    shop.run(write=False)
    shop.run()
    shop.site.add(removed(shop.orders))
    for days in (0, 31, 32):
        shop.run(days, now=later(days + 1000))
    assert shop.closing_message == "Closed by Custodian: its table was deleted."
    assert shop.site.aspect(Record("volume_baseline", shop.orders, None).urn, "status") == {"removed": True}
    files = Path(shop.site.settings.storage_url, "state").rglob("*.json")
    assert [file.name for file in files if shop.orders in file.read_text()] == []
