"""Rivals under other names, disputes by their cause, and rows that show that cause."""

import pytest

from custodian_dagster.metrics.engine import ColumnRef
from custodian_dagster.metrics.markdown import differing_lines
from custodian_dagster.metrics.proofs import Prover
from custodian_dagster.metrics.reconcile import reconcile
from tests.support.metrics import discovered_rows, disputed, library_of

A, B = ColumnRef("a", "m"), ColumnRef("b", "m")


def clusters(**models):
    return [sorted(str(member.ref) for member in metric.members) for metric in reconcile(library_of(models)).metrics]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        pytest.param(
            "sum(amount) as revenue from orders",
            "sum(amount) as total_amount from orders join payments using (order_id)",
            id="one-column-by-a-path-that-fans-out",
        ),
        pytest.param(
            "count(*) as order_count from orders",
            "count(distinct order_id) as n_orders from payments",
            id="one-entity-from-another-table",
        ),
        pytest.param(
            "count(*) as n_orders from orders",
            "count(distinct order_id) as purchases from orders where not is_test",
            id="one-entity-under-another-name",
        ),
        pytest.param(
            "count(distinct customer_id) as buyers from orders",
            "count(distinct customer_id) as shoppers from orders where amount > 0",
            id="two-words-for-one-count",
        ),
    ],
)
def test_rivals_are_found_by_what_they_measure(a, b):
    rows = discovered_rows(a=f"select {a}", b=f"select {b}")
    assert sorted(row.verdict for row in rows) == ["CONFORMING", "DIVERGENT"]


@pytest.mark.parametrize(
    "b",
    [
        pytest.param("count(*) as large_orders from orders where amount > 100", id="a-kind-of-the-entity"),
        pytest.param("count(*) as deliveries from orders where status = 'delivered'", id="named-for-its-filter"),
        pytest.param("count(distinct customer_id) as buyers from orders", id="another-entity"),
        pytest.param("sum(n_orders) * 2 as n_orders from a", id="worked-out-from-it"),
    ],
)
def test_other_counts_are_no_rivals(b):
    assert clusters(a="select count(*) as n_orders from orders", b=f"select {b}") == []


@pytest.mark.parametrize("names", [("customers", "customers"), ("ordering_customers", "payers")])
def test_one_entity_seen_in_two_other_tables_is_two_metrics(names):
    query = "select count(distinct customer_id) as {} from {}"
    assert clusters(order_stats=query.format(names[0], "orders"), totals=query.format(names[1], "payments")) == []


def test_two_names_for_one_metric_make_one_cluster():
    summed = "select sum(amount) as {} from orders where {}"
    names = {"a": "revenue", "b": "revenue", "c": "turnover", "d": "turnover"}
    models = {model: summed.format(name, f"tax > {at}") for at, (model, name) in enumerate(names.items())}
    assert clusters(**models) == [["a.revenue", "b.revenue", "c.turnover", "d.turnover"]]


SLICE = "select sum(amount) as revenue from orders where status = '{}'"
STACKED = {
    "retail_sales": SLICE.format("a"),
    "trade_sales": SLICE.format("b"),
    "every_sale": "select revenue from retail_sales union all select revenue from trade_sales",
}


def test_the_slices_of_a_union_are_no_rivals_and_the_union_has_its_own():
    assert clusters(**STACKED) == []
    assert clusters(**STACKED, board=SLICE.format("a")) == [["board.revenue", "every_sale.revenue"]]


def test_a_slice_is_a_rival_to_a_model_that_is_named_for_it():
    found = disputed(**STACKED, retail_report=SLICE.format("a") + " and not is_test")
    assert [(each.cause.canonical, each.cause.candidate.sql) for each in found] == [(None, "NOT is_test")]


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ("extract(year from min(ordered_at)) as first_year", 0),
        ("2030 - extract(year from min(ordered_at)) as account_age", 0),
        ("count(*) as occurrences", 0),
        ("sum(amount) as sales_this_year", 1),
        ("max(amount) as largest_sale", 1),
    ],
)
def test_what_only_describes_a_row_is_no_metric(value, found):
    query = f"select {value} from orders"
    assert len(clusters(a=query, b=f"{query} where tax > 0")) == found


def test_one_filter_in_one_model_is_one_dispute():
    wide = "select sum(amount) as revenue, sum(tax) as tax_collected, avg(amount) as aov from orders"
    paid = "select sum(paid) as cash_received from payments"
    found = disputed(a=wide, b=f"{wide} where not is_test", c=paid, d=f"{paid} where paid > 5")
    assert [(each.cause.candidate.sql, len(each.rows)) for each in found] == [("paid > 5", 1), ("NOT is_test", 3)]


def test_conditions_on_one_column_in_one_metric_are_one_dispute():
    revenue = "select sum(amount) as revenue from orders"
    (found,) = disputed(a=revenue, b=f"{revenue} where status = 'paid'", c=f"{revenue} where status <> 'void'")
    assert found.columns == ["b.revenue", "c.revenue"]


def test_a_dispute_gives_each_sides_own_condition():
    revenue = "select sum(amount) as revenue from orders where {}"
    (found,) = disputed(a=revenue.format("status = 'paid'"), b=revenue.format("channel = 'web'"))
    assert sorted(each.summary for each in found.causes) == [
        "Only the candidate filters on channel.",
        "Only the canonical filters on status.",
    ]


def test_among_many_cuts_of_one_column_only_names_that_say_the_same_are_compared():
    names = ["revenue", "turnover", "levies", "dues", "receipts", "billings"]
    models = {
        f"m{'abcdef'[at]}": f"select sum(amount) as {name} from orders where tax > {at}"
        for at, name in enumerate(names)
    }
    assert clusters(**models) == [["ma.revenue", "mb.turnover"]]


def test_one_condition_inside_several_aggregates_is_one_dispute():
    wide = "select sum({0}amount{1}) as revenue, sum({0}tax{1}) as tax_collected from orders"
    (found,) = disputed(a=wide.format("", ""), b=wide.format("case when status = 'paid' then ", " end"))
    assert len(found.rows) == 2


def test_a_rule_of_the_business_leads_before_housekeeping():
    revenue = "select sum(amount) as revenue from orders"
    (found,) = disputed(a=revenue, b=f"{revenue} where not is_test and status = 'paid'")
    assert found.cause.candidate.sql == "status = 'paid'"


def test_a_word_for_what_both_add_up_explains_no_difference():
    a, b = "select sum(tax) as order_tax from orders", "select sum(tax) as levies from orders where status = 'paid'"
    assert clusters(a=a, b=b) == [["a.order_tax", "b.levies"]]


@pytest.mark.parametrize(("key", "found"), [("customer_id", 1), ("payment_id", 0)])
def test_a_count_under_something_that_does_not_own_it_is_another_number(key, found):
    a = "select customer_id, count(*) as order_count from orders group by 1"
    assert (
        len(clusters(a=a, b=f"select {key}, count(distinct order_id) as order_count from payments group by 1")) == found
    )


def test_the_rows_of_a_join_are_no_rival_to_a_kind_of_its_first_tables():
    a = "select count(*) as instalments from orders join payments using (order_id)"
    assert clusters(a=a, b="select count(*) as booked_orders from orders") == []


def test_the_two_ends_of_a_link_table_are_no_rivals():
    query = "select {0}_id, count(*) as count_{1}s from job_tag where {0}_id > 0 group by 1"
    assert clusters(a=query.format("job", "tag"), b=query.format("tag", "job")) == []


def test_two_formulas_on_the_same_filters_differ_in_arithmetic():
    parts = (
        "with won as (select customer_id, sum(amount) as w from orders where status = 'won' group by 1), "
        "lost as (select customer_id, sum(amount) as l from orders where status = 'lost' group by 1) "
    )
    library = library_of(
        {
            "a": f"{parts} select w / (w + l) as m from (select sum(w) w from won) x, (select sum(l) l from lost) y",
            "b": f"{parts} select sum(w) / sum(w + l) as m from won left join lost using (customer_id)",
        }
    )
    comparison = library.compare(A, B)
    assert (comparison.differences[0].pattern, "filter" in comparison.patterns) == ("aggregation", False)


def test_a_source_is_named_by_its_table_and_not_by_a_cte():
    through = "with base as (select * from {}) select sum(amount) as m from base"
    library = library_of({"a": through.format("orders"), "b": through.format("invoices")})
    assert differing_lines(library.compare(A, B).differences[0]) == [
        "- FROM orders    -- in a",
        "+ FROM invoices    -- in b",
    ]


def test_long_fragments_are_shown_where_they_differ():
    listed = ", ".join(f"'{at}{'-' * 90}'" for at in range(8))
    query = f"select sum(amount) as m from orders where status in ({listed}, '{{}}')"
    old, new = differing_lines(
        library_of({"a": query.format("x"), "b": query.format("y")}).compare(A, B).differences[0]
    )
    assert ("'x'" in old, "'y'" in new, len(old) < 200) == (True, True, True)


@pytest.mark.parametrize("wanted", range(3))
def test_the_rows_show_the_difference_that_is_asked_for(wanted):
    library = library_of(
        {
            "a": "select sum(amount) as m from orders where status = 'paid'",
            "b": "select sum(amount) as m from orders join customers using (customer_id) where channel = 'web'",
        }
    )
    differences = library.compare(A, B).differences
    proof = Prover(library.project, library.models, seconds=30, budget_seconds=60).prove((A, B), differences, wanted)

    tables = {
        each.table: [dict(zip(each.columns, row, strict=True)) for row in each.rows]
        for each in proof.search.found.tables
    }
    known = {row["customer_id"] for row in tables.get("customers", ())}
    rejected_by = {
        "status": lambda row: row["status"] != "paid",
        "channel": lambda row: row["channel"] != "web",
        "JOIN": lambda row: row["customer_id"] not in known,
    }
    step = (differences[wanted].canonical or differences[wanted].candidate).sql.split()[0]
    assert wanted in proof.shows
    assert any(map(rejected_by[step], tables["orders"]))
