"""What `init` proposes for tables that mislead a rule, and that the days after it are silent."""

from datetime import UTC, datetime, time, timedelta

import pytest
import time_machine
import yaml

from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.detectors.freshness.model.verdicts import Measurement
from custodian_dagster.detectors.freshness.rules.replay import quiet_cadence
from custodian_dagster.detectors.volume.detector import detect_volume
from custodian_dagster.detectors.volume.rules.proposals import likely_keys, likely_segments
from tests.support.aspects import MIDNIGHT, table, urn
from tests.support.models import schema
from tests.support.warehouses import ScratchWarehouse

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
VIEWS = {
    "truncated": "SELECT id AS order_id, store_id, date_trunc('day', ordered_at)::TIMESTAMP AS ordered_at FROM orders",
    "customers": "SELECT customer_id, min(ordered_at) AS first_ordered_at FROM orders GROUP BY 1",
    "uneven": "SELECT id, ordered_at FROM orders WHERE id % 1000 < 20 OR id // 1000 % 11 <> 0",
}


def test_a_shop_set_up_by_init_alone_is_silent_until_a_load_runs_twice(site):
    today, scratch = datetime.combine(datetime.now(UTC), time.min, UTC), ScratchWarehouse("duckdb", site.folder)

    def load(first, last):
        """The orders of these days from today, during opening hours."""
        scratch.execute(
            f"INSERT INTO orders SELECT (day + 100) * 1000 + n, n % 4, hash(day, n) % 300, "
            f"DATE '{today.date()}' + day::INT + to_minutes(7 * 60 + (hash(n, day) % 780)::INT) "
            f"FROM range({first}, {last + 1}) AS d(day), range(220) AS r(n) WHERE n < 200 + hash(day) % 20"
        )

    scratch.execute(
        "CREATE TABLE orders (id BIGINT, store_id INT, customer_id INT, ordered_at TIMESTAMP)",
        f"CREATE TABLE spine AS SELECT DATE '{today.date()}' + n::INT AS date_day FROM range(-400, 400) AS r(n)",
        "CREATE TABLE products AS SELECT n AS id FROM range(5) AS r(n)",
        *(f"CREATE VIEW {name} AS {query}" for name, query in VIEWS.items()),
    )
    load(-70, -1)
    urns = {name: urn(f"main.{name}", "duckdb") for name in ("orders", "spine", "products", *VIEWS)}
    site.add(*(table(urns[name], reads=[urns["orders"], urns["products"]] * (name in VIEWS)) for name in urns))
    warehouses = [{"platform": "duckdb", "url": scratch.url}]
    site.configure(warehouses=warehouses)

    assert site.cli("init").status == 0
    text = (site.folder / "custodian.proposed.yaml").read_text()
    proposed = yaml.safe_load(text)
    assert {rule["match"] for rule in proposed["freshness"]} == {"main.orders", "main.truncated", "main.uneven"}
    assert "It would have fired 0 times in 70 days" in text
    timed = {"time_column": "ordered_at", "by": ["store_id"]}
    assert {rule.pop("match"): rule for rule in proposed["volume"]} == {
        "main.orders": {"key": ["id"], **timed},
        "main.truncated": {"key": ["order_id"], **timed},
        "main.uneven": {"enabled": False},
        "main.products": {"key": ["id"]},
    }

    site.configure(warehouses=warehouses, **yaml.safe_load(text))

    def findings(as_of):
        results = [site.detect(detector, as_of, write=False)[0] for detector in (detect_freshness, detect_volume)]
        return [(each.urn, each.title) for result in results for each in result.judgement.findings]

    for day in range(2):
        assert findings(today + (day + 1) * DAY + 11 * HOUR) == []
        load(day, day)
    load(1, 1)
    [(found, title)] = findings(today + 2 * DAY + 11.5 * HOUR)
    assert found == urns["orders"] and "duplicate keys" in title


def proposed_for(times, column, as_of=MIDNIGHT + 6 * HOUR):
    cadence, replay = quiet_cadence(dict.fromkeys(sorted(times), 1), column, Measurement(max(times)), as_of)
    return cadence and (cadence.every, len(replay.fired))


def each_day(days, hours, keep=lambda back: True):
    return [MIDNIGHT - back * DAY + hour * HOUR for back in range(1, days + 1) if keep(back) for hour in hours]


@pytest.mark.parametrize(
    ("times", "column", "expected"),
    [
        pytest.param(each_day(60, [5]), "loaded_at", ("26h", 0), id="a daily load"),
        pytest.param(each_day(60, [5], lambda back: back != 30), "loaded_at", ("26h", 1), id="one outage"),
        pytest.param(each_day(60, [5], lambda back: back % 17), "loaded_at", ("54h", 0), id="a habit of skipping"),
        pytest.param(each_day(60, [0]), "loaded_at", ("60h", 0), id="cut to midnight"),
        pytest.param(each_day(60, range(8, 21)), "ordered_at", ("42h", 0), id="events, loaded at night"),
        pytest.param(
            each_day(60, range(8, 21), lambda back: back % 7 != 2), "sold_at", ("66h", 0), id="shut on Sundays"
        ),
    ],
)
def test_the_promise_is_one_that_only_an_outage_would_have_broken(times, column, expected):
    assert proposed_for(times, column) == expected


def test_rare_events_get_room_for_the_empty_days_that_are_still_to_come():
    times = [each for back in range(1, 30) for each in each_day(back, range(10, 11 + back % 4), back.__eq__)]
    assert proposed_for(times, "signed_up_at")[0] == "100h"


def test_keys_and_segments_are_chosen_by_name_before_they_are_tried():
    columns = ["order_id", "payment_id", "customer_id", "status", "ledger_id", "StoreCode"]
    assert likely_keys("stg_payments", columns) == ["payment_id"]
    assert likely_segments(columns, ["payment_id"]) == ["StoreCode", "order_id", "ledger_id"]


def test_init_just_after_a_build_takes_no_mart_for_a_stream_and_no_dormant_table_for_a_load(site):
    scratch, now = ScratchWarehouse("duckdb", site.folder), datetime.combine(datetime.now(UTC), time(9), UTC)
    scratch.execute(
        f"CREATE TABLE events AS SELECT TIMESTAMP '{now:%F %T}' - to_minutes(10 * n) synced_at FROM range(9000) r(n)",
        "CREATE TABLE mart AS SELECT synced_at AS loaded_at FROM events",
        "CREATE TABLE history AS SELECT synced_at AS dbt_updated_at FROM events",
        "CREATE TABLE stores AS SELECT TIMESTAMP '2019-04-01' AS opened_at",
    )
    events, mart, stores = (urn(f"main.{name}", "duckdb") for name in ("events", "mart", "stores"))
    site.add(table(events), schema(events, synced_at="timestamp"), table(stores))
    site.add(table(mart, reads=[events, stores], custom={"materialization": "table"}))
    site.add(table(urn("main.history", "duckdb"), reads=[events], custom={"materialization": "snapshot"}))
    site.configure(
        warehouses=[{"platform": "duckdb", "url": scratch.url}],
        freshness=[{"match": "stores", "column": "opened_at", "every": "9000d"}],
    )
    with time_machine.travel(now + HOUR / 6):
        assert site.cli("init").status == 0
    proposed = yaml.safe_load((site.folder / "custodian.proposed.yaml").read_text())
    assert {rule["match"]: rule["every"] for rule in proposed["freshness"]} == {
        "main.events": "2h",
        "main.mart": "65h",
        "main.history": "65h",
    }
    assert {rule["match"]: rule.get("delay") for rule in proposed["volume"]} == {
        "main.events": None,
        "main.mart": "24h",
        "main.history": "24h",
    }
