"""The demo, built by real dbt."""

import dagster as dg

from custodian_dagster.definitions import defs
from custodian_dagster.defs.instance import open_instance
from custodian_dagster.model.urns import dataset_urn


def test_its_three_leaves_get_three_answers(built_demo):
    rows = {row["urn"]: row for row in built_demo.json["deadness"]}
    assert {urn for urn, row in rows.items() if row["verdict"] == "CANDIDATE"} == {
        dataset_urn(platform, "shop.main.orders_backup_old") for platform in ("duckdb", "dbt")
    }
    assert rows[dataset_urn("duckdb", "shop.main.payments_archive")]["reasons"] == ["legal_hold"]
    assert rows[dataset_urn("duckdb", "shop.main.refund_lookup")]["reasons"] == ["recently_read"]
    assert built_demo.json["writes"]["verified"] == built_demo.json["writes"]["planned"] > 0


def test_its_short_load_is_one_incident_on_the_source(built_demo):
    source, view = (dataset_urn("duckdb", f"shop.main.{name}_receipts") for name in ("raw", "stg"))
    anomalous = [(row["urn"], row["root"]) for row in built_demo.json["volume"] if row["state"] == "ANOMALOUS"]
    assert anomalous == [(source, None), (view, source)]
    assert [each["entity"] for each in built_demo.json["incidents"] if each["type"] == "VOLUME"] == [source]


def test_a_job_that_failed_on_the_dropped_column_is_a_symptom_and_the_other_a_fault(built_demo):
    findings = built_demo.json["findings"]
    assert [each["title"] for each in findings if each["detector"] == "pipelines"] == [
        "shop.treasury.raw_fx_rates was not loaded: treasury.load_fx_rates failed"
    ]
    [broken] = [each for each in findings if each["detector"] == "schema"]
    assert [each["title"] for each in broken["symptoms"] if each["detector"] == "pipelines"] == [
        "The job train_credit_risk failed"
    ]
    assert {row["state"] for row in built_demo.json["pipelines"] if row["kind"] == "model"} == {"SUCCEEDED"}
    assert "not-a-real-key" not in str(built_demo.json)


def test_a_symptoms_page_names_its_root_from_the_run_that_found_both(demo_site):
    key = dg.AssetKey("pipeline_runs")
    with open_instance(demo_site.settings) as instance:
        noted, first = instance.fetch_materializations(key, 2).records
        check = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, "pipelines_succeeded"))
    for page in (noted.asset_materialization.metadata, check.evaluation.metadata):
        assert "train_credit_risk failed**  \nA symptom of: shop.risk.applications lost" in page["symptoms"].value
    assert noted.asset_materialization.metadata["run"].value == first.run_id and not check.evaluation.passed


def test_a_second_run_writes_nothing_and_ignores_a_configured_server(demo_site, monkeypatch):
    monkeypatch.setenv("CUSTODIAN_HOME", str(demo_site.folder.parent))
    monkeypatch.setenv("DATAHUB_GMS_URL", "not even an address")
    printed = demo_site.cli("run", "--json")
    assert printed.status == 0, printed.stderr
    assert [change for change in printed.json["writes"]["changes"] if change["aspect"] != "assertionRunEvent"] == []


def test_its_models_are_assets_that_no_job_builds(demo_site):
    definitions = defs()
    assert "dbt/stg_orders" in {spec.key.to_user_string() for spec in definitions.resolve_all_asset_specs()}
    daily = definitions.resolve_job_def("custodian_daily").asset_layer.executable_asset_keys
    assert [key for key in daily if key.path[0] == "dbt"] == []


def test_it_never_replaces_a_folder_of_the_users(site):
    (site.folder / ".custodian" / "demo").mkdir()
    (notes := site.folder / ".custodian" / "demo" / "notes.txt").write_text("mine")
    assert site.cli("demo").status == 1
    assert notes.read_text() == "mine"
