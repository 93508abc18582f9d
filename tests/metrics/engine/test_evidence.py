"""What a comparison tells a person."""

import subprocess
import sys

import duckdb
import pytest

from custodian_dagster.metrics import Fragment, Pattern, Verdict, compare_sql
from custodian_dagster.metrics.engine.algebra.terms import Opaque
from custodian_dagster.model.errors import UsageError
from tests.support.rides import compare

SHOP = {
    "orders": {"order_id": "int", "tax": "int"},
    "payments": {"payment_id": "int", "order_id": "int", "customer_id": "int", "amount": "int"},
    "customers": {"customer_id": "int"},
}
SHOP_KEYS = {"orders": ["order_id"], "payments": ["payment_id"], "customers": ["customer_id"]}


def in_shop(canonical, candidate, keys=SHOP_KEYS):
    return compare(canonical, candidate, schema=SHOP, keys=keys, models={})


def numbers(rows, *queries):
    connection = duckdb.connect()
    for table, columns in SHOP.items():
        connection.execute(f"create table {table} ({', '.join(map(' '.join, columns.items()))})")
    connection.execute(rows)
    return [connection.execute(query).fetchone()[0] for query in queries]


def test_a_one_to_many_join_repeats_order_level_amounts():
    plain, joined = "select sum(tax) m from orders", "select sum(tax) m from orders left join payments using (order_id)"
    rows = "insert into orders values (1, 3); insert into payments values (1, 1, 1, 5), (2, 1, 1, 5)"

    result = in_shop(plain, joined)

    assert numbers(rows, joined, plain) == [6, 3]
    assert result.patterns == (Pattern.JOIN_GRAIN,)
    (difference,) = result.differences
    assert "a row of orders counts once for each row of payments" in difference.summary
    assert difference.candidate == Fragment("LEFT JOIN payments USING (order_id)", "candidate")
    assert (
        in_shop(plain, joined, SHOP_KEYS | {"payments": [["payment_id"], ["order_id"]]}).verdict is Verdict.CONFORMING
    )


def test_joining_through_customers_loses_unmatched_payments():
    plain = "select sum(amount) m from payments"
    joined = "select sum(amount) m from customers left join payments using (customer_id)"
    rows = "insert into customers values (1); insert into payments values (1, 1, 1, 10), (2, 2, null, 5)"

    result = in_shop(plain, joined)

    assert numbers(rows, joined, plain) == [10, 15]
    assert result.patterns == (Pattern.JOIN_GRAIN,)
    assert (
        result.differences[0].summary
        == "Only the candidate joins customers in a way that loses the rows with no match."
    )


def test_unknown_names_the_uniqueness_test_that_would_settle_it():
    result = compare("select sum(fare) m from trips", "select sum(fare) m from trips left join depots using (depot_id)")

    assert result.verdict is Verdict.UNKNOWN
    assert result.settled_by == "If depots (depot_id) is unique, declare it a key or add a uniqueness test."


def test_the_key_to_test_includes_the_columns_that_the_join_fixes():
    joined = "select sum(fare) m from trips t left join depots d on d.depot_id = t.depot_id and d.region = 'north'"

    assert compare("select sum(fare) m from trips", joined).settled_by.startswith("If depots (depot_id, region) is")


def test_a_hidden_filter_is_shown_in_the_model_where_it_lives():
    (difference,) = compare("select sum(fare) m from trips", "select sum(takings) m from daily").differences

    assert (difference.canonical, difference.candidate) == (None, Fragment("trip_status = 'done'", "done_trips"))


def test_rival_steps_stand_side_by_side():
    result = compare(
        "select sum(fare) m from trips where status = 'done' and trip_day >= '2024-01-01'",
        "select sum(fare + tip) m from trips where status <> 'lost' and billed_day >= '2024-01-01'",
    )

    assert [(each.pattern, each.canonical.sql, each.candidate.sql) for each in result.differences] == [
        (Pattern.FILTER, "status = 'done'", "status <> 'lost'"),
        (Pattern.TIME_WINDOW, "trip_day >= '2024-01-01'", "billed_day >= '2024-01-01'"),
        (Pattern.AGGREGATION, "SUM(fare)", "SUM(fare + tip)"),
    ]


def test_rounding_is_minor_and_does_not_add_a_pattern():
    exact = "select avg(fare) m from trips"

    assert compare(exact, "select round(avg(fare), 2) m from trips").only_minor
    filtered = compare(exact, "select round(avg(fare), 2) m from trips where km > 1")
    assert filtered.patterns == (Pattern.FILTER,)
    assert [each.minor for each in filtered.differences] == [False, True]


def test_a_date_spine_is_minor():
    spine = (
        "select d.day, coalesce(sum(fare), 0) m "
        "from generate_series(date '2024-01-01', date '2024-12-31', interval 1 day) d(day) "
        "left join trips on trip_day = d.day group by 1"
    )

    assert compare("select sum(fare) m from trips", spine).only_minor


@pytest.mark.parametrize(
    ("canonical", "candidate", "verdict"),
    [
        ("sum(a) m from t where b = 'x'", "sum(c) m from (select *, a as c from t) u where b in ('x')", "CONFORMING"),
        ("sum(a) m from t where b = 'x'", "sum(a) m from t", "DIVERGENT"),
        ("sum(a) m from live.t", "sum(a) m from archive.t", "DIVERGENT"),
        ("sum(a) m from t", "sum(a) m from live.t", "CONFORMING"),
        ("sum(a) m from t where d >= '2024-01-01'", "sum(a) m from t where d >= '2024-02-01'", "DIVERGENT"),
        ("sum(a) m from t where d >= '2024-01-01'", "sum(a) m from t where d > '2023-12-31'", "UNKNOWN"),
        ("sum(a) m from t where n >= 2", "sum(a) m from t where n > 1", "UNKNOWN"),
        ("sum(a / 100) m from t", "sum(a / 100.0) m from t", "UNKNOWN"),
        ("sum(t.a) m from t", "sum(t.a) m from t left join u on u.k = t.k", "UNKNOWN"),
        ("sum(t.a) m from t", "sum(t.a) m from t join u on u.k = t.k", "DIVERGENT"),
        ("count(*) m from t", "count(distinct k) m from t", "DIVERGENT"),
    ],
)
def test_without_a_schema_only_what_holds_for_every_type_is_decided(canonical, candidate, verdict):
    assert compare_sql(f"select {canonical}", "m", f"select {candidate}", "M", dialect="postgres").verdict == verdict


def test_an_unknown_dialect_is_a_usage_error():
    with pytest.raises(UsageError, match="postgrez"):
        compare_sql("select 1 m", "m", "select 1 m", "m", dialect="postgrez")


def test_importing_the_result_types_does_not_load_sqlglot():
    code = "import sys, custodian_dagster.metrics; sys.exit('sqlglot' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_count_is_of_the_rows_gone_through_and_not_of_the_table_looked_up():
    by_order = "select count(case when amount > 0 then 1 end) m from orders left join payments using (order_id)"
    by_payment = "select count(*) m from payments join orders using (order_id) where amount > 0 and tax > 0"

    for pair in ((by_order, by_payment), (by_payment, by_order)):
        assert in_shop(*pair).patterns == (Pattern.FILTER,)


def test_the_columns_that_a_case_tests_are_not_said_to_be_measured():
    result = in_shop(
        "select sum(amount) m from payments",
        "select max(case when customer_id > 1 then amount else -amount end) m from payments",
    )

    assert result.differences[0].summary == "The canonical takes SUM of amount, the candidate MAX of amount."


def test_a_function_that_is_not_analysed_is_named_as_sql_spells_it():
    counted = "select count(*) m from trips where {} = 'a'"

    result = compare(counted.format("kind"), counted.format("split_part(kind, '_', 1)"))

    assert "uses SPLIT_PART," in result.reason


@pytest.mark.parametrize("tidied", ["trim({})", "upper(trim({}))", "cast({} as text)"])
def test_a_join_on_a_tidied_key_loses_rows_and_is_no_fan_out(tidied):
    result = compare_sql(
        *("select sum(amount) as m from sales", "m"),
        *("select sum(amount) as m from sales join people on sales.person = people.id", "m"),
        dialect="postgres",
        keys={"raw_people": ["id"]},
        models={
            "sales": f"select amount, {tidied.format('person')} as person from raw_sales",
            "people": f"select {tidied.format('id')} as id from raw_people",
        },
    )
    assert [each.kind for each in result.differences] == ["join"]


@pytest.mark.parametrize(
    ("name", "spelt"), [("j_s_o_n_extract(?, $.a_b)", "json_extract(?, $.a_b)"), ("field a_b", "field a_b")]
)
def test_only_a_functions_own_initials_are_joined(name, spelt):
    assert Opaque(name, "builtin").spelt == spelt


def test_a_condition_that_both_sides_share_is_not_quoted_as_the_difference():
    result = compare_sql(
        *("select sum(amount) as m from valid", "m"),
        *("select sum(amount) as m from valid where shipped_at > ordered_at", "m"),
        dialect="postgres",
        schema={"orders": {"amount": "int", "ordered_at": "date", "shipped_at": "date", "quoted_at": "date"}},
        models={"valid": "select * from orders where ordered_at >= quoted_at"},
    )
    assert [(each.canonical, each.candidate.sql) for each in result.differences] == [(None, "shipped_at > ordered_at")]


def test_a_join_on_an_email_in_lower_case_can_fan_out():
    result = compare_sql(
        *("select sum(amount) as m from sales", "m"),
        *("select sum(sales.amount) m from sales join people on sales.email = lower(people.email)", "m"),
        dialect="postgres",
        keys={"people": ["email"]},
    )
    assert "fan_out" in [each.kind for each in result.differences]
