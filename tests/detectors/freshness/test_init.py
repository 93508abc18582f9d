import re
from datetime import UTC, datetime, timedelta

import pytest

from custodian_dagster.detectors.freshness.measure.proposals import propose_rules, render_proposals
from custodian_dagster.detectors.freshness.rules.declarations import declare
from custodian_dagster.detectors.freshness.rules.proposals import likely_time_columns, most_depended_on
from custodian_dagster.detectors.freshness.settings import FreshnessOptions
from custodian_dagster.model.urns import dataset_urn
from custodian_dagster.settings import load_settings
from tests.support.aspects import dashboard, table
from tests.support.freshness import NOW, dataset, estate_of
from tests.support.warehouses import ScratchWarehouse

MORNING = datetime(2026, 3, 10, 6, 10)


def times(step, count, keep=lambda time: True):
    return [time for number in range(count) if keep(time := MORNING - number * step)]


def proposed(scratch, name="t"):
    entity = dataset(f"{scratch.schema}.{name}", scratch.engine)
    estate = estate_of(entity)
    declared = declare(estate, [], FreshnessOptions())
    return propose_rules(estate, frozenset([entity.urn]), declared, [scratch.settings()], NOW, 5)[0]


DAY = timedelta(days=1)
CADENCES = {
    "stream": ("TIMESTAMP", times(timedelta(minutes=20), 300), "every 2h"),
    "daily-with-an-outage": ("TIMESTAMP", times(DAY, 30, lambda time: time.day not in (3, 4, 5)), "every 26h"),
    "weekdays": ("TIMESTAMP", times(DAY, 30, lambda time: time.weekday() < 5), "due 0 8 * * 1-5"),
    "days": ("DATE", [time.date() for time in times(DAY, 30)], "every 36h"),
    "weekly-epochs": ("BIGINT", [int(time.replace(tzinfo=UTC).timestamp()) for time in times(7 * DAY, 9)], "every 8d"),
    "monthly": ("TIMESTAMP", times(30 * DAY, 9), "every 35d"),
    "one-load": ("TIMESTAMP", times(timedelta(seconds=1), 50), None),
}


@pytest.mark.parametrize(("type_name", "values", "promise"), CADENCES.values(), ids=CADENCES)
def test_the_cadence_is_read_from_the_rows(scratch, type_name, values, promise):
    scratch.create("t", {"loaded_at": type_name}, values)
    assert proposed(scratch).promise == promise


def test_likely_time_columns():
    typed = ["birth_date", "order_date", "updatedAt", "_fivetran_synced", "expires_at", "moment"]
    untyped = ["created_ts", "created_by", "amount", "payload", "date_key", "update_count"]
    columns = [(name, name in typed) for name in typed + untyped]
    assert likely_time_columns(columns) == [
        "_fivetran_synced",
        "updatedAt",
        "created_ts",
        "order_date",
        "date_key",
        "moment",
    ]


def test_tables_are_ranked_by_all_that_depends_on_them():
    source, lone = dataset("source"), dataset("lone")
    middle = [dataset(f"middle{number}", upstreams=(source.urn,)) for number in range(2)]
    mart = dataset("mart", upstreams=tuple(entity.urn for entity in middle))
    estate = estate_of(lone, mart, *middle, source)
    assert most_depended_on(estate, estate.entities, 2) == [(source.urn, 3), (middle[0].urn, 1)]


@pytest.mark.parametrize("name", ['a"; drop table x; --', "a*", "${HOME}", "line\nwrite: true", "no"])
def test_any_name_survives_the_file(tmp_path, name):
    scratch = ScratchWarehouse("sqlite", tmp_path)
    scratch.create(name, {name: "TIMESTAMP"}, times(DAY, 9))
    (tmp_path / "proposed.yaml").write_text(render_proposals([proposed(scratch, name)], has_warehouses=True))
    settings = load_settings(tmp_path / "proposed.yaml")
    assert [(rule.match, rule.column) for rule in settings.freshness] == [(f"main.{name}", name)]
    assert not settings.write


def test_init_proposes_and_never_overwrites(site):
    scratch = ScratchWarehouse("duckdb", site.folder)
    for name in ("orders", "promised"):
        scratch.create(name, {"loaded_at": "TIMESTAMP"}, [time.replace(year=2020) for time in times(DAY, 9)])
    orders, promised = dataset_urn("duckdb", "main.orders"), dataset_urn("duckdb", "main.promised")
    site.add(table(orders), table(promised), dashboard("Sales", orders))

    assert site.cli("init").status == 0
    assert "main.orders" in (site.folder / "custodian.yaml").read_text()
    assert site.settings.freshness == ()

    site.configure(
        warehouses=[{"platform": "duckdb", "url": scratch.url}], freshness=[{"match": "promised", "every": "1d"}]
    )
    before = (site.folder / "custodian.yaml").read_text()
    assert [site.cli("init").status, site.cli("init").status] == [0, 0]
    assert site.cli("init", "--output", "custodian.yaml").status == 1
    assert (site.folder / "custodian.yaml").read_text() == before
    for name in ("custodian.proposed.yaml", "custodian.proposed-2.yaml"):
        [rule] = load_settings(site.folder / name).freshness
        assert (rule.match, rule.column, rule.every) == ("main.orders", "loaded_at", timedelta(hours=26))
    assert "it would be stale now" in (site.folder / name).read_text()


def test_a_promise_without_a_clock_is_given_only_a_clock(site):
    scratch = ScratchWarehouse("sqlite", site.folder)
    scratch.create("orders", {"loaded_at": "TIMESTAMP"}, [time.replace(year=2020) for time in times(DAY, 9)])
    site.add(table(dataset_urn("sqlite", "main.orders"), custom={"sla": "Weekly"}))
    site.configure(
        warehouses=[{"platform": "sqlite", "url": scratch.url}], freshness_options={"promise_property": "sla"}
    )
    assert site.cli("init").status == 0
    [rule] = load_settings(site.folder / "custodian.proposed.yaml").freshness
    assert (rule.column, rule.every, rule.due) == ("loaded_at", None, None)


def test_with_no_warehouse_it_leaves_no_second_file_and_shows_settings_that_load(site, monkeypatch):
    site.add(table("shop.orders"))
    site.configure(write=False)
    printed = site.cli("init")
    assert printed.status == 0 and "shop.orders" in printed.stdout
    assert [path.name for path in site.folder.glob("*.yaml")] == ["custodian.yaml"]

    monkeypatch.setenv("WAREHOUSE_URL", "postgresql://host/db")
    warehouses, rule = re.findall(r"^  (.*\{.*)", printed.stdout, re.MULTILINE)
    (site.folder / "custodian.yaml").write_text(f"{warehouses}\nfreshness:\n  {rule}")
    assert (site.settings.warehouses[0].platform, site.settings.freshness[0].clock) == ("postgres", "operation")
