"""What each engine lists, and the live schema that comes of it."""

import pytest
import sqlglot

from custodian_dagster.warehouse.errors import QueryFailed, QueryTimedOut
from custodian_dagster.warehouse.opening import check_warehouse, open_warehouse
from tests.support.aspects import dashboard, urn
from tests.support.engines.site import configure
from tests.support.models import schema
from tests.support.watch import Watch

ORDERS = {"id": "BIGINT", "amount": "DECIMAL(9,2)", "note": "TEXT", "at": "TIMESTAMPTZ", "paid": "BOOLEAN"}
IN_CATALOGUE = {"ID": "NUMBER(38,0)", "amount": "FLOAT", "note": "VARCHAR(length=20)", "at": "DATETIME", "paid": "BOOL"}


def test_tables_views_and_columns_are_listed_as_the_warehouse_spells_them(scratch):
    folds = scratch.engine in ("trino", "databricks", "bigquery")
    name, at = ("odd_name", "at") if folds else ("Odd 100% 'name':x", "At")
    name = name.replace("'", "") if scratch.engine == "snowflake" else name
    scratch.create(name, {at: "TIMESTAMP", "day": "DATE", "n": "BIGINT", "note": "VARCHAR(9)", "z": "TIMESTAMPTZ"})
    scratch.create_as("VIEW", "v", f"SELECT 1 AS {scratch.quoted('one')}")
    with open_warehouse(scratch.settings()) as warehouse:
        table, view = warehouse.describe(warehouse.tables())
        assert warehouse.run(sqlglot.select("COUNT(*)").from_(table.expression())) == [(0,)]
    assert (table.catalog, table.schema, table.name) == (scratch.database, scratch.schema, name)
    whole = "decimal" if scratch.engine == "snowflake" else "integer"
    assert [column.kind for column in table.columns] == ["timestamp", "date", whole, "text", "timestamptz"]
    assert table.column("AT").name == at
    assert (table.is_view, view.is_view, [column.name for column in view.columns]) == (False, True, ["one"])
    assert check_warehouse(scratch.settings()) == "2 tables and views"


def test_the_live_schema_is_quiet_until_a_column_goes_or_changes_its_type(scratch, site):
    scratch.create("orders", ORDERS)
    orders = urn(f"{scratch.schema}.orders", scratch.engine)
    site.add(schema(orders, **IN_CATALOGUE), dashboard("sales", orders))
    configure(site, scratch)
    watch = Watch(site)
    assert (watch.run("schema"), watch.results["schema"].rows, watch.results["schema"].unknown) == ([], (), ())
    scratch.create(
        "orders", {name: "TEXT" if name == "amount" else kind for name, kind in ORDERS.items() if name != "at"}
    )
    assert len(watch.run("schema")) == 1
    assert {(row.column, row.change, row.seen_in) for row in watch.results["schema"].rows} == {
        ("at", "removed", "warehouse"),
        ("amount", "retyped", "warehouse"),
    }


@pytest.mark.on("mysql")
def test_columns_that_the_account_is_not_shown_are_not_lost(scratch, site):
    scratch.create("orders", ORDERS)
    account = f"narrow_{scratch.schema}"
    scratch.execute(f"CREATE USER {account}@'127.0.0.1'", f"GRANT SELECT (id, at) ON orders TO {account}@'127.0.0.1'")
    site.add(schema(urn(f"{scratch.schema}.orders", "mysql"), **IN_CATALOGUE))
    configure(site, scratch)
    watch = Watch(site)
    watch.run("schema")
    site.configure(warehouses=[{"platform": "mysql", "url": scratch.url.replace("://", "://narrow_")}])
    assert (watch.run("schema"), watch.results["schema"].rows) == ([], ())


@pytest.mark.on("mysql", "trino")
def test_a_server_stops_a_slow_query_and_refuses_writes(scratch):
    scratch.create("t", {"n": "INT"}, range(1000))
    endless = sqlglot.parse_one("SELECT MAX(a.n + b.n + c.n + d.n) FROM t AS a, t AS b, t AS c, t AS d")
    with open_warehouse(scratch.settings(timeout="1s")) as warehouse, pytest.raises(QueryTimedOut):
        warehouse.run(endless)
    with open_warehouse(scratch.settings()) as warehouse, pytest.raises(QueryFailed, match=r"(?i)denied|read.only"):
        warehouse.metadata("INSERT INTO t VALUES (1)")


@pytest.mark.on("bigquery")
def test_bigquery_is_listed_with_one_call_for_a_dataset_and_snapshots_are_found(scratch):
    for name in ("orders", "orders_monday"):
        scratch.create(name, ORDERS)
    scratch.listed["orders_monday"] = {"type": "SNAPSHOT"}
    with open_warehouse(scratch.settings()) as warehouse:
        scratch.calls.clear()
        assert [table.name for table in warehouse.tables()] == ["orders", "orders_monday"]
    assert len(scratch.calls) == 2


@pytest.mark.on("databricks")
def test_an_unusual_column_hides_no_other_and_a_partition_is_listed_once(scratch):
    scratch.create_as("VIEW", "v", "SELECT 1 AS n, NULL AS nothing, INTERVAL 1 DAY AS gap, ARRAY(1) AS items")
    scratch.execute("CREATE TABLE parted (n INT, day DATE) USING parquet PARTITIONED BY (day)")
    with open_warehouse(scratch.settings()) as warehouse:
        parted, view = warehouse.describe(warehouse.tables())
    scratch.execute("DROP TABLE parted")
    assert [column.kind for column in view.columns] == ["integer", "other", "other", "other"]
    assert [column.name for column in parted.columns] == ["n", "day"]


@pytest.mark.on("databricks", "snowflake")
def test_a_key_file_or_an_oauth_client_reaches_the_driver(scratch, monkeypatch):
    def refuse(**arguments):
        seen.update(arguments)
        raise OSError("cannot use /keys/reader.p8")

    seen, given = {}, {"private_key_file": "/keys/reader.p8", "auth_type": "azure-sp-m2m"}
    monkeypatch.setattr(
        "databricks.sql.connect" if scratch.engine == "databricks" else "snowflake.connector.connect", refuse
    )
    with pytest.raises(Exception, match=r"cannot use \*\*\*"):
        check_warehouse(scratch.settings(connect_args=given))
    assert seen.items() >= given.items()
    assert scratch.engine == "databricks" or seen["network_timeout"] == 310
