import pytest
import sqlglot
from sqlglot import exp

from custodian_dagster.detectors.sweep.rules.drop_statement import NoStatement, Spelling, drop_statement
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.urns import dataset_key, dataset_urn
from tests.support.warehouses import ENGINES, ScratchWarehouse

ODD_NAMES = ['a"; drop table x; --', "back`tick", "br]acket[", "it's (old), really", "Größe", "back\\slash", "a.b"]


def statement(platform, name, *, instance=None, subtypes=(), is_view=False, title="", **spelling):
    urn = dataset_urn(platform, name)
    facts = {"platform": platform, "instance": instance, "subtypes": subtypes, "is_view": is_view}
    return drop_statement(Entity(urn, "dataset", dataset_key(urn).name, **facts), Spelling(title, **spelling))


@pytest.mark.parametrize(
    ("platform", "name", "facts", "expected"),
    [
        ("postgres", "shop.public.Orders", {}, 'TABLE "shop"."public"."Orders"'),
        ("postgres", "shop.public.Orders", {"has_case_twin": True}, 'TABLE "shop"."public"."Orders"'),
        ("postgres", "eu.1.shop.public.t", {"instance": "EU.1"}, 'TABLE "shop"."public"."t"'),
        ("postgres", "eu.shop.public.t", {"instances": ["us", "eu"]}, 'TABLE "shop"."public"."t"'),
        ("postgres", "eu.public.t", {"instances": ["eu"]}, 'TABLE "eu"."public"."t"'),
        ("postgres", "eu.shop.public.t", {"qualified_name": "shop.public.T"}, 'TABLE "shop"."public"."T"'),
        ("postgres", "shop.public.t", {"qualified_name": "public.t"}, 'TABLE "shop"."public"."t"'),
        ("postgres", "shop.public.t", {"title": "shop.public.t"}, 'TABLE "shop"."public"."t"'),
        ("postgres", "shop.public.t", {"title": "Top sellers"}, 'TABLE "shop"."public"."t"'),
        ("postgres", "shop.public.t.2019", {"title": "t.2019"}, 'TABLE "shop"."public"."t.2019"'),
        ("postgres", "eu.shop.v1.2.t", {"containers": ["v1.2", "Shop"]}, 'TABLE "Shop"."v1.2"."t"'),
        ("postgres", "shop.public.t", {"containers": ["Sales tables"]}, 'TABLE "shop"."public"."t"'),
        ("postgres", "s.v", {"dbt_materialization": "view"}, 'VIEW "s"."v"'),
        ("postgres", "s.t", {"dbt_materialization": "incremental"}, 'TABLE "s"."t"'),
        ("postgres", "s.t", {"dbt_materialization": "view", "subtypes": ("Table",)}, 'TABLE "s"."t"'),
        ("postgres", "s.v", {"is_view": True}, 'VIEW "s"."v"'),
        ("postgres", "s.v", {"subtypes": ("View",), "materialized": True}, 'MATERIALIZED VIEW "s"."v"'),
        ("redshift", "d.s.v", {"subtypes": ("Materialized View",)}, 'MATERIALIZED VIEW "d"."s"."v"'),
        ("snowflake", "shop.public.orders", {}, 'TABLE "SHOP"."PUBLIC"."ORDERS"'),
        ("snowflake", "shop.public.orders", {"title": "Orders"}, 'TABLE "SHOP"."PUBLIC"."Orders"'),
        ("snowflake", "shop.public.t", {"qualified_name": "SHOP.PUBLIC.t"}, 'TABLE "SHOP"."PUBLIC"."t"'),
        ("snowflake", "d.s.t", {"subtypes": ("Dynamic Table",), "materialized": True}, 'DYNAMIC TABLE "D"."S"."T"'),
        ("oracle", "hr.jobs", {}, 'TABLE "HR"."JOBS"'),
        ("bigquery", "my-project.sales.t", {"title": "T"}, "TABLE `my-project`.`sales`.`T`"),
        ("bigquery", "p.d.t", {"subtypes": ("External Table",)}, "EXTERNAL TABLE `p`.`d`.`t`"),
        ("databricks", "c.s.t", {"subtypes": ("External Table",)}, "TABLE `c`.`s`.`t`"),
        ("mysql", "shop.t", {"subtypes": ("Table",)}, "TABLE `shop`.`t`"),
        ("clickhouse", "shop.v", {"materialized": True}, "VIEW `shop`.`v`"),
        ("mssql", "shop.dbo.t", {}, "TABLE [shop].[dbo].[t]"),
        ("trino", "hive.web.t", {}, 'TABLE "hive"."web"."t"'),
    ],
)
def test_statements(platform, name, facts, expected):
    assert statement(platform, name, **facts) == f"DROP {expected};"


def test_sql_server_takes_no_database_in_drop_view():
    assert statement("mssql", "shop.dbo.v", is_view=True) == "USE [shop]; DROP VIEW [dbo].[v];"


@pytest.mark.parametrize(
    ("platform", "name", "facts", "reason"),
    [
        *((platform, "a.b.c", {}, "removed in that tool") for platform in ("dbt", "looker", "tableau", "kafka", "s3")),
        ("snowflake", "d.s.t", {"subtypes": ("Snowflake Stream",)}, "not a plain table"),
        ("bigquery", "p.d.events", {"subtypes": ("Sharded Table", "Table")}, "not a plain table"),
        ("postgres", "eu.shop.public.t", {}, "cannot be split"),
        ("postgres", "eu.shop.public.t", {"containers": ["public"]}, "cannot be split"),
        ("postgres", "shop.public.", {}, "cannot be split"),
        ("mysql", "eu.shop.t", {}, "cannot be split"),
        ("postgres", "orders", {}, "no schema"),
        ("postgres", "s.line\nbreak", {}, "control characters"),
        ("postgres", "s.t\u202e", {}, "control characters"),
        ("snowflake", "d.s.t", {"has_case_twin": True}, "another letter case"),
        ("mssql", "d.s.T", {"has_case_twin": True}, "another letter case"),
        ("duckdb", "d.s.t", {"has_case_twin": True}, "another letter case"),
    ],
)
def test_no_statement_is_better_than_a_guess(platform, name, facts, reason):
    with pytest.raises(NoStatement, match=reason):
        statement(platform, name, **facts)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_odd_name_drops_that_table_and_no_other(engine, tmp_path):
    warehouse = ScratchWarehouse(engine, tmp_path)
    for name in ("x", *ODD_NAMES):
        warehouse.create(name, {"id": "INT"})
    warehouse.execute("CREATE VIEW v AS SELECT 1 AS id")
    schema = "main" if engine == "sqlite" else f"{warehouse.database}.{warehouse.schema}"
    drops = [statement(engine, f"{schema}.{name}", title=name) for name in ODD_NAMES]
    warehouse.execute(*drops, statement(engine, f"{schema}.v", is_view=True))
    listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'"
    assert warehouse.execute(listing if engine == "postgres" else "SELECT name FROM sqlite_master") == [("x",)]


def test_postgres_drops_a_materialised_view_and_only_the_table_in_that_letter_case(tmp_path):
    warehouse = ScratchWarehouse("postgres", tmp_path)
    warehouse.execute("CREATE MATERIALIZED VIEW m AS SELECT 1", 'CREATE TABLE "T" ()', "CREATE TABLE t ()")
    schema = f"{warehouse.database}.public"
    warehouse.execute(statement("postgres", f"{schema}.m", materialized=True), statement("postgres", f"{schema}.T"))
    assert warehouse.execute("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace") == [("t",)]


@pytest.mark.parametrize("platform", ["postgres", "redshift", "trino", "databricks", "mssql", "mysql", "snowflake"])
def test_odd_names_parse_back_in_each_dialect(platform):
    schema = "S" if platform == "mysql" else "D.S"
    for name in ODD_NAMES:
        text = statement(platform, f"{schema}.{name}", title=name)
        [drop] = sqlglot.parse(text, {"mssql": "tsql"}.get(platform, platform))
        assert (drop.find(exp.Table).db, drop.find(exp.Table).name) == ("S", name)


def test_bigquery_escapes_with_backslashes():
    assert statement("bigquery", "p.d.a`b\\") == r"DROP TABLE `p`.`d`.`a\`b\\`;"
