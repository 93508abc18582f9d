"""dbt's promises when the project was loaded into the catalogue, and the settings name no manifest."""

import pytest

from custodian_dagster.dbt.freshness import with_freshness
from custodian_dagster.detectors.freshness.detector import detect_freshness
from tests.support.aspects import table, urn
from tests.support.warehouses import ScratchWarehouse

ORDERS, NODE, SOURCE = urn("shop.main.orders", "duckdb"), urn("shop.main.orders", "dbt"), "source.shop.app.orders"
LIMITS = {"warn_after": {"count": 12, "period": "hour"}, "error_after": {"count": 2, "period": "day"}}


def loaded(site, **source):
    shop = ScratchWarehouse("duckdb", site.folder)
    columns = {"loaded": "TIMESTAMP", "synced": "TIMESTAMP", "audit": "STRUCT(synced TIMESTAMP)"}
    shop.create("orders", columns, [("2026-03-09 06:00:00", "2026-03-10 10:00:00", "{synced: 2026-03-09 06:00:00}")])
    site.configure(warehouses=[{"platform": "duckdb", "url": shop.url}])
    writes = [*table(ORDERS), *table(NODE, reads=[ORDERS], custom={"dbt_unique_id": SOURCE})]
    site.add(with_freshness(writes, {"sources": {SOURCE: source}}))
    result, _ = site.detect(detect_freshness, write=False)
    return next(row for row in result.rows if row.urn == ORDERS), " ".join(result.judgement.notices)


@pytest.mark.parametrize(
    "field", ["loaded", '"loaded"', "loaded::timestamp", "CAST(loaded AS timestamp)", "audit.synced"]
)
def test_the_promise_and_its_column_are_kept(site, field):
    row, notices = loaded(site, freshness=LIMITS, loaded_at_field=field)
    assert (row.state, row.age_hours, row.severity, notices) == ("STALE", 30, "warning", "")
    assert (row.promise, row.declared_by) == ("at most 12 h old", "the dbt source app.orders")


@pytest.mark.parametrize(("field", "condition"), [("coalesce(loaded, now())", None), ("loaded", "1 = 1")])
def test_sql_is_not_taken_from_the_catalogue(site, field, condition):
    row, notices = loaded(site, config={"freshness": {**LIMITS, "filter": condition}, "loaded_at_field": field})
    assert (row.state, row.reason, row.promise) == ("UNMEASURED", "no_clock", "at most 12 h old")
    assert "dbt: {manifest:" in notices


def test_a_source_with_no_promise_needs_no_advice(site):
    row, notices = loaded(site, freshness={"warn_after": {"count": None, "period": None}})
    assert (row.reason, notices) == ("no_promise", "")


def test_a_server_keeps_no_promise_so_the_manifest_is_asked_for(remote_site):
    row, notices = loaded(remote_site)
    assert row.reason == "no_promise"
    assert "shop.main.orders" in notices and "dbt: {manifest:" in notices
