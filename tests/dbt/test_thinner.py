"""A thinner description of a table never erases a fuller one, and is never taken for a change."""

import json
import shutil

import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.catalog_files import load_paths
from custodian_dagster.dbt.target import dbt_writes
from custodian_dagster.detectors.freshness.measure.dbt_sources import loaded_dbt_sources
from tests.dbt.shop import edit, node
from tests.support.watch import Watch

ORDERS, MODEL = node("orders"), "model.shop.orders"
PROMISE = {"freshness": {"warn_after": {"count": 2, "period": "hour"}}, "loaded_at_field": "at"}


def uncompile(manifest):
    for each in manifest["nodes"].values():
        each.pop("compiled_code", None)


def only_parsed(target):
    (target / "catalog.json").unlink()
    edit(target, uncompile)


def drop_amount(target):
    edit(target, lambda catalog: catalog["nodes"][MODEL]["columns"].pop("amount"), "catalog")


THINNER = {
    "empty": lambda target: edit(target, lambda catalog: catalog.update(nodes={}, sources={}), "catalog"),
    "selected": lambda target: edit(target, lambda catalog: catalog["nodes"].pop(MODEL), "catalog"),
    "no-columns": lambda target: edit(target, lambda catalog: catalog["nodes"][MODEL].update(columns={}), "catalog"),
    "parsed": only_parsed,
}


@pytest.fixture
def copy(target):
    return shutil.copytree(target, target.with_name("copy"))


def columns(site):
    return [field["fieldPath"] for field in site.aspect(ORDERS, "schemaMetadata")["fields"]]


def described(site):
    aspects = ("schemaMetadata", "upstreamLineage", "viewProperties")
    return [site.aspect(node(name), aspect) for name in ("orders", "paid", "raw_orders") for aspect in aspects]


def custom(site, urn=ORDERS):
    return site.aspect(urn, "datasetProperties")["customProperties"]


@pytest.mark.parametrize("thin", THINNER.values(), ids=THINNER)
def test_a_thin_target_keeps_the_columns_and_a_later_full_one_shows_the_break(site, target, copy, thin):
    watch = Watch(site)
    load_paths(site.catalog, [target])
    before = described(site)
    assert watch.run("schema") == []
    thin(copy)
    assert any("columns may be missing" in note for note in load_paths(site.catalog, [copy]).notes)
    assert described(site) == before
    assert (watch.run("schema"), watch.results["schema"].rows) == ([], ())
    assert ORDERS in watch.results["schema"].unknown
    drop_amount(target)
    load_paths(site.catalog, [target])
    [alert] = watch.run("schema")
    assert "amount" in alert
    load_paths(site.catalog, [copy])
    assert (watch.run("schema"), len(watch.open_incidents)) == ([], 1)


def test_kept_columns_take_new_descriptions_in_one_load_too(site, target, copy):
    THINNER["empty"](copy)
    edit(copy, lambda manifest: manifest["nodes"][MODEL]["columns"]["order_id"].update(description="Key", tags=["pii"]))
    load_paths(site.catalog, [target, copy])
    key, amount = site.aspect(ORDERS, "schemaMetadata")["fields"]
    assert (key["nativeDataType"], key["description"], amount["fieldPath"]) == ("INTEGER", "Key", "amount")
    assert key["globalTags"] == {"tags": [{"tag": "urn:li:tag:dbt:pii"}]}


def test_what_datahubs_own_ingestion_wrote_from_an_empty_catalog_is_unknown(site, target, copy):
    def ingest(folder):
        writes = dbt_writes(folder)
        for write in writes:
            if write.aspect == "datasetProperties":
                write.value["customProperties"].pop("dbt_columns")
        site.add(writes)

    watch = Watch(site)
    ingest(target)
    watch.run("schema")
    THINNER["empty"](copy)
    ingest(copy)
    assert columns(site) == ["order_id"]
    assert (watch.run("schema"), watch.results["schema"].rows) == ([], ())
    assert {ORDERS, node("paid")} <= set(watch.results["schema"].unknown)
    drop_amount(target)
    ingest(target)
    assert len(watch.run("schema")) == 1
    ingest(copy)
    watch.run("schema")
    assert len(watch.open_incidents) == 1


def test_documenting_a_column_is_no_break_in_a_project_that_has_no_catalog(site, target, copy):
    for folder in (target, copy):
        (folder / "catalog.json").unlink()
    edit(target, lambda manifest: manifest["nodes"][MODEL]["columns"].update(amount={"name": "amount"}))
    watch = Watch(site)
    for folder in (target, copy):
        load_paths(site.catalog, [folder])
        assert watch.run("schema") == []


def other_project(target, as_source, **fields):
    """One that reads `orders` as a source, or as another project's public model."""
    manifest = json.loads((target / "manifest.json").read_bytes())
    if as_source:
        key, about = "source.audit.shop.orders", {"identifier": "orders", "package_name": "audit"}
        reference = {**manifest["sources"]["source.shop.raw.orders"], **about, "unique_id": key, **fields}
    else:
        blank = dict.fromkeys(("original_file_path", "path", "raw_code", "compiled_code", "description"), "")
        key, reference = MODEL, {**manifest["nodes"][MODEL], **blank, "columns": {}, "depends_on": {"nodes": []}}
    reader = {**manifest["nodes"]["model.shop.revenue"], "name": "checks", "alias": "checks"}
    nodes = {"model.audit.checks": {**reader, "package_name": "audit", "depends_on": {"nodes": [key]}}}
    content = {"metadata": {**manifest["metadata"], "project_name": "audit"}, "nodes": nodes, "sources": {}}
    content["sources" if as_source else "nodes"][key] = reference
    (folder := target.with_name("audit")).mkdir(exist_ok=True)
    (folder / "manifest.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("as_source", [True, False], ids=["source", "public-model"])
@pytest.mark.parametrize("order", [1, -1], ids=["reference-last", "reference-first"])
def test_another_projects_reference_leaves_the_model_as_it_is(site, target, as_source, order):
    load_paths(site.catalog, [target, other_project(target, as_source)][::order])
    assert columns(site) == ["order_id", "amount"]
    assert (custom(site)["dbt_unique_id"], custom(site)["dbt_file_path"]) == (MODEL, "models/orders.sql")
    assert site.aspect(ORDERS, "datasetProperties")["description"].startswith("Bestellungen")
    assert site.aspect(ORDERS, "subTypes") == {"typeNames": ["Model"]}
    upstreams = [site.aspect(node(name), "upstreamLineage")["upstreams"][0]["dataset"] for name in ("orders", "checks")]
    assert upstreams[0] == node("paid")
    assert upstreams[1].endswith("shop.main.orders,PROD)")


def test_another_projects_promise_holds_until_that_project_takes_it_back(site, target):
    def promises(*folders):
        load_paths(site.catalog, folders)
        with site.open_run() as run:
            return [(each.unique_id, each.relation) for each in loaded_dbt_sources(run.census())]

    promised = [("source.audit.shop.orders", "shop.main.orders")]
    assert promises(other_project(target, True, **PROMISE), target) == promised
    assert promises(target) == promised
    assert promises(other_project(target, True)) == []
    assert promises(other_project(target, True, **PROMISE)) == promised


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_model_that_became_a_source_is_a_source(site, target, is_deleted):
    load_paths(site.catalog, [target])
    later = other_project(target, True)
    if is_deleted:
        site.add([Write(ORDERS, "status", {"removed": True})])
    else:
        edit(later, lambda manifest: manifest["metadata"].update(project_name="shop"))
    load_paths(site.catalog, [later])
    assert custom(site)["node_type"] == "source"


def test_a_source_on_the_projects_own_seed_adds_its_promise(site, target):
    def add_seed(manifest):
        seed = {"resource_type": "seed", "name": "raw_orders", "alias": "raw_orders", "description": "Seeded."}
        manifest["nodes"]["seed.shop.raw_orders"] = {**manifest["nodes"][MODEL], **seed, "depends_on": {}}
        manifest["sources"]["source.shop.raw.orders"].update(PROMISE)

    edit(target, add_seed)
    for _ in range(2):
        load_paths(site.catalog, [target])
        properties = site.aspect(node("raw_orders"), "datasetProperties")
        assert (properties["description"], properties["customProperties"]["node_type"]) == ("Seeded.", "seed")
        assert "hour" in properties["customProperties"]["dbt_freshness"]
        assert len(site.aspect(node("raw_orders"), "schemaMetadata")["fields"]) == 3
