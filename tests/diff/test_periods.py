"""A dbt metric's figure for each period, and edits that no SELECT shows."""

import json
from datetime import UTC, datetime

import pytest

from custodian_dagster.detectors.metrics.acceptance import accept_metric
from custodian_dagster.detectors.metrics.detector import detect_metrics
from custodian_dagster.detectors.metrics.view import sections
from custodian_dagster.diff.comparison import diff_projects
from custodian_dagster.diff.view import as_markdown
from custodian_dagster.model.estate import Estate
from custodian_dagster.render.section import Subject
from custodian_dagster.settings import Settings
from tests.support.aspects import table, urn
from tests.support.metrics import model_node, write_manifest

ORDERS = (
    "select order_id, customer_id, amount, tax, ordered_at, ordered_at + interval '2 days' as shipped_at, "
    "row_number() over (partition by customer_id order by ordered_at asc) as nth from wh.raw.orders where not is_test"
)
HOST = urn("wh.marts.orders")
DAY, WEEK = {"count": 1, "granularity": "day"}, {"count": 7, "granularity": "day"}
LATEST = {"name": "ordered", "window_choice": "max", "window_groupings": ["customer"]}
SEMANTIC_MODEL = {
    "name": "orders",
    "depends_on": {"nodes": ["model.shop.orders"]},
    "defaults": {"agg_time_dimension": "ordered"},
    "entities": [
        {"name": "sale", "type": "primary", "expr": "order_id"},
        {"name": "customer", "type": "foreign", "expr": "customer_id"},
    ],
    "dimensions": [
        {"name": "ordered", "expr": "ordered_at", "type_params": {"time_granularity": "day"}},
        {"name": "shipped", "expr": "shipped_at", "type_params": {"time_granularity": "day"}},
        {"name": "nth"},
    ],
    "measures": [
        {"name": "sold", "agg": "sum", "expr": "amount"},
        {"name": "placed", "agg": "sum", "expr": "1", "agg_time_dimension": None},
        {"name": "owed", "agg": "sum", "expr": "tax", "non_additive_dimension": LATEST},
    ],
}
FIRST = {"where_filters": [{"where_sql_template": "{{ Dimension('sale__nth') }} = 1"}]}
BIG = {"where_filters": [{"where_sql_template": "{{ Metric('sales', group_by=['customer']) }} > 100"}]}
NOW_AND_THEN = [{"name": "sales", "alias": "today"}, {"name": "sales", "alias": "earlier", "offset_window": DAY}]
EVENTS = {"base_measure": {"name": "placed"}, "conversion_measure": {"name": "placed"}, "entity": "customer"}
METRICS = [
    ("sales", "simple", {"measure": {"name": "sold"}}, None),
    ("first_orders", "simple", {"measure": {"name": "placed"}}, FIRST),
    ("big_orders", "simple", {"measure": {"name": "placed"}}, BIG),
    ("balance", "simple", {"measure": {"name": "owed"}}, None),
    ("rolling", "cumulative", {"measure": {"name": "sold"}, "cumulative_type_params": {"window": WEEK}}, None),
    ("growth", "derived", {"expr": "today / earlier - 1", "metrics": NOW_AND_THEN}, None),
    ("reorders", "conversion", {"conversion_type_params": EVENTS}, None),
]


def project(folder, *edits, models=None):
    """Each edit replaces some text of the manifest."""
    folder.mkdir(exist_ok=True)
    metrics = {each[0]: dict(zip(("name", "type", "type_params", "filter"), each, strict=True)) for each in METRICS}
    semantics = {} if models else {"semantic_models": {"orders": SEMANTIC_MODEL}, "metrics": metrics}
    path = write_manifest(folder, models or {"orders": ORDERS}, **semantics)
    text = path.read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


def compared(folder, *edits, searches=0, models=None):
    sides = project(folder / "base", models=models), project(folder / "head", *edits, models=models)
    return diff_projects(*sides, Settings(metric_options={"counterexamples": searches}))


def not_unchanged(found):
    return {row.metric: row.change for row in found.metrics if row.change != "unchanged"}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ('"window_choice": "max"', '"window_choice": "min"', ["balance"]),
        ('"window_groupings": ["customer"]', '"window_groupings": []', ["balance"]),
        ('"count": 7', '"count": 14', ["rolling"]),
        ('"cumulative_type_params": {', '"cumulative_type_params": {"period_agg": "last", ', ["rolling"]),
        ('"count": 1,', '"count": 2,', ["growth"]),
        ("today / earlier - 1", "today - earlier", ["growth"]),
        ('"entity": "customer"', '"entity": "customer", "calculation": "conversions"', ["reorders"]),
        ('"expr": "tax"', '"expr": "tax * 2"', ["balance"]),
        ('"agg_time_dimension": null', '"agg_time_dimension": "shipped"', ["first_orders", "big_orders", "reorders"]),
        ('"name": "rolling", "type": "cumulative"', '"name": "rolling", "type": "simple"', ["rolling"]),
    ],
)
def test_each_setting_that_moves_a_figure_is_a_change(tmp_path, old, new, changed):
    assert not_unchanged(compared(tmp_path, (old, new))) == dict.fromkeys(changed, "changed")


@pytest.mark.parametrize(
    "edits",
    [
        [(json.dumps(WEEK), json.dumps({"count": 1, "granularity": "week"}))],
        [("today / earlier - 1", "-1 + today / earlier"), ("earlier", "yesterday")],
        [('"sold"', '"takings"')],
        [("not is_test", "is_test = false")],
    ],
)
def test_another_way_to_say_it_is_no_change(tmp_path, edits):
    assert not_unchanged(compared(tmp_path, *edits)) == {}


def test_the_order_in_which_inputs_are_listed_is_no_change(tmp_path):
    inputs = [{"name": "first_orders", "alias": "today"}, NOW_AND_THEN[1]]
    base, head = (
        project(tmp_path / side, (json.dumps(NOW_AND_THEN), json.dumps(listed)))
        for side, listed in (("base", inputs), ("head", inputs[::-1]))
    )
    assert not_unchanged(diff_projects(base, head, Settings(metric_options={"counterexamples": 0}))) == {}


def test_a_metric_with_no_total_follows_its_measure(tmp_path):
    found = compared(tmp_path, ('"expr": "amount"', '"expr": "amount - tax"'))
    assert not_unchanged(found) == dict.fromkeys(("sales", "rolling", "growth", "big_orders"), "changed")
    assert "#input" not in as_markdown(found)


def test_first_orders_are_as_many_as_last_orders_and_fall_on_other_days(tmp_path):
    found = compared(tmp_path, ("ordered_at asc", "ordered_at desc"), searches=2)
    row = next(row for row in found.metrics if row.metric == "first_orders")
    example = row.counterexample.found
    assert (row.change, row.edited) == ("changed", ("orders",))
    assert (example.canonical, example.candidate, example.row_count) == (2, 1, 3)
    assert "first_orders up to 2024-05-31 is 2 before the change" in as_markdown(found).replace("\\", "")


def test_a_metric_that_reads_a_removed_time_column_is_its_consumer(tmp_path):
    (column,) = compared(tmp_path, ("tax, ordered_at, ", "tax, ")).columns
    assert (column.column, {each.name for each in column.consumers}) == ("ordered_at", {each[0] for each in METRICS})


@pytest.fixture
def daily(site, tmp_path):
    """Judges the project with some edits, after a first run without them."""

    def run(*edits):
        site.configure(dbt={"manifest": str(project(tmp_path / "dbt", *edits))})
        return site.detect(detect_metrics)[0].judgement

    site.add(table("wh.marts.orders"))
    assert redefined(run()) == {}
    return run


def redefined(judgement):
    found = (each for each in judgement.findings if each.title.startswith("The definition of"))
    return {each.title.removeprefix("The definition of "): each for each in found}


def test_another_time_dimension_is_a_changed_definition(daily):
    found = redefined(daily(('"agg_time_dimension": null', '"agg_time_dimension": "shipped"')))
    assert {title.split()[0] for title in found} == {"first_orders", "big_orders", "reorders"}
    assert "2 DAYS" in dict(found["first_orders has changed (aggregation)"].facts)["After"].upper()
    found = redefined(daily(("ordered_at asc", "ordered_at desc")))
    facts = dict(found["first_orders has changed (time_window)"].facts)
    assert ("ordered_at asc" in facts["Before"], "ordered_at desc" in facts["After"]) == (True, True)


def test_a_metric_with_no_total_warns_until_its_change_is_accepted(site, daily):
    longer = ('"count": 7', '"count": 14')
    assert redefined(daily(("not is_test", "is_test = false"))) == {}
    ((title, finding),) = redefined(daily(longer)).items()
    assert (title, finding.severity, finding.urn) == ("rolling has changed (time_window)", "warning", HOST)
    assert [dict(finding.facts)[side].split(" (")[0] for side in ("Before", "After")] == [
        "window: 7 days",
        "window: 14 days",
    ]
    site.forget_local_state()
    assert [each.cause for each in redefined(daily(longer)).values()] == [finding.cause]
    assert "custodian accept metric.rolling --metric rolling" in finding.next_step
    site.detect(lambda estate, run: accept_metric(estate, run, "metric.rolling", "rolling", by="finance"))
    judgement = daily(longer)
    assert (redefined(judgement), judgement.closing(HOST).kind) == ({}, "accepted")


def test_the_terminal_names_a_changed_definition(site, daily):
    daily(('"count": 7', '"count": 14'))
    estate = Estate((), datetime.now(UTC))
    (section,) = sections(site.detect(detect_metrics)[0], Subject(None, estate))
    (said,) = next(each for each in section.blocks if getattr(each, "noun", "") == "changed definition").blocks
    assert said.text.startswith("The definition of rolling has changed (time_window). Undo the edit.")


def test_a_metric_with_no_total_follows_the_sql_beneath_it(daily):
    found = redefined(daily((" where not is_test", "")))
    assert {"balance has changed (filter)", "rolling has changed (filter)"} <= found.keys()


def test_a_metric_with_no_total_follows_each_of_its_models(site, tmp_path):
    billed = {"name": "billed", "agg": "sum", "expr": "amount"}
    bills = {"name": "bills", "depends_on": {"nodes": ["model.shop.bills"]}, "measures": [billed]}
    inputs = [{"name": "sold", "offset_window": DAY}, {"name": "billed"}]
    metrics = {
        name: {"name": name, "type": "simple", "type_params": {"measure": {"name": name}}}
        for name in ("sold", "billed")
    } | {"gap": {"name": "gap", "type": "derived", "type_params": {"expr": "sold - billed", "metrics": inputs}}}
    site.add(table("wh.marts.orders"))
    for least in (0, 1):
        models = {"orders": ORDERS, "bills": f"select amount from wh.raw.invoices where tax > {least}"}
        path = write_manifest(tmp_path, models, semantic_models={"o": SEMANTIC_MODEL, "b": bills}, metrics=metrics)
        site.configure(dbt={"manifest": str(path)})
        found = redefined(site.detect(detect_metrics)[0].judgement)
    assert sorted(found) == ["billed has changed (filter)", "gap has changed (filter)"]


def test_the_warning_ends_when_its_metric_is_removed(site, tmp_path):
    def run(window=None):
        parameters = {"measure": {"name": "sold"}, "window": window}
        metrics = {"m": {"name": "rolling", "type": "cumulative", "type_params": parameters}} if window else {}
        path = write_manifest(tmp_path, {"orders": ORDERS}, semantic_models={"o": SEMANTIC_MODEL}, metrics=metrics)
        site.configure(dbt={"manifest": str(path)})
        judgement = site.detect(detect_metrics)[0].judgement
        return len(judgement.findings), HOST in judgement.judged

    site.add(table("wh.marts.orders"))
    assert [run(WEEK), run(DAY), run(), run()] == [(0, True), (1, True), (0, True), (0, False)]


LOADED = "{% if is_incremental() %} where day >= (select max(day) from {{ this }}) {% endif %}"
DAILY = model_node(
    "daily",
    "select sum(amount) as revenue from wh.raw.orders",
    raw_code=LOADED,
    config={"materialized": "incremental", "unique_key": "day", "post-hook": []},
)


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ('"unique_key": "day"', '"unique_key": null', "unknown"),
        ("day >=", "day >", "unknown"),
        ("[]", '[{"sql": "delete from {{ this }} where revenue < 0"}]', "unknown"),
        ("[]", '[{"sql": "grant select, update on {{ this }} to bi"}]', None),
        ('"incremental"', '"table"', None),
    ],
)
def test_another_way_of_loading_is_not_taken_for_no_change(tmp_path, old, new, change):
    found = compared(tmp_path, (old, new), models={"daily": DAILY, "total": "select * from wh.marts.daily"})
    assert [row.change for row in found.metrics] == [change] * 2 * bool(change)


@pytest.mark.parametrize(
    "raw",
    [
        "{% if not is_incremental() %} {% else %} where day >= last {% endif %}",
        "{% if is_incremental() %} where {% if var('eu') %} eu and {% endif %} day >= last {% endif %}",
    ],
)
def test_a_load_window_is_seen_in_whichever_branch_it_stands(tmp_path, raw):
    found = compared(tmp_path, ("day >=", "day >"), models={"daily": DAILY | {"raw_code": raw}})
    assert [row.change for row in found.metrics] == ["unknown"]


@pytest.mark.parametrize("given_by", ["var('start')", "launch()"])
@pytest.mark.parametrize(("start", "changes"), [("2020-01-01", []), ("2021-01-01", ["changed"])])
def test_a_variables_or_macros_date_is_told_from_the_clocks(tmp_path, given_by, start, changes):
    def side(name, first, today):
        sql = f"select sum(amount) as revenue from wh.raw.orders where ordered_at between '{first}' and '{today}'"
        macros = {"macro.shop.launch": {"package_name": "shop", "macro_sql": first}} if "launch" in given_by else {}
        raw = f"{{{{ {given_by} }}}} {{{{ run_started_at }}}}"
        node = model_node("fct", sql, raw_code=raw, depends_on={"macros": [*macros]})
        (tmp_path / name).mkdir()
        metadata = {"adapter_type": "postgres", "generated_at": f"{today}T08"}
        return write_manifest(tmp_path / name, {"fct": node}, macros=macros, metadata=metadata)

    found = diff_projects(
        side("base", "2020-01-01", "2026-03-02"),
        side("head", start, "2026-03-10"),
        Settings(metric_options={"counterexamples": 0}),
    )
    assert [row.change for row in found.metrics] == changes
