"""Which divergences between undeclared columns are disputes, and why the others are set aside."""

import pytest

from custodian_dagster.metrics.discovery.causes import Causes
from custodian_dagster.metrics.discovery.claims import Claim
from custodian_dagster.metrics.discovery.families import Families
from custodian_dagster.metrics.disputes import disputes, set_aside
from custodian_dagster.metrics.engine import ColumnRef, Difference, Fragment, Kind, Pattern
from tests.support.metrics import SHOP, SHOP_KEYS, discovered_rows, library_of

SCHEMA = SHOP | {
    "order_lines": {"line_id": "INTEGER", "order_id": "INTEGER", "price": "DECIMAL(12,2)", "quantity": "INTEGER"},
    "shipments": {"shipment_id": "INTEGER", "order_id": "INTEGER"},
}
KEYS = SHOP_KEYS | {"order_lines": ["line_id"], "shipments": ["shipment_id"]}
REVENUE = "select sum(amount) as revenue from orders"
BY_CUSTOMER = "select customer_id, sum(amount) as revenue from orders group by 1"
UNITS = "select sum(quantity) as units_sold from order_lines"
PER_ORDER = "select order_id, sum(price) as order_total from order_lines group by 1"


def rows_of(**models):
    return discovered_rows(schema=SCHEMA, keys=KEYS, **models)


def outcome(**models):
    rows = rows_of(**models)
    return [each.cause.kind for each in disputes(rows)], [doubt for _, doubt in set_aside(rows)]


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        pytest.param(BY_CUSTOMER, f"{REVENUE} where status = 'paid'", "predicate", id="a-rule-of-the-business"),
        pytest.param(REVENUE, f"{REVENUE} where ordered_at >= '2024-01-01'", "predicate", id="a-window"),
        pytest.param(REVENUE, f"{REVENUE} where not is_test", "predicate", id="test-rows"),
        pytest.param(
            "select count(*) as shipped_orders from orders where status in ('shipped', 'done')",
            "select count(*) as shipped_orders from orders where status = 'shipped'",
            "predicate",
            id="two-readings-of-the-name",
        ),
        pytest.param(
            "select count(case when status = 'shipped' then 1 end) as shipped_orders from orders",
            "select count(case when status = 'shipped' and channel = 'web' then 1 end) as shipped_orders from orders",
            "predicate",
            id="more-than-the-name-asks-for",
        ),
        pytest.param(
            "select customer_id, sum(amount) as lifetime_value from orders group by 1",
            "select sum(amount) as total_sales from orders where status = 'paid'",
            "predicate",
            id="other-words-for-revenue",
        ),
        pytest.param(
            UNITS, f"{UNITS} join orders using (order_id) where not is_test", "predicate", id="the-order-of-the-lines"
        ),
        pytest.param(REVENUE, "select sum(amount + tax) as revenue from orders", "argument", id="another-formula"),
        pytest.param(REVENUE, "select sum(paid) as revenue from payments", "source", id="orders-or-payments"),
        pytest.param(UNITS, f"{UNITS} left join shipments using (order_id)", "fan_out", id="a-join-that-repeats"),
    ],
)
def test_a_difference_in_the_rule_is_a_dispute(a, b, cause):
    assert outcome(board=a, finance=b) == ([cause], [])


@pytest.mark.parametrize(
    ("a", "b", "doubt"),
    [
        pytest.param(
            "select sum(tax) as order_tax from orders",
            "select sum(tax) as levies from orders where status = 'paid'",
            "other_name",
            id="unrelated-words",
        ),
        pytest.param(
            REVENUE, "select sum(price) as revenue from order_lines", "other_source", id="a-head-and-its-lines"
        ),
        pytest.param(
            "select sum(amount) as conversion_value from orders",
            "select sum(paid) as conversion_value from payments",
            "other_source",
            id="a-name-that-many-things-have",
        ),
        pytest.param(
            "select max(amount) as largest_sale from orders",
            "select max(amount) as largest_sale from orders where status = 'paid'",
            "unalike",
            id="an-attribute",
        ),
        pytest.param(
            "select avg(amount) as aov from orders",
            "select sum(amount) / count(order_id) as aov from orders",
            "arithmetic",
            id="the-handling-of-null",
        ),
        pytest.param(
            "select status, sum(amount) as revenue from orders group by 1",
            f"{REVENUE} where status = 'paid'",
            "breakdown",
            id="the-other-side-shows-the-column",
        ),
        pytest.param(
            REVENUE,
            "select date_trunc('day', ordered_at) d, sum(amount) revenue from orders "
            "where ordered_at >= '2024-01-01' group by 1",
            "breakdown",
            id="only-some-days-are-listed",
        ),
        pytest.param(REVENUE, f"{BY_CUSTOMER} having sum(amount) > 100", "breakdown", id="only-large-groups"),
        pytest.param(
            REVENUE,
            "select customer_id, sum(amount) as revenue from orders join customers using (customer_id) "
            "where region = 'x' group by 1",
            "breakdown",
            id="only-some-customers-are-listed",
        ),
        pytest.param(
            REVENUE, f"{REVENUE} join customers using (customer_id) where region = 'x'", "other_table", id="a-lookup"
        ),
        pytest.param(REVENUE, f"{REVENUE} where amount > 0", "bad_rows", id="a-guard"),
        pytest.param(
            REVENUE, "select sum(case when amount > 0 then amount end) revenue from orders", "bad_rows", id="in-a-case"
        ),
        pytest.param(REVENUE, f"{REVENUE} where is_test or amount > 0", "bad_rows", id="looser-than-a-guard"),
        pytest.param(
            "select count(*) as shipped_orders from orders",
            "select count(*) as shipped_orders from orders where status = 'shipped'",
            "other_way",
            id="the-condition-that-the-name-asks-for",
        ),
        pytest.param(
            "select avg(tax) as average_levy from orders",
            "select avg(amount * 0.2) as average_levy from orders",
            "other_way",
            id="stored-or-worked-out",
        ),
        pytest.param(UNITS, f"{UNITS} cross join customers", "bad_rows", id="a-grid"),
        pytest.param(
            REVENUE, f"{REVENUE} left join customers on region = channel", "bad_rows", id="a-join-on-no-parents-key"
        ),
        pytest.param(
            "select count(case when status = 'shipped' then 1 end) as shipped_orders from orders",
            "select count(*) as shipped_orders from orders where status <> 'void'",
            "other_way",
            id="only-one-side-spells-out-the-name",
        ),
        pytest.param(
            "select sum(amount) as total_amount from orders",
            "select sum(amount) as total_amount from orders where status = 'paid'",
            "other_name",
            id="a-name-that-claims-nothing",
        ),
        pytest.param(
            "select sum(tax) / sum(amount) as levy_rate from orders",
            "select avg(tax / amount) as levy_rate from orders where status = 'paid'",
            "unalike",
            id="two-kinds-of-rate",
        ),
        pytest.param(REVENUE, f"{REVENUE} where ordered_at is not null", "bad_rows", id="missing-values"),
        pytest.param(REVENUE, f"{REVENUE} join customers using (customer_id)", "unmatched", id="orphans"),
        pytest.param(
            "select avg(amount) as aov from orders",
            "select round(avg(amount), 2) as aov from orders",
            "minor",
            id="rounding",
        ),
    ],
)
def test_other_differences_are_set_aside_with_their_reason(a, b, doubt):
    assert outcome(board=a, finance=b) == ([], [doubt])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("paid_report", ([], ["named"])),
        ("status_report", ([], ["named"])),
        ("net_report", ([], ["named"])),
        ("order_report", (["predicate"], [])),
        ("int_report", ([], ["unpublished"])),
    ],
)
def test_a_models_name_may_account_for_its_filter(model, expected):
    assert outcome(board=REVENUE, **{model: f"{REVENUE} where status = 'paid'"}) == expected


def test_models_that_are_one_word_apart_are_siblings_unless_the_word_is_their_grain():
    paid = "select channel, sum(amount) as revenue from orders where status = 'paid' group by 1"
    assert outcome(north_shop_report=BY_CUSTOMER, south_shop_report=paid) == ([], ["named"])
    assert outcome(customer_shop_report=BY_CUSTOMER, channel_shop_report=paid) == (["predicate"], [])


def test_a_copy_that_has_been_through_the_same_filter_is_in_no_dispute():
    rolled = "select sum(revenue) as revenue from int_each join {} using (order_id)"
    rows = rows_of(
        int_each="select order_id, sum(amount) as revenue from orders group by 1",
        int_settled="select * from orders where status = 'paid'",
        board=rolled.format("int_settled"),
        finance=f"{REVENUE} where status = 'paid'",
    )
    assert ("finance", "DIVERGENT") in [(row.model, row.verdict) for row in rows]
    assert disputes(rows) == []


def test_a_condition_after_the_aggregate_changes_no_group():
    by_channel = "select channel, sum(amount) as revenue from orders group by 1"
    listed = (
        f"select channel, revenue from ({by_channel}) c where channel in (select channel from orders where tax > 5)"
    )
    assert outcome(board=REVENUE, finance=listed)[0] == []


def test_a_dispute_names_the_columns_that_readers_meet():
    rows = rows_of(
        int_all=BY_CUSTOMER,
        board="select customer_id, revenue as total_spent from int_all",
        finance=f"{REVENUE} where status = 'paid'",
    )
    assert [each.seen_in for each in disputes(rows)] == [("board.total_spent", "finance.revenue")]


def test_two_roll_ups_of_one_column_are_rivals_if_one_leaves_rows_out():
    rolled = "select {}, sum(order_total) as revenue from totals join orders using (order_id) {} group by 1"
    rows = rows_of(
        totals=PER_ORDER,
        people=rolled.format("customer_id", ""),
        finance=rolled.format("channel", "where status = 'paid'"),
    )
    (found,) = disputes(rows)
    assert (found.seen_in, found.cause.candidate.sql) == (("people.revenue", "finance.revenue"), "status = 'paid'")


def test_what_only_helpers_show_is_not_compared():
    models = {"int_a": REVENUE, "int_b": f"{REVENUE} where status = 'paid'"}
    assert rows_of(**models, share="select b.revenue / a.revenue as paid_share from int_a a, int_b b") == []


@pytest.mark.parametrize(("joined", "doubt"), [("sales", "bad_rows"), ("orders", "bad_rows"), ("payments", None)])
def test_a_fan_out_of_what_is_measured_against_itself_is_no_cause(joined, doubt):
    summed = "select sum(amount) as revenue from sales"
    library = library_of({"sales": "select * from orders", "a": summed, "b": summed})
    claims = [Claim(library, Families(library), ColumnRef(model, "revenue")) for model in "ab"]
    join = Fragment("LEFT JOIN other USING (store_id)", "b")
    fan_out = Difference(Pattern.JOIN_GRAIN, "", None, join, tested=(joined,), kind=Kind.FAN_OUT)
    assert Causes(*claims, [fan_out]).doubt_of(fan_out) == doubt
