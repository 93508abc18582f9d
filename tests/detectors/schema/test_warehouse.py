"""Schemas as the warehouse lists them, beside a catalogue that is behind it and spells things otherwise."""

import pytest

from custodian_dagster.acceptance import accept
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.acceptance import Acceptance
from tests.support.aspects import dashboard, urn
from tests.support.models import schema
from tests.support.warehouses import ScratchWarehouse
from tests.support.watch import Watch

IN_CATALOGUE = {"ID": "NUMBER(38,0)", "amount": "FLOAT", "note": "VARCHAR(length=20)", "at": "DATETIME"}
SIBLING = {"siblings": [urn("orders")], "primary": True}
RENAMED = "orders likely renamed amount to amount_eur"


class Shop:
    def __init__(self, site, engine):
        self.site, self.watch, self.warehouse = site, Watch(site), ScratchWarehouse(engine, site.folder)
        self.warehouse.create("orders", {"id": "INT", "amount": "NUMERIC(9,2)", "note": "TEXT", "at": "TIMESTAMPTZ"})
        self.place = {"platform": "postgres", "url": self.warehouse.url}
        site.configure(warehouses=[self.place])
        site.add(schema("orders", **IN_CATALOGUE), dashboard("sales", "orders"))

    def alter(self, change):
        self.warehouse.execute(f"ALTER TABLE orders {change}")

    def run(self, **options):
        return self.watch.run("schema", **options)

    @property
    def rows(self):
        return [(row.urn, row.column, row.change, row.seen_in) for row in self.watch.results["schema"].rows]


@pytest.fixture
def shop(site, request):
    return Shop(site, getattr(request, "param", "duckdb"))


@pytest.mark.parametrize("shop", ["duckdb", "postgres"], indirect=True)
@pytest.mark.parametrize("write", [True, False])
def test_a_rename_is_one_incident_before_the_next_ingestion_and_after_it(shop, write):
    assert (shop.run(write=write), shop.rows) == ([], [])
    shop.alter("RENAME COLUMN amount TO amount_eur")
    assert shop.run(write=write) == [RENAMED]
    assert shop.rows == [(urn("orders"), "amount", "renamed", "warehouse")]

    shop.site.add(schema("orders", **{key.replace("amount", "amount_eur"): each for key, each in IN_CATALOGUE.items()}))
    assert (shop.run(write=write), shop.watch.open_incidents) == ([], [RENAMED] * write)
    shop.alter("RENAME COLUMN amount_eur TO amount")
    assert (shop.run(write=write), shop.rows) == ([f"Resolved: {RENAMED}"], [])
    assert len(shop.site.incidents()) == write


def test_adding_or_removing_the_warehouse_changes_no_schema(shop):
    for warehouses in ([], [shop.place], []):
        shop.site.configure(warehouses=warehouses)
        assert (shop.run(), shop.rows) == ([], [])


@pytest.mark.parametrize(
    ("change", "title"),
    [("DROP COLUMN note", "orders lost column note"), ("ALTER amount TYPE TEXT", "orders changed the type of amount")],
)
def test_a_break_since_the_last_ingestion_is_seen_by_the_very_first_run(shop, change, title):
    shop.alter(change)
    assert shop.run() == [title]


def test_a_table_whose_schema_only_its_dbt_twin_has_starts_from_that(shop):
    twin = urn("orders", "dbt")
    shop.site.add(schema("orders"), schema(twin, **IN_CATALOGUE), [Write(twin, "siblings", SIBLING)])
    shop.alter("RENAME COLUMN amount TO amount_eur")
    assert (shop.run(), shop.watch.findings.rows[0].urn) == ([RENAMED], urn("orders"))
    shop.alter("RENAME COLUMN amount_eur TO amount")
    assert shop.run() == [f"Resolved: {RENAMED}"]


def test_two_spellings_of_the_warehouse_itself_are_compared_in_full(shop):
    shop.run()
    shop.alter("ALTER id TYPE SMALLINT")
    assert shop.run() == ["orders changed the type of id"]


def test_a_column_that_only_the_documentation_had_is_not_lost(shop):
    shop.site.add(schema("orders", **IN_CATALOGUE, planned=""))
    assert (shop.run(), shop.rows) == ([], [])


def test_a_warehouse_that_is_away_leaves_the_break_open_whatever_the_catalogue_says(shop):
    shop.run()
    shop.alter("DROP COLUMN note")
    shop.run()
    shop.warehouse.file.unlink()
    assert (shop.run(), shop.watch.open_incidents) == ([], ["orders lost column note"])
    assert shop.watch.results["schema"].unknown == (urn("orders"),)


def test_a_change_can_be_accepted_before_it_is_ingested(shop):
    shop.run()
    shop.alter("DROP COLUMN note")
    shop.run()
    with shop.site.open_run(shop.watch.time) as run:
        accept(Acceptance("orders", "ann", schema=True), run, run.catalog)
    shop.run()
    assert (shop.rows, shop.watch.open_incidents) == ([], [])


def test_the_setting_leaves_it_to_the_catalogue(shop):
    shop.site.configure(warehouses=[shop.place], schema_options={"warehouse": False})
    shop.alter("DROP COLUMN note")
    assert shop.run() == []
    shop.site.add(schema("orders", ID="NUMBER(38,0)", amount="FLOAT", at="DATETIME"))
    shop.run()
    assert shop.rows == [(urn("orders"), "note", "removed", "catalogue")]
