"""Facts and metrics from dbt and from the catalogue, as far as the verdict."""

import json

import pytest

from custodian_dagster.detectors.metrics.detector import detect_metrics
from custodian_dagster.metrics import ColumnRef
from custodian_dagster.metrics.counterexamples.search import Finder
from custodian_dagster.metrics.reconcile import reconcile
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.metrics.sources.manifest import read_manifest
from tests.support.aspects import table, urn
from tests.support.metrics import model_node, schema, view, write_manifest

ORDERS, CUSTOMERS = "model.shop.stg_orders", "model.shop.stg_customers"
TOTAL = "select sum(amount) as revenue from wh.marts.stg_orders"
MODELS = {
    "stg_orders": "select * from wh.raw.orders",
    "stg_customers": "select * from wh.raw.customers",
    "total": TOTAL,
    "joined": f"{TOTAL} join wh.marts.stg_customers using (customer_id)",
}
PAIR = ColumnRef("total", "revenue"), ColumnRef("joined", "revenue")


def generic_test(name, config=None, on=ORDERS, **arguments):
    return {
        "resource_type": "test",
        "test_metadata": {"name": name, "kwargs": {"column_name": "customer_id"} | arguments},
        "config": config or {},
        "attached_node": on,
        "depends_on": {"nodes": [CUSTOMERS, ORDERS]},
    }


def related(config=None, **arguments):
    return generic_test("relationships", config, **{"to": "ref('stg_customers')", "field": "customer_id"} | arguments)


def library(folder, *tests, models=None, **sections):
    nodes = {f"test.shop.t{at}": test for at, test in enumerate(tests)}
    return Library(read_manifest(write_manifest(folder, MODELS | (models or {}), nodes=nodes, **sections)))


@pytest.mark.parametrize(
    ("reference", "verdict"),
    [
        (related(), "CONFORMING"),
        (related({"severity": "ERROR", "error_if": "!= 0"}, to='ref("shop", "stg_customers")'), "CONFORMING"),
        (related({"where": "status = 'paid'"}), "DIVERGENT"),
        (related({"severity": "WARN"}), "DIVERGENT"),
        (related({"error_if": ">10"}), "DIVERGENT"),
        (related({"enabled": False}), "DIVERGENT"),
        (related(from_condition="not is_test"), "DIVERGENT"),
        (related(field="region"), "DIVERGENT"),
    ],
)
def test_only_a_test_that_would_stop_the_build_on_any_row_is_a_fact(tmp_path, reference, verdict):
    assert library(tmp_path, reference, generic_test("not_null")).compare(*PAIR).verdict == verdict


@pytest.mark.parametrize(
    ("status", "verdict"),
    [("pass", "CONFORMING"), ("skipped", "CONFORMING"), ("fail", "DIVERGENT"), ("error", "DIVERGENT")],
)
def test_a_test_that_failed_its_last_run_proves_nothing(tmp_path, status, verdict):
    results = {"results": [{"unique_id": "test.shop.t0", "status": status}]}
    (tmp_path / "run_results.json").write_text(json.dumps(results))
    assert library(tmp_path, related(), generic_test("not_null")).compare(*PAIR).verdict == verdict


def test_a_failed_test_overrules_a_constraint_and_a_warning_makes_no_key(tmp_path):
    (tmp_path / "run_results.json").write_text('{"results": [{"unique_id": "test.shop.t0", "status": "fail"}]}')
    keyed = model_node("stg_orders", MODELS["stg_orders"], constraints=[{"type": "unique", "columns": ["customer_id"]}])
    tests = generic_test("unique"), generic_test("unique", {"severity": "warn"}, column_name="status")
    assert library(tmp_path, *tests, models={"stg_orders": keyed}).models["stg_orders"].keys == ()


def test_broken_run_results_are_a_note(tmp_path):
    (tmp_path / "run_results.json").write_text('{"results": [3]}')
    assert "is not dbt's run results" in library(tmp_path).source.notes[0]


def test_a_reference_without_not_null_asks_for_that_test(tmp_path):
    result = library(tmp_path, related()).compare(*PAIR)
    assert (result.verdict, result.settled_by) == ("UNKNOWN", "Add a not_null test on stg_orders (customer_id).")


def test_a_test_on_a_source_is_found_by_its_call(tmp_path):
    path = write_manifest(tmp_path, MODELS)
    manifest, source = json.loads(path.read_text()), "source.shop.raw.orders"
    manifest["sources"][source]["source_name"] = "raw"
    test = related(on=None, model="{{ get_where_subquery(source('raw', 'orders')) }}")
    manifest["nodes"]["test.shop.t"] = test | {"depends_on": {"nodes": [source, CUSTOMERS]}}
    path.write_text(json.dumps(manifest))
    facts = Library(read_manifest(path)).project.facts_of("wh.raw.orders")
    assert list(map(str, facts)) == ["wh.raw.orders.customer_id refers to stg_customers.customer_id"]


@pytest.mark.parametrize(
    ("test", "constraint", "facts"),
    [
        (generic_test("not_null", column_name='"Status"'), None, ["status is never NULL"]),
        (generic_test("not_null", column_name="coalesce(status, channel)"), None, []),
        (generic_test("accepted_values", column_name="status", values=["a", 1]), None, ["status is one of a, 1"]),
        (generic_test("accepted_values", values=["'a'", -1], quote=False), None, ["customer_id is one of a, -1"]),
        (generic_test("accepted_values", values=["channel"], quote=False), None, []),
        (generic_test("accepted_values", values="{{ var('states') }}"), None, []),
        (None, {"type": "not_null"}, ["tax is never NULL"]),
        (None, {"type": "check", "expression": "(tax in (1, 2) and tax > 0)"}, ["tax is one of 1, 2"]),
        (None, {"type": "check", "expression": "tax in (1, 2) or amount > 0"}, []),
        (
            None,
            {"type": "foreign_key", "to": "ref('stg_customers')", "to_columns": ["customer_id"]},
            ["tax refers to stg_customers.customer_id"],
        ),
        (
            None,
            {"type": "foreign_key", "expression": "marts.stg_customers (customer_id)"},
            ["tax refers to stg_customers.customer_id"],
        ),
    ],
)
def test_facts_come_from_tests_and_constraints(tmp_path, test, constraint, facts):
    orders = model_node("stg_orders", MODELS["stg_orders"], columns={"tax": {"constraints": [constraint or {}]}})
    found = library(tmp_path, *filter(None, [test]), models={"stg_orders": orders}).project.facts_of("stg_orders")
    assert [str(fact).removeprefix("stg_orders.") for fact in found] == facts


@pytest.mark.parametrize("condition", ["region = 'north'", "status <> 'paid'", "status is distinct from 'paid'"])
def test_a_counterexample_obeys_the_facts(tmp_path, condition):
    tests = [
        related(),
        generic_test("not_null"),
        generic_test("not_null", column_name="status"),
        generic_test("accepted_values", column_name="status", values=["paid", "sent"]),
    ]
    found = library(tmp_path, *tests, models={"joined": f"{MODELS['joined']} where {condition}"})

    example = Finder(found.project, found.models, seconds=60).find(*PAIR).found

    rows = {each.table: [dict(zip(each.columns, row, strict=True)) for row in each.rows] for each in example.tables}
    customers = {row["customer_id"] for row in rows["wh.raw.customers"]}
    assert {row["customer_id"] for row in rows["wh.raw.orders"]} <= customers - {None}
    assert {row.get("status", "paid") for row in rows["wh.raw.orders"]} <= {"paid", "sent"}


def test_no_rows_are_offered_where_only_illegal_ones_differ(tmp_path):
    found = library(tmp_path, related(), generic_test("not_null"))
    assert Finder(found.project, found.models, seconds=60).find(*PAIR).found is None


def semantic_layer(*metrics):
    def semantic_model(name, node, entities, **parts):
        return {"name": name, "depends_on": {"nodes": [node]}, "entities": entities, "dimensions": []} | parts

    customer = {"name": "customer", "expr": "customer_id"}
    measures = [{"name": name, "agg": "sum", "expr": expr} for name, expr in (("income", "amount"), ("outlay", "tax"))]
    measures.append({"name": "middle", "agg": "percentile", "expr": "amount", "agg_params": {"percentile": 0.5}})
    models = [
        semantic_model("orders", ORDERS, [customer | {"type": "foreign"}], measures=measures),
        semantic_model(
            "customers",
            CUSTOMERS,
            [customer | {"type": "primary"}],
            dimensions=[{"name": "area", "expr": "region"}],
            measures=[{"name": "heads", "agg": "sum", "expr": "1"}],
        ),
    ]
    return {"semantic_models": {m["name"]: m for m in models}, "metrics": {m["name"]: m for m in metrics}}


def simple(name, measure=None, where=None, **options):
    condition = where and {"where_filters": [{"where_sql_template": where}]}
    reference = {"name": measure or name} | options
    return {"name": name, "type": "simple", "type_params": {"measure": reference}, "filter": condition}


def derived(name, expression, *inputs):
    parameters = {"expr": expression, "metrics": [{"name": each} for each in inputs]}
    return {"name": name, "type": "derived", "type_params": parameters}


def margin_verdicts(folder, metrics, **definitions):
    models = {name: f"select {sql}" for name, sql in definitions.items()}
    found = reconcile(library(folder, models=models, **semantic_layer(*metrics)), with_discovery=False)
    (margin,) = (metric for metric in found.metrics if metric.name == "margin")
    return {each.ref.model: each.comparison.verdict for each in margin.members if each.ref.model in definitions}


@pytest.mark.parametrize(("fill", "verdicts"), [(0, ("CONFORMING", "DIVERGENT")), (None, ("DIVERGENT", "CONFORMING"))])
def test_fill_nulls_with_is_part_of_a_metric(tmp_path, fill, verdicts):
    inputs = [simple(name, fill_nulls_with=fill) for name in ("income", "outlay")]
    found = margin_verdicts(
        tmp_path,
        [*inputs, derived("margin", "income - outlay", "income", "outlay")],
        filled="coalesce(sum(amount), 0) - coalesce(sum(tax), 0) as margin from wh.marts.stg_orders",
        bare="sum(amount) - sum(tax) as margin from wh.marts.stg_orders",
    )
    assert (found["filled"], found["bare"]) == verdicts


NORTH = "sum(amount) as margin from wh.raw.orders join wh.raw.customers using (customer_id) where region = 'N'"


@pytest.mark.parametrize(
    ("metrics", "right", "mistake"),
    [
        ([simple("margin", "income", "{{ Dimension('customer__area') }} = 'N'")], NORTH, ("'N'", "'S'")),
        ([simple("margin", "middle")], "median(amount) as margin from wh.raw.orders", ("median", "avg")),
        (
            [simple("income"), simple("heads"), derived("margin", "income / heads", "income", "heads")],
            "o.a / c.n as margin from (select sum(amount) a from wh.raw.orders) o, "
            "(select count(*) n from wh.raw.customers) c",
            ("count(*)", "count(region)"),
        ),
    ],
    ids=["filter-on-another-model", "percentile", "inputs-on-two-models"],
)
def test_a_metric_is_read_whole(tmp_path, metrics, right, mistake):
    found = margin_verdicts(tmp_path, metrics, good=right, bad=right.replace(*mistake))
    assert found == {"good": "CONFORMING", "bad": "DIVERGENT"}


def warehouse(site, *, tells_nullable=True, foreign_key=True):
    orders = schema({"customer_id": "int", "amount": "numeric"})
    orders["fields"][0]["nullable"], orders["fields"][1]["nullable"] = False, tells_nullable
    own, parent = urn("wh.raw.orders"), urn("wh.raw.customers")
    key = {
        "name": "fk",
        "sourceFields": [f"urn:li:schemaField:({own},customer_id)"],
        "foreignFields": [f"urn:li:schemaField:({parent},customer_id)"],
        "foreignDataset": parent,
    }
    site.add(
        table(own, schemaMetadata=orders | {"foreignKeys": [key] * foreign_key}),
        table(parent, schemaMetadata=schema({"customer_id": "int"}, ["customer_id"])),
        *(view(f"wh.marts.{name}", sql) for name, sql in MODELS.items()),
    )


def joined_row(site):
    site.configure(metrics=[{"name": "revenue", "canonical": "total.revenue"}])
    return next(row for row in site.detect(detect_metrics, write=False)[0].rows if row.model == "joined")


def test_the_catalogues_foreign_keys_and_required_fields_are_facts(site):
    warehouse(site)
    row = joined_row(site)
    assert (row.verdict, list(map(str, row.facts))) == (
        "CONFORMING",
        [
            "raw.orders.customer_id is never NULL",
            "raw.orders.customer_id refers to raw.customers.customer_id",
            "raw.customers.customer_id is unique",
        ],
    )


@pytest.mark.parametrize(
    ("lacking", "verdict"), [({"foreign_key": False}, "DIVERGENT"), ({"tells_nullable": False}, "UNKNOWN")]
)
def test_a_source_that_calls_every_field_required_is_not_believed(site, lacking, verdict):
    warehouse(site, **lacking)
    assert joined_row(site).verdict == verdict
