import json
import socket

import pytest

from custodian_dagster.catalog.exports import BrokenExport
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.catalog_files import export_proposals, load_paths
from custodian_dagster.dbt.target import dbt_writes
from custodian_dagster.model.urns import dataset_urn, split_field_urn
from tests.dbt.shop import PROJECT, edit, node, table
from tests.support.catalogs import value_of


def test_a_target_folder_loads_with_column_lineage_and_no_connection(embedded, target, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    summary = load_paths(embedded, [target])
    assert (attempts, summary.notes) == ([], ())
    assert (summary.entities["dataset"], summary.entities["dashboard"], summary.entities["assertion"]) == (7, 1, 1)
    (edge,) = value_of(embedded, node("revenue"), "upstreamLineage")["fineGrainedLineages"]
    assert [split_field_urn(urn) for urn in edge["upstreams"]] == [(table("orders"), "amount")]
    assert [split_field_urn(urn) for urn in edge["downstreams"]] == [(node("revenue"), "revenue")]
    assert value_of(embedded, node("orders"), "datasetProperties")["description"] == "Bestellungen in Größe 注文"
    (assertion,) = embedded.list_urns("assertion")
    assert value_of(embedded, assertion, "assertionRunEvent")["result"]["type"] == "SUCCESS"


def test_a_sources_freshness_promise_is_kept(embedded, target):
    promise = {"warn_after": {"count": 2, "period": "day"}}
    edit(target, lambda manifest: manifest["sources"]["source.shop.raw.orders"].update(freshness=promise))
    load_paths(embedded, [target])
    custom = value_of(embedded, node("raw_orders"), "datasetProperties")["customProperties"]
    assert json.loads(custom["dbt_freshness"]) == promise


def test_each_node_with_a_table_is_its_primary_sibling(embedded, target):
    embedded.load(dbt_writes(target))
    for name in ("raw_orders", "orders", "revenue"):
        assert value_of(embedded, node(name), "siblings") == {"siblings": [table(name)], "primary": True}
        assert value_of(embedded, table(name), "siblings") == {"siblings": [node(name)], "primary": False}
    assert value_of(embedded, node("paid"), "siblings") is None


def test_the_warehouses_own_lineage_is_kept(embedded, target):
    other = {"dataset": table("fx_rates"), "type": "TRANSFORMED"}
    embedded.load([Write(table("revenue"), "upstreamLineage", {"upstreams": [other]})])
    load_paths(embedded, [target])
    upstreams = value_of(embedded, table("revenue"), "upstreamLineage")["upstreams"]
    assert [edge["dataset"] for edge in upstreams] == [table("fx_rates"), node("revenue")]


def test_the_project_folder_stands_for_its_target(embedded, built):
    assert load_paths(embedded, [built]).files == (built / "target" / "manifest.json",)


def test_a_renamed_utf16_manifest_alone_loads_and_says_what_is_missing(embedded, target, tmp_path):
    edit(target, lambda manifest: manifest["nodes"]["model.shop.revenue"].pop("compiled_code"))
    (tmp_path / "prod.json").write_text((target / "manifest.json").read_text(), encoding="utf-16")
    no_catalog, uncompiled = load_paths(embedded, [tmp_path / "prod.json"]).notes
    assert "no catalog.json" in no_catalog
    assert "no column lineage, for 1 model." in uncompiled
    assert value_of(embedded, node("revenue"), "upstreamLineage")["upstreams"][0]["dataset"] == table("orders")


def test_the_platform_follows_the_adapter(target):
    edit(target, lambda manifest: manifest["metadata"].update(adapter_type="sqlserver"))
    assert dataset_urn("mssql", "shop.main.orders") in {write.urn for write in dbt_writes(target)}


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda t: (t / "catalog.json").write_text('{"metadata": {'), "catalog.json: the JSON breaks off"),
        (lambda t: (t / "sources.json").write_text("[]"), "not dbt's sources.json"),
        (lambda t: (t / "manifest.json").write_text('{"name": "web app"}'), "not dbt's manifest.json"),
        (lambda t: edit(t, lambda m: m["metadata"].pop("adapter_type")), "names no adapter"),
        (lambda t: edit(t, lambda m: m["nodes"]["model.shop.revenue"].pop("schema")), "'schema'"),
    ],
)
def test_a_damaged_target_is_named_and_nothing_is_loaded(embedded, target, damage, said):
    damage(target)
    with pytest.raises(BrokenExport, match=said):
        load_paths(embedded, [target])
    assert list(export_proposals(embedded)) == []


def test_another_artifact_alone_points_to_the_folder(embedded, target):
    with pytest.raises(BrokenExport, match="Give the target folder"):
        load_paths(embedded, [target / "catalog.json"])


def test_a_project_that_was_never_compiled_says_what_to_run(embedded, tmp_path):
    (tmp_path / "dbt_project.yml").write_text(PROJECT["dbt_project.yml"])
    with pytest.raises(BrokenExport, match="dbt docs generate"):
        load_paths(embedded, [tmp_path])
