import json

import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.diff.comparison import diff_projects
from custodian_dagster.diff.view import as_json, as_markdown
from custodian_dagster.metrics.engine.planning import summaries
from custodian_dagster.model.errors import UsageError
from custodian_dagster.settings import Settings
from tests.support.aspects import STAMP, dashboard, table, urn
from tests.support.metrics import model_node, view, write_manifest

STG = (
    'select order_id, customer_id, status, channel, amount, tax, ordered_at from "wh"."raw"."orders" where not is_test'
)
FCT = (
    "select cast(ordered_at as date) as day, sum(amount) as revenue, count(*) as orders "
    """from "wh"."marts"."stg" where status = 'paid' group by 1"""
)
PROJECT = {"stg": STG, "fct": FCT, "totals": 'select sum(revenue) as revenue from "wh"."marts"."fct"'}
REVENUE = {"name": "sales", "canonical": "fct.revenue"}


def unique(model, column):
    metadata = {"name": "unique", "kwargs": {"column_name": column}}
    test = {"resource_type": "test", "test_metadata": metadata, "depends_on": {"nodes": [f"model.shop.{model}"]}}
    return {f"test.shop.unique_{model}": test}


@pytest.fixture
def sides(tmp_path):
    def write(head, base=PROJECT, **sections):
        """`head` holds the models that differ, and None for one that is removed."""
        for name, models in (("base", base), ("head", base | head)):
            (tmp_path / name).mkdir(exist_ok=True)
            write_manifest(tmp_path / name, {name: sql for name, sql in models.items() if sql}, **sections)
        return tmp_path / "base", tmp_path / "head"

    return write


def compared(paths, catalog=None, searches=0, **settings):
    return diff_projects(*paths, Settings(metric_options={"counterexamples": searches}, **settings), catalog)


def changes(paths, **settings):
    return {row.place: (row.change, *row.patterns) for row in compared(paths, **settings).metrics}


def columns(paths, catalog=None, **settings):
    rows = as_json(compared(paths, catalog, **settings))["columns"]
    return {f"{row['asset']}.{row['column']}": (row["change"], *row["consumers"]) for row in rows}


def edit(model, old, new):
    assert old in PROJECT[model]
    return {model: PROJECT[model].replace(old, new)}


def test_an_upstream_filter_changes_every_metric_below_and_is_one_cause(sides):
    found = compared(sides(edit("stg", " where not is_test", "")), searches=1)
    assert [(row.place, row.change, row.patterns, row.edited) for row in found.metrics] == [
        (place, "changed", ("filter",), ("stg",)) for place in ("fct.orders", "fct.revenue", "totals.revenue")
    ]
    example = found.metrics[0].counterexample.found
    assert example.candidate > example.canonical
    assert example.row_count <= 2
    comment = as_markdown(found)
    assert (comment.count("#### "), comment.count("- NOT is_test    -- in stg")) == (1, 1)


@pytest.mark.parametrize(
    "head",
    [
        pytest.param(edit("stg", "select", "-- tidied\nSELECT"), id="comment"),
        pytest.param(edit("stg", "not is_test", "is_test = false"), id="another-spelling"),
        pytest.param({"stg": f"with kept as ({STG}) select * from kept"}, id="cte"),
        pytest.param(
            {"stg": f"{STG} and channel = 'web' union all {STG} and channel is distinct from 'web'"}, id="union"
        ),
        pytest.param({"base_orders": STG, "stg": 'select * from "wh"."marts"."base_orders"'}, id="extracted-model"),
    ],
)
def test_a_rewrite_is_unchanged(sides, head):
    assert changes(sides(head)) == dict.fromkeys(("fct.orders", "fct.revenue", "totals.revenue"), ("unchanged",))


def test_untouched_metrics_have_no_row(sides):
    assert changes(sides({})) == {}
    assert changes(sides(edit("stg", "tax,", "tax, is_test,"))) == {}
    assert changes(sides(edit("fct", "count(*)", "count(distinct customer_id)"))) == {
        "fct.orders": ("changed", "aggregation")
    }


def test_a_null_that_becomes_a_value_is_no_rewrite(sides):
    base = PROJECT | {"fct": 'select avg(amount) as basket from "wh"."marts"."stg"', "totals": None}
    assert changes(sides(edit("stg", "amount,", "coalesce(amount, 0) as amount,"), base))["fct.basket"][0] == "changed"


def test_a_new_column_changes_what_a_distinct_further_down_merges(sides):
    stg, fct = 'select customer_id{} from "wh"."raw"."orders"', 'select distinct * from "wh"."marts"."stg"'
    paths = sides(
        {"stg": stg.format(", channel")}, {"stg": stg.format(""), "fct": f"select count(*) as n from ({fct}) d"}
    )
    assert changes(paths)["fct.n"][0] == "changed"


def test_a_test_that_the_edit_breaks_does_not_excuse_it(sides):
    joined = 'select o.order_id, o.amount from "wh"."raw"."orders" as o left join "wh"."raw".{} using (customer_id)'
    base = {"stg": joined.format("customers"), "fct": 'select sum(amount) as revenue from "wh"."marts"."stg"'}
    paths = sides({"stg": joined.format("payments")}, base, nodes=unique("stg", "order_id"))
    assert changes(paths) == {"fct.revenue": ("changed", "join_grain")}


def test_a_dropped_deduplication_reaches_a_metric_that_only_looks_it_up(sides):
    payers = 'select {} customer_id from "wh"."raw"."payments"'
    fct = 'select sum(amount) as revenue from "wh"."raw"."orders" left join "wh"."marts"."payers" using (customer_id)'
    paths = sides(
        {"payers": payers.format("")},
        {"payers": payers.format("distinct"), "fct": fct},
        nodes=unique("payers", "customer_id"),
    )
    assert changes(paths) == {"fct.revenue": ("changed", "join_grain")}


def test_figures_that_move_between_groups_have_changed(sides):
    moved = edit("fct", "cast(ordered_at as date)", "cast(ordered_at - interval '5 hours' as date)")
    assert changes(sides(moved))["fct.revenue"] == ("changed", "aggregation")
    finer = edit("fct", "select cast(ordered_at as date) as day,", "select cast(ordered_at as date) as day, channel,")
    assert set(changes(sides({"fct": finer["fct"] + ", 2"})).values()) == {("unchanged",)}


BY_REGION = (
    'select region, sum(amount) as m from "wh"."raw"."orders" as o '
    'left join "wh"."raw"."customers" as c on c.customer_id = o.customer_id group by 1'
)
FIRST_ORDERS = (
    "select channel, count(*) as m from (select channel, row_number() over (partition by customer_id "
    'order by ordered_at asc) as n from "wh"."raw"."orders") as o where n = 1 group by 1'
)


@pytest.mark.parametrize(
    ("sql", "old", "new", "change"),
    [
        (BY_REGION, "o.customer_id", "o.order_id", "changed"),
        (BY_REGION, "select region,", "select market(region) as region,", "unknown"),
        (BY_REGION, "sum(amount)", "sum(case when amount is null then 0 else amount end)", "unchanged"),
        (FIRST_ORDERS, "asc", "desc", "changed"),
        (FIRST_ORDERS, "n = 1", "n < 2", "unchanged"),
    ],
)
def test_the_same_total_may_be_shared_out_in_another_way(sides, sql, old, new, change):
    assert changes(sides({"a": sql.replace(old, new)}, {"a": sql}))["a.m"][0] == change


@pytest.mark.parametrize(
    ("time", "change"), [("ordered_at - interval '5 hours'", "changed"), ("coalesce(ordered_at, null)", None)]
)
def test_a_dbt_metric_moves_with_its_time_dimension(sides, time, change):
    semantic_model = {
        "name": "orders",
        "depends_on": {"nodes": ["model.shop.stg"]},
        "defaults": {"agg_time_dimension": "ordered"},
        "dimensions": [{"name": "ordered", "expr": "ordered_at"}],
        "measures": [{"name": "sales", "agg": "sum", "expr": "amount"}, {"name": "n", "agg": "count", "expr": "1"}],
    }
    metrics = {
        name: {"name": name, "type": "simple", "type_params": {"measure": {"name": name}}} for name in ("sales", "n")
    }
    head = edit("stg", "ordered_at", f"{time} as ordered_at")
    found = compared(sides(head, {"stg": STG}, semantic_models={"s": semantic_model}, metrics=metrics), searches=1)
    moved = {(row.metric, row.change, row.edited) for row in found.metrics if row.change != "unchanged"}
    assert moved == {(name, change, ("stg",)) for name in metrics if change}


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (edit("stg", "amount,", "to_euros(amount) as amount,"), "to_euros"),
        (edit("stg", "where", "where where"), "does not parse"),
        (edit("stg", "amount,", ""), "needs a column amount"),
    ],
)
def test_what_cannot_be_decided_is_unknown_with_its_reason(sides, head, reason):
    row = next(row for row in compared(sides(head)).metrics if row.place == "totals.revenue")
    assert (row.change, row.severity) == ("unknown", "info")
    assert reason in row.unknowns[0].reason.lower()


def test_a_change_beneath_a_python_model_is_not_taken_for_none(sides):
    scored = model_node("scored", None, language="python", depends_on={"nodes": ["model.shop.stg"]})
    base = {"stg": STG, "scored": scored, "fct": 'select sum(score) as total from "wh"."marts"."scored"'}
    found = compared(sides(edit("stg", " where not is_test", ""), base))
    assert [(row.place, row.change) for row in found.metrics] == [("fct.total", "unknown")]
    assert "Python, not SQL" in found.notes[0]


def test_an_edited_seed_makes_its_metrics_unknown(sides):
    base, head = sides({}, {"fct": 'select sum(rate) as total from "wh"."marts"."rates"'})
    for path, checksum in ((base, "a"), (head, "b")):
        manifest = json.loads((path / "manifest.json").read_text())
        manifest["nodes"]["seed.shop.rates"] = model_node("rates", None, resource_type="seed", checksum=checksum)
        (path / "manifest.json").write_text(json.dumps(manifest))
    (row,) = compared((base, head)).metrics
    assert (row.change, row.unknowns[0].reason) == ("unknown", "The seed rates was edited.")


def test_another_schema_a_partial_compile_and_the_clock_are_no_change(sides):
    timed = model_node("totals", PROJECT["totals"] + " where day < '2026-03-09'", raw_code="{{ run_started_at }}")
    base, head = sides({}, PROJECT | {"stg": model_node("stg", STG, raw_code="select …"), "totals": timed})
    text = (head / "manifest.json").read_text().replace("marts", "pr_12").replace("03-09", "03-10")
    manifest = json.loads(text)
    manifest["nodes"]["model.shop.stg"]["compiled_code"] = None
    (head / "manifest.json").write_text(json.dumps(manifest))
    found = compared((base, head / "manifest.json"))
    assert (found.metrics, found.columns, found.edits, found.notes) == ((), (), {}, ())


def test_an_edit_to_an_ephemeral_model_is_followed(sides):
    def project(where):
        sql = f'select amount from "wh"."raw"."orders" {where}'
        fct = f"with __dbt__cte__kept as ({sql}) select sum(amount) as revenue from __dbt__cte__kept"
        return {"kept": model_node("kept", sql, config={"materialized": "ephemeral"}), "fct": fct}

    (row,) = compared(sides(project("where tax > 0"), project(""))).metrics
    assert (row.change, row.differences[0].candidate.model) == ("changed", "kept")


def test_a_new_column_that_rivals_a_declared_metric(sides):
    new = {
        "board": 'select sum(amount) as revenue from "wh"."marts"."stg"',
        "copy": """select sum(amount) as takings from "wh"."marts"."stg" where status in ('paid')""",
        "taxes": 'select sum(tax) as tax from "wh"."marts"."stg"',
    }
    rows = compared(sides(new), searches=1, metrics=[REVENUE]).metrics
    assert [(row.metric, row.asset, row.change, row.patterns, row.severity) for row in rows] == [
        ("sales", "board", "added", ("filter",), "warning"),
        ("sales", "copy", "added", (), None),
        ("tax", "taxes", "added", (), None),
    ]
    assert (rows[0].rival_of.canonical, rows[0].shows) == ("fct.revenue", (0,))


def test_a_declared_metric_goes_by_its_name_and_its_loss_is_a_warning(sides):
    rows = compared(sides(edit("fct", "'paid'", "'placed'")), metrics=[REVENUE]).metrics
    assert {row.place: row.metric for row in rows} == {
        "fct.revenue": "sales",
        "totals.revenue": "sales",
        "fct.orders": "orders",
    }
    paths = sides(edit("fct", "sum(amount) as revenue, ", "") | {"totals": None})
    rows = compared(paths, metrics=[REVENUE]).metrics
    assert [(row.metric, row.change, row.severity) for row in rows] == [
        ("sales", "removed", "warning"),
        ("revenue", "removed", "info"),
    ]
    assert columns(paths, metrics=[REVENUE])["fct.revenue"] == ("removed", "sales")


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        pytest.param(edit("stg", "amount,", ""), {"stg.amount": ("removed", "fct")}, id="still-read"),
        pytest.param(edit("stg", "tax,", ""), {"stg.tax": ("removed",)}, id="read-by-nothing"),
        pytest.param(edit("stg", "amount,", "amount as total,"), {"stg.amount": ("renamed", "fct")}, id="renamed"),
        pytest.param(
            edit("stg", "amount,", "amount as total,") | edit("fct", "sum(amount)", "sum(total)"),
            {"stg.amount": ("renamed",)},
            id="renamed-with-its-reader",
        ),
        pytest.param(
            edit("stg", "ordered_at", "cast(ordered_at as text) as ordered_at"),
            {"stg.ordered_at": ("retyped", "fct")},
            id="retyped",
        ),
        pytest.param(edit("stg", "customer_id", "cast(customer_id as bigint) as customer_id"), {}, id="widened"),
    ],
)
def test_columns_and_the_models_that_still_read_them(sides, head, expected):
    assert columns(sides(head)) == expected


def test_a_column_lost_through_a_star_is_one_change_with_all_its_consumers(sides):
    base = {"stg": STG, "wide": 'select * from "wh"."marts"."stg"', "fct": FCT.replace('"stg"', '"wide"')}
    exposures = {"exposure.shop.board": {"name": "board", "depends_on": {"nodes": ["model.shop.wide"]}}}
    found = compared(sides(edit("stg", "amount,", ""), base, exposures=exposures))
    assert [(row.place, row.through, [each.name for each in row.consumers]) for row in found.columns] == [
        ("stg.amount", None, ["fct", "board"]),
        ("wide.amount", "stg.amount", ["fct", "board"]),
    ]
    assert "wide.amount" not in as_markdown(found).partition("### Metrics")[0]


def test_the_warehouses_types_are_used_where_both_sides_have_them(sides):
    paths = sides({})
    for path, kinds in zip(paths, (("numeric(12,2)", "varchar(9)"), ("integer", "text")), strict=True):
        listed = {name: {"type": kind} for name, kind in zip(("amount", "status"), kinds, strict=True)}
        (path / "catalog.json").write_text(json.dumps({"nodes": {"model.shop.stg": {"columns": listed}}}))
    assert columns(paths) == {"stg.amount": ("retyped", "fct")}


def test_an_empty_catalog_on_one_side_removes_and_retypes_nothing(sides):
    paths = sides({}, {"stg": 'select * from "wh"."raw"."orders"', "fct": FCT})
    listed = {"amount": {"type": "numeric(12,2)"}, "status": {"type": "text"}}
    for path, nodes in zip(paths, ({"model.shop.stg": {"columns": listed}}, {}), strict=True):
        (path / "catalog.json").write_text(json.dumps({"nodes": nodes}))
        manifest = json.loads((path / "manifest.json").read_text())
        manifest["nodes"]["model.shop.stg"]["columns"] = {"amount": {"data_type": "integer"}}
        (path / "manifest.json").write_text(json.dumps(manifest))
    assert columns(paths) == {}


def test_a_catalogue_adds_views_charts_and_features(site, sides):
    stg = urn("wh.marts.stg")

    def feature(name):
        return [Write(f"urn:li:mlFeature:(shop,{name})", "mlFeatureProperties", {"sources": [stg]})]

    def chart(name, column):
        field = {"schemaFieldUrn": f"urn:li:schemaField:({stg},{column})"}
        info = {"title": name, "description": "", "lastModified": {"created": STAMP, "lastModified": STAMP}}
        own = f"urn:li:chart:(looker,{name})"
        inputs = {"inputs": [{"string": stg}]}
        return [Write(own, "chartInfo", info | inputs), Write(own, "inputFields", {"fields": [field]})]

    fields = [{"fieldPath": name, "nativeDataType": "", "type": {"type": {}}} for name in ("tax", "amount")]
    site.add(
        table("wh.marts.stg", schemaMetadata={"fields": fields}),
        view("wh.bi.taxes", "select sum(tax) as tax from wh.marts.stg", reads=["wh.marts.stg"]),
        view("wh.bi.sales", "select sum(amount) as sales from wh.marts.stg", reads=["wh.marts.stg"]),
        *(feature(name) for name in ("tax", "amount")),
        chart("Tax", "tax"),
        chart("Sales", "amount"),
        dashboard("Everything", "wh.marts.stg"),
    )
    change, *consumers = columns(sides(edit("stg", "tax,", "")), site.catalog)["stg.tax"]
    assert (change, sorted(consumers)) == ("removed", ["Everything", "Tax", "tax", "taxes"])
    rows = compared(sides(edit("stg", " where not is_test", "")), site.catalog).metrics
    assert {row.asset for row in rows if row.change == "changed"} == {"fct", "totals", "taxes", "sales"}


def test_only_what_the_edit_reaches_is_parsed(sides, monkeypatch):
    others = {f"other_{at}": 'select sum(amount) as billed from "wh"."raw"."invoices"' for at in range(50)}
    parsed, read_query = set(), summaries.read_query
    monkeypatch.setattr(
        summaries, "read_query", lambda model, *rest: parsed.add(model.name) or read_query(model, *rest)
    )
    assert changes(sides(edit("fct", "'paid'", "'placed'"), PROJECT | others), metrics=[REVENUE])
    assert parsed >= PROJECT.keys()
    assert parsed.isdisjoint(others)


def test_a_comment_stays_within_githubs_limit_and_keeps_sql_inert(sides):
    def project(value):
        where = f"status = '```<b>{value}{'x' * 500}'"
        return {f"m{at}": f'select sum(tax) as tax from "wh"."raw"."orders" where {where}' for at in range(25)}

    comment = as_markdown(compared(sides(project("a"), project("b"))))
    assert "And 5 more causes" in comment
    assert "````diff\n- status = '```<b>b" in comment
    assert len(comment) < 65_536


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read .*manifest.json"),
        ("{", "not valid JSON"),
        ('{"metadata": {"dbt_schema_version": "/catalog/v1"}, "nodes": {}}', "not a dbt manifest"),
        ('{"nodes": {"model.shop.a": 1}}', "not as dbt writes it"),
        ('{"nodes": {"model.shop.a": {"resource_type": "model", "name": "a"}}}', "`dbt parse` is not enough"),
    ],
)
def test_a_side_that_is_no_compiled_project_is_refused(sides, content, message):
    base, head = sides({})
    (head / "manifest.json").unlink()
    if content:
        (head / "manifest.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        compared((base, head))


def test_the_command(site, sides):
    changed = sides(edit("fct", "'paid'", "'placed'"))
    printed = site.cli("diff", *changed, "--json", "--fail-on", "warning")
    expected = {"metric": "orders", "asset": "fct", "column": "orders", "change": "changed", "patterns": ["filter"]}
    assert (printed.status, printed.json["columns"]) == (3, [])
    assert printed.json["metrics"][0].items() >= expected.items()
    printed = site.cli("diff", *changed, "--fail-on", "critical")
    assert printed.status == 0
    assert "+ status = 'placed'    -- in fct" in printed.stdout
    assert "wh.raw.orders" in printed.stdout
    printed = site.cli("diff", *sides(edit("stg", "amount,", "")), "--markdown", "--fail-on", "critical")
    assert (printed.status, printed.stdout.splitlines()[0]) == (3, "### Columns")
    assert site.cli("diff", *sides(edit("stg", "select", "SELECT")), "--fail-on", "info").status == 0
    assert site.cli("diff", *changed, "--json", "--markdown").status == 2
