import os
from pathlib import Path

import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.metrics.detector import detect_metrics
from tests.support.aspects import table, urn
from tests.support.metrics import model_node, schema, view, write_manifest

PAID = "select sum(amount) as revenue from wh.raw.orders where status = 'paid'"
FANNED = PAID.replace("orders", "orders left join wh.raw.tags using (order_id)")


def rows(site, canonical="fct.revenue", **settings):
    site.configure(metrics=[{"name": "revenue", "canonical": canonical}], **settings)
    result, _ = site.detect(detect_metrics, write=False)
    return {row.model: row for row in result.rows}, result


def test_a_dbt_model_and_its_view_are_one_definition(site):
    dbt = urn("wh.marts.fct", "dbt")
    site.add(
        view(dbt, "select sum(amount) as revenue from {{ ref('orders') }}", compiled=PAID),
        view("wh.marts.fct", f"create view wh.marts.fct as {PAID}", siblings={"siblings": [dbt], "primary": False}),
    )
    found, result = rows(site)
    assert (result.definitions, found["fct"].urns) == (1, (urn("wh.marts.fct"), dbt))


def test_the_manifest_wins_and_gains_the_catalogues_urns(site):
    site.add(view("wh.marts.fct", PAID), view("wh.marts.mart", "select 1 as revenue"), view("wh.bi.extra", PAID))
    manifest = write_manifest(site.folder, {"fct": PAID, "mart": PAID})
    found, _ = rows(site, dbt={"manifest": str(manifest)})
    assert {name: (row.verdict, row.urn) for name, row in found.items()} == {
        "fct": ("CONFORMING", urn("wh.marts.fct")),
        "mart": ("CONFORMING", urn("wh.marts.mart")),
        "extra": ("CONFORMING", urn("wh.bi.extra")),
    }


def test_the_catalogue_stands_in_for_a_model_that_is_not_compiled(site):
    site.add(view("wh.marts.fct", PAID))
    manifest = write_manifest(site.folder, {"fct": model_node("fct", None)})
    assert rows(site, dbt={"manifest": str(manifest)})[1].unread == ()


def test_keys_and_names_are_those_of_the_views_own_platform(site):
    orders = {"order_id": "int", "amount": "numeric", "status": "text"}
    for platform, key in (("postgres", ["order_id"]), ("snowflake", [])):
        site.add(
            table(urn("wh.raw.orders", platform), schemaMetadata=schema(orders)),
            table(urn("wh.raw.tags", platform), schemaMetadata=schema({"order_id": "int"}, key)),
            view(urn(f"wh.marts.fct_{platform}", platform), PAID),
            view(urn(f"wh.marts.joined_{platform}", platform), FANNED),
        )
    assert rows(site, "fct_postgres.revenue")[0]["joined_postgres"].verdict == "CONFORMING"
    assert rows(site, "fct_snowflake.revenue")[0]["joined_snowflake"].verdict == "UNKNOWN"


def test_namesakes_in_two_environments_are_told_apart(site):
    site.add(view("wh.marts.fct", PAID), view(urn("wh.marts.fct", env="DEV"), PAID + " and amount > 0"))
    (row,) = rows(site)[1].without_canonical
    assert "is ambiguous" in row.unknowns[0].reason
    found, _ = rows(site, {"urn": urn("wh.marts.fct"), "column": "revenue"})
    assert [(row.urn, row.verdict) for row in found.values()] == [
        (urn("wh.marts.fct"), "CONFORMING"),
        (urn("wh.marts.fct", env="DEV"), "DIVERGENT"),
    ]


def test_bi_queries_go_by_their_titles_and_other_languages_are_counted(site):
    query, source, measures = urn("4a3a", "tableau"), urn("fadb", "tableau"), urn("kpi.Measures", "powerbi")
    chart = "urn:li:chart:(metabase,7)"
    site.add(
        table("wh.raw.orders"),
        view(query, PAID, reads=["wh.raw.orders"]),
        table(source, reads=[query]),
        [Write(query, "datasetProperties", {"name": "Custom SQL Query"})],
        [Write(source, "datasetProperties", {"name": "Paid Orders"})],
        view(measures, 'ROW("Value", 1)', language="m_query", schemaMetadata=schema({"Revenue": "double"})),
        [
            Write(chart, "chartInfo", {"title": "Takings", "inputs": [{"string": urn("wh.raw.orders")}]}),
            Write(chart, "chartQuery", {"rawQuery": PAID + " and amount > 0", "type": "SQL"}),
        ],
    )
    found, result = rows(site, {"urn": source, "column": "REVENUE"})
    assert {name: (row.urn, row.verdict) for name, row in found.items()} == {
        "Paid Orders": (query, "CONFORMING"),
        "Measures": (measures, "UNKNOWN"),
        "Takings": (chart, "DIVERGENT"),
    }
    assert [(item.asset, item.reason) for item in result.unread] == [("Measures", "Power Query M, not SQL")]


def test_a_glossary_term_on_a_column_makes_it_a_member(site):
    term = "urn:li:glossaryTerm:3f1c"
    labelled = schema({"cash": "numeric"})
    labelled["fields"][0]["glossaryTerms"] = {"terms": [{"urn": term}]}
    site.add(
        view("wh.marts.fct", PAID),
        view("wh.marts.ledger", "select sum(paid) as cash from wh.raw.payments", schemaMetadata=labelled),
        [Write(term, "glossaryTermInfo", {"name": "Revenue", "definition": "", "termSource": "INTERNAL"})],
    )
    assert rows(site)[0]["ledger"].found_by == "term"


@pytest.mark.outside_data
def test_the_showcase_has_two_queries_that_repeat_the_order_total(site):
    if "CUSTODIAN_TEST_DATA" not in os.environ:
        pytest.skip("CUSTODIAN_TEST_DATA is not set")
    assert site.cli("catalog", "load", Path(os.environ["CUSTODIAN_TEST_DATA"]) / "showcase-ecommerce").status == 0
    keys = {"orders": ["order_id"], "order_items": ["order_id", "line_item_id"]}
    site.configure(metrics=[{"name": "total_revenue", "canonical": "Top Product Category.total_revenue"}], keys=keys)
    result, _ = site.detect(detect_metrics, write=False)
    found = {row.place: row for row in result.rows if row.declared and not row.canonical}
    assert {place: row.verdict for place, row in found.items()} == {
        "Orders By Day.total_sales": "CONFORMING",
        "Order Mode.total_revenue": "DIVERGENT",
        "Promotions.total_revenue": "DIVERGENT",
        "Essential KPI Measures.total revenue": "UNKNOWN",
    }
    for place in ("Order Mode.total_revenue", "Promotions.total_revenue"):
        assert "join_grain" in found[place].patterns
        assert found[place].counterexample.found
