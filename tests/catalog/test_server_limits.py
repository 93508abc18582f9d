"""What DataHub's source says that a request costs, and how its stores and its frontend differ."""

import time

import pytest

from custodian_dagster.catalog.census import take_census
from custodian_dagster.catalog.datahub import DataHubCatalog
from custodian_dagster.catalog.facts_usage import usage_reader
from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import Forbidden, Write
from custodian_dagster.catalog.scan import ScanResult, scan
from custodian_dagster.changes.last_census import LastCensus
from custodian_dagster.changes.log import read_log
from custodian_dagster.model.labels import ACTOR, own_urn
from custodian_dagster.model.times import from_millis
from tests.support.aspects import NOW, PERSON, ago, dashboard, table, urn, usage
from tests.support.catalogs import add_tables, value_of
from tests.support.gms import serve_frontend

JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,shop,PROD),load)"
EVENT, USAGE = "dataProcessInstanceRunEvent", "queryUsageStatistics"


def census(catalog):
    return take_census(catalog, usage_reader(), NOW, lambda *_: None)


def run(name, days, result, *, dated=True, reads=()):
    run_urn = f"urn:li:dataProcessInstance:{name}"
    created = {"created": {"time": ago(days) if dated else 0, "actor": PERSON}}
    event = {"timestampMillis": ago(days), "status": "COMPLETE", "result": {"type": result}}
    yield Write(run_urn, "dataProcessInstanceProperties", {"name": name, **created})
    yield Write(run_urn, "dataProcessInstanceRelationships", {"parentTemplate": JOB})
    yield Write(run_urn, "dataProcessInstanceInput", {"inputs": [urn(each) for each in reads]})
    yield Write(run_urn, EVENT, event)


def query(name, subject, *, saved, used):
    query_urn = f"urn:li:query:{name}"
    properties = {"statement": {"value": "select 1"}, "lastModified": {"time": ago(saved), "actor": PERSON}}
    yield Write(query_urn, "queryProperties", properties)
    yield Write(query_urn, "querySubjects", {"subjects": [{"entity": urn(subject)}]})
    yield Write(query_urn, USAGE, {"timestampMillis": ago(used), "queryCount": 3})


@pytest.mark.parametrize("base", ["", "/tools/datahub"])
def test_a_patch_passes_through_the_frontend(gms, embedded, base):
    [orders] = add_tables(embedded, 1)
    tag = [{"op": "add", "path": "/tags/urn:li:tag:x", "value": {"tag": "urn:li:tag:x"}}]
    with serve_frontend(gms, base) as web, DataHubCatalog(gms.settings(url=f"{web}/api/gms/")) as catalog:
        catalog.write([Write(orders, "globalTags", tag, patch=True)])
        assert value_of(catalog, orders, "globalTags") == {"tags": [{"tag": "urn:li:tag:x"}]}
        assert (catalog.count("dataset"), catalog.info().location) == (1, f"{web}/api/gms")


def test_no_count_scans_the_whole_store(gms, remote, embedded):
    add_tables(embedded, 3)
    assert census(remote).coverage.complete
    assert gms.requests["count"] > 20
    assert gms.table_scans == 0


def test_a_store_that_cannot_count_is_proved_by_the_total_of_its_list(gms, remote, embedded):
    tables = add_tables(embedded, 5)
    gms.faults.cassandra = True
    assert scan(remote, "dataset", ["status"], list) == ScanResult(5, 5)
    assert gms.requests["batch_get"] == 0
    gms.faults.unindexed = {tables[2]}
    assert scan(remote, "dataset", ["status"], list) == ScanResult(5, 5)
    assert census(remote).coverage.complete


def test_a_store_that_cannot_count_does_not_vouch_for_a_refused_list(gms, remote, embedded):
    ours = own_urn("document", "record.ledger", "one")
    embedded.load([Write(ours, "status", {"removed": False})])
    gms.faults.cassandra, gms.faults.forbidden_urns = True, {ours}
    assert "Not all of Custodian's own entities" in list_own(remote, "document", "record").gap


def test_a_store_that_lists_by_page_number_gives_each_readable_urn_once(gms, remote, embedded):
    tables, listed = sorted(add_tables(embedded, 30)), []
    gms.faults.cassandra = gms.faults.forbidden_in_lists = True
    gms.faults.forbidden_urns = {tables.pop(10)}
    with pytest.raises(Forbidden, match="list 1 of"):
        listed.extend(remote.list_urns("dataset"))
    assert listed == tables


def test_only_the_runs_that_tell_how_a_job_stands_cost_a_search(gms, remote, embedded):
    results = ["FAILURE"] * 12 + ["SUCCESS"] * 288
    embedded.load(write for days, result in enumerate(results) for write in run(f"r{days}", days, result))
    embedded.load([*table("a"), *run("undated", 400, "FAILURE", dated=False), *run("other", 500, "SUCCESS", reads="a")])
    known = {each.name: each for each in census(remote).live("dataProcessInstance")}
    assert [known[f"r{days}"].run_result for days in range(13)] == results[:13]
    assert (known["undated"].ran_at, known["other"].ran_at) == (from_millis(ago(400)), from_millis(ago(500)))
    assert (len(known), known["r299"].created_at) == (302, from_millis(ago(299)))
    assert gms.row_searches[EVENT] < 40


def test_only_the_queries_of_tables_with_no_recent_read_cost_a_search(gms, remote, embedded):
    embedded.load([*table("counted"), *usage("counted", [1], 5), *table("busy"), *table("quiet")])
    for number in range(100):
        embedded.load(query(f"counted{number}", "counted", saved=200, used=1))
        embedded.load(query(f"busy{number}", "busy", saved=200, used=2))
    for number in range(20):
        embedded.load(query(f"quiet{number}", "quiet", saved=200 + number, used=30 if number == 19 else 200))
    queries = census(remote).live("query")
    last = {name: max(each.ran_at for each in queries if urn(name) in each.related) for name in ("busy", "quiet")}
    assert last == {"busy": from_millis(ago(2)), "quiet": from_millis(ago(30))}
    assert gms.row_searches[USAGE] < 40


def test_rows_that_cannot_be_read_leave_the_census_partial(gms, remote, embedded):
    embedded.load([*table("a"), *query("q", "a", saved=200, used=1)])
    gms.faults.statuses["batch_get"] = [403]
    [gap] = census(remote).coverage.gaps
    assert "urn:li:query:q" in gap


def test_a_short_page_of_events_is_not_the_end_of_the_log(gms, remote, embedded, tmp_path):
    offset = remote.changes(None).offset
    embedded.load(write for number in range(9) for write in dashboard(f"d{number}", "a"))
    gms.faults.events_per_poll = 4
    reading = read_log(remote, LastCensus(str(tmp_path)), offset, ACTOR, time.monotonic() + 600)
    assert reading.offset == remote.changes(None).offset
    late = read_log(remote, LastCensus(str(tmp_path)), offset, ACTOR, 0)
    assert len(embedded.changes(late.offset).events) == 14, "what a tick has no time for is left for the next"
