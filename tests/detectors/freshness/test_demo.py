import duckdb

from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.model.times import parse_time
from custodian_dagster.model.urns import dataset_urn

ROOT, *ECHOES = (
    dataset_urn("duckdb", f"shop.main.{name}")
    for name in ("raw_shipments", "stg_shipments", "fct_deliveries", "mart_carrier_punctuality")
)


def test_the_demo_has_all_four_states_and_one_incident_for_the_chain(built_demo):
    rows = built_demo.json["freshness"]
    assert {row["state"] for row in rows} == {"FRESH", "STALE", "UNMEASURED", "UNCOVERED"}
    # The risk model has a stalled input of its own.
    stale = {row["urn"]: row["root"] for row in rows if row["state"] == "STALE" and "shop.risk." not in row["urn"]}
    assert stale == {ROOT: None} | dict.fromkeys(ECHOES, ROOT)
    incidents = [each for each in built_demo.json["incidents"] if each["entity"] in stale]
    assert [(each["entity"], each["type"], each["state"]) for each in incidents] == [(ROOT, "FRESHNESS", "ACTIVE")]


def test_loading_fresh_rows_resolves_it(built_demo, demo_site):
    assert [demo_site.tags(urn) for urn in (ROOT, *ECHOES)] == [
        ["custodian.stale"],
        *[["custodian.stale_upstream"]] * 3,
    ]
    as_of = parse_time(built_demo.json["as_of"], "as_of")
    with duckdb.connect(demo_site.folder / "dbt_project/shop.duckdb") as connection:
        connection.execute("INSERT INTO raw_shipments VALUES (9000, 'air', 2, $1)", [as_of])
    _, receipts = demo_site.detect(detect_freshness, as_of)
    assert [each.state for each in receipts.incidents if each.entity in (ROOT, *ECHOES)] == ["RESOLVED"]
    assert [demo_site.tags(urn) for urn in (ROOT, *ECHOES)] == [[]] * 4
