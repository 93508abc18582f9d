"""The statuses and fields of dbt's published schemas, and of Fusion's, whether the files are loaded or configured."""

import json
from datetime import timedelta

import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.catalog_files import load_paths
from custodian_dagster.dbt.freshness import declared_freshness
from custodian_dagster.dbt.run_results import reports_of
from tests.dbt.shop import edit, node
from tests.support.aspects import NOW
from tests.support.watch import Watch

MODEL, SOURCE = "model.shop.orders", "source.shop.raw.orders"


def ran(target, minutes, model, test, **arguments):
    [test_id] = (key for key in json.loads((target / "manifest.json").read_bytes())["nodes"] if key[:5] == "test.")
    at = (NOW - timedelta(minutes=60 - minutes)).strftime("%Y-%m-%dT%H:%M:%S.123456789Z")
    timing = [{"name": "execute", "started_at": at, "completed_at": at}] * (model != "reused")
    results = [{"unique_id": MODEL, "status": model, "timing": timing}, {"unique_id": test_id, **test}]

    def change(content):
        content.update(results=results, args={"which": "build", **arguments})
        content["metadata"].update(generated_at=at, invocation_id=f"run-{minutes}")

    edit(target, change, "run_results")


def states(site, watch, target, is_loaded):
    notes = load_paths(site.catalog, [target]).notes if is_loaded else ()
    watch.run("pipelines")
    result = watch.results["pipelines"]
    return {row.kind.value: row.state for row in result.rows}, " ".join([*notes, *result.judgement.notices])


@pytest.fixture(params=[True, False], ids=["loaded", "configured"])
def is_loaded(request, site, target):
    (target / "run_results.json").rename(kept := target / "kept")
    if not request.param:
        load_paths(site.catalog, [target])
        site.configure(dbt={"manifest": str(target)})
    kept.rename(target / "run_results.json")
    return request.param


def test_an_unknown_status_or_command_is_neither_blamed_nor_a_recovery(site, target, is_loaded):
    watch, failed = Watch(site), {"model": "FAILED", "test": "FAILED"}
    ran(target, 0, "deferred", {"status": "quarantined"})
    found, said = states(site, watch, target, is_loaded)
    assert found == {}
    assert "does not know for model.shop.orders ('deferred')" in said
    ran(target, 1, "partial success", {"status": "error", "failures": 3, "message": 3})
    assert states(site, watch, target, is_loaded)[0] == failed
    ran(target, 2, None, {"status": "quarantined"})
    assert states(site, watch, target, is_loaded)[0] == failed
    ran(target, 3, "success", {"status": "pass"}, which="analyze")
    assert states(site, watch, target, is_loaded)[0] == failed
    ran(target, 4, "reused", {"status": "pass"}, empty=True)
    assert states(site, watch, target, is_loaded)[0] == {"model": "SUCCEEDED", "test": "FAILED"}
    ran(target, 5, "warn", {"status": "reused"})
    assert states(site, watch, target, is_loaded)[0] == {"model": "SUCCEEDED", "test": "SUCCEEDED"}


def test_a_function_that_fails_holds_up_its_callers():
    manifest = {"nodes": {MODEL: {"depends_on": {"nodes": ["function.shop.rate"]}}}, "functions": {}}
    results = [{"unique_id": "function.shop.rate", "status": "error"}, {"unique_id": MODEL, "status": "skipped"}]
    function, model = reports_of({"metadata": {"generated_at": NOW.isoformat()}, "results": results}, manifest)
    assert (function.state, model.blocked_by) == ("FAILED", "function.shop.rate")


@pytest.mark.parametrize(
    ("status", "expected"),
    [("Pass", [("SUCCEEDED", False)]), ("Warn", [("SUCCEEDED", True)]), ("Error", [("FAILED", False)]), ("paused", [])],
)
def test_fusions_freshness_is_read_by_its_word(site, target, status, expected):
    def seen():
        watch.run("pipelines")
        return [(row.state, row.warned) for row in watch.results["pipelines"].rows]

    (target / "run_results.json").unlink()
    criteria = {"warn_after": {"count": 1, "period": "day"}, "error_after": {"count": None, "period": None}}
    times = {"max_loaded_at": NOW.isoformat(), "snapshotted_at": NOW.isoformat(), "max_loaded_at_time_ago_in_s": 0}
    result = {"unique_id": SOURCE, "status": status, "criteria": criteria, **times}
    (target / "sources.json").write_text(json.dumps({"metadata": {"invocation_id": "1"}, "results": [result]}))
    load_paths(site.catalog, [target])
    watch = Watch(site)
    assert seen() == expected
    # As DataHub's own ingestion records it.
    site.forget_local_state()
    for urn in site.catalog.list_urns("assertion"):
        if event := site.aspect(urn, "assertionRunEvent"):
            native = {**event["result"]["nativeResults"], "status": status}
            site.add(
                [Write(urn, "assertionRunEvent", {**event, "result": {"type": "FAILURE", "nativeResults": native}})]
            )
    assert seen() == expected


def test_a_field_that_dbt_passes_over_for_a_query_is_no_clock():
    source = {"freshness": {"warn_after": {"count": 1, "period": "day"}}, "loaded_at_field": "inherited"}
    assert declared_freshness({**source, "loaded_at_query": ""})["loaded_at_field"] == "inherited"
    assert declared_freshness({**source, "loaded_at_query": "select max(at) from loads"}) == source["freshness"]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def test_a_manifest_without_its_nulls_loads_whole(site, target):
    manifest = without_nulls(json.loads((target / "manifest.json").read_bytes()))
    manifest["exposures"]["exposure.shop.board"]["owner"]["email"] = ["ana@example.com", "bo@example.com"]
    (target / "manifest.json").write_text(json.dumps(manifest))
    edit(target, lambda catalog: catalog.update(nodes={}, sources=None), "catalog")
    assert len(load_paths(site.catalog, [target]).notes) == 1
    assert site.aspect(node("orders"), "schemaMetadata")["fields"][0]["fieldPath"] == "order_id"
    [board] = site.catalog.list_urns("dashboard")
    assert site.aspect(board, "ownership")["owners"][0]["owner"] == "urn:li:corpuser:ana@example.com"


def test_what_only_a_hook_an_analysis_or_an_older_metric_reads_is_needed_once_loaded(site, target):
    def add_readers(manifest):
        for key in ("operation.shop.shop-on-run-end-0", "analysis.shop.audit"):
            about = {"resource_type": key.partition(".")[0], "name": key[-5:], "alias": key[-5:], "unique_id": key}
            manifest["nodes"][key] = {**manifest["nodes"]["model.shop.revenue"], **about}
        old = {"name": "sales", "type": "sum", "sql": "amount", "depends_on": {"nodes": [MODEL]}}
        manifest["metrics"]["metric.shop.sales"] = old

    edit(target, add_readers)
    load_paths(site.catalog, [target])
    needs = json.loads(site.aspect(node("orders"), "datasetProperties")["customProperties"]["dbt_needs"])
    assert [need.split()[-1].partition(".")[0] for need in needs] == ["metric", "operation", "analysis"]
