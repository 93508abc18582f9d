"""A real dbt project gives the same verdicts from its manifest, from `catalog load` and, for tests, from ingestion."""

import subprocess
import sys
from dataclasses import replace

import duckdb
import pytest

from custodian_dagster.dbt.target import dbt_writes
from custodian_dagster.detectors.metrics.detector import detect_metrics

SUM = "select sum(amount) as revenue from {{ ref('orders') }} "
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    "models/orders.sql": "select id, customer_id, store_id, status, sold_on, amount from {{ source('raw', 'sales') }}",
    "models/customers.sql": "select id as customer_id from {{ source('raw', 'people') }}",
    "models/stores.sql": "select id as store_id from {{ source('raw', 'shops') }}",
    "models/days.sql": "select date '2024-01-01' as sold_on",
    "models/total.sql": SUM + "where status = 'paid'",
    "models/by_customer.sql": SUM + "join {{ ref('customers') }} using (customer_id) where status <> 'void'",
    "models/by_store.sql": SUM + "join {{ ref('stores') }} using (store_id) where status = 'paid'",
    "models/schema.yml": """
sources: [{name: raw, schema: main, tables: [{name: sales}, {name: people}, {name: shops}]}]
models:
  - {name: days, time_spine: {standard_granularity_column: sold_on}, columns: [{name: sold_on, granularity: day}]}
  - {name: customers, columns: [{name: customer_id, data_tests: [unique]}]}
  - {name: stores, columns: [{name: store_id, data_tests: [unique]}]}
  - name: orders
    columns:
      - {name: status, data_tests: [accepted_values: {arguments: {values: [paid, void]}}]}
      - name: customer_id
        data_tests: [not_null, relationships: {arguments: {to: "ref('customers')", field: customer_id}}]
      - name: store_id
        data_tests:
          - not_null
          - relationships: {arguments: {to: "ref('stores')", field: store_id}, config: {severity: warn}}
semantic_models:
  - name: orders
    model: ref('orders')
    defaults: {agg_time_dimension: sold_on}
    entities: [{name: order, type: primary, expr: id}]
    dimensions: [{name: status, type: categorical}, {name: sold_on, type: time, type_params: {time_granularity: day}}]
    measures: [{name: amount, agg: sum}]
metrics:
  - name: revenue
    label: Revenue
    type: simple
    type_params: {measure: amount}
    filter: "{{ Dimension('order__status') }} = 'paid'"
""",
}
VERDICTS = {"total": "CONFORMING", "by_customer": "CONFORMING", "by_store": "DIVERGENT"}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    project = tmp_path_factory.mktemp("shop")
    (project / "models").mkdir()
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    with duckdb.connect(project / "shop.duckdb") as warehouse:
        warehouse.execute(
            "create table people as select 1 id; create table shops as select 1 id; create table sales as "
            "select 1 id, 1 customer_id, 7 store_id, 'paid' status, date '2024-01-01' as sold_on, 2.5 amount"
        )
    script = "from dbt.cli.main import dbtRunner; assert dbtRunner().invoke(['build']).success"
    done = subprocess.run([sys.executable, "-c", script], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return project / "target"


@pytest.fixture(scope="module")
def writes(target):
    return dbt_writes(target)


def declared(site):
    result, _ = site.detect(detect_metrics, write=False)
    return {row.model: row.verdict for row in result.rows if row.declared}, result


def with_properties(writes, change):
    for write in writes:
        if write.aspect == "datasetProperties" and not write.patch:
            properties = change(write.value.get("customProperties", {}))
            write = replace(write, value=write.value | {"customProperties": properties})
        yield write


@pytest.mark.parametrize(("is_loaded", "is_configured"), [(False, True), (True, False), (True, True)])
def test_a_metric_is_declared_and_a_test_is_a_fact_either_way(site, target, writes, is_loaded, is_configured):
    if is_loaded:
        site.add(writes)
    if is_configured:
        site.configure(dbt={"manifest": str(target / "manifest.json")})
    assert declared(site)[0] == {"metric.revenue": "CONFORMING"} | VERDICTS


def test_ingested_tests_are_facts_unless_their_last_run_found_rows(site, writes):
    ours = ("dbt_asserted", "dbt_metrics")
    site.add(list(with_properties(writes, lambda given: {key: given[key] for key in given if key not in ours})))
    site.configure(metrics=[{"name": "revenue", "canonical": "total.revenue"}])
    assert declared(site)[0] == VERDICTS


def test_a_damaged_property_is_named_and_asserts_nothing(site, writes):
    site.add(list(with_properties(writes, lambda given: given | {"dbt_asserted": "{", "dbt_metrics": "[1]"})))
    site.configure(metrics=[{"name": "revenue", "canonical": "total.revenue"}])
    verdicts, result = declared(site)
    assert verdicts["by_customer"] == "DIVERGENT"
    assert "dbt_metrics of orders cannot be read" in str(result.judgement)
